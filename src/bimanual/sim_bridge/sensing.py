"""What the cameras and encoders would report, for batches that are too large to render."""

import numpy as np

from bimanual import geometry
from bimanual.arrays import join

POSE_RATE_HZ = (15.0, 30.0)
MAX_LATENCY_S = 0.134
POSE_NOISE = np.array([0.001] * 3 + [0.004] * 3 + [0.006])
"""Of position, rotation and hinge, drawn once a trial and again each frame. Above what the fused tracker shows."""
_JOINT_BIAS, _JOINT_NOISE = 0.001, 0.002
_OUTAGES_PER_S, _MAX_OUTAGE_S = 0.3, 0.3


def disturbed(states: np.ndarray, noise: np.ndarray) -> np.ndarray:
    rotation = geometry.multiply(geometry.from_rotvec(noise[..., 3:6]), states[..., 3:7])
    return join(states[..., :3] + noise[..., :3], rotation, states[..., 7:] + noise[..., 6:])


class Sensing:
    """Object poses come late, at 15 to 30 Hz, with noise, and are held through outages."""

    def __init__(self, count: int, period: float, rng: np.random.Generator) -> None:
        self._period, self._rng = period, rng
        self._history = np.zeros((count, int(MAX_LATENCY_S / period) + 1, 8))
        self._latency, self._rate = np.zeros(count, dtype=int), np.zeros(count)
        self._bias, self._joint_bias = np.zeros((count, 7)), np.zeros((count, 2, 24))
        self._next_time = np.zeros(count)
        self.seen, self.seen_time = np.zeros((count, 8)), np.zeros(count)

    @property
    def memory(self) -> list[np.ndarray]:
        return [self._history, self._next_time, self.seen, self.seen_time]

    def reset(self, ids: np.ndarray, states: np.ndarray) -> None:
        rng, count = self._rng, len(ids)
        self._latency[ids] = rng.integers(self._history.shape[1], size=count)
        self._rate[ids] = rng.uniform(*POSE_RATE_HZ, count)
        self._bias[ids] = POSE_NOISE * rng.normal(size=(count, 7))
        self._joint_bias[ids] = _JOINT_BIAS * rng.normal(size=(count, 2, 24))
        self._history[ids], self.seen[ids] = states[:, None], disturbed(states, self._bias[ids])
        self.seen_time[ids] = self._next_time[ids] = 0.0

    def update(self, time: np.ndarray, states: np.ndarray) -> None:
        rng, count = self._rng, len(time)
        self._history[:, 1:], self._history[:, 0] = self._history[:, :-1], states
        due = time >= self._next_time
        noise = self._bias + POSE_NOISE * rng.normal(size=(count, 7))
        self.seen[due] = disturbed(self._history[np.arange(count), self._latency], noise)[due]
        self.seen_time[due] = (time - self._latency * self._period)[due]
        outage = (rng.uniform(size=count) < _OUTAGES_PER_S / self._rate) * rng.uniform(0, _MAX_OUTAGE_S, count)
        self._next_time += due * (1 / self._rate + outage)

    def joints(self, true: np.ndarray) -> np.ndarray:
        """Table 8's observation noise, on the hands. An arm's encoders are a hundred times finer."""
        noise = self._joint_bias + _JOINT_NOISE * self._rng.normal(size=self._joint_bias.shape)
        return join(true[..., :6], true[..., 6:] + noise)
