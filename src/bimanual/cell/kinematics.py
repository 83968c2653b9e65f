"""Forward and inverse kinematics of both arms at once, on each arm's own calibration."""

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, clip, join, like, namespace, norm, solve_positive
from bimanual.cell.config import Cell
from bimanual.cell.robots import WRIST_PAST_MOUNT_M
from bimanual.cell.urdf import BASE_LINK_FROM_BASE

_DAMPING = 1e-4
_MAX_STEP_RAD = 0.4
# A turn about z is cos * _COS + sin * _SIN + _REST.
_COS, _REST = np.diag([1.0, 1.0, 0.0, 0.0]), np.diag([0.0, 0.0, 1.0, 1.0])
_SIN = np.zeros((4, 4))
_SIN[1, 0], _SIN[0, 1] = 1.0, -1.0


class Arms:
    """Angles have shape (..., 2, 6) and wrist poses (..., 2, 7).

    The wrist frame is fixed to the arm. It has the hand's axes and lies 0.243 m past the flange on the default mount.
    """

    def __init__(self, cell: Cell) -> None:
        origins = np.stack([side.arm.origins() for side in cell.sides])
        bases = geometry.compose(np.stack([side.arm.base.pose for side in cell.sides]), BASE_LINK_FROM_BASE)
        origins[:, 0] = geometry.compose(bases, origins[:, 0])
        matrices = geometry.to_homogeneous(origins)
        self._terms = matrices @ _COS, matrices @ _SIN, matrices @ _REST
        mounts = np.stack([side.hand.mount.pose for side in cell.sides])
        self._tool = geometry.to_homogeneous(geometry.compose(mounts, geometry.pose_of((0, 0, WRIST_PAST_MOUNT_M))))
        self.home = cell.home

    def _frames(self, angles: Array) -> tuple[list[Array], Array]:
        xp = namespace(angles)
        cos, sin, rest = (like(term, angles) for term in self._terms)
        steps = xp.cos(angles)[..., None, None] * cos + xp.sin(angles)[..., None, None] * sin + rest
        frames = [steps[..., 0, :, :]]
        for joint in range(1, 6):
            frames.append(frames[-1] @ steps[..., joint, :, :])
        return frames, frames[-1] @ like(self._tool, angles)

    def wrists(self, angles: Array) -> Array:
        return geometry.from_homogeneous(self._frames(angles)[1])

    def jacobian(self, angles: Array) -> Array:
        """For each joint, how the wrist shifts and turns with it: (..., 2, 6, 6)."""
        return _jacobian(*self._frames(angles))

    def solve(self, wrists: Array, seed: Array, iterations: int = 2) -> Array:
        """Damped Newton steps from `seed`, whose branch the result keeps. Out of reach, the arm stretches."""
        wanted = geometry.to_matrix(wrists[..., 3:])
        angles = seed
        for _ in range(iterations):
            frames, wrist = self._frames(angles)
            columns = _jacobian(frames, wrist)
            turn = geometry.to_rotvec(geometry.from_matrix(wanted @ wrist[..., :3, :3].swapaxes(-1, -2)))
            error = join(wrists[..., :3] - wrist[..., :3, 3], turn)
            normal = columns @ columns.swapaxes(-1, -2) + like(_DAMPING * np.eye(6), seed)
            step = solve_positive(normal, (columns @ error[..., None])[..., 0])
            angles = angles + step / clip(norm(step) / _MAX_STEP_RAD, 1.0, np.inf)
        return angles

    def reach(self, wrists: np.ndarray) -> np.ndarray:
        """Solve for poses far from any known one, on the branch of the home pose."""
        return self.solve(wrists, np.broadcast_to(self.home, (*wrists.shape[:-1], 6)), iterations=20)


def _jacobian(frames: list[Array], wrist: Array) -> Array:
    stacked = namespace(wrist).stack(frames, axis=-3)
    axes, levers = stacked[..., :3, 2], wrist[..., None, :3, 3] - stacked[..., :3, 3]
    return join(geometry.cross(axes, levers), axes)


def regularity(angles: Array) -> Array:
    """From 0 at a stretched elbow or aligned wrist axes to 1 far from both. The last axis is kept."""
    xp = namespace(angles)
    return xp.minimum(xp.abs(xp.sin(angles[..., 2:3])), xp.abs(xp.sin(angles[..., 4:5])))
