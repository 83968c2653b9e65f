"""A node's connection to ROS: its clock, its inputs and its outputs, in real time or in lockstep.

In lockstep every node sends one message on each output a tick, empty if it has nothing to say, and steps once each
input has brought its own. The nodes form a ring, so no tick can overtake another, however busy the machine is.
"""

import gc
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import rclpy
from pydantic import BaseModel
from rclpy.experimental.events_executor import EventsExecutor
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.serialization import deserialize_message
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from std_msgs.msg import String

from bimanual.cell.config import Cell
from bimanual.cell.topics import Topics
from bimanual.files import InputError
from bimanual.nodes import network, tracing
from bimanual.nodes.convert import seconds
from bimanual.nodes.foreign import Foreign, qos
from bimanual.nodes.graph import ENDING_SIGNALS
from bimanual.nodes.priority import take_priority
from bimanual.nodes.ros_arguments import ros_arguments

Value = TypeVar("Value", bound=BaseModel)
_DEPTH, _MAILBOX_DEPTH = 50, 6
_MATCH_EVERY_S = 0.25
_MAX_BACKLOG = 500
_LEAVING_S = 10


def _join_ros() -> None:
    given = ros_arguments()
    try:
        rclpy.init(
            args=["--ros-args", "--disable-external-lib-logs", *given], signal_handler_options=SignalHandlerOptions.NO
        )
    except (rclpy_implementation.RCLError, rclpy_implementation.UnknownROSArgsError) as error:
        if not given:
            raise
        raise InputError(f"ROS refuses `{' '.join(given)}`: {error}") from None


class Port:
    def __init__(self, name: str, cell: Cell, domain: int | None, lockstep: bool = False, priority: int = 0) -> None:
        """The middleware's threads inherit the `priority`."""
        self.cell, self.topics, self.lockstep = cell, Topics(cell), lockstep
        self.interrupted = False
        for number in ENDING_SIGNALS:
            signal.signal(number, self._interrupt)
        self.realtime = not lockstep and take_priority(priority, cell.simulated)
        for variable, value in network.environment(cell, domain).items():
            os.environ[variable] = value
            if not value:
                del os.environ[variable]
        _join_ros()
        namespace = self.topics.own("").rstrip("/")
        self.node, self._polling = (
            rclpy.create_node(each, namespace=namespace, enable_rosout=each == name, start_parameter_services=False)
            for each in (name, f"_{name}_polling")
        )
        self.log = self.node.get_logger()
        """It writes to rosout and to the terminal."""
        tracing.remove_files()
        self._executor = EventsExecutor()
        self._executor.add_node(self.node)
        self._tick_time = 0.0
        self._gates: list[tuple[str, Callable[[Any], None], deque[Any]]] = []
        self._foreign: deque[Foreign] = deque()
        self._matched = 0.0
        self._handled = 0

    @property
    def now(self) -> float:
        return self._tick_time if self.lockstep else time.time()

    def set_time(self, now: float) -> None:
        self._tick_time = now

    def follow_clock(self) -> None:
        """Call before any other `listen`, so that handlers see the tick's time."""
        if self.lockstep:
            self.listen(Clock, self.topics.clock, lambda message: self.set_time(seconds(message.clock)))

    def publisher(self, kind: type, topic: str, latched: bool = False, depth: int = _DEPTH) -> Callable[[Any], None]:
        kept = latched or self.lockstep
        return self.node.create_publisher(kind, topic, qos(1 if kept else depth, latched=kept)).publish

    def sender(self, name: str, latched: bool = False) -> Callable[[BaseModel], None]:
        """For one of the graph's own values."""
        publish = self.publisher(String, self.topics.own(name), latched)
        return lambda value: publish(String(data=value.model_dump_json()))

    def receive(self, kind: type[Value], name: str, handler: Callable[[Value], None], **options: Any) -> None:
        """One of the graph's own values."""
        self.listen(String, self.topics.own(name), lambda text: handler(kind.model_validate_json(text.data)), **options)

    def listen(
        self,
        kind: type,
        topic: str,
        handler: Callable[[Any], None],
        *,
        foreign: bool = False,
        latched: bool = False,
        primed: bool = False,
        depth: int = _DEPTH,
    ) -> None:
        """`latched` inputs do not come each tick. A `primed` one comes from further round the ring, a tick late."""
        if self.lockstep and not latched:
            waiting: deque[Any] = deque([None] if primed else [])
            self._gates.append((topic, handler, waiting))
            handler = waiting.append

        def callback(message: Any) -> None:
            self._handled += 1
            handler(message)

        if foreign and not self.lockstep:
            self._foreign.append(Foreign(self.node, kind, topic, depth, callback))
        else:
            self.node.create_subscription(kind, topic, callback, qos(depth, latched=latched or self.lockstep))

    def mailbox(self, kind: type, topic: str, depth: int = _MAILBOX_DEPTH) -> Callable[[], Iterator[Any]]:
        """For a driver's fast topic: a function that yields what has come, newest first, decoding only what is read."""
        if self.lockstep:
            waiting: list[Any] = []
            self.listen(kind, topic, waiting.append)
            return lambda: iter([waiting.pop() for _ in range(len(waiting))])
        # Best effort suits any publisher, and the next sample is there before a lost one could be resent.
        # No executor has this node, since it would wake for each of a thousand messages a second.
        polled = self._polling.create_subscription(kind, topic, lambda _: None, qos(depth, reliable=False))

        def take() -> Iterator[Any]:
            batch = [data for data, _ in iter(lambda: polled.handle.take_message(kind, True), None)]
            return (deserialize_message(data, kind) for data in reversed(batch))

        return take

    def count_publishers(self, topic: str) -> int:
        """rclpy's own counts take no notice of remapping."""
        return self.node.count_publishers(self.node.resolve_topic_name(topic))

    def count_subscribers(self, topic: str) -> int:
        return self.node.count_subscribers(self.node.resolve_topic_name(topic))

    def rivals(self, topic: str, commanding: bool = True) -> list[str]:
        """The nodes that publish on a command topic, but for one command node if it is `commanding`."""
        names = [peer.node_name for peer in self.node.get_publishers_info_by_topic(topic)]
        if commanding and "command" in names:
            names.remove("command")
        return names

    def spin(self, timeout: float) -> None:
        """Wait for something to happen, for `timeout` at most."""
        if self._foreign and time.monotonic() - self._matched > _MATCH_EVERY_S / len(self._foreign):
            self._foreign[0].match()
            self._foreign.rotate(-1)
            self._matched = time.monotonic()
        self._executor.spin_once(timeout_sec=max(0.0, timeout))

    def drain(self) -> None:
        """Handle what is already waiting."""
        for _ in range(_MAX_BACKLOG):
            handled = self._handled
            self.spin(0.0)
            if self._handled == handled:
                return

    def awaited(self) -> list[str]:
        """In lockstep: the topics that the tick still lacks."""
        return [topic for topic, _, waiting in self._gates if not waiting]

    def gather(self) -> bool:
        """In lockstep: if every input of the tick is here, hand them to their handlers."""
        if self.awaited():
            return False
        for _, handler, waiting in self._gates:
            if (message := waiting.popleft()) is not None:
                handler(message)
        return True

    def ticks(self, period: float, until: Callable[[], bool] | None = None) -> Iterator[float]:
        """Handle messages, and yield the time at each tick: every `period`, or in lockstep as the inputs complete.

        It ends on a signal, or once `until` holds. Ticks that were missed are skipped.
        """
        gc.freeze()  # a full collection would take 15 ms
        deadline = time.monotonic()
        while not (until() if until else self.interrupted):
            if self.lockstep:
                if self.gather():
                    yield self.now
                else:
                    self.spin(0.1)
            elif (remaining := deadline - time.monotonic()) > 0:
                self.spin(min(remaining, 0.05))
            else:
                if -remaining > period / 2:
                    self.drain()
                deadline += period if -remaining < period else period - remaining
                yield self.now

    def close(self) -> None:
        """The process is on its way out, and a second Ctrl-C should not cut that short."""
        for number in ENDING_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        if self.realtime:
            os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        # Now and then Fast DDS spins for ever as it leaves, with Python's lock held. The alarm ends the process then.
        signal.alarm(_LEAVING_S)
        try:
            self._executor.shutdown()
            self.node.destroy_node()
            self._polling.destroy_node()
            rclpy.shutdown()
        finally:
            signal.alarm(0)

    def _interrupt(self, *_: object) -> None:
        self.interrupted = True
