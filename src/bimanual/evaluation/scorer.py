"""Scores one trial by appendix C.4 from the graph's messages, live or from a recording."""

from collections import Counter, deque
from dataclasses import dataclass, field

import numpy as np
from pydantic import BaseModel

from bimanual.calibration.bumps import BumpWatch
from bimanual.control.messages import Directive, Status, Step, Stop, Truth
from bimanual.control.watchdog import LOST_S
from bimanual.evaluation.results import Trace, Trial, breach_reason
from bimanual.perception.fusion import Fused, Sighting
from bimanual.policies.pilot import Pilot
from bimanual.tasks import metric

_FRAME_S, _MAX_FRAMES = 1 / 15, 300
"""Of the playback."""


@dataclass
class _Tally:
    """One source of object states against the goal."""

    times: list[float] = field(default_factory=list)
    errors: list[list[float]] = field(default_factory=list)
    good_until: float = 0.0
    reason: str = ""
    ended: float = 0.0

    def end(self, stamp: float, reason: str) -> None:
        if not self.reason:
            self.reason, self.ended = reason, stamp


class Scorer:
    """The score comes from the cameras' consensus alone. A `Stop` fed to it means that the evaluator gave up."""

    def __init__(self, pilot: Pilot, index: int, tolerances: metric.Tolerances = "strict") -> None:
        self._pilot, self._index, self._limits = pilot, index, metric.tolerances(pilot.item, tolerances)
        self._clock: deque[Directive] = deque(maxlen=64)
        self._start: tuple[float, float, float] | None = None
        self._measured, self._true = _Tally(), _Tally()
        self._verdicts: dict[str, Counter[str]] = {}
        self._bumps = BumpWatch()
        self._frames: list[list[float]] = []
        self._frame_s = max(_FRAME_S, pilot.plan.duration / _MAX_FRAMES)
        self._seen: Sighting | None = None
        self._seen_stamp = 0.0
        self._simulated = False

    @property
    def decided(self) -> bool:
        return bool(self._measured.reason)

    def feed(self, message: BaseModel) -> None:
        match message:
            case Directive(phase="run"):
                if not self._clock:
                    self._start, self._seen_stamp = message.start, message.stamp
                self._clock.append(message)
            case Stop():
                self._measured.end(message.stamp, str(message))
            case Status(stop=Stop() as stop) if self._clock:
                self._measured.end(message.stamp, str(stop))
            case Fused():
                self._on_fused(message)
            case Truth():
                self._simulated = True
                if self._clock:
                    self._judge(self._true, message.stamp, message)
            case Step(joints=list() as joints) if self._clock and self._seen:
                time = self._goal_time(message.stamp)
                if not self._frames or time - self._frames[-1][0] >= self._frame_s - 1e-3:
                    self._frames.append(np.round([time, *joints, *self._seen.state], 4).tolist())

    def result(self) -> tuple[Trial, Trace]:
        measured, true = self._measured, self._true
        both_failed = all(tally.reason not in ("", "completed") for tally in (measured, true))
        trial = Trial(
            index=self._index,
            completion=self._completion(measured),
            stop_reason=measured.reason or "aborted: the evaluator ended",
            true_completion=self._completion(true) if self._simulated else None,
            start=self._start,
            detection_delay_s=round(measured.ended - true.ended, 3) if both_failed else None,
            cameras={name: dict(counts) for name, counts in self._verdicts.items()},
            moved_cameras=self._bumps.moved(),
        )
        trace = Trace(
            times=measured.times,
            errors=measured.errors,
            true_times=true.times,
            true_errors=true.errors,
            frames=self._frames,
        )
        return trial, trace

    def _on_fused(self, fused: Fused) -> None:
        self._seen = fused.consensus or self._seen
        if not self._clock:
            return
        if not self.decided:
            self._bumps.add(fused)
            for name, verdict in fused.verdicts.items():
                self._verdicts.setdefault(name, Counter())[verdict] += 1
        if fused.consensus:
            self._seen_stamp = fused.stamp
            self._judge(self._measured, fused.stamp, fused.consensus)
        elif fused.stamp - self._seen_stamp > LOST_S:
            self._measured.end(fused.stamp, "lost object: no two cameras agree on where it is")

    def _judge(self, tally: _Tally, now: float, sighting: Sighting) -> None:
        pilot, time = self._pilot, self._goal_time(sighting.stamp)
        if tally.reason == "completed" or time <= (tally.times[-1] if tally.times else 0.0):
            return
        error = metric.errors(np.array(sighting.state), pilot.goal(self._clock[-1].start_pose, np.array(time)))
        tally.times.append(round(time, 4))
        tally.errors.append([round(value, 5) for value in error.tolist()])
        if metric.breached(error, self._limits):
            tally.end(now, breach_reason(error, self._limits))
        elif not tally.reason:
            tally.good_until = time
            if self._completion(tally) == 1:
                tally.end(now, "completed")

    def _completion(self, tally: _Tally) -> float:
        plan = self._pilot.plan
        return min(int(tally.good_until * plan.rate_hz + 1e-4), plan.steps) / plan.steps

    def _goal_time(self, stamp: float) -> float:
        """By the directive that was in force at `stamp`."""
        return next((each for each in reversed(self._clock) if each.stamp <= stamp), self._clock[0]).time_at(stamp)
