"""How well an object has been placed, in words that a person at the table can act on."""

from itertools import product

import numpy as np

from bimanual import geometry
from bimanual.cell.config import Box, Cell
from bimanual.tasks.metric import RESET_RADIUS_M, RESET_YAW_RAD
from bimanual.tasks.objects import HingedObject

_MAX_HEIGHT_M, _MAX_TILT_RAD, _MAX_HINGE_RAD = 0.012, 0.08, 0.1
_FALLEN_M = 0.05
_GRID = np.array(list(product(np.linspace(0, 1, 7), repeat=3)))
"""Points all through a unit cube. An object's corners alone may all overhang its support."""


def is_down(cell: Cell, state: np.ndarray) -> bool:
    """Whether the object stands on its support, or has already fallen below it."""
    return bool(state[2] <= (_MAX_HEIGHT_M if _over(cell.support or cell.table, state[:3]) else -_FALLEN_M))


def is_level(state: np.ndarray) -> bool:
    return bool(geometry.to_matrix(state[3:7])[2, 2] >= np.cos(_MAX_TILT_RAD))


def is_supported(cell: Cell, item: HingedObject, state: np.ndarray) -> bool:
    """Whether the object rests on the support or the table, whichever way up, with its centre of mass above that."""
    grids = np.array([part.bounds[0] + _GRID * np.ptp(part.bounds, axis=0) for part in item.parts])
    points = geometry.transform(item.part_poses(state)[:, None], grids).reshape(-1, 3)
    centre = geometry.transform(state[:7], item.centre_at(state[7]))
    for box in filter(None, (cell.support, cell.table)):
        heights = points[_over(box, points), 2] - box.position[2] - box.size[2] / 2
        if _over(box, centre) and heights.min(initial=np.inf) <= _MAX_HEIGHT_M:
            return True
    return False


def _over(box: Box, points: np.ndarray) -> np.ndarray:
    return (np.abs(geometry.transform(geometry.invert(box.pose), points))[..., :2] < np.divide(box.size, 2)[:2]).all(-1)


def placement(state: np.ndarray | None, item: HingedObject) -> tuple[bool, str]:
    """Whether appendix C.3 allows a trial to start from `state`, and the errors with what to do about them."""
    if state is None:
        return False, "The cameras do not see the object."
    x, y, yaw = geometry.to_planar(state)
    checks = (
        (abs(state[2]) > _MAX_HEIGHT_M or not is_level(state), "set it down level"),
        (np.hypot(x, y) > RESET_RADIUS_M, f"move it {-100 * x:+.1f} cm in x and {-100 * y:+.1f} cm in y"),
        (abs(yaw) > RESET_YAW_RAD, f"turn it {'clockwise' if yaw > 0 else 'anticlockwise'}"),
        (abs(state[7] - item.rest[7]) > _MAX_HINGE_RAD, "close its hinge"),
    )
    advice = [words for wrong, words in checks if wrong]
    errors = f"Off by {100 * np.hypot(x, y):.1f} of {100 * RESET_RADIUS_M:g} cm, {abs(yaw):.2f} of {RESET_YAW_RAD} rad"
    return not advice, f"{errors}: {', '.join(advice) or 'ready'}."
