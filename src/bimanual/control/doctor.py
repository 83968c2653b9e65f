"""Judges a cell's arms and cameras, and a policy against the cell. Every failure comes with its fix."""

from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np

from bimanual.arrays import join
from bimanual.calibration import arm_hash
from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import Cell
from bimanual.cell.estimator import INSTALL
from bimanual.cell.kinematics import Arms
from bimanual.cell.robots import SIDES
from bimanual.cell.sides import Arm
from bimanual.control.drivers import Pendant
from bimanual.control.feasibility import objection
from bimanual.control.wiring import RATE_SHARE, Finding, Heard
from bimanual.perception.camera import REGISTER, Intrinsics
from bimanual.perception.fusion import MIN_CONFIDENCE, Estimate
from bimanual.policies.bundle import Bundle
from bimanual.tasks import metric

_AGREEMENT = np.array([0.012, 0.05, np.inf])


def check_pendants(pendants: tuple[Pendant, Pendant]) -> Iterator[Finding]:
    for name, pendant in zip(SIDES, pendants, strict=True):
        fault = pendant.fault(name)
        detail = str(fault) if fault else f"program running, speed slider at {pendant.speed_percent:.0f}%"
        fix = "On the teach pendant, release any stop and play the External Control program."
        yield Finding.of(f"{name} arm's safety state", not fault, detail, fix)


def check_calibrations(cell: Cell) -> Iterator[Finding]:
    """Whether each arm's kinematics file is its own. With another's, the wrist is millimetres from where it is put."""
    for name, side in zip(SIDES, cell.sides, strict=True):
        if side.arm.address or side.arm.kinematics:
            yield Finding.of(f"{name} arm's calibration", *_calibration(name, side.arm))


def _calibration(name: str, arm: Arm) -> tuple[bool, str, str]:
    if not arm.address:
        return False, "cannot be compared with the arm's own", f"Give the controller's IP as {name}.arm.address."
    try:
        own = arm_hash.read_hash(arm.address)
    except OSError as error:
        detail = f"{arm.address}:{arm_hash.PORT} does not tell it ({error.strerror or error})"
        return (
            False,
            detail,
            f"Check {name}.arm.address, and that the pendant's security settings leave this port open.",
        )
    given = arm.kinematics.hash if arm.kinematics else None
    fix = (
        f"Run: ros2 launch ur_calibration calibration_correction.launch.py robot_ip:={arm.address} "
        f"target_filename:=$PWD/{name}_calibration.yaml, and give that file as {name}.arm.kinematics."
    )
    return given == own, f"the arm's is {own}, and the cell file's is {given or 'missing'}", fix


def check_cameras(estimates: dict[str, Estimate]) -> Iterator[Finding]:
    """Each camera's view of the object at rest against the one that agrees best with the others."""
    sure = {name: np.array(each.state) for name, each in estimates.items() if each.confidence >= MIN_CONFIDENCE}
    for name in sorted(estimates.keys() - sure.keys()):
        fix = "Put the object in the reset region, clear the view, and check this camera's pose in the cell file."
        yield Finding.of(f"camera {name}", False, "does not find the object", fix)
    if sure:
        states = np.array(list(sure.values()))
        gaps = metric.errors(states[:, None], states[None])
        for name, gap in zip(sure, gaps[(gaps / _AGREEMENT).sum((1, 2)).argmin()], strict=True):
            detail = f"{1000 * gap[0]:.0f} mm and {gap[1]:.3f} rad from the others"
            fix = "It has moved or its pose in the cell file is wrong. Calibrate it again."
            yield Finding.of(f"camera {name}", not metric.breached(gap, _AGREEMENT), detail, fix)


def check_estimator(cell: Cell, infos: dict[str, tuple[Intrinsics, Intrinsics]]) -> Iterator[Finding]:
    """What FoundationPose needs. `infos` has each camera's depth and colour intrinsics."""
    elsewhere = {node for nodes in cell.machines.values() for node in nodes}
    if cell.estimator.needs_colour and any(f"estimator_{name}" not in elsewhere for name in cell.cameras):
        fault = cell.estimator.fault()
        yield Finding.of("FoundationPose", not fault, fault or "its Python, checkout and weights are there", INSTALL)
    for name, (depth, colour) in infos.items():
        registered = depth.registered_to(colour)
        yield Finding.of(
            f"camera {name}'s depth", registered, "not " * (not registered) + "registered to colour", REGISTER
        )


def check_pose_rate(cell: Cell, bundle: Bundle, estimates: Sequence[Heard] = ()) -> Finding:
    """As the cell file sets it, and as the estimators deliver it if they are running."""
    low, rate = bundle.manifest.pose_rate_hz[0], cell.estimator.pose_rate_hz(cell.timing.camera_rate_hz)
    rates = [each.rate_hz for each in estimates if each.peer_types]
    heard = f"{median(rates):.0f} Hz heard" if rates else "not measured, as no estimator is running"
    detail = f"set to {rate:g} Hz, {heard}; the policy was trained for {low:g} Hz or more"
    fix = "Run the cameras faster, and set timing.camera_rate_hz and any estimator.rate_hz to match."
    if cell.estimator.needs_colour:
        fix = "Give FoundationPose more GPUs (estimator.gpus) and raise estimator.rate_hz, or use `kind: builtin`."
    return Finding.of("pose rate", rate >= low and median(rates or [rate]) >= RATE_SHARE * low, detail, fix)


def check_bundle(cell: Cell, bundle: Bundle, estimates: Sequence[Heard] = ()) -> Iterator[Finding]:
    yield check_pose_rate(cell, bundle, estimates)
    guard = CollisionModel(cell)
    names = guard.nearest(join(cell.home, bundle.plan.hands[0]))[1]
    yield Finding.of("home", not names, f"{names} are too close" if names else "clear", "Change arm.home_deg.")
    why = objection(Arms(cell), guard, bundle.plan)
    retrain = "Correct the cell file, or train for this cell: bimanual train TASK --cell FILE."
    yield Finding.of("plan", not why, why or "within reach, and nothing is in its way", retrain)
