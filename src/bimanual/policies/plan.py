"""A plan: the goal with the wrist poses and hand targets for it, for the object at rest."""

from dataclasses import dataclass

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, clip, join, like, namespace, norm
from bimanual.tasks.metric import placed


@dataclass(frozen=True)
class Plan:
    """Frames at `rate_hz`. In the methods `start` is a trial's start pose, (..., 7), and `times` is (..., K)."""

    rate_hz: float
    goal: np.ndarray
    wrists: np.ndarray
    hands: np.ndarray

    @property
    def steps(self) -> int:
        return len(self.goal) - 1

    @property
    def duration(self) -> float:
        return self.steps / self.rate_hz

    def goal_at(self, start: Array, times: Array) -> Array:
        return placed(start[..., None, :], self._poses_at(self.goal, times))

    def wrists_at(self, start: Array, times: Array) -> Array:
        """The one source of wrist poses."""
        return geometry.compose(start[..., None, None, :], self._poses_at(self.wrists, times))

    def hands_at(self, times: Array) -> Array:
        return self.values_at(self.hands, times)

    def values_at(self, frames: np.ndarray, times: Array) -> Array:
        before, after, share = self._between(frames, times)
        return before + (after - before) * share

    def _poses_at(self, frames: np.ndarray, times: Array) -> Array:
        """Neighbouring frames are so near that a normalised blend equals slerp."""
        before, after, share = self._between(frames, times)
        blend = before + (after - before) * share
        alike = (before[..., 3:7] * after[..., 3:7]).sum(-1)[..., None]
        rotation = before[..., 3:7] * (1 - share) + after[..., 3:7] * namespace(times).copysign(share, alike)
        return join(blend[..., :3], rotation / norm(rotation), blend[..., 7:])

    def _between(self, frames: np.ndarray, times: Array) -> tuple[Array, Array, Array]:
        """Outside the plan, its first or last frame repeats."""
        xp = namespace(times)
        place = clip(times * self.rate_hz, 0, self.steps)
        floor = clip(xp.floor(place), 0, self.steps - 1)
        before, after = (self._frames(frames, xp.astype(floor, xp.int64) + later, times) for later in (0, 1))
        return before, after, (place - floor).reshape((*times.shape, *[1] * (before.ndim - times.ndim)))

    def _frames(self, table: np.ndarray, index: Array, times: Array) -> Array:
        return like(table, times)[index]
