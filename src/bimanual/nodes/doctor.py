"""Listens to a cell for a moment, and sends it nothing."""

import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from bimanual.cell.config import Cell
from bimanual.control import doctor
from bimanual.control.drivers import Pendant
from bimanual.control.wiring import JOINT_STATE, Expected, Finding, Heard, check_topic, expectations
from bimanual.nodes.convert import seconds, to_depth, to_intrinsics
from bimanual.nodes.foreign import offered
from bimanual.nodes.port import Port
from bimanual.nodes.robots import pendant_input
from bimanual.perception.fusion import Estimate
from bimanual.perception.tracker import Tracker
from bimanual.policies.bundle import Bundle

_LISTEN_S = 2.0
_SEARCH_FRAMES = 8


def examine(
    cell: Cell,
    bundle: Bundle,
    domain: int | None,
    patience_s: float,
    report: Callable[[str, float], None],
    heard_all: Callable[[], None],
) -> list[Finding]:
    """Waits up to `patience_s` for every topic to appear. After `heard_all` it needs the devices no more."""
    expected, pendants = expectations(cell), (Pendant(), Pendant())
    heard, last = {each.topic: Heard() for each in expected}, dict[str, Any]()
    port = Port("doctor", cell, domain)
    poses = [Expected(port.topics.estimate(name), JOINT_STATE, "") for name in cell.cameras]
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
        update_pendants = pendant_input(port, pendants)
        deadline = time.monotonic() + patience_s
        while inputs.keys() - last.keys() and time.monotonic() < deadline and not port.interrupted:
            report("finding topics", len(inputs.keys() & last.keys()) / len(inputs))
            port.spin(0.05)
        for log in heard.values():
            del log.arrivals[:-1], log.ages[:]
        deadline = time.monotonic() + _LISTEN_S
        while (left := deadline - time.monotonic()) > 0:
            if port.interrupted:
                raise KeyboardInterrupt
            report("listening", 1 - left / _LISTEN_S)
            port.spin(0.05)
        update_pendants(port.now)
        for each in expected + poses:
            _survey(port, each, heard[each.topic])
    finally:
        port.close()
    heard_all()
    estimates, infos = dict[str, Estimate](), {}
    for name in cell.cameras:
        report("finding the object", len(estimates) / len(cell.cameras))
        image, info = (last.get(port.topics.camera(name, kind)) for kind in ("depth", "info"))
        if image and info:  # the built-in tracker checks the cameras' poses, whichever estimator the graph runs
            tracker, depth, camera = Tracker(cell, bundle.task.item, name), to_depth(image), to_intrinsics(info)
            estimates[name] = [tracker.track(depth, camera) for _ in range(_SEARCH_FRAMES)][-1].at(0.0)
            if cell.estimator.needs_colour and (colour := last.get(port.topics.camera(name, "color_info"))):
                infos[name] = camera, to_intrinsics(colour)
    return [
        *(check_topic(each, heard[each.topic]) for each in expected),
        *doctor.check_pendants(pendants),
        *doctor.check_cameras(estimates),
        *doctor.check_estimator(cell, infos),
        *doctor.check_bundle(cell, bundle, [heard[each.topic] for each in poses]),
    ]


def _survey(port: Port, expected: Expected, heard: Heard) -> None:
    if expected.command:
        peers = port.node.get_subscriptions_info_by_topic(expected.topic)
        heard.rivals = port.rivals(expected.topic)
    else:
        peers = port.node.get_publishers_info_by_topic(expected.topic)
    heard.peer_types = [peer.topic_type for peer in peers]
    reliable, heard.latched = offered(peers)
    heard.best_effort = not reliable
