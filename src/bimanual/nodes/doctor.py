"""Listens to a cell for a moment, and sends it nothing."""

import time
from functools import partial
from importlib import import_module
from typing import Any

from rclpy.qos import DurabilityPolicy, ReliabilityPolicy

from bimanual.cell.config import Cell
from bimanual.control import doctor
from bimanual.control.doctor import Finding, Heard
from bimanual.control.drivers import Pendant
from bimanual.nodes.convert import seconds, to_depth, to_intrinsics
from bimanual.nodes.port import Port
from bimanual.nodes.robots import listen_to_pendants
from bimanual.perception.tracker import Tracker
from bimanual.policies.bundle import Bundle

_LISTEN_S = 2.0
_SEARCH_FRAMES = 6


def examine(cell: Cell, bundle: Bundle, domain: int | None, patience_s: float) -> list[Finding]:
    """Waits up to `patience_s` for every topic to appear."""
    expected, pendants = doctor.expectations(cell), (Pendant(), Pendant())
    heard, last = {each.topic: Heard() for each in expected}, dict[str, Any]()
    port = Port("doctor", cell, domain)

    def hear(topic: str, message: Any) -> None:
        last[topic], log = message, heard[topic]
        log.arrivals.append(port.now)
        if hasattr(message, "header"):
            log.ages.append(port.now - seconds(message.header.stamp))
        if hasattr(message, "position"):
            log.positions.update(zip(message.name, message.position, strict=False))

    try:
        inputs = {each.topic: each.type for each in expected if not each.command}
        for topic, kind in inputs.items():
            package, _, name = kind.split("/")
            port.listen(getattr(import_module(f"{package}.msg"), name), topic, partial(hear, topic), foreign=True)
        listen_to_pendants(port, pendants)
        deadline = time.monotonic() + patience_s
        while len(last) < len(inputs) and time.monotonic() < deadline and not port.interrupted:
            port.spin(0.05)
        for log in heard.values():
            del log.arrivals[:-1], log.ages[:]
        deadline = time.monotonic() + _LISTEN_S
        while time.monotonic() < deadline:
            port.spin(0.05)
        for each in expected:
            _survey(port, each, heard[each.topic])
    finally:
        port.close()
    estimates = {}
    for name, camera in cell.cameras.items():
        image, info = (last.get(port.topics.camera(name, kind)) for kind in ("depth", "info"))
        if image and info:
            tracker, intrinsics = Tracker(bundle.task.item, camera.pose), to_intrinsics(info)
            fit = [tracker.track(intrinsics.undistort(to_depth(image)), intrinsics) for _ in range(_SEARCH_FRAMES)][-1]
            estimates[name] = fit.at(0.0)
    return [
        *(doctor.check_topic(each, heard[each.topic]) for each in expected),
        *doctor.check_pendants(pendants),
        *doctor.check_cameras(estimates),
        *doctor.check_bundle(cell, bundle),
    ]


def _survey(port: Port, expected: doctor.Expected, heard: Heard) -> None:
    if expected.command:
        peers = port.node.get_subscriptions_info_by_topic(expected.topic)
        heard.rivals = port.rivals(expected.topic)
    else:
        peers = port.node.get_publishers_info_by_topic(expected.topic)
    heard.peer_types = [peer.topic_type for peer in peers]
    heard.best_effort = any(peer.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for peer in peers)
    heard.latched = all(peer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for peer in peers)
