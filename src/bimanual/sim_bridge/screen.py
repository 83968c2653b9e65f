"""Rules out paths without simulating them: out of reach, too fast, blocked, or through the object."""

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms, regularity
from bimanual.control import feasibility
from bimanual.control.nearness import GRAZE_M, Nearness
from bimanual.control.routes import ABOVE_M, ways_in
from bimanual.policies.motion import Limits
from bimanual.policies.plan import Plan
from bimanual.tasks import metric
from bimanual.tasks.objects import HingedObject

_SPARE_M = 0.01
"""Kept from obstacles on top of the collision guard's clearance, so that feedback has room."""
_MIN_REGULARITY, _SPEED_SHARE = 0.3, 0.7
_NEARBY_ITERATIONS = 7
_RIM = geometry.from_planar(
    np.array([(x, y, yaw) for x, y in ((0, 1), (0, -1), (1, 0), (-1, 0)) for yaw in (-0.9, 0, 0.9)])
    * [metric.RESET_RADIUS_M, metric.RESET_RADIUS_M, metric.RESET_YAW_RAD]
)


class Screen:
    """Wrist paths are (..., frames, 2, 7), for the object at rest, and are tried from the ends of the reset region."""

    def __init__(self, cell: Cell, item: HingedObject, limits: Limits) -> None:
        self.arms, self._speeds = Arms(cell), _SPEED_SHARE * limits.speed[:6]
        self._roomy, self._guard = CollisionModel(cell, cell.safety.clearance_m + _SPARE_M), CollisionModel(cell)
        self._item, self._nearness = item, Nearness(cell, item)

    def in_object(self, wrists: np.ndarray, hands: np.ndarray, states: np.ndarray, enough: np.ndarray) -> np.ndarray:
        """For each path, whether in some frame the robots are deeper in the object, at `states`, than `enough`."""
        motors, parts = join(self._angles(wrists, wrists[:, :1]), hands), self._item.part_poses(states)
        return np.array([any(map(float.__gt__, map(self._depth, path, parts), enough)) for path in motors], dtype=bool)

    def faults(self, wrists: np.ndarray, hands: np.ndarray, times: np.ndarray) -> list[tuple[int, str] | None]:
        """For each path, the first frame that the arms cannot take with room to spare, and why."""
        wrists = geometry.compose(metric.EXTREME_STARTS[:, None, None], wrists[:, None])
        angles = self._angles(wrists, wrists[:, :1, :1])
        far = feasibility.missed(self.arms, angles, wrists).any(1) | (
            regularity(angles).min((1, 3, 4)) < _MIN_REGULARITY
        )
        fast = (np.abs(np.diff(angles, axis=2)) / np.diff(times)[:, None, None] > self._speeds).any((1, 3, 4))
        bad = far | np.pad(fast, ((0, 0), (1, 0)))
        motors = join(angles, np.broadcast_to(hands[:, None], (*angles.shape[:-1], hands.shape[-1]))).swapaxes(1, 2)

        def fault(path: int) -> tuple[int, str] | None:
            if bad[path].any():
                frame = int(bad[path].argmax())
                return frame, "out of the arms' reach" if far[path, frame] else "too fast for the arms"
            blocked = (any(self._roomy.nearest(start)[1] for start in starts) for starts in motors[path])
            return next(((frame, "blocked") for frame, hit in enumerate(blocked) if hit), None)

        return [fault(path) for path in range(len(wrists))]

    def risks(self, wrists: np.ndarray, hands: np.ndarray) -> np.ndarray:
        """For each path, the share of starts on the rim of the reset region from which the guard would stop it.

        A start counts in part if it leaves less room than feedback needs.
        """
        angles = self._angles(geometry.compose(_RIM[:, None, None], wrists[:, None]), wrists[:, None, :1])
        motors = join(angles, np.stack([hands] * len(_RIM), axis=1))
        gaps = np.reshape([self._roomy.nearest(frame)[0] for frame in motors.reshape(-1, 2, 26)], motors.shape[:3])
        return ((self._roomy.margin - gaps.min(2)) / _SPARE_M).clip(0, 1).mean(1)

    def hindrances(self, wrists: np.ndarray, hands: np.ndarray, states: np.ndarray) -> tuple[int, float]:
        """Along one path: how often the collision guard would object, and the summed depth in the object."""
        placed = geometry.compose(metric.EXTREME_STARTS[:, None, None], wrists)
        motors = join(self._angles(placed, placed[:, :1]), np.stack([hands] * len(placed)))
        stops = sum(bool(self._guard.nearest(frame)[1]) for path in motors for frame in path)
        return stops, sum(map(self._depth, motors[0], self._item.part_poses(states)))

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
