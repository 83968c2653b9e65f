"""From an estimator that knows nothing of hinges: one pose and one angle out of the two parts' poses."""

from itertools import permutations, product

import numpy as np

from bimanual.perception import alignment, uncertainty
from bimanual.perception.alignment import Placed
from bimanual.perception.model import Model

_AXIS_SWAPS = np.array(
    [np.diag(signs)[list(order)] for order in permutations(range(3)) for signs in product((1.0, -1.0), repeat=3)]
)
_BOX_TURNS = _AXIS_SWAPS[np.linalg.det(_AXIS_SWAPS) > 0]
_STEPS = 3


def unflipped(model: Model, part: int, pose: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """A search finds a plain box or lid in any of its symmetric poses. This is the one nearest to `expected`."""
    turned, centre, result = pose[:3, :3] @ _BOX_TURNS, model.corners[part].mean(0), pose.copy()
    result[:3, :3] = turned[(turned * expected[:3, :3]).sum((1, 2)).argmax()]
    result[:3, 3] += (pose[:3, :3] - result[:3, :3]) @ centre
    return result


def joined(model: Model, poses: np.ndarray, seen: np.ndarray, angle: float) -> tuple[Placed, np.ndarray, float]:
    """The least-squares fit to the parts that are `seen`, its information, and its squared Mahalanobis misfit.

    With one part alone, the hinge stays at `angle`.
    """
    first = int(seen.argmax())
    placed = alignment.swung(model, first, poses[first], angle)
    for _ in range(_STEPS):
        information, vector, misfit = np.zeros((7, 7)), np.zeros(7), 0.0
        for part in np.flatnonzero(seen):
            jacobian, residual, weight = _equations(model, placed, int(part), poses[part])
            information += jacobian.T @ weight @ jacobian
            vector, misfit = vector + jacobian.T @ weight @ residual, misfit + residual @ weight @ residual
        placed = alignment.advance(model, placed, information + np.diag(uncertainty.UNKNOWN**-2), vector)[0]
    return placed, information, float(misfit)


def _equations(model: Model, placed: Placed, part: int, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the part's centre and orientation, which is where a network's errors are independent."""
    middle, own, bottom = np.append(model.corners[part].mean(0), 1), placed.poses[part], placed.poses[0]
    centre, jacobian = (own @ middle)[:3], np.eye(6, 7)
    jacobian[:3, 3:6] = np.cross(centre - bottom[:3, 3], np.eye(3))
    if part:
        axis, pivot = bottom[:3, :3] @ model.hinge[3:6], bottom[:3, :3] @ model.hinge[:3] + bottom[:3, 3]
        jacobian[:, 6] = *np.cross(axis, centre - pivot), *axis
    residual = alignment.between(Placed(own[None], 0.0), Placed(pose[None], 0.0))[:6]
    residual[:3] = (pose @ middle)[:3] - centre
    return jacobian, residual, uncertainty.network_information(centre)
