"""The simulated arms and hands, on the real drivers' topics."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import WrenchStamped
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64, Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from bimanual.cell.config import Cell
from bimanual.control.drivers import HAND_GROUPS, TORQUE_PER_AMPERE, arm_joint_names, hand_joint_names
from bimanual.control.messages import Directive
from bimanual.control.stream import HAND_EVERY, RATE_HZ, samples_per_period
from bimanual.control.wiring import arm_report_hz
from bimanual.files import InputError
from bimanual.nodes import network
from bimanual.nodes.convert import doubles, to_stamp
from bimanual.nodes.graph import Options
from bimanual.nodes.port import Port
from bimanual.policies.bundle import Bundle
from bimanual.sim_bridge.cell import SimulatedCell

_PRIORITY = 60
_ZERO_STATES = 50
"""As from the real driver, the first arm states are all zeros."""
_MAX_CATCH_UP = 25
_JITTER_SAMPLES = 5
"""A UR smooths unevenly timed commands over its look-ahead time. Fed to a stiff servo raw, they make it chatter."""


class Node:
    def __init__(self, cell: Cell, bundle: Bundle, options: Options) -> None:
        self._lock = network.claim(options.domain) if options.claim_domain and options.domain else None
        if options.claim_domain and not self._lock:
            raise InputError("a simulated cell is already running on this machine. End it first.")
        self._period, self._samples = bundle.control.period, samples_per_period(bundle.control.period)
        self._steps_a_tick = round(RATE_HZ / arm_report_hz(cell))
        waiting = _JITTER_SAMPLES + self._steps_a_tick - 1
        timestep, backlog = (
            (self._period / self._samples, self._samples) if options.lockstep else (1 / RATE_HZ, waiting)
        )
        self.world = SimulatedCell(cell, bundle.task, timestep, backlog)
        self.port = port = Port("cell", cell, options.domain, options.lockstep, _PRIORITY)
        topics = port.topics
        self._publish: dict[tuple[int, str], Any] = {}
        self._states: dict[tuple[int, str], tuple[JointState, np.ndarray]] = {}
        self._inboxes: list[tuple[Callable[[], Iterator[Any]], Callable[[Any], None]]] = []
        for side in range(2):
            for kind, message in (
                ("state", JointState),
                ("wrench", WrenchStamped),
                ("speed", Float64),
                ("program", Bool),
            ):
                self._publish[side, kind] = port.publisher(message, topics.arm(side, kind), latched=kind == "program")
            self._publish[side, "hand"] = port.publisher(JointState, topics.hand(side, "state"))
            for kind, names, first in (
                ("state", arm_joint_names(cell, side), 0),
                ("hand", hand_joint_names(cell, side), 6),
            ):
                self._states[side, kind] = JointState(name=sorted(names)), first + np.argsort(names)
            self._inboxes.append(
                (port.mailbox(Float64MultiArray, topics.arm(side, "command"), waiting + 1), partial(self._on_arm, side))
            )
            for group in HAND_GROUPS:
                self._inboxes.append(
                    (port.mailbox(JointTrajectory, topics.hand(side, group)), partial(self._on_hand, side, group))
                )
        port.receive(Directive, "directive", self.world.direct)
        self._send_truth = port.sender("truth")
        self._programs: list[bool | None] = [None, None]

    def run(self) -> None:
        self._run_lockstep() if self.port.lockstep else self._run_real_time()

    def _run_lockstep(self) -> None:
        port = self.port
        publish_clock = port.publisher(Clock, port.topics.clock)

        def announce(tick: int) -> None:
            now = 1.0 + tick * self._period  # from 1 s, so that a delayed stamp is not negative
            port.set_time(now)
            self._send_truth(self.world.truth(now))
            publish_clock(Clock(clock=to_stamp(now)))
            self.report(now, slow=True)

        announce(0)
        for tick, now in enumerate(port.ticks(self._period), start=1):
            self._take_commands()
            self.world.advance(now, self._samples)
            announce(tick)

    def _run_real_time(self) -> None:
        simulated = frame_due = self.port.now
        frame_s = 1 / self.port.cell.timing.camera_rate_hz
        for tick, now in enumerate(self.port.ticks(self._steps_a_tick / RATE_HZ)):
            steps = max(1, round((now - simulated) * RATE_HZ))
            simulated += steps / RATE_HZ
            self._take_commands()
            self.world.advance(now, min(steps, _MAX_CATCH_UP))
            sample = tick * self._steps_a_tick
            self.report(now, slow=sample % HAND_EVERY == 0, born=sample >= _ZERO_STATES)
            if now >= frame_due:
                frame_due = max(frame_due + frame_s, now)
                self._send_truth(self.world.truth(now))

    def report(self, now: float, slow: bool, born: bool = True) -> None:
        physics, stamp = self.world.physics, to_stamp(now)
        values = np.stack([physics.joints[0], physics.joint_speeds[0], physics.joint_efforts[0]]) * born
        values[2, :, :6] /= TORQUE_PER_AMPERE
        for (side, kind), (message, order) in self._states.items():
            if slow or kind == "state":
                message.header.stamp = stamp
                message.position, message.velocity, message.effort = map(doubles, values[:, side, order])
                self._publish[side, kind](message)
        for side, pendant in enumerate(self.world.pendants) if slow else ():
            wrench = WrenchStamped()
            wrench.header.stamp, force = stamp, wrench.wrench.force
            force.x, force.y, force.z = self.world.wrist_force(side).tolist()
            self._publish[side, "wrench"](wrench)
            self._publish[side, "speed"](Float64(data=0.0 if pendant.fault("") else pendant.speed_percent))
            if pendant.program_running != self._programs[side]:
                self._programs[side] = pendant.program_running
                self._publish[side, "program"](Bool(data=pendant.program_running))

    def _take_commands(self) -> None:
        """Once a tick. Waking for each of 1,500 messages a second cost more than the physics."""
        for take, handle in self._inboxes:
            for message in reversed(list(take())):
                handle(message)

    def _on_arm(self, side: int, message: Float64MultiArray) -> None:
        self.world.command_arm(side, message.data)

    def _on_hand(self, side: int, group: str, message: JointTrajectory) -> None:
        self.world.command_hand(side, group, message.joint_names, [point.positions for point in message.points])
