"""Publishes the graph's state for people and their tools: markers, joints, poses, frames, diagnostics and a log."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import PoseArray
from sensor_msgs.msg import JointState
from visualization_msgs.msg import MarkerArray

from bimanual.calibration import bumps
from bimanual.cell.config import Cell
from bimanual.cell.urdf import JOINT_NAMES
from bimanual.control.drivers import motor_temperatures
from bimanual.control.messages import Directive, HandTemperatures, Status, Step
from bimanual.nodes.convert import WORLD, from_pose, named_values, to_stamp
from bimanual.nodes.graph import Options
from bimanual.nodes.markers import Markers
from bimanual.nodes.port import Port
from bimanual.perception.fusion import Fused
from bimanual.policies.bundle import Bundle

_RATE_HZ, _SILENT_S = 15, 1.0


class Node:
    def __init__(self, cell: Cell, bundle: Bundle, options: Options) -> None:
        self._markers, self._item = Markers(cell, bundle.pilot(cell)), bundle.task.item
        self.port = port = Port("monitor", cell, options.domain)
        outputs = {"markers": MarkerArray, "joint_states": JointState, "object": PoseArray, "consensus": PoseArray}
        self._publish = {name: port.publisher(kind, port.topics.own(name), depth=5) for name, kind in outputs.items()}
        diagnostics = f"{port.topics.prefix}/diagnostics"
        self._publish_diagnostics = port.publisher(DiagnosticArray, diagnostics)
        self._send_temperatures = port.sender("hand_temperatures")
        port.listen(DiagnosticArray, diagnostics, self._on_diagnostics, foreign=True)
        self._bumps = bumps.BumpWatch()
        self._latest: dict[type, Any] = {}
        for kind, name in ((Directive, "directive"), (Fused, "fused"), (Step, "step")):
            port.receive(kind, name, lambda value: self._latest.update({type(value): value}), depth=1)
        port.receive(Status, "status", self._on_status, depth=1)
        # Every ROS installation has tf2_msgs, but the builds on PyPI do not.
        self._frames = import_module("bimanual.nodes.frames").Frames(port) if find_spec("tf2_msgs") else None

    def run(self) -> None:
        for tick, now in enumerate(self.port.ticks(1 / _RATE_HZ)):
            fresh = {kind: value for kind, value in self._latest.items() if now - value.stamp < _SILENT_S}
            directive, fused, step, status = (fresh.get(kind) for kind in (Directive, Fused, Step, Status))
            if fused:
                self._bumps.add(fused)
            if self.port.count_subscribers(self.port.topics.own("markers")):
                markers = self._markers.draw(now, directive or Directive(stamp=now), fused, step, status)
                self._publish["markers"](MarkerArray(markers=markers))
            if step and step.joints:
                self._publish["joint_states"](named_values(step.stamp, JOINT_NAMES, step.joints))
            for name, sighting in (("object", fused.pose), ("consensus", fused.consensus)) if fused else ():
                if sighting:
                    parts = self._item.part_poses(np.array(sighting.state))
                    poses = PoseArray(poses=[from_pose(pose) for pose in parts])
                    poses.header.stamp, poses.header.frame_id = to_stamp(sighting.stamp), WORLD
                    self._publish[name](poses)
                    if self._frames and name == "consensus":
                        self._frames.place_object(sighting.stamp, parts)
            if tick % _RATE_HZ == 0:
                self._diagnose(now, fused, step, status)

    def _on_status(self, status: Status) -> None:
        """The command node has no time to wait for a terminal, so its changes of state are logged here."""
        before, self._latest[Status] = self._latest.get(Status), status
        if before and (before.state, before.stop) == (status.state, status.stop):
            return
        if status.stop:
            self.port.log.error(f"The cell has stopped: {status.stop}")
        else:
            self.port.log.info(f"The cell is {status.state}.")

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        """A hand's report has hundreds of values. The command node has no time to decode them, so it is done here."""
        statuses = ((each.name, {pair.key: pair.value for pair in each.values}) for each in message.status)
        if celsius := motor_temperatures(self.port.cell, statuses):
            self._send_temperatures(HandTemperatures(stamp=self.port.now, celsius=celsius))

    def _diagnose(self, now: float, fused: Fused | None, step: Step | None, status: Status | None) -> None:
        ok, warn, error, silent = (
            DiagnosticStatus.OK,
            DiagnosticStatus.WARN,
            DiagnosticStatus.ERROR,
            DiagnosticStatus.STALE,
        )
        rows = dict.fromkeys(("command", "policy", "fusion"), (silent, "silent"))
        if status:
            rows["command"] = (error, f"stopped: {status.stop}") if status.stop else (ok, status.state)
        if step:
            rows["policy"] = (ok, "ticking") if step.joints else (error, "no fresh joint states")
        if fused:
            rows["fusion"] = (ok, "the cameras agree") if fused.consensus else (warn, "no consensus")
            levels = {"accepted": ok, "stale": error}
            rows |= {f"camera {name}": (levels.get(verdict, warn), verdict) for name, verdict in fused.verdicts.items()}
            moved = self._bumps.moved()
            rows["calibration"] = (warn, " ".join(map(bumps.describe, moved, moved.values()))) if moved else (ok, "")
        message = DiagnosticArray()
        message.header.stamp = to_stamp(now)
        for name, (level, text) in rows.items():
            timing = status.timing_ms if status and name == "command" else {}
            values = [KeyValue(key=f"{key}_ms", value=str(value)) for key, value in timing.items()]
            message.status.append(DiagnosticStatus(level=level, name=f"bimanual: {name}", message=text, values=values))
        self._publish_diagnostics(message)
