"""Rules out paths without simulating them: out of reach, too fast, blocked, or through the object."""

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.collision import CollisionModel
from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms, regularity
from bimanual.control.nearness import GRAZE_M, Nearness
from bimanual.control.routes import ABOVE_M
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
        far = self._missed(angles, wrists).any(1) | (regularity(angles).min((1, 3, 4)) < _MIN_REGULARITY)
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

    def first_stop(self, wrists: np.ndarray, hands: np.ndarray, starts: int | None = None) -> tuple[int, str] | None:
        """A frame of one path at which the collision guard would stop the robots, and who would be too near."""
        for start in metric.EXTREME_STARTS[:starts]:
            for index, frame in enumerate(join(self.arms.reach(geometry.compose(start, wrists)), hands)):
                if names := self._guard.nearest(frame)[1]:
                    return index, names
        return None

    def objection(self, plan: Plan) -> str:
        """Why a plan cannot be carried out even with the object at rest, if it cannot."""
        if (missed := self._missed(self.arms.reach(plan.wrists), plan.wrists)).any():
            return f"at {missed.argmax() / plan.rate_hz:.1f} s the hands would be out of the arms' reach"
        if stop := self.first_stop(plan.wrists, plan.hands, starts=1):
            return f"at {stop[0] / plan.rate_hz:.1f} s the collision guard would stop the robots: {stop[1]}"
        heights = np.linspace(0, ABOVE_M, 6)
        descent, first = plan.wrists[0] + heights[:, None, None] * np.eye(7)[2], [0] * len(heights)
        touches = self.in_object(descent[None], plan.hands[None, first], plan.goal[first], 0 * heights + GRAZE_M)[0]
        return "the hands would strike the object on the way down to their start" * bool(touches)

    def _depth(self, motors: np.ndarray, parts: np.ndarray) -> float:
        return -self._nearness.gap(motors, parts)

    def _missed(self, angles: np.ndarray, wrists: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.arms.wrists(angles)[..., :3] - wrists[..., :3], axis=-1).max(-1) > 1e-3

    def _angles(self, wrists: np.ndarray, first: np.ndarray) -> np.ndarray:
        return self.arms.solve(wrists, self.arms.reach(first) + 0 * wrists[..., :6], _NEARBY_ITERATIONS)
