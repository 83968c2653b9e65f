"""Ties calibrated poses to the cell's world, and checks them against the poses that the cell file already has."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from bimanual import geometry
from bimanual.calibration.adjust import Adjusted
from bimanual.calibration.capture import Capture
from bimanual.calibration.fitting import align, gaps
from bimanual.cell.config import Cell
from bimanual.cell.robots import SIDES
from bimanual.cell.urdf import BASE_LINK_FROM_BASE
from bimanual.files import InputError

ROUGH_M, ROUGH_DEG = 0.3, 25.0
"""How far a pose from a tape measure may be off."""
UNMOVED_M = 0.005
LINK_FROM_OPTICAL = geometry.pose_of((0, 0, 0), np.radians([-90, 0, -90]))
LINK_FRAME = "the camera's link frame (x forward) is used for its optical frame (z forward). Use *_optical_frame"
_VIEW = np.array([[0, 0, 0], [0.2, 0, 0.8], [-0.2, 0, 0.8], [0, 0.2, 0.8], [0, -0.2, 0.8]])
"""A camera, and the space in which it sees the object."""


def depth_from_colour(cell: Cell, name: str, told: Sequence[float] | None = None) -> np.ndarray:
    """As the camera has `told`, or else from the cell file. `registered` may have changed since a capture."""
    if told is not None and any(told[:3]) and not cell.cameras[name].registered:
        return np.array(told)
    if (pose := cell.cameras[name].depth_from_colour) is None:
        raise InputError(
            f"cameras.{name}: the board is found in colour images, and where the colour camera sits is not known. Put "
            f"what `ros2 run tf2_ros tf2_echo {name}_depth_optical_frame {name}_color_optical_frame` prints into "
            "`color: {position, rpy_deg}`, or set `registered: true` if depth is published in the colour frame."
        )
    return pose


def place_by_origin(
    cell: Cell, capture: Capture, adjusted: Adjusted, rig_from_cameras: np.ndarray, thickness_m: float
) -> np.ndarray:
    """`world_from_rig`, when the first view shows the board lying on the origin."""
    first = capture.views[: 3 if capture.step_s else 1]
    if (
        min(map(len, first)) < 2
        or gaps(adjusted.rig_from_board[: len(first)], adjusted.rig_from_board[0])[0].max() > 0.002
    ):
        raise InputError(
            "The capture must begin with the board lying still on the origin, seen by two cameras or more."
        )
    pose = geometry.compose(geometry.pose_of((0, 0, thickness_m)), geometry.invert(adjusted.rig_from_board[0]))
    found, rough = geometry.transform(pose, rig_from_cameras[:, :3]), _poses(cell, capture)[:, :3]
    # By the median, so that one camera may have been put somewhere else.
    misses = {
        turn: np.median(np.linalg.norm(geometry.rotate(_yaw(turn), found) - rough, axis=1))
        for turn in (0, 90, 180, 270)
    }
    if misses[0] <= ROUGH_M:
        return pose
    if (turn := min(misses, key=misses.__getitem__)) and misses[turn] <= ROUGH_M:
        raise InputError(
            f"The board lay on the origin turned by {min(turn, 360 - turn)} degrees, or cameras are mixed up. "
            "Its arrow, which runs along its rows from marker 0, must point away from the robots."
        )
    raise InputError(
        f"By the first view the cameras are {misses[0]:.2f} m from where the cell file has them. Begin with the board "
        f"on the origin, check each camera's name and serial, and measure their positions to {ROUGH_M:g} m."
    )


def place_by_cameras(cell: Cell, capture: Capture, rig_from_cameras: np.ndarray) -> np.ndarray:
    """`world_from_rig`, when most cameras have not moved. The world then stays put, and the arms' bases hold."""
    found, known = (geometry.transform(poses[:, None], _VIEW) for poses in (rig_from_cameras, _poses(cell, capture)))
    for size in range(len(found), len(found) // 2, -1):
        fits = [align(found[list(group)], known[list(group)]) for group in combinations(range(len(found)), size)]
        pose, distances = min(fits, key=lambda fit: fit[1].max())
        if distances.max() <= UNMOVED_M:
            return pose
    pairs = np.triu_indices(len(found), 1)
    ratios = np.divide(*(np.linalg.norm(each[:, None, 0] - each[:, 0], axis=-1)[pairs] for each in (known, found)))
    if len(ratios) > 1 and np.ptp(ratios) < min(0.01, abs(ratios.mean() - 1)):
        raise InputError(
            f"--square-mm is {capture.board.square_mm:g}, but the distances between the cell's cameras make a square "
            f"{capture.board.square_mm * ratios.mean():.1f} mm. Measure the printed board."
        )
    raise InputError(
        "Most cameras are not where the cell file has them, so they cannot say where the world is. "
        "Give --origin-mm, the thickness of the board that lay on the origin in the first view."
    )


def place_base(cell: Cell, side: int, world_from_camera: np.ndarray, base_from_camera: np.ndarray) -> np.ndarray:
    """`world_from_base`. Both poses are of one optical frame."""

    def implied(pose: np.ndarray) -> np.ndarray:
        return geometry.compose(world_from_camera, geometry.invert(pose))

    def near(pose: np.ndarray, index: int = side) -> bool:
        metres, degrees = gaps(implied(pose), cell.sides[index].arm.base.pose)
        return bool(metres <= ROUGH_M and degrees <= ROUGH_DEG)

    pose = base_from_camera
    if near(pose):
        return implied(pose)
    causes = {
        f"these poses are of the {SIDES[1 - side]} arm. Check --arm": near(pose, 1 - side),
        "the arm's `base` frame, which the pendant shows, is mixed up with `base_link`. Check --base-frame": near(
            geometry.compose(BASE_LINK_FROM_BASE, pose)
        ),
        LINK_FRAME: near(geometry.compose(pose, LINK_FROM_OPTICAL)),
        "the quaternion's values are in the wrong order. Mind xyzw and wxyz": any(
            near(np.concatenate([pose[:3], np.roll(pose[3:], shift)])) for shift in (1, -1)
        ),
        "check --camera, run `bimanual calibrate cameras` first, and measure the base roughly": True,
    }
    metres, degrees = gaps(implied(pose), cell.sides[side].arm.base.pose)
    raise InputError(
        f"The {SIDES[side]} arm's base comes out {metres:.2f} m and {degrees:.0f} degrees from where the cell file has "
        f"it: {next(cause for cause, holds in causes.items() if holds)}."
    )


def _poses(cell: Cell, capture: Capture) -> np.ndarray:
    return np.array([cell.cameras[name].pose for name in capture.lenses])


def _yaw(degrees: float) -> np.ndarray:
    return geometry.from_rotvec(np.radians([0, 0, degrees]))
