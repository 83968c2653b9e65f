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
_SEARCH_FRAMES = 8


def examine(cell: Cell, bundle: Bundle, domain: int | None, patience_s: float) -> list[Finding]:
    """Waits up to `patience_s` for every topic to appear."""
    expected, pendants = doctor.expectations(cell), (Pendant(), Pendant())
    heard, last = {each.topic: Heard() for each in expected}, dict[str, Any]()
    port = Port("doctor", cell, domain)
    poses = [doctor.Expected(port.topics.estimate(name), doctor.JOINT_STATE, "") for name in cell.cameras]
    heard |= {each.topic: Heard() for each in poses}

    def hear(topic: str, message: Any) -> None:
        last[topic], log = message, heard[topic]
        log.arrivals.append(port.now)
        if hasattr(message, "header"):
            log.ages.append(port.now - seconds(message.header.stamp))
        if hasattr(message, "position"):
            log.positions.update(zip(message.name, message.position, strict=False))

    try:
        inputs = {each.topic: each.type for each in expected if not each.command}
        for topic, kind in (inputs | {each.topic: each.type for each in poses}).items():
            package, _, name = kind.split("/")
            port.listen(getattr(import_module(f"{package}.msg"), name), topic, partial(hear, topic), foreign=True)
        listen_to_pendants(port, pendants)
        deadline = time.monotonic() + patience_s
        while inputs.keys() - last.keys() and time.monotonic() < deadline and not port.interrupted:
            port.spin(0.05)
        for log in heard.values():
            del log.arrivals[:-1], log.ages[:]
        deadline = time.monotonic() + _LISTEN_S
        while time.monotonic() < deadline:
            port.spin(0.05)
        for each in expected + poses:
            _survey(port, each, heard[each.topic])
    finally:
        port.close()
    estimates, infos = {}, {}
    for name in cell.cameras:
        image, info = (last.get(port.topics.camera(name, kind)) for kind in ("depth", "info"))
        if image and info:  # the built-in tracker checks the cameras' poses, whichever estimator the graph runs
            tracker, depth, camera = Tracker(cell, bundle.task.item, name), to_depth(image), to_intrinsics(info)
            estimates[name] = [tracker.track(depth, camera) for _ in range(_SEARCH_FRAMES)][-1].at(0.0)
            if cell.estimator.needs_colour and (colour := last.get(port.topics.camera(name, "color_info"))):
                infos[name] = camera, to_intrinsics(colour)
    return [
        *(doctor.check_topic(each, heard[each.topic]) for each in expected),
        *doctor.check_pendants(pendants),
        *doctor.check_cameras(estimates),
        *doctor.check_estimator(cell, infos),
        *doctor.check_bundle(cell, bundle, [heard[each.topic] for each in poses]),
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
