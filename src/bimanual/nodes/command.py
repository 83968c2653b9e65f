"""The only node that publishes to the motors."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import WrenchStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import SetBool, Trigger
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from bimanual.cell.config import Cell
from bimanual.control.commander import Commander
from bimanual.control.drivers import HAND_GROUPS, hand_joint_names, hand_joint_targets
from bimanual.control.messages import Directive, Stop
from bimanual.control.stream import HAND_EVERY, RATE_HZ, samples_per_period
from bimanual.control.timing import Durations
from bimanual.files import RefusedError
from bimanual.nodes.convert import doubles, seconds, to_target
from bimanual.nodes.graph import Options
from bimanual.nodes.port import Port
from bimanual.nodes.robots import joint_input, listen_to_pendants
from bimanual.perception.fusion import Fused
from bimanual.policies.bundle import Bundle

_PRIORITY = 80
_RIVALS_EVERY = 8
"""Samples between looks at one command topic's publishers. All six take 0.1 s."""


class Node:
    def __init__(self, cell: Cell, bundle: Bundle, options: Options) -> None:
        self._commander, self._period = Commander(cell, bundle.control, options.dry_run), bundle.control.period
        # For a cell on a LAN. With shared memory, a killed peer can block publish() for seconds.
        os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = "UDPv4"
        self.port = port = Port("command", cell, options.domain, options.lockstep, _PRIORITY)
        topics, watchdog = port.topics, self._commander.watchdog
        self._send_status = port.sender("status")
        self._outputs = [] if options.dry_run else [_Output(port, side) for side in range(2)]
        self._rivals = dict.fromkeys(topics.commands, "")
        self._policy_tick: float | None = None
        """When the policy began on the target that the next command is the first to follow."""
        self._periods, self._latencies, self._timing = Durations(), Durations(), dict[str, float]()
        port.follow_clock()
        listen_to_pendants(port, watchdog.pendants)
        self._update_joints = joint_input(port, watchdog.joints)
        self._wrenches = [port.mailbox(WrenchStamped, topics.arm(side, "wrench")) for side in range(2)]
        port.receive(Directive, "directive", lambda directive: setattr(watchdog, "directive", directive), primed=True)
        port.receive(Fused, "fused", watchdog.on_fused)
        port.listen(JointState, topics.own("target"), self._on_target)
        self._serve(SetBool, "arm", lambda ask: self._commander.arm(port.now) if ask.data else self._commander.disarm())
        self._serve(Trigger, "stop", lambda _: self._commander.stop(port.now, Stop(cause="stop requested")))
        self._serve(Trigger, "clear", lambda _: self._commander.clear())
        if not (port.realtime or port.lockstep or cell.simulated):
            print("command: no real-time priority, so commands will jitter. See docs/hardware.md.", file=sys.stderr)

    def run(self) -> None:
        self._run_lockstep() if self.port.lockstep else self._run_real_time()

    def _run_lockstep(self) -> None:
        count = samples_per_period(self._period)
        step = self._period / count
        for now in self.port.ticks(self._period):
            self._read(now)
            self._commander.watch(now)
            samples = [self._commander.sample(now + (index + 1) * step, step) for index in range(count)]
            for side, output in enumerate(self._outputs):
                output.send([sample[side] for sample in samples if sample[side] is not None], step, hands=True)
            self._send_status(self._commander.status(now))

    def _run_real_time(self) -> None:
        port, commander = self.port, self._commander
        sent_at, status_due = None, 0.0
        for tick, now in enumerate(port.ticks(1 / RATE_HZ, until=lambda: port.interrupted and not commander.streaming)):
            if port.interrupted:
                commander.stop(now, Stop(cause="interrupted", detail="the command node was told to end"))
            sample = commander.sample(port.now, 1 / RATE_HZ)
            for output, motors in zip(self._outputs, sample, strict=False):
                if motors is not None:
                    output.send([motors], HAND_EVERY / RATE_HZ, hands=tick % HAND_EVERY == 0 or not commander.streaming)
            # Everything else comes after the send, so that it adds no jitter.
            if commander.streaming and sent_at:
                self._periods.add(time.monotonic() - sent_at)
            sent_at = time.monotonic() if commander.streaming else None
            if self._policy_tick and commander.state == "running":
                self._latencies.add(port.now - self._policy_tick)
            self._policy_tick = None
            if tick % 2:
                self._read(port.now)
                commander.watch(port.now)
            if tick % _RIVALS_EVERY == 2:
                self._look_for_rivals(port.topics.commands[tick // _RIVALS_EVERY % len(self._rivals)])
            if tick % RATE_HZ == 0:
                self._timing = self._periods.summary_ms("period") | self._latencies.summary_ms("latency")
            if not status_due - self._period <= now < status_due:
                status_due = now + self._period
                self._send_status(commander.status(now).model_copy(update={"timing_ms": self._timing}))
        self._send_status(commander.status(port.now))

    def _read(self, now: float) -> None:
        self._update_joints(now)
        for side, take in enumerate(self._wrenches):
            if message := next(take(), None):
                force = message.wrench.force
                self._commander.watchdog.on_force(now, side, (force.x, force.y, force.z))

    def _on_target(self, message: JointState) -> None:
        self._policy_tick = seconds(message.header.stamp)
        self._commander.on_target(self.port.now, self._policy_tick, to_target(message))

    def _look_for_rivals(self, topic: str) -> None:
        names = self.port.rivals(topic, commanding=bool(self._outputs))
        self._rivals[topic] = f"{names[0]} publishes on {topic}" if names else ""
        self._commander.watchdog.rival = max(self._rivals.values())

    def _serve(self, kind: type, name: str, act: Callable[[Any], None]) -> None:
        def respond(request: Any, response: Any) -> Any:
            try:
                act(request)
                response.success, response.message = True, self._commander.state
            except RefusedError as error:
                response.message = str(error)
            return response

        self.port.node.create_service(kind, self.port.topics.own(name), respond)


class _Output:
    """One side's three command topics."""

    def __init__(self, port: Port, side: int) -> None:
        self._publish_arm = port.publisher(Float64MultiArray, port.topics.arm(side, "command"), depth=1)
        self._arm = Float64MultiArray()
        names = hand_joint_names(port.cell, side)
        self._hands = [
            (
                port.publisher(JointTrajectory, port.topics.hand(side, group), depth=1),
                JointTrajectory(joint_names=names[span]),
                span,
            )
            for group, span in HAND_GROUPS.items()
        ]
        self._points: list[JointTrajectoryPoint] = []

    def send(self, samples: list[Any], step: float, hands: bool) -> None:
        """One sample in real time, a period's in lockstep. A trajectory with a zero stamp starts on arrival."""
        motors = np.reshape(samples, (-1, 26))
        self._arm.data = doubles(motors[:, :6])
        self._publish_arm(self._arm)
        if not hands:
            return
        for index in range(len(self._points), len(motors)):
            self._points.append(JointTrajectoryPoint(time_from_start=Duration(nanosec=round(1e9 * step * (index + 1)))))
        joints = hand_joint_targets(motors)
        for publish, message, span in self._hands:
            for point, positions in zip(self._points, joints[:, span], strict=False):
                point.positions = doubles(positions)
            message.points = self._points[: len(motors)]
            publish(message)
