"""How well an object has been placed, in words that a person at the table can act on."""

import numpy as np

from bimanual import geometry
from bimanual.cell.config import Cell
from bimanual.tasks.metric import RESET_RADIUS_M, RESET_YAW_RAD
from bimanual.tasks.objects import HingedObject

_MAX_HEIGHT_M, _MAX_TILT_RAD, _MAX_HINGE_RAD = 0.012, 0.08, 0.1
_FALLEN_M = 0.05


def is_down(cell: Cell, state: np.ndarray) -> bool:
    """Whether the object stands on its support, or has already fallen below it. Only then may the hands let go."""
    stand = cell.support or cell.table
    over = (np.abs(geometry.transform(geometry.invert(stand.pose), state[:3]))[:2] < np.divide(stand.size, 2)[:2]).all()
    return bool(state[2] <= (_MAX_HEIGHT_M if over else -_FALLEN_M))


def placement(state: np.ndarray | None, item: HingedObject) -> tuple[bool, str]:
    """Whether appendix C.3 allows a trial to start from `state`, and the errors with what to do about them."""
    if state is None:
        return False, "The cameras do not see the object."
    x, y, yaw = geometry.to_planar(state)
    tilt = np.arccos(np.clip(geometry.to_matrix(state[3:7])[2, 2], -1, 1))
    checks = (
        (abs(state[2]) > _MAX_HEIGHT_M or tilt > _MAX_TILT_RAD, "set it down level"),
        (np.hypot(x, y) > RESET_RADIUS_M, f"move it {-100 * x:+.1f} cm in x and {-100 * y:+.1f} cm in y"),
        (abs(yaw) > RESET_YAW_RAD, f"turn it {'clockwise' if yaw > 0 else 'anticlockwise'}"),
        (abs(state[7] - item.rest[7]) > _MAX_HINGE_RAD, "close its hinge"),
    )
    advice = [words for wrong, words in checks if wrong]
    errors = f"Off by {100 * np.hypot(x, y):.1f} of {100 * RESET_RADIUS_M:g} cm, {abs(yaw):.2f} of {RESET_YAW_RAD} rad"
    return not advice, f"{errors}: {', '.join(advice) or 'ready'}."
