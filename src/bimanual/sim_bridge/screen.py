"""Rules out paths without simulating them: out of reach, blocked, or through the object."""

from itertools import pairwise

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms, regularity
from bimanual.control import feasibility
from bimanual.control.nearness import GRAZE_M, Nearness
from bimanual.control.routes import ABOVE_M, ways_in
from bimanual.policies.action import Control
from bimanual.policies.motion import LAG_PERIODS, Motion, MotionFilter
from bimanual.policies.plan import Plan
from bimanual.tasks import metric
from bimanual.tasks.objects import HingedObject

_SPARE_M = 0.004
"""Kept from obstacles on top of the collision guard's clearance, so that feedback has room."""
_PASSING_M = 0.025
"""Kept from the object by a hand that passes it."""
_MAX_LAG_RAD, _NEAR_SINGULAR = 0.025, 0.4
_NEARBY_ITERATIONS = 7
_RIM = np.array([(x, y, yaw) for x, y in ((0, 1), (0, -1), (1, 0), (-1, 0)) for yaw in (-0.9, 0, 0.9)])
_RESET = np.array([metric.RESET_RADIUS_M, metric.RESET_RADIUS_M, metric.RESET_YAW_RAD])


class Screen:
    """Wrist paths are (..., frames, 2, 7), for the object at rest, and are tried from the ends of the reset region."""

    def __init__(self, cell: Cell, item: HingedObject) -> None:
        self.arms = Arms(cell)
        self._roomy, self._guard = CollisionModel(cell, cell.safety.clearance_m + _SPARE_M), CollisionModel(cell)
        self._wide = CollisionModel(cell, cell.safety.clearance_m + metric.RESET_RADIUS_M + 2 * _SPARE_M)
        self._item, self._nearness = item, Nearness(cell, item, _PASSING_M)

    def in_object(self, wrists: np.ndarray, hands: np.ndarray, states: np.ndarray, enough: np.ndarray) -> np.ndarray:
        """For each path, whether in some frame the robots are deeper in the object, at `states`, than `enough`."""
        motors, parts = join(self._angles(wrists, wrists[:, :1]), hands), self._item.part_poses(states)
        return np.array([any(map(float.__gt__, map(self._depth, path, parts), enough)) for path in motors], dtype=bool)

    def risks(self, wrists: np.ndarray, hands: np.ndarray, further_m: float = 0.0) -> np.ndarray:
        """For each path, the share of starts on the rim of the reset region from which the guard would stop it.

        A start counts in part if it leaves less room than feedback needs. The rim lies `further_m` out.
        """
        rim = geometry.from_planar(_RIM * (_RESET + np.array([further_m, further_m, 0.0])))
        angles = self._angles(geometry.compose(rim[:, None, None], wrists[:, None]), wrists[:, None, :1])
        motors = join(angles, np.stack([hands] * len(_RIM), axis=1))
        gaps = np.reshape([self._roomy.nearest(frame)[0] for frame in motors.reshape(-1, 2, 26)], motors.shape[:3])
        return ((self._roomy.margin - gaps.min(2)) / _SPARE_M).clip(0, 1).mean(1)

    def tightness(self, wrists: np.ndarray, hands: np.ndarray) -> float:
        """By how many metres the robots lack room to pass the furniture and each other, summed over one path.

        Nearness to a singular pose counts too.
        """
        placed = geometry.compose(metric.EXTREME_STARTS[:, None, None], wrists)
        motors = join(self._angles(placed, placed[:, :1]), np.stack([hands] * len(placed)))
        singular = (_NEAR_SINGULAR - regularity(motors)).clip(0).sum() / 4
        return singular + sum(self._wide.margin - self._wide.nearest(frame)[0] for frame in motors.reshape(-1, 2, 26))

    def can_follow(self, plan: Plan, frames: slice, control: Control) -> bool:
        """Whether the motion filter keeps up with these frames, and could brake clear of all from each of them."""
        angles = self.angles_along(plan.wrists[frames], geometry.from_planar(_RIM * _RESET))
        targets = join(angles, plan.hands[frames, None].repeat(len(_RIM), 1)).reshape(len(angles), -1, 26)
        steering, motion = MotionFilter(control.limits, control.period), Motion.resting(targets[0])
        for before, target in pairwise(targets):
            motion = steering.steer(motion.after(control.period), target, before)
            if np.abs(motion.position_after(LAG_PERIODS * control.period) - target)[:, :6].max() > _MAX_LAG_RAD:
                return False
            if any(self._roomy.nearest(end)[1] for end in steering.braking(motion)[0][-1].reshape(-1, 2, 26)):
                return False
        return True

    def crowding(self, wrists: np.ndarray, hands: np.ndarray, states: np.ndarray) -> float:
        """By how many metres the robots lack room to pass the object, summed over the frames of one path."""
        motors = join(self._angles(wrists, wrists[:1]), hands)
        return sum(map(self._depth, motors, self._item.part_poses(states))) + len(motors) * _PASSING_M

    def angles_along(self, wrists: np.ndarray, starts: np.ndarray = metric.EXTREME_STARTS) -> np.ndarray:
        """The arms' angles through one closely sampled path, from each start: (frames, starts, 2, 6)."""
        placed = geometry.compose(starts[:, None], wrists[:, None])
        angles = [self.arms.reach(placed[0])]
        for frame in placed[1:]:
            angles.append(self.arms.solve(frame, angles[-1], 3))
        return np.array(angles)

    def objection(self, plan: Plan, starts: int | None = 1) -> str:
        """Why a plan cannot be carried out, if it cannot: with the object at rest, or from that many starts."""
        if why := feasibility.objection(self.arms, self._guard, plan, starts):
            return why
        return "the hands would strike the object on the way to their start" * self.shut_out(plan)

    def shut_out(self, plan: Plan, clearance_m: float = -GRAZE_M) -> bool:
        """Whether every way to the plan's first pose comes nearer to the object than this."""
        shares, ways = np.linspace(0, 1, 6)[:, None, None], np.array(ways_in(plan.wrists[0]))[:, None]
        legs = plan.wrists[0] + shares * (ways - plan.wrists[0]), ways + shares * ABOVE_M * np.eye(7)[2]
        paths = np.concatenate(legs, axis=1)
        first = np.zeros(paths.shape[:2], dtype=int)
        return bool(self.in_object(paths, plan.hands[first], plan.goal[first[0]], first[0] - clearance_m).all())

    def _depth(self, motors: np.ndarray, parts: np.ndarray) -> float:
        return -self._nearness.gap(motors, parts)

    def _angles(self, wrists: np.ndarray, first: np.ndarray) -> np.ndarray:
        return self.arms.solve(wrists, self.arms.reach(first) + 0 * wrists[..., :6], _NEARBY_ITERATIONS)
