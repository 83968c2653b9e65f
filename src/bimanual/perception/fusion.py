"""Appendix C.1: gate the cameras' estimates on the desired pose, average them, and hold through short gaps.

A gate on the goal hides a dropped object, so the cameras' agreement with each other is worked out as well.
"""

from collections.abc import Callable, Sequence
from statistics import median
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from bimanual import geometry
from bimanual.tasks.metric import breached, errors

MIN_CONFIDENCE = 0.5
GATE = np.array([0.05, 0.5, 0.5])
AGREEMENT = np.array([0.03, 0.15, 0.25])
MAX_HOLD_S = 0.3  # nine frames at 30 Hz: longer than a hand passing by
MAX_AGE_S = 0.25
"""Of an estimate, beyond the cell's camera delay."""
CLOCK_SLACK_S = 0.02
"""How far in the future a stamp from another machine may lie."""

State = Annotated[list[float], Field(min_length=8, max_length=8)]
Verdict = Literal["accepted", "rejected", "unsure", "stale"]


class Sighting(BaseModel):
    stamp: float
    """When the cameras were exposed."""
    state: State


class Estimate(Sighting):
    confidence: float
    hinge_confidence: float


class Fused(BaseModel):
    stamp: float
    pose: Sighting | None = None
    """Gated on the goal, and perhaps held. For the policy only."""
    consensus: Sighting | None = None
    """What two or more cameras agree on, wherever the goal is. For scoring and for noticing a loss."""
    estimates: dict[str, Estimate] = {}
    verdicts: dict[str, Verdict] = {}
    directive_stamp: float | None = None
    """Of the directive that gave the desired pose."""


def admissible(estimate: Estimate, previous: Estimate | None, now: float) -> bool:
    """Whether `estimate` may replace its camera's previous one. A frozen estimator repeats itself to the last bit."""
    values = np.array([*estimate.state, estimate.confidence, estimate.hinge_confidence])
    if not np.isfinite(values).all() or abs(np.linalg.norm(values[3:7]) - 1) > 1e-2:
        return False
    latest = now + CLOCK_SLACK_S
    # The previous one lies in the future if this machine's clock was set back.
    superseded = previous and (estimate.stamp <= previous.stamp <= latest or estimate.state == previous.state)
    return not superseded and estimate.stamp <= latest


class Fusion:
    def __init__(self, cameras: Sequence[str], frame_s: float, delay_s: float) -> None:
        self._cameras, self._max_skew, self._max_age = cameras, 1.5 * frame_s, MAX_AGE_S + delay_s
        self._held: tuple[float, Sighting] | None = None

    def forget(self) -> None:
        self._held = None

    def fuse(self, now: float, estimates: dict[str, Estimate], desired: Callable[[float], np.ndarray] | None) -> Fused:
        """`estimates` is each camera's latest. Outside a trial nothing is `desired`, and the consensus gates."""
        newest = max((each.stamp for each in estimates.values() if each.stamp <= now + CLOCK_SLACK_S), default=now)
        oldest = max(now - self._max_age, newest - self._max_skew)
        fresh = {name: estimate for name, estimate in estimates.items() if oldest <= estimate.stamp <= newest}
        sure = _completed({name: each for name, each in fresh.items() if each.confidence >= MIN_CONFIDENCE})
        consensus = _mean(_largest_group(list(sure.values())))
        centre = desired(newest) if desired else np.array(consensus.state) if consensus else None
        kept = {} if centre is None or not sure else _gate(sure, centre)
        if pose := _mean(list(kept.values())):
            self._held = now, pose
        elif self._held and 0 <= now - self._held[0] <= MAX_HOLD_S:
            pose = self._held[1]
        verdicts: dict[str, Verdict] = {
            name: "accepted" if name in kept else "rejected" if name in sure else "unsure" if name in fresh else "stale"
            for name in self._cameras
        }
        return Fused(stamp=now, pose=pose, consensus=consensus, estimates=estimates, verdicts=verdicts)


def _completed(estimates: dict[str, Estimate]) -> dict[str, Estimate]:
    """A camera that sees only the bottom part takes its hinge angle from those that see both, if there are any."""
    angles = [each.state[7] for each in estimates.values() if each.hinge_confidence >= MIN_CONFIDENCE]
    if not angles:
        return {}
    return {
        name: each
        if each.hinge_confidence >= MIN_CONFIDENCE
        else each.model_copy(update={"state": [*each.state[:7], median(angles)]})
        for name, each in estimates.items()
    }


def _gate(estimates: dict[str, Estimate], desired: np.ndarray) -> dict[str, Estimate]:
    outside = breached(errors(np.array([estimate.state for estimate in estimates.values()]), desired), GATE)
    return {name: estimate for (name, estimate), out in zip(estimates.items(), outside, strict=True) if not out}


def _largest_group(estimates: list[Estimate]) -> list[Estimate]:
    """The most estimates that lie near one of them. Nothing if that is one alone, or if a rival group is as large."""
    if len(estimates) < 2:
        return []
    states = np.array([estimate.state for estimate in estimates])
    near = ~breached(errors(states[:, None], states[None]), AGREEMENT)
    sizes = near.sum(1)
    group = near[sizes.argmax()]
    if sizes.max() < 2 or ((sizes == sizes.max()) & ~(near & group).any(1)).any():
        return []
    return [estimate for estimate, member in zip(estimates, group, strict=True) if member]


def _mean(estimates: list[Estimate]) -> Sighting | None:
    if not estimates:
        return None
    state = geometry.average(np.array([estimate.state for estimate in estimates]))
    return Sighting(stamp=float(np.mean([estimate.stamp for estimate in estimates])), state=state.tolist())
