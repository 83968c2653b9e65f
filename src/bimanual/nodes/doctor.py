"""Listens to a cell for a moment, and sends it no command."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from bimanual.calibration.camera_info import intrinsics_of
from bimanual.cell.config import Cell
from bimanual.control import doctor, host
from bimanual.control.drivers import Pendant
from bimanual.control.relay_script import relays
from bimanual.control.wiring import JOINT_STATE, Expected, Finding, Heard, check_topic, expectations
from bimanual.files import InputError
from bimanual.nodes import graph
from bimanual.nodes.convert import seconds, to_depth, to_rgb
from bimanual.nodes.foreign import offered
from bimanual.nodes.hands import Bridge
from bimanual.nodes.port import Port
from bimanual.nodes.priority import HIGHEST
from bimanual.nodes.robots import pendant_input
from bimanual.perception.fusion import Estimate
from bimanual.perception.image_faults import ImageFault, size_fault, unit_fault
from bimanual.perception.tracker import Tracker
from bimanual.policies.bundle import Bundle

_LISTEN_S = 2.0
_SEARCH_FRAMES = 8
_CAMERA_TOPICS = "depth", "info", "color", "color_info"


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
    poses = [Expected(port.topics.estimate(name, "hinge"), JOINT_STATE, "") for name in cell.cameras]
    heard |= {each.topic: Heard() for each in poses}

    def hear(topic: str, message: Any) -> None:
        last[topic], log = message, heard[topic]
        log.arrivals.append(port.now)
        if hasattr(message, "header"):
            log.ages.append(port.now - seconds(message.header.stamp))
        if hasattr(message, "position"):
            log.positions.update(zip(message.name, message.position, strict=False))

    bridge, relay_findings = None, []
    try:
        try:  # a relay that a deployed graph holds sends this one nothing, and that graph publishes the states
            if relays(cell) and graph.machine_of(cell, "command") is None:
                bridge = Bridge(port, live=False)
        except InputError as error:
            relay_findings = [Finding.of("hands' relay", False, *_detail_and_fix(error))]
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
        relay_findings += bridge.findings() if bridge else []
    finally:
        if bridge:
            bridge.close()
        port.close()
    heard_all()
    estimates, infos, faults = dict[str, Estimate](), {}, []
    for index, name in enumerate(cell.cameras):
        report("finding the object", index / len(cell.cameras))
        image, info, colour, colour_info = (last.get(port.topics.camera(name, kind)) for kind in _CAMERA_TOPICS)
        if not (image and info):
            continue
        if fault := image_fault(cell.cameras[name].pose, image, info, colour, colour_info):
            faults.append(Finding.of(f"camera {name}", False, *fault))
            continue
        # The built-in tracker checks the cameras' poses, whichever estimator the graph runs.
        tracker, depth, camera = Tracker(cell, bundle.task.item, name), to_depth(image), intrinsics_of(info)
        estimates[name] = [tracker.track(depth, camera) for _ in range(_SEARCH_FRAMES)][-1].at(0.0)
        if colour_info:
            infos[name] = camera, intrinsics_of(colour_info)
    return [
        *_check_hardware(cell),
        *relay_findings,
        *(check_topic(each, heard[each.topic]) for each in expected),
        *doctor.check_pendants(pendants),
        *faults,
        *doctor.check_cameras(estimates),
        *doctor.check_estimator(cell, infos),
        *doctor.check_bundle(cell, bundle, [heard[each.topic] for each in poses]),
    ]


def _check_hardware(cell: Cell) -> Iterator[Finding]:
    """What a real cell needs apart from its topics. This machine is taken to be its main one."""
    if cell.simulated:
        return
    yield host.check_buffers(lan=cell.network == "lan")
    if graph.machine_of(cell, "command") is None:
        yield host.check_priority(HIGHEST)
    yield from host.check_usb(len(graph.attached(cell, None)))
    yield from doctor.check_calibrations(cell)


def image_fault(pose: np.ndarray, image: Any, info: Any, colour: Any, colour_info: Any) -> ImageFault | None:
    """Why the messages of the camera at `pose` cannot be tracked in, if there is a reason. Colour may be None."""
    try:
        camera, lens = intrinsics_of(info), intrinsics_of(colour_info) if colour_info else None
        if fault := size_fault("depth", image.width, image.height, camera):
            return fault
        if colour and lens:
            if fault := size_fault("colour", colour.width, colour.height, lens):
                return fault
            to_rgb(colour)
        return unit_fault(to_depth(image), image.encoding, camera, pose)
    except InputError as error:
        return ImageFault(*_detail_and_fix(error))


def _detail_and_fix(error: InputError) -> tuple[str, str]:
    """An error's first sentence says what is wrong, and the rest what to do."""
    detail, _, fix = str(error).partition(". ")
    return detail, fix


def _survey(port: Port, expected: Expected, heard: Heard) -> None:
    if expected.command:
        peers = port.node.get_subscriptions_info_by_topic(expected.topic)
        heard.rivals = port.rivals(expected.topic)
    else:
        peers = port.node.get_publishers_info_by_topic(expected.topic)
    heard.peer_types = [peer.topic_type for peer in peers]
    reliable, heard.latched = offered(peers)
    heard.best_effort = not reliable
