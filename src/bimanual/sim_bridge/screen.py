"""Rules out paths without simulating them: out of reach, blocked, or through the object."""

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms
from bimanual.control import feasibility
from bimanual.control.nearness import GRAZE_M, Nearness
from bimanual.control.routes import ABOVE_M, ways_in
from bimanual.policies.plan import Plan
from bimanual.tasks import metric
from bimanual.tasks.objects import HingedObject

_SPARE_M = 0.004
"""Kept from obstacles on top of the collision guard's clearance, so that feedback has room."""
_PASSING_M = 0.025
"""Kept from the object by a hand that passes it."""
_NEARBY_ITERATIONS = 7
_RIM = geometry.from_planar(
    np.array([(x, y, yaw) for x, y in ((0, 1), (0, -1), (1, 0), (-1, 0)) for yaw in (-0.9, 0, 0.9)])
    * [metric.RESET_RADIUS_M, metric.RESET_RADIUS_M, metric.RESET_YAW_RAD]
)


class Screen:
    """Wrist paths are (..., frames, 2, 7), for the object at rest, and are tried from the ends of the reset region."""

    def __init__(self, cell: Cell, item: HingedObject) -> None:
        self.arms = Arms(cell)
        self._roomy, self._guard = CollisionModel(cell, cell.safety.clearance_m + _SPARE_M), CollisionModel(cell)
        self._item, self._nearness = item, Nearness(cell, item, _PASSING_M)

    def in_object(self, wrists: np.ndarray, hands: np.ndarray, states: np.ndarray, enough: np.ndarray) -> np.ndarray:
        """For each path, whether in some frame the robots are deeper in the object, at `states`, than `enough`."""
        motors, parts = join(self._angles(wrists, wrists[:, :1]), hands), self._item.part_poses(states)
        return np.array([any(map(float.__gt__, map(self._depth, path, parts), enough)) for path in motors], dtype=bool)

    def risks(self, wrists: np.ndarray, hands: np.ndarray) -> np.ndarray:
        """For each path, the share of starts on the rim of the reset region from which the guard would stop it.

        A start counts in part if it leaves less room than feedback needs.
        """
        angles = self._angles(geometry.compose(_RIM[:, None, None], wrists[:, None]), wrists[:, None, :1])
        motors = join(angles, np.stack([hands] * len(_RIM), axis=1))
        gaps = np.reshape([self._roomy.nearest(frame)[0] for frame in motors.reshape(-1, 2, 26)], motors.shape[:3])
        return ((self._roomy.margin - gaps.min(2)) / _SPARE_M).clip(0, 1).mean(1)

    def guard_stops(self, wrists: np.ndarray, hands: np.ndarray) -> int:
        """How many frames of one path leave feedback no room before the collision guard, summed over the starts."""
        placed = geometry.compose(metric.EXTREME_STARTS[:, None, None], wrists)
        motors = join(self._angles(placed, placed[:, :1]), np.stack([hands] * len(placed)))
        return sum(bool(self._roomy.nearest(frame)[1]) for path in motors for frame in path)

    def crowding(self, wrists: np.ndarray, hands: np.ndarray, states: np.ndarray) -> float:
        """By how many metres the robots lack room to pass the object, summed over the frames of one path."""
        motors = join(self._angles(wrists, wrists[:1]), hands)
        return sum(map(self._depth, motors, self._item.part_poses(states))) + len(motors) * _PASSING_M

    def angles_along(self, wrists: np.ndarray) -> np.ndarray:
        """The arms' angles through one closely sampled path, from each start: (frames, starts, 2, 6)."""
        placed = geometry.compose(metric.EXTREME_STARTS[:, None], wrists[:, None])
        angles = [self.arms.reach(placed[0])]
        for frame in placed[1:]:
            angles.append(self.arms.solve(frame, angles[-1], 3))
        return np.array(angles)

    def objection(self, plan: Plan, starts: int | None = 1) -> str:
        """Why a plan cannot be carried out, if it cannot: with the object at rest, or from that many starts."""
        if why := feasibility.objection(self.arms, self._guard, plan, starts):
            return why
        return "the hands would strike the object on the way to their start" * self.shut_out(plan)

    def shut_out(self, plan: Plan) -> bool:
        """Whether every way to the plan's first pose goes through the object."""
        shares, ways = np.linspace(0, 1, 6)[:, None, None], np.array(ways_in(plan.wrists[0]))[:, None]
        legs = plan.wrists[0] + shares * (ways - plan.wrists[0]), ways + shares * ABOVE_M * np.eye(7)[2]
        paths = np.concatenate(legs, axis=1)
        first = np.zeros(paths.shape[:2], dtype=int)
        return bool(self.in_object(paths, plan.hands[first], plan.goal[first[0]], first[0] + GRAZE_M).all())

    def _depth(self, motors: np.ndarray, parts: np.ndarray) -> float:
        return -self._nearness.gap(motors, parts)

    def _angles(self, wrists: np.ndarray, first: np.ndarray) -> np.ndarray:
        return self.arms.solve(wrists, self.arms.reach(first) + 0 * wrists[..., :6], _NEARBY_ITERATIONS)
