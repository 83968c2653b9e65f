"""Nodes that take faults from a file: `python -m tests.rig.stand_in NAME OPTIONS FOLDER`."""

import json
import sys
import time
from collections import deque
from pathlib import Path

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from sensor_msgs.msg import JointState

from bimanual.nodes import camera, cell, estimator, port
from bimanual.nodes.__main__ import main
from bimanual.nodes.convert import doubles, seconds, to_stamp
from bimanual.nodes.graph import Options

FOLDER = Path(sys.argv[3])
RANDOM = np.random.default_rng(0)


class Faults(dict):
    checked = 0.0

    def refresh(self):
        if time.monotonic() - self.checked > 0.02:
            self.checked = time.monotonic()
            self.clear()
            self.update(json.loads((FOLDER / "faults.json").read_text()))
        return self


FAULTS = Faults().refresh()


class Cell(cell.Node):
    def __init__(self, *args):
        super().__init__(*args)
        self.commands, self.jogged, self.onset = ([], []), False, None
        self.paused_at = [0.0, 0.0]
        self.diagnose = self.port.publisher(DiagnosticArray, f"{self.port.topics.prefix}/diagnostics")
        for (side, kind), publish in list(self._publish.items()):
            if kind in ("state", "hand", "wrench"):
                self._publish[side, kind] = lambda message, s=side, k=kind, p=publish: self.corrupt(s, k, p, message)

    def run(self):
        super().run()
        np.savez(FOLDER / "commands.npz", *self.commands, ignored=self.world.ignored_commands, onset=self.onset or 0)

    def report(self, now, slow, born=True):
        pendant = self.world.pendants[0]
        pendant.program_running = not FAULTS.refresh().get("paused")
        self.onset = self.onset or (now if FAULTS else None)
        pendant.safety_mode = 3 if FAULTS.get("protective_stop") else None
        pendant.speed_percent = float(FAULTS.get("slider", 100))
        if FAULTS.get("jog") and not self.jogged:
            self.jogged = True
            self.world.jog(0, np.array([-0.03, -0.03, 0, 0, 0, 0]))
        if slow and "celsius" in FAULTS:
            values = [KeyValue(key="Temperature", value=str(FAULTS["celsius"]))]
            self.diagnose(DiagnosticArray(status=[DiagnosticStatus(name="rh SRDMotor FFJ3", values=values)]))
        super().report(now, slow, born)

    def _on_hand(self, side, group, message):
        if not (side == 0 and FAULTS.get("deaf_hand")):
            super()._on_hand(side, group, message)

    def _on_arm(self, side, message):
        # A paused arm is sent its own position, which is no motion and is left out of the log.
        self.paused_at[side] = time.time() if self.world.pendants[side].fault("") else self.paused_at[side]
        if time.time() - self.paused_at[side] > 0.1:
            self.commands[side].append([time.time(), *message.data])
        if not (side == 0 and FAULTS.get("stuck_arm")):
            super()._on_arm(side, message)

    def corrupt(self, side, kind, publish, message):
        if kind == "wrench":
            message.wrench.force.z += FAULTS.get("force", 0.0)
            return publish(message)
        if FAULTS.get("silent_joints") == kind and side == 0:
            return None
        if not FAULTS:
            return publish(message)
        names, positions, efforts = np.array(message.name), np.array(message.position), np.array(message.effort)
        positions[0] += np.nan if FAULTS.get("nan_position") else 0.0
        efforts += FAULTS.get("effort", 0.0)
        order = RANDOM.permutation(len(names)) if FAULTS.get("shuffled") else np.arange(len(names))
        for part in np.array_split(order, 2 if FAULTS.get("partial") else 1):
            copy = JointState(
                name=names[part].tolist(), position=doubles(positions[part]), effort=doubles(efforts[part])
            )
            copy.header.stamp = to_stamp(seconds(message.header.stamp) + FAULTS.get("stamp_offset", 0.0))
            copy.velocity = doubles(np.full(len(part) * bool(FAULTS.get("nan_velocity")), np.nan))
            publish(copy)
        return None


class Camera(camera.Node):
    def _on_truth(self, truth):
        if self._name not in FAULTS.refresh().get("silent_cameras", ()):
            super()._on_truth(truth)


class Estimator(estimator.Node):
    def __init__(self, *args):
        super().__init__(*args)
        self.send, self._publish = self._publish, self.corrupt
        self.last, self.late = None, deque()

    def corrupt(self, estimate):
        if self._name in FAULTS.refresh().get("frozen_poses", ()) and self.last is not None:
            estimate = self.last.model_copy(update={"stamp": estimate.stamp})
        self.last, estimate = estimate, estimate.model_copy(deep=True)
        if FAULTS.get("flipped_quaternions") and RANDOM.random() < 0.5:
            estimate.state[3:7] = [-value for value in estimate.state[3:7]]
        estimate.stamp += FAULTS.get("pose_stamp_offset", 0.0)
        self.late.append(estimate)
        if FAULTS.get("late_poses") and len(self.late) > 2 and RANDOM.random() < 0.2:
            self.late[1], self.late[2] = self.late[2], self.late[1]
        # With the way through the camera, four frames make 150 ms.
        while len(self.late) > (4 if FAULTS.get("late_poses") else 0):
            self.send(self.late.popleft())


def publish_best_effort():
    """On every topic that the graph takes from outside."""
    original = port.Port.publisher

    def publisher(self, kind, topic, latched=False, depth=10):
        if "/bimanual/" in topic and "/estimates/" not in topic:
            return original(self, kind, topic, latched, depth)
        return self.node.create_publisher(kind, topic, port.qos(depth, reliable=latched, latched=latched)).publish

    port.Port.publisher = publisher


if FAULTS.get("best_effort"):
    publish_best_effort()
main(sys.argv[1], Options.model_validate_json(sys.argv[2]), {"cell": Cell, "camera": Camera, "estimator": Estimator})
