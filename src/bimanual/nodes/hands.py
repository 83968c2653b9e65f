"""Stands for the Shadow Hands' ROS 1 driver in the graph, and reaches it through the relay on the hands' PC."""

import math
import os
import threading
import time
from contextlib import closing
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.impl.implementation_singleton import rclpy_implementation
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from bimanual.cell.config import Cell
from bimanual.control.drivers import HAND_GROUPS
from bimanual.control.relay_link import RelayLink
from bimanual.control.relay_script import relays
from bimanual.control.wiring import Finding
from bimanual.nodes.convert import doubles, seconds, to_stamp
from bimanual.nodes.foreign import qos
from bimanual.nodes.graph import Options
from bimanual.nodes.port import Port
from bimanual.nodes.priority import HIGHEST
from bimanual.policies.bundle import Bundle

_REPORT_S, _QUIET_S, _LINGER_S = 1.0, 0.1, 2.0


class Bridge:
    """Publishes the states of the hands that have a relay, and takes their commands, which it sends on if `live`."""

    def __init__(self, port: Port, live: bool) -> None:
        self._live, self._closing, self.commanded_at = live, False, -math.inf
        self._publish_diagnostics = port.publisher(DiagnosticArray, "/diagnostics")
        self._links = {
            RelayLink(relay, self._publish_temperatures): sides for relay, sides in relays(port.cell).items()
        }
        # No executor has this node, since the port's cannot tell a callback when its message was published.
        self._node = rclpy.create_node(
            f"{port.node.get_name()}_relay",
            namespace=port.node.get_namespace(),
            enable_rosout=False,
            start_parameter_services=False,
        )
        self._threads = []
        for link, sides in self._links.items():
            newest = qos(1, reliable=False)  # a command that was missed is never worth sending late
            commands = [
                self._node.create_subscription(JointTrajectory, port.topics.hand(side, group), lambda _: None, newest)
                for side in sides
                for group in HAND_GROUPS
            ]
            topics = {port.topics.hand(side, "state") for side in sides}
            states = {topic: port.publisher(JointState, topic, depth=4) for topic in topics}
            self._threads += [
                threading.Thread(target=self._send_commands, args=(link, commands), daemon=True),
                threading.Thread(target=self._publish_states, args=(link, states), daemon=True),
            ]
        for thread in self._threads:
            thread.start()

    def findings(self) -> list[Finding]:
        return [link.finding() for link in self._links]

    def close(self) -> None:
        self._closing = True
        for thread in self._threads:
            thread.join()
        for link in self._links:
            link.close()
        self._node.destroy_node()

    def _send_commands(self, link: RelayLink, subscriptions: list[Any]) -> None:
        context: Any = self._node.context.handle
        waiting = rclpy_implementation.WaitSet(len(subscriptions), 0, 0, 0, 0, 0, context)
        while not self._closing:
            waiting.clear_entities()
            for each in subscriptions:
                waiting.add_subscription(each.handle)
            waiting.wait(round(1e9 * _QUIET_S))
            for each in subscriptions:
                if (taken := each.handle.take_message(JointTrajectory, False)) and self._live:
                    (message, info), self.commanded_at = taken, time.monotonic()
                    points = [(seconds(point.time_from_start), list(point.positions)) for point in message.points]
                    link.command(each.topic, message.joint_names, points, 1e-9 * info["source_timestamp"])

    def _publish_temperatures(self, temperatures: dict[str, str]) -> None:
        message = DiagnosticArray()
        message.header.stamp = to_stamp(time.time())
        for motor, celsius in temperatures.items():
            message.status.append(DiagnosticStatus(name=motor, values=[KeyValue(key="Temperature", value=celsius)]))
        self._publish_diagnostics(message)

    def _publish_states(self, link: RelayLink, publishers: dict[str, Any]) -> None:
        while not self._closing:
            if (state := link.poll()) and state.topic in publishers:
                message = JointState(name=state.names, **{field: doubles(row) for field, row in state.values.items()})
                message.header.stamp = to_stamp(state.stamp)
                publishers[state.topic](message)


class Node:
    def __init__(self, cell: Cell, bundle: Bundle, options: Options) -> None:
        os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = "UDPv4"  # as in the command node, whose path to the hands this is
        self.port, self._live = Port("hands", cell, options.domain, priority=HIGHEST - 1), not options.dry_run

    def run(self) -> None:
        with closing(Bridge(self.port, self._live)) as bridge:
            ticks, known = self.port.ticks(_REPORT_S), []
            next(ticks, None)  # the first comes at once, before any relay could answer
            for _ in ticks:
                for finding in [each for each in bridge.findings() if each not in known]:
                    if finding.ok:
                        self.port.log.info(f"The {finding.check}: {finding.detail}.")
                    else:
                        self.port.log.error(f"The {finding.check}: {finding.detail}. {finding.fix}")
                known = bridge.findings()
            # A launch file ends all nodes at once, and the command node is then still braking.
            deadline = time.monotonic() + _LINGER_S
            while time.monotonic() < min(deadline, bridge.commanded_at + _QUIET_S):
                time.sleep(_QUIET_S)
