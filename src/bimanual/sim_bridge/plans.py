"""A plan for each of many worlds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bimanual.arrays import Array, like
from bimanual.policies.plan import Plan
from bimanual.sim_bridge.device import Device, Rows
from bimanual.tasks.metric import placed


@dataclass(frozen=True)
class Plans(Plan):
    """Frames have a leading axis of plans. The other fields, and the times asked for, have one of worlds."""

    which: Array
    ends: Array
    """How many steps each world's plan has."""
    sizes: np.ndarray
    """Of the object that it was made for, as shares of the task's own."""
    expected: Array
    """Frames of where each plan expects the object, which is at its goal unless that drifts or has corners."""

    @staticmethod
    def stack(
        plans: Sequence[Plan],
        which: np.ndarray,
        sizes: np.ndarray | None = None,
        expected: Sequence[np.ndarray] | None = None,
    ) -> "Plans":
        states = padded(expected or [plan.goal for plan in plans])
        frames = (padded([getattr(plan, name) for plan in plans]) for name in ("goal", "wrists", "hands"))
        ends, sizes = (
            np.array([plan.steps for plan in plans])[which],
            np.ones((len(which), 3)) if sizes is None else sizes,
        )
        return Plans(plans[0].rate_hz, *frames, which=which, ends=ends, sizes=sizes, expected=states)  # type: ignore[misc]

    @property
    def steps(self) -> int:
        return self.goal.shape[1] - 1

    def expected_at(self, start: Array, time: Array) -> Array:
        return placed(start, self._poses_at(self.expected, time[:, None])[:, 0])

    def on(self, device: Device) -> "Plans":
        names = "goal", "wrists", "hands", "which", "ends", "expected"
        return replace(self, **{name: device.array(getattr(self, name)) for name in names})

    def of(self, rows: Rows) -> "Plans":
        return replace(self, which=rows.of(self.which), ends=rows.of(self.ends))

    def _frames(self, table: np.ndarray, index: Array, times: Array) -> Array:
        return like(table, times)[self.which[:, None], index]


def padded(tables: Sequence[np.ndarray]) -> np.ndarray:
    """Stacked, each repeating its last frame to the length of the longest."""
    frames = np.arange(max(map(len, tables)))
    return np.stack([table[frames.clip(max=len(table) - 1)] for table in tables])
