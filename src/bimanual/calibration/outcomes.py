"""From what was captured or read to what a command prints, draws and changes in the cell file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bimanual import geometry
from bimanual.calibration import pictures, world
from bimanual.calibration.adjust import Adjustment
from bimanual.calibration.capture import Capture
from bimanual.calibration.cell_file import Changes, pose_changes
from bimanual.calibration.delay import Delay
from bimanual.calibration.fitting import gaps, rms
from bimanual.calibration.hand_eye import solve_hand_eye
from bimanual.calibration.pose_files import Poses
from bimanual.calibration.rig import MAX_RESIDUAL_MM, check_size, solve_rig
from bimanual.cell.config import Cell
from bimanual.cell.fields import Placement
from bimanual.cell.robots import SIDES
from bimanual.cell.urdf import BASE_LINK_FROM_BASE
from bimanual.files import InputError


@dataclass
class Outcome:
    fields: dict[str, Any]
    lines: list[str]
    draw: Callable[[Path], None] | None = None
    changes: Changes = field(default_factory=dict)


def cameras(capture: Capture, cell: Cell | None, origin_mm: float | None) -> Outcome:
    """Without a cell, the poses are those of the colour cameras in the first one's frame."""
    adjusted = solve_rig(capture)
    poses, pixels, millimetres = geometry.invert(adjusted.camera_from_rig), adjusted.errors_px, adjusted.errors_mm
    fields = {
        "views": len(adjusted.rig_from_board),
        "corners": len(pixels),
        "rms_px": rms(pixels),
        "rms_mm": rms(millimetres),
    }
    summary = "{corners:,} corners in {views} views: {rms_px:.2f} px, {rms_mm:.2f} mm RMS".format(**fields)
    outcome = Outcome(
        {**fields, "cameras": {}}, [summary], partial(pictures.draw_cameras, capture=capture, adjusted=adjusted)
    )
    if cell:
        colours = _colours(cell, capture)
        poses = geometry.compose(poses, geometry.invert(colours))
        if origin_mm is None:
            poses = geometry.compose(world.place_by_cameras(cell, capture, poses), poses)
        else:
            poses = geometry.compose(world.place_by_origin(cell, capture, adjusted, poses, origin_mm / 1000), poses)
    for index, (name, pose) in enumerate(zip(capture.lenses, poses, strict=True)):
        residual = rms(millimetres[adjusted.cameras == index])
        entry, line = (
            {"world_from_camera": _matrix(pose), "rms_mm": residual},
            f"  {name}: {_words(pose)}; {residual:.2f} mm RMS",
        )
        if cell:
            metres, degrees = gaps(pose, cell.cameras[name].pose)
            entry |= {"moved_mm": float(1000 * metres), "moved_deg": float(degrees)}
            line += f"; moved by {1000 * metres:.1f} mm, {degrees:.2f} degrees"
            outcome.changes |= pose_changes(("cameras", name), pose)
            if not cell.cameras[name].registered:
                outcome.changes |= pose_changes(("cameras", name, "color"), colours[index])
        outcome.fields["cameras"][name] = entry
        outcome.lines.append(line)
    if cell and origin_mm is not None and not cell.simulated:
        outcome.lines.append("The world has a new origin. Run `bimanual calibrate hand-eye` for both arms next.")
    return outcome


def carried(capture: Capture, cell: Cell, base_from_wrists: np.ndarray) -> np.ndarray:
    """Pairs for the first camera, with each board located by all cameras together."""
    check_size(capture)
    depths = np.array([cell.cameras[name].pose for name in capture.lenses])
    camera_from_world = geometry.invert(geometry.compose(depths, _colours(cell, capture)))
    adjusted = Adjustment(capture).solve(camera_from_world, capture.locate(), fixed=len(depths))
    if (residual := rms(adjusted.errors_mm)) > MAX_RESIDUAL_MM:
        raise InputError(
            f"The cameras disagree on the board by {residual:.0f} mm. Run `bimanual calibrate cameras` first."
        )
    return np.stack([base_from_wrists, geometry.compose(camera_from_world[0], adjusted.rig_from_board)], axis=1)


def hand_eye(poses: Poses) -> tuple[np.ndarray, Outcome]:
    """`base_from_camera`, in the frames that the poses came in."""
    pose, outcome = poses.base_from_camera, Outcome({}, [])
    if pose is None:
        fit = solve_hand_eye(poses.pairs)
        pose, left_out = fit.base_from_camera, (np.flatnonzero(~fit.kept) + 1).tolist()
        fields = {"rms_mm": 1000 * fit.residual_m, "rms_deg": float(np.degrees(rms(fit.errors[fit.kept, 3:])))}
        line = "{} pairs: {rms_mm:.2f} mm, {rms_deg:.2f} degrees RMS".format(fit.kept.sum(), **fields)
        outcome = Outcome(
            {"effector_from_target": _matrix(fit.effector_from_target), **fields, "left_out": left_out},
            [line + f"; left out as strays: {left_out}" * bool(left_out)],
            partial(pictures.draw_hand_eye, pairs=poses.pairs, fit=fit),
        )
    outcome.fields = {"base_from_camera": _matrix(pose)} | outcome.fields
    outcome.lines.append(f"base_from_camera: {_words(pose)}")
    return pose, outcome


def base(poses: Poses, cell: Cell, side: int, camera: str, colour: np.ndarray | None = None) -> Outcome:
    """The poses are of `camera`'s colour frame and the arm's `base_link`, unless they name other frames."""
    pose, outcome = hand_eye(poses)
    if poses.base_frame.endswith("base"):
        pose = geometry.compose(BASE_LINK_FROM_BASE, pose)
    if colour is None:
        colour = geometry.IDENTITY if "depth" in poses.camera_frame else world.depth_from_colour(cell, camera)
    bases = [each.arm.base.pose for each in cell.sides]
    found = world.place_base(cell, side, geometry.compose(cell.cameras[camera].pose, colour), pose)
    (metres, degrees), bases[side] = gaps(found, bases[side]), found
    between = geometry.compose(geometry.invert(bases[0]), bases[1])
    outcome.changes = pose_changes((SIDES[side], "arm", "base"), found)
    outcome.fields |= {"camera": camera, "world_from_base": _matrix(found), "right_from_left": _matrix(between)}
    outcome.lines += [
        f"{SIDES[side]} base_link: {_words(found)}; moved by {1000 * metres:.1f} mm, {degrees:.2f} degrees",
        f"left base_link in the right: {_words(between)}",
    ]
    return outcome


def delay(found: Delay) -> Outcome:
    cameras = {
        name: {"delay_s": found.cameras[name], "rms_mm": float(1000 * curve.min())}
        for name, curve in found.misses.items()
    }
    lines = [
        f"  {name}: {1000 * each['delay_s']:.0f} ms; {each['rms_mm']:.2f} mm RMS" for name, each in cameras.items()
    ]
    return Outcome(
        {"camera_delay_s": found.seconds, "cameras": cameras},
        [f"camera_delay_s: {found.seconds:g}", *lines],
        partial(pictures.draw_delay, delay=found),
        {("timing", "camera_delay_s"): found.seconds},
    )


def _colours(cell: Cell, capture: Capture) -> np.ndarray:
    return np.array(
        [world.depth_from_colour(cell, name, lens.depth_from_colour) for name, lens in capture.lenses.items()]
    )


def _matrix(pose: np.ndarray) -> list[list[float]]:
    return geometry.to_homogeneous(pose).tolist()


def _words(pose: np.ndarray) -> str:
    placement = Placement.of(pose)
    return f"position {list(placement.position)}, rpy_deg {list(placement.rpy_deg)}"
