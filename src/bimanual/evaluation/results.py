"""What trials produce, and the summary of a run. These are the fields of `report.json`."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, computed_field, model_validator

from bimanual.calibration import bumps
from bimanual.control.messages import Fault
from bimanual.files import versions_up_to
from bimanual.policies.bundle import Bundle
from bimanual.tasks import metric

REPORT_VERSION = 1
_SUSPECT_SHARE = 0.5
Share = Annotated[float, Field(ge=0, le=1)]


class Trace(BaseModel):
    """A trial's course, for the plots and the playback."""

    times: list[float] = []
    errors: list[list[float]] = []
    true_times: list[float] = []
    true_errors: list[list[float]] = []
    frames: list[list[float]] = []
    """Each is the goal's time, 60 joints, and the object's measured state."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        paired = len(self.times) == len(self.errors) and len(self.true_times) == len(self.true_errors)
        if not paired or {*map(len, self.errors + self.true_errors)} - {3} or {*map(len, self.frames)} - {69}:
            raise ValueError("a row is missing or has the wrong length.")
        return self


class Trial(BaseModel):
    index: int
    completion: Share
    stop_reason: str
    true_completion: Share | None = None
    start: tuple[float, float, float] | None = None
    """x, y and yaw."""
    detection_delay_s: float | None = None
    """In simulation, from the true breach to the end of the trial."""
    cameras: dict[str, dict[str, int]] = {}
    """How often each camera's estimate got each verdict."""
    moved_cameras: dict[str, float] = {}
    """Those that ended the trial seeing the object away from where the others do, with that distance in metres."""


class Run(BaseModel):
    """What was asked for. A resumed run must ask for the same."""

    version: Annotated[int, versions_up_to(REPORT_VERSION)] = REPORT_VERSION
    task: str
    policy_digest: str
    simulated: bool
    clock: Literal["lockstep", "real time", "batched"]
    speed: float = Field(default=1.0, gt=0, le=1)
    """The cell's share of full speed."""
    time_scale: float = Field(default=1.0, gt=0)
    """The played motion's duration over that in the task's file."""
    dry_run: bool = False
    seed: int
    inject: Fault | None = None
    trials_requested: int
    idle_completion_rate: float
    tolerance_kind: metric.Tolerances = "strict"
    tolerances: dict[str, float]


class Report(Run):
    trials: list[Trial] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def completion_rate(self) -> float:
        return float(np.mean([trial.completion for trial in self.trials] or [0.0]))

    @computed_field  # type: ignore[prop-decorator]
    @property
    def true_completion_rate(self) -> float | None:
        """Over the same trials as `completion_rate`. One that left no true score, as after a kill, counts as 0."""
        shares = [trial.true_completion for trial in self.trials]
        return float(np.mean([share or 0.0 for share in shares])) if set(shares) - {None} else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def successes(self) -> int:
        return sum(trial.completion == 1 for trial in self.trials)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def success_rate(self) -> float:
        return self.successes / max(len(self.trials), 1)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def completion_interval(self) -> tuple[float, float]:
        """95%, by the Bayesian bootstrap with one imagined trial at 0 for the lower end and at 1 for the upper.

        A plain bootstrap would report no doubt at all after a few perfect trials. This equals Clopper-Pearson when
        every completion is 0 or 1.
        """
        alike: dict[float, list[float]] = {}  # to the percent, so that the work is bounded
        for trial in self.trials:
            alike.setdefault(round(trial.completion, 2), []).append(trial.completion)
        if not alike:
            return 0.0, 1.0
        weights = np.random.default_rng(0).dirichlet([*map(len, alike.values()), 1], 20_000)
        means = [np.mean(each) for each in alike.values()]
        low, high = (np.quantile(weights @ [*means, end], tail) for end, tail in ((0.0, 0.025), (1.0, 0.975)))
        return round(float(low), 4), round(float(high), 4)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cameras(self) -> dict[str, dict[str, float]]:
        """The share of frames in which each camera's estimate got each verdict."""
        totals: dict[str, Counter[str]] = {}
        for trial in self.trials:
            for name, counts in trial.cameras.items():
                totals.setdefault(name, Counter()).update(counts)
        return {name: {key: n / total.total() for key, n in total.items()} for name, total in totals.items()}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def suspect_cameras(self) -> dict[str, str]:
        """Cameras that were mostly of no use, each with its commonest verdict."""
        poor = {name: shares for name, shares in self.cameras.items() if shares.get("accepted", 0) < _SUSPECT_SHARE}
        return {name: max(set(shares) - {"accepted"}, key=shares.__getitem__) for name, shares in poor.items()}

    @computed_field  # type: ignore[prop-decorator]
    @property
    def moved_cameras(self) -> dict[str, str]:
        """Cameras that seem to have been bumped, each with a sentence on when and how far."""
        latest_first = [
            (name, size, trial) for trial in self.trials[::-1] for name, size in trial.moved_cameras.items()
        ]
        return {name: f"Trial {trial.index + 1}: {bumps.describe(name, size)}" for name, size, trial in latest_first}


def breach_reason(error: np.ndarray, limits: np.ndarray) -> str:
    if not np.isfinite(error).all():
        return "the simulation diverged"
    return f"{metric.ERRORS[int(np.argmax(error / limits))]} out of tolerance"


def describe_run(policy: Bundle, tolerance_kind: metric.Tolerances = "strict", **fields: Any) -> Run:
    return Run(
        task=policy.task.name,
        policy_digest=policy.digest,
        time_scale=round(policy.task.time_scale, 3),
        idle_completion_rate=metric.idle_completion(policy.task, policy.control.rate_hz, tolerance_kind),
        tolerance_kind=tolerance_kind,
        tolerances=metric.named_tolerances(policy.task.item, tolerance_kind),
        **fields,
    )
