"""One state from the cameras' estimates, each weighted by how well it sees each direction and carried to one time.

Appendix C.1 gates each estimate on the desired pose and averages the rest. That hides a dropped object, and pulls an
object that is off its goal towards it. Here the cameras are checked against each other, and the goal gates the result.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from bimanual.perception import uncertainty
from bimanual.perception.motion import Motion
from bimanual.tasks.metric import breached, errors

MIN_CONFIDENCE = 0.5
GATE = np.array([0.05, 0.5, 0.5])
AGREEMENT = np.array([0.03, 0.15, 0.25])
"""How far apart two exact estimates may be. Their covariances add to it."""
MAX_HOLD_S = 0.3  # nine frames at 30 Hz: longer than a hand passing by
MAX_AGE_S = 0.25
"""Of an estimate, beyond the cell's camera delay."""
CLOCK_SLACK_S = 0.02
"""How far in the future a stamp from another machine may lie."""
_DEVIATIONS, _ABSURD = 4.0, 1e6
_SLACK = np.diag((np.repeat(AGREEMENT, [3, 3, 1]) / _DEVIATIONS) ** 2)
_PLAIN = np.repeat([0.003, 0.015, 0.02], [3, 3, 1])
"""The standard deviations of an estimate that states none."""
_TAILS, _REWEIGHTINGS = 4.0, 3
"""Errors are taken to follow Student's t with so many degrees of freedom."""

State = Annotated[list[float], Field(min_length=8, max_length=8)]
Verdict = Literal["accepted", "rejected", "unsure", "stale"]


class Sighting(BaseModel):
    stamp: float
    """When the cameras were exposed."""
    state: State


class Estimate(Sighting):
    confidence: float
    hinge_confidence: float
    spread: Annotated[list[float], Field(min_length=28, max_length=28)] | None = None
    """Its covariance, as `uncertainty.packed` gives it."""


class Fused(BaseModel):
    stamp: float
    pose: Sighting | None = None
    """Gated on the goal, and perhaps held. For the policy only."""
    consensus: Sighting | None = None
    """What two or more cameras agree on, wherever the goal is. For scoring and for noticing a loss."""
    unseen: list[str] = []
    """The axes of the consensus that no camera sees well. They keep their last values."""
    estimates: dict[str, Estimate] = {}
    verdicts: dict[str, Verdict] = {}
    directive_stamp: float | None = None
    """Of the directive that gave the desired pose."""


def admissible(estimate: Estimate, previous: Estimate | None, now: float) -> bool:
    """Whether `estimate` may replace its camera's previous one. A frozen estimator repeats itself to the last bit."""
    values = np.array([*estimate.state, estimate.confidence, estimate.hinge_confidence, *(estimate.spread or ())])
    if not (np.abs(values) < _ABSURD).all() or abs(np.linalg.norm(values[3:7]) - 1) > 1e-2:
        return False
    latest = now + CLOCK_SLACK_S
    # The previous one lies in the future if this machine's clock was set back.
    superseded = previous and (estimate.stamp <= previous.stamp <= latest or estimate.state == previous.state)
    return not superseded and estimate.stamp <= latest


class Fusion:
    def __init__(
        self,
        cameras: Sequence[str],
        frame_s: float,
        delay_s: float,
        hinge_limits: tuple[float, float] = (-np.inf, np.inf),
    ) -> None:
        """`frame_s` is the time between one camera's estimates."""
        self._cameras, self._max_skew = cameras, 1.5 * frame_s
        # A slow estimator takes a frame's time over a pose, which then has to last for another.
        self._max_age = max(MAX_AGE_S, 2.5 * frame_s) + delay_s
        self._motion = Motion(max(MAX_HOLD_S, self._max_skew), hinge_limits)
        self._held: tuple[float, Sighting] | None = None

    def forget(self) -> None:
        self._held = None
        self._motion.forget()

    def fuse(self, now: float, estimates: dict[str, Estimate], desired: Callable[[float], np.ndarray] | None) -> Fused:
        """`estimates` is each camera's latest. Outside a trial nothing is `desired`, and the pose is the consensus."""
        newest = max((each.stamp for each in estimates.values() if each.stamp <= now + CLOCK_SLACK_S), default=now)
        oldest = max(now - self._max_age, newest - self._max_skew)
        fresh = {name: estimate for name, estimate in estimates.items() if oldest <= estimate.stamp <= newest}
        sure = {name: each for name, each in fresh.items() if each.confidence >= MIN_CONFIDENCE}
        fused, kept = Fused(stamp=now, estimates=estimates), np.zeros(len(sure), dtype=bool)
        if sure:
            kept = self._combine(fused, list(sure.values()), desired)
        if fused.pose:
            self._held = now, fused.pose
        elif self._held and 0 <= now - self._held[0] <= MAX_HOLD_S:
            fused.pose = self._held[1]
        fused.verdicts = {name: "unsure" if name in fresh else "stale" for name in self._cameras}
        fused.verdicts.update({name: "accepted" if used else "rejected" for name, used in zip(sure, kept, strict=True)})
        return fused

    def _combine(
        self, fused: Fused, estimates: list[Estimate], desired: Callable[[float], np.ndarray] | None
    ) -> np.ndarray:
        """Fill in the consensus and the pose. Returns which estimates made the pose."""
        stamps, states = np.array([each.stamp for each in estimates]), np.array([each.state for each in estimates])
        stamp, covariances = float(stamps.max()), covariances_of(estimates)
        states[:, 3:7] /= np.linalg.norm(states[:, 3:7], axis=1, keepdims=True)
        if stamps.min() < stamp:
            states, covariances = self._motion.carried(states, covariances, stamp - stamps)
        gaps = uncertainty.difference(states[:, None], states[None])
        kept, goal = _largest_group(gaps, covariances), desired(stamp) if desired else None
        agreed = bool(kept.any())
        if not agreed and goal is not None:  # the policy can go on for a moment on what one camera says near the goal
            kept = ~breached(errors(states, goal), GATE)
        if not kept.any():
            return kept
        sharpest = np.where(kept, covariances.trace(axis1=1, axis2=2), np.inf).argmin()
        offset, covariance = _robust_mean(gaps[sharpest, kept], covariances[kept])
        state = self._motion.filtered(stamp, uncertainty.shifted(states[sharpest], offset), covariance, agreed)
        sighting = Sighting(stamp=stamp, state=state.tolist())
        if agreed:
            fused.consensus, fused.unseen = sighting, uncertainty.unseen(covariance)
        if goal is not None and breached(errors(state, goal), GATE):
            return np.zeros_like(kept)
        fused.pose = sighting
        return kept


def covariances_of(estimates: list[Estimate]) -> np.ndarray:
    """An estimate that states none is given a plain one."""
    factors = np.zeros((len(estimates), 7, 7))
    for factor, each in zip(factors, estimates, strict=True):
        if each.spread:
            factor[uncertainty.LOWER] = each.spread
        else:
            np.fill_diagonal(factor, _PLAIN)
            factor[6, 6] = _PLAIN[6] if each.hinge_confidence >= MIN_CONFIDENCE else uncertainty.UNKNOWN[6]
    return factors @ factors.swapaxes(1, 2) + 1e-10 * np.eye(7)


def _largest_group(gaps: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """The most estimates that lie near one of them. None if that is one alone, or if a rival group is as large."""
    distances = _distances(gaps, covariances[:, None] + covariances)
    near = distances <= 1
    sizes = near.sum(1)
    middle = np.lexsort((distances.clip(max=1).sum(1), -sizes))[0]
    group = near[middle]
    rivalled = ((sizes == sizes.max()) & ~(near & group).any(1)).any()
    if not near[group][:, group].all():  # a camera that sees little lies near all, and must not vouch for an outlier
        offset, covariance = _robust_mean(gaps[middle, group], covariances[group])
        group = group & (_distances(gaps[middle] - offset, covariances + covariance) <= 1)
    return group & (group.sum() >= 2 and not rivalled)


def _distances(gaps: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """Squared, and 1 at the limit of agreement."""
    return (gaps * np.linalg.solve(covariances + _SLACK, gaps[..., None])[..., 0]).sum(-1) / _DEVIATIONS**2


def _robust_mean(offsets: np.ndarray, covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """And its covariance. A camera that is off by more than it claims, as after a knock, loses most of its weight."""
    informations, weights = np.linalg.inv(covariances), np.ones((len(offsets), 1, 1))
    pulls = informations @ offsets[..., None]
    for _ in range(_REWEIGHTINGS):
        covariance = np.linalg.inv((weights * informations).sum(0))
        mean = covariance @ (weights * pulls).sum(0)
        misses = offsets[..., None] - mean
        weights = np.minimum(1.0, (_TAILS + 7) / (_TAILS + misses.swapaxes(1, 2) @ informations @ misses))
    return mean[:, 0], covariance
