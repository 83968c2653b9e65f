#!/usr/bin/env python3
"""Joins Shadow's ROS 1 driver to one bimanual cell. Run it on the hands' PC with ROS 1 sourced; it needs nothing else.

`bimanual relay` writes a copy of this script with the cell's settings and key in it. Its other end is `RelayLink`.

Each UDP datagram is an HMAC-SHA256 and then JSON. Each end stamps what it sends on the other's clock, counting on from
the last time that it heard from there. Such a stamp can only be too early, so whatever is delayed or replayed looks at
least as old as it is, and the two clocks need not agree.
"""

from __future__ import annotations

import hmac
import json
import math
import secrets
import socket
import sys
import time
from contextlib import suppress
from typing import Any, NamedTuple

import rospy
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

SETTINGS: dict[str, Any] = {}
MAX_AGE_S = 0.04
"""Of a command, from its publication in the cell. That is five periods, and a newer one has been sent by then."""
HEARTBEAT_SLACK_S = 0.01
"""A state is stamped no later than this after the cell's last heartbeat, so that a one-way failure stops the cell."""
VACANT_S, STATUS_EVERY_S = 0.5, 0.1
FROM_CELL, FROM_RELAY = b"bimanual cell 1", b"bimanual relay 1"
"""Signed with each datagram, so that it passes only in one direction and in one version of this protocol."""


class Peer(NamedTuple):
    """The graph that is being served, as of its last timely datagram."""

    address: tuple[str, int]
    run: str
    sequence: int
    sent: float
    """On its clock."""
    received: float


class NoDelay(rospy.SubscribeListener):
    """Unless a subscriber asks otherwise, ROS 1 lets TCP hold a small message back for up to 40 ms."""

    publisher: Any = None

    def peer_subscribe(self, *_: Any) -> None:
        for connection in self.publisher.impl.connections if self.publisher else ():
            with suppress(OSError, AttributeError):  # it has closed meanwhile
                connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


class Relay:
    def __init__(self, link: socket.socket, key: bytes, hands: list[dict[str, Any]]) -> None:
        self._link, self._key, self._hands, self._run = link, key, hands, secrets.token_hex(8)
        self._peer = Peer(("", 0), "", 0, 0.0, -math.inf)
        self._heard = {hand["prefix"]: -math.inf for hand in hands}
        self._told, self._publishers = -math.inf, {}
        for topic in (topic for hand in hands for topic in hand["command_topics"]):
            listener = NoDelay()
            listener.publisher = rospy.Publisher(topic, JointTrajectory, listener, queue_size=1)
            self._publishers[topic] = listener.publisher
            listener.peer_subscribe()
        for topic in {hand["state_topic"] for hand in hands}:
            rospy.Subscriber(topic, JointState, self._on_state, topic, tcp_nodelay=True)
        rospy.Subscriber("/diagnostics", DiagnosticArray, self._on_diagnostics)

    def serve(self) -> None:
        self._link.settimeout(STATUS_EVERY_S)
        while not rospy.is_shutdown():
            try:
                datagram, address = self._link.recvfrom(65535)
            except socket.timeout:
                continue
            signature, body = datagram[:32], datagram[32:]
            if hmac.compare_digest(signature, hmac.digest(self._key, FROM_CELL + body, "sha256")):
                self._on_message(json.loads(body), address)
            else:
                rospy.logwarn_throttle(5, f"Ignoring {address[0]}, which has another cell's key or another version.")

    def _on_message(self, message: dict[str, Any], address: tuple[str, int]) -> None:
        start = rospy.Time.now()  # before the age is checked, in case this process is held up in between
        now, peer, run = time.monotonic(), self._peer, message["cell"]
        busy = run != peer.run and now - peer.received < VACANT_S
        timely = message["relay"] == self._run and now - message["made"] <= MAX_AGE_S
        if timely and not busy and (run != peer.run or message["sequence"] > peer.sequence):
            self._peer = Peer(address, run, message["sequence"], message["sent"], now)
            if "command" in message:
                self._command(start, **message["command"])
            if now - self._told < STATUS_EVERY_S:
                return
            self._told = now
        self._send(address, run, status={"busy": busy, "fault": self._fault(now)})

    def _command(
        self, start: rospy.Time, topic: str, names: list[str], points: list[tuple[float, list[float]]]
    ) -> None:
        if topic not in self._publishers or not all(math.isfinite(value) for _, row in points for value in row):
            rospy.logwarn_throttle(5, f"Dropping a command for {topic}: it is not finite, or the topic is unknown.")
            return
        trajectory = JointTrajectory(joint_names=names)
        # The controller drops points that lie in the past. Without a stamp it would follow them however late they came.
        trajectory.header.stamp = start
        for after_s, positions in points:
            trajectory.points.append(JointTrajectoryPoint(positions=positions, time_from_start=rospy.Duration(after_s)))
        self._publishers[topic].publish(trajectory)

    def _on_state(self, message: JointState, topic: str) -> None:
        now, peer = time.monotonic(), self._peer
        measured = now - max(0.0, (rospy.Time.now() - message.header.stamp).to_sec())
        for hand in self._hands:
            joints = [index for index, name in enumerate(message.name) if name.startswith(hand["prefix"])]
            if hand["state_topic"] != topic or not joints:
                continue
            self._heard[hand["prefix"]] = measured
            # A hand that cannot be commanded is not reported, which keeps the cell from moving.
            if now - peer.received < VACANT_S and not self._unheeded(hand):
                state = {
                    field: [round(values[index], 6) for index in joints]
                    for field in ("position", "velocity", "effort")
                    for values in [getattr(message, field)]
                    if len(values) == len(message.name)
                }
                stamp = peer.sent + min(measured - peer.received, HEARTBEAT_SLACK_S)
                names = [message.name[index] for index in joints]
                self._send(
                    peer.address, peer.run, state={"topic": topic, "stamp": stamp, "names": names, "values": state}
                )

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        """Of the driver's hundreds of values, the cell watches the motors' temperatures."""
        motors, peer = [status for status in message.status if "SRDMotor" in status.name], self._peer
        found = {motor.name: pair.value for motor in motors for pair in motor.values if pair.key == "Temperature"}
        if found and time.monotonic() - peer.received < VACANT_S:
            self._send(peer.address, peer.run, temperatures=found)

    def _unheeded(self, hand: dict[str, Any]) -> list[str]:
        return [topic for topic in hand["command_topics"] if not self._publishers[topic].get_num_connections()]

    def _fault(self, now: float) -> str:
        for hand in self._hands:
            if now - self._heard[hand["prefix"]] > VACANT_S:
                return f"no fresh state of the {hand['prefix']} joints comes on ROS 1's {hand['state_topic']}"
            for topic in self._unheeded(hand):
                return f"no controller listens on ROS 1's {topic}"
        return ""

    def _send(self, address: tuple[str, int], cell: str, **content: Any) -> None:
        message = {"relay": self._run, "cell": cell, "sent": time.monotonic(), **content}
        body = json.dumps(message, separators=(",", ":")).encode()
        with suppress(OSError):  # the network is down, which the cell notices
            self._link.sendto(hmac.digest(self._key, FROM_RELAY + body, "sha256") + body, address)


def main() -> None:
    if not SETTINGS:
        sys.exit("This copy has no cell's settings. Make one with: bimanual relay --cell FILE")
    address, port = SETTINGS["address"], SETTINGS["port"]
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        try:
            link.bind((address, port))
        except OSError as error:
            sys.exit(f"Cannot listen on {address}:{port}: {error.strerror}. Run one relay, on that PC.")
        rospy.init_node("bimanual_relay")
        relay = Relay(link, bytes.fromhex(SETTINGS["key"]), SETTINGS["hands"])
        print(f"Relaying on {address}:{port}. Ctrl-C ends it.", flush=True)
        relay.serve()


if __name__ == "__main__":
    main()
