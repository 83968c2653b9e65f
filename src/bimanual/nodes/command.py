"""The only node that publishes to the motors."""

import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from geometry_msgs.msg import WrenchStamped
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool, Trigger

from bimanual.cell.config import Cell
from bimanual.control.commander import Commander
from bimanual.control.messages import Directive, HandTemperatures, Stop
from bimanual.control.stream import HAND_EVERY, RATE_HZ, samples_per_period
from bimanual.control.timing import Durations
from bimanual.files import InputError, RefusedError
from bimanual.nodes import hotline
from bimanual.nodes.convert import seconds, to_target
from bimanual.nodes.graph import Options
from bimanual.nodes.port import Port
from bimanual.nodes.priority import HIGHEST
from bimanual.nodes.robots import Output, joint_input, pendant_input
from bimanual.perception.fusion import Fused
from bimanual.policies.bundle import Bundle

_RIVALS_EVERY = 8
"""Samples between looks at one topic's publishers. All seven take 0.1 s."""


class Node:
    def __init__(self, cell: Cell, bundle: Bundle, options: Options) -> None:
        self._commander, self._period = Commander(cell, bundle.control, options.dry_run), bundle.control.period
        self._hotline = None if options.lockstep else hotline.claim(hotline.stop_line(options.cell))
        if not (self._hotline or options.lockstep):
            raise InputError("a graph is already running for this cell. End it first.")
        # For a cell on a LAN. With shared memory, a killed peer can block publish() for seconds.
        os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = "UDPv4"
        self.port = port = Port("command", cell, options.domain, options.lockstep, HIGHEST)
        topics, watchdog = port.topics, self._commander.watchdog
        self._send_status = port.sender("status")
        self._outputs = [] if options.dry_run else [Output(port, side) for side in range(2)]
        self._rivals = dict.fromkeys([*topics.commands, topics.own("target")], "")
        self._answers: list[Callable[[], None]] = []
        self._policy_tick: float | None = None
        """When the policy began on the target that the next command is the first to follow."""
        self._periods, self._latencies, self._timing = Durations(), Durations(), dict[str, float]()
        port.follow_clock()
        self._updates = pendant_input(port, watchdog.pendants), joint_input(port, watchdog.joints)
        self._wrenches = [port.mailbox(WrenchStamped, topics.arm(side, "wrench")) for side in range(2)]
        port.receive(Directive, "directive", lambda directive: setattr(watchdog, "directive", directive), primed=True)
        port.receive(Fused, "fused", watchdog.on_fused)
        if not port.lockstep:
            port.receive(HandTemperatures, "hand_temperatures", watchdog.on_temperatures)
        port.listen(JointState, topics.own("target"), self._on_target)
        self._serve(SetBool, "arm", lambda ask: self._commander.arm(port.now) if ask.data else self._commander.disarm())
        self._serve(Trigger, "stop", lambda _: self._stop())
        self._serve(Trigger, "clear", lambda _: self._commander.clear())
        if not (port.realtime or port.lockstep or cell.simulated):
            port.log.warning("There is no real-time priority, so commands will jitter. See docs/hardware.md.")

    def run(self) -> None:
        if self.port.lockstep:
            self._run_lockstep()
            return
        try:
            self._run_real_time()
        except Exception as error:
            self._stop("internal error", type(error).__name__)
            while self._commander.streaming:
                self._send_sample(hands=True)
                time.sleep(1 / RATE_HZ)
            raise
        finally:
            self._send_status(self._commander.status(self.port.now))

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
                self._stop("interrupted", "the command node was told to end")
            self._send_sample(hands=tick % HAND_EVERY == 0)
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
            elif self._hotline:
                hotline.answer_stop(self._hotline, self._stop, port.cell.simulated)
            if tick % HAND_EVERY == 2:
                for output, standby in zip(self._outputs, commander.standby(port.now), strict=False):
                    output.stand_by(standby, HAND_EVERY / RATE_HZ)
            while self._answers and not commander.streaming:
                self._answers.pop(0)()
            if tick % _RIVALS_EVERY == 2:
                self._look_for_rivals(list(self._rivals)[tick // _RIVALS_EVERY % len(self._rivals)])
            if tick % RATE_HZ == 0:
                self._timing = self._periods.summary_ms("period") | self._latencies.summary_ms("latency")
            if not status_due - self._period <= now < status_due:
                status_due = now + self._period
                self._send_status(commander.status(now).model_copy(update={"timing_ms": self._timing}))

    def _send_sample(self, hands: bool) -> None:
        """The last one of a stream always goes to the hands too."""
        for output, motors in zip(self._outputs, self._commander.sample(self.port.now, 1 / RATE_HZ), strict=False):
            if motors is not None:
                output.send([motors], HAND_EVERY / RATE_HZ, hands or not self._commander.streaming)

    def _stop(self, cause: str = "stop requested", detail: str = "") -> None:
        self._commander.stop(self.port.now, Stop(cause=cause, detail=detail))

    def _read(self, now: float) -> None:
        for update in self._updates:
            update(now)
        for side, take in enumerate(self._wrenches):
            if message := next(take(), None):
                force = message.wrench.force
                self._commander.watchdog.on_force(now, side, (force.x, force.y, force.z))

    def _on_target(self, message: JointState) -> None:
        self._policy_tick = seconds(message.header.stamp)
        self._commander.on_target(self.port.now, self._policy_tick, to_target(message))

    def _look_for_rivals(self, topic: str) -> None:
        if topic in self.port.topics.commands:
            names = self.port.rivals(topic, commanding=bool(self._outputs))
        else:
            names = ["another graph's policy"] * (self.port.count_publishers(topic) - 1)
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

        def answer(*reply: Any) -> None:
            """Fast DDS can block for 100 ms on a new caller, which would cut braking short, so the answer waits."""
            if self._commander.streaming and not (self._commander.active or self.port.lockstep):
                self._answers.append(partial(send, *reply))
            else:
                send(*reply)

        service: Any = self.port.node.create_service(kind, self.port.topics.own(name), respond)
        send, service.send_response = service.send_response, answer
