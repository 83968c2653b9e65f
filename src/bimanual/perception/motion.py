"""A Kalman filter on the object's state and velocity. It smooths a noisy estimator, and passes an exact one through."""

from typing import NamedTuple

import numpy as np

from bimanual.perception import uncertainty

_JOLT = np.diag(np.repeat([0.03, 0.3, 1.0], [3, 3, 1]))
"""The variance that each velocity gains in a second."""
_FIRST_SPEED = np.diag(np.repeat([0.1, 0.3, 0.5], [3, 3, 1]) ** 2)
_NEAR_LIMIT_RAD = 0.05
_SURPRISE = 30.0
"""A squared Mahalanobis distance that noise does not reach: the object was knocked or dropped."""


class _Belief(NamedTuple):
    stamp: float
    state: np.ndarray
    velocity: np.ndarray
    covariance: np.ndarray
    """14 x 14, of the state and then the velocity."""


class Motion:
    def __init__(self, memory_s: float, hinge_limits: tuple[float, float]) -> None:
        self._memory_s, self._limits = memory_s, hinge_limits
        self.forget()

    def forget(self) -> None:
        self._before: _Belief | None = None
        self._latest: _Belief | None = None

    def carried(self, states: np.ndarray, covariances: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Estimates as they would be `spans` seconds later."""
        velocity, doubt = (
            (self._latest.velocity, self._latest.covariance[7:, 7:]) if self._latest else (0, _FIRST_SPEED)
        )
        moved = uncertainty.shifted(states, spans[:, None] * np.broadcast_to(velocity, 7))
        return moved, covariances + spans[:, None, None] ** 2 * doubt

    def filtered(self, stamp: float, state: np.ndarray, covariance: np.ndarray, trusted: bool) -> np.ndarray:
        """The state, given this measurement and the earlier ones. Only a `trusted` one is kept, or believed in a jump.

        One with the same stamp as the last replaces it, so that no image counts twice.
        """
        for limit in self._limits:
            # A hinge that cannot be told from shut is most likely shut, which also settles a base that is hard to see.
            if abs(state[7] - limit) < min(2.5 * covariance[6, 6] ** 0.5, _NEAR_LIMIT_RAD):
                state = uncertainty.shifted(state, covariance[6] / covariance[6, 6] * (limit - state[7]))
        prior = self._before if self._latest and stamp == self._latest.stamp else self._latest
        if prior and 0 < stamp - prior.stamp <= self._memory_s:
            belief = _updated(prior, stamp, state, covariance, trusted)
        else:
            belief = _Belief(stamp, state, np.zeros(7), np.zeros((14, 14)))
            belief.covariance[:7, :7], belief.covariance[7:, 7:] = covariance, _FIRST_SPEED
        belief.state[7] = min(max(belief.state[7], self._limits[0]), self._limits[1])
        belief.velocity[covariance.diagonal() > uncertainty.SEEN**2] = 0.0  # or what nobody sees would coast away
        if trusted:
            self._before, self._latest = prior, belief
        return belief.state


def _updated(prior: _Belief, stamp: float, state: np.ndarray, noise: np.ndarray, may_jump: bool) -> _Belief:
    span, covariance = stamp - prior.stamp, prior.covariance.copy()
    covariance[:7] += span * covariance[7:]
    covariance[:, :7] += span * covariance[:, 7:]
    covariance += (
        np.array([[span**3 / 3, span**2 / 2], [span**2 / 2, span]])[:, None, :, None] * _JOLT[:, None]
    ).reshape(14, 14)
    surprise = uncertainty.difference(prior.state, state) - span * prior.velocity
    weight = np.linalg.inv(covariance[:7, :7] + noise)
    if may_jump and surprise @ weight @ surprise > _SURPRISE:
        jump = np.outer(surprise, surprise)
        covariance[:7, :7] += jump
        covariance[7:, 7:] += jump / span**2
        weight = np.linalg.inv(covariance[:7, :7] + noise)
    gain = covariance[:, :7] @ weight
    change = gain @ surprise
    covariance -= gain @ covariance[:7]
    # From the measured state, which is near, so that a large turn leaves no error of second order.
    state = uncertainty.shifted(state, change[:7] - surprise)
    return _Belief(stamp, state, prior.velocity + change[7:], (covariance + covariance.T) / 2)
