"""What the cameras and encoders would report, for batches that are too large to render."""

import numpy as np

from bimanual import geometry
from bimanual.arrays import Array, join, like, namespace
from bimanual.sim_bridge.device import Device, Draws, Rows

POSE_RATE_HZ = (15.0, 30.0)
MAX_LATENCY_S = 0.134
POSE_NOISE = np.array([0.001] * 3 + [0.004] * 3 + [0.006])
"""Of position, rotation and hinge, drawn once a trial and again each frame. Above what the fused tracker shows."""
_JOINT_BIAS, _JOINT_NOISE = 0.001, 0.002
_OUTAGES_PER_S, _MAX_OUTAGE_S = 0.3, 0.3


def disturbed(states: Array, noise: Array) -> Array:
    rotation = geometry.multiply(geometry.from_rotvec(noise[..., 3:6]), states[..., 3:7])
    return join(states[..., :3] + noise[..., :3], rotation, states[..., 7:] + noise[..., 6:])


class Sensing:
    """Object poses come late, at 15 to 30 Hz, with noise, and are held through outages."""

    def __init__(self, device: Device, count: int, period: float, draws: Draws) -> None:
        self._period, self._draws, self._worlds = period, draws, device.array(np.arange(count))
        self._history = device.zeros(count, int(MAX_LATENCY_S / period) + 1, 8)
        self._latency, self._rate, self._next_time = device.zeros(count), device.zeros(count), device.zeros(count)
        self._bias, self._joint_bias = device.zeros(count, 7), device.zeros(count, 2, 24)
        self.seen, self.seen_time = device.zeros(count, 8), device.zeros(count)

    @property
    def memory(self) -> list[Array]:
        return [self._history, self._next_time, self.seen, self.seen_time]

    def reset(self, rows: Rows, states: Array) -> None:
        draws, count = self._draws, rows.count
        rows.put(self._latency, namespace(states).floor(draws.uniform(0, self._history.shape[1] - 1e-3, count)))
        rows.put(self._rate, draws.uniform(*POSE_RATE_HZ, count))
        rows.put(self._bias, self._noise(count))
        rows.put(self._joint_bias, draws.normal(0, _JOINT_BIAS, (count, 2, 24)))
        rows.put(self._history, states[:, None])
        rows.put(self.seen, disturbed(states, rows.of(self._bias)))
        rows.put(self.seen_time, 0.0)
        rows.put(self._next_time, 0.0)

    def update(self, time: Array, states: Array) -> None:
        xp, draws, count = namespace(time), self._draws, len(time)
        self._history[...] = xp.concat([states[:, None], self._history[:, :-1]], axis=1)
        due = time >= self._next_time
        late = self._history[self._worlds, xp.astype(self._latency, xp.int64)]
        self.seen[...] = xp.where(due[:, None], disturbed(late, self._bias + self._noise(count)), self.seen)
        self.seen_time[...] = xp.where(due, time - self._latency * self._period, self.seen_time)
        outage = (draws.uniform(0, 1, count) < _OUTAGES_PER_S / self._rate) * draws.uniform(0, _MAX_OUTAGE_S, count)
        self._next_time += due * (1 / self._rate + outage)

    def joints(self, true: Array) -> Array:
        """Table 8's observation noise, on the hands. An arm's encoders are a hundred times finer."""
        noise = self._joint_bias + self._draws.normal(0, _JOINT_NOISE, self._joint_bias.shape)
        return join(true[..., :6], true[..., 6:] + noise)

    def _noise(self, count: int) -> Array:
        return like(POSE_NOISE, self._bias) * self._draws.normal(0, 1, (count, 7))
