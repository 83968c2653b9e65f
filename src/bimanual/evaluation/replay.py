"""Recomputes fusion, actions and the score from a run's recordings."""

import logging
from collections import deque
from collections.abc import Callable, Iterable

import numpy as np
from pydantic import BaseModel

from bimanual.cell.config import Cell
from bimanual.control.autopilot import Autopilot, TrialFusion
from bimanual.control.messages import Directive, Step
from bimanual.evaluation.recording import play_recording
from bimanual.evaluation.results import Report, Trial
from bimanual.evaluation.scorer import Scorer
from bimanual.evaluation.store import RunFolder
from bimanual.files import InputError
from bimanual.perception.fusion import Fused
from bimanual.policies.bundle import Bundle, Network
from bimanual.policies.pilot import Pilot
from bimanual.tasks.metric import Tolerances

_STEP_LAG, _KEPT = 200, 2000
"""A step may be recorded before the pose that it read, by as much as the evaluator's queues hold."""


class Differences(BaseModel):
    """Between what was recorded and what is recomputed. All are 0 for the policy that ran, on the same machine."""

    steps: int = 0
    """How many were compared."""
    fused_pose: float = 0.0
    action: float = 0.0
    target_rad: float = 0.0
    completion: float = 0.0

    def note(self, field: str, recorded: list[float] | None, recomputed: list[float] | None) -> None:
        """A value on one side only, or NaN on one side only, counts as a difference of 1."""
        gap = float(recorded != recomputed)
        if recorded and recomputed:
            gaps = np.nan_to_num(np.abs(np.subtract(recorded, recomputed)))
            gap = np.maximum(gaps, np.isnan(recorded) != np.isnan(recomputed)).max()
        setattr(self, field, max(getattr(self, field), float(gap)))


class Replay(Report):
    differences: Differences
    unrecorded_trials: list[int]
    """Those whose recording is missing or damaged. They keep their saved result."""


def replay(folder: RunFolder, other: Bundle | None, report: Callable[[float], None]) -> Replay:
    """With an `other` policy, the actions are what it would have chosen in the recorded states.

    The object's motion is the recorded one either way, and so is the score.
    """
    cell, own = folder.cell(), folder.policy()
    policy = other or own
    if policy.plan.goal.shape != own.plan.goal.shape or not np.allclose(policy.plan.goal, own.plan.goal):
        raise InputError(f"{policy.folder} follows another goal than this run did. Give a policy for the same task.")
    differences, trials, unrecorded = Differences(), list[Trial](), []
    pilot, network, kind = policy.pilot(cell), policy.network(), folder.report.tolerance_kind

    def within(share: float) -> None:
        report((len(trials) + share) / len(folder.report.trials))

    for saved in folder.report.trials:
        try:
            messages = play_recording(folder.recording(saved.index), within)
            trials.append(_trial(cell, pilot, network, saved.index, kind, messages, differences))
            differences.note("completion", [saved.completion], [trials[-1].completion])
        except InputError as error:
            logging.getLogger(__name__).warning(f"{error} Trial {saved.index + 1} keeps its saved result.")
            trials.append(saved)
            unrecorded.append(saved.index)
    fields = folder.report.model_dump(include=set(Report.model_fields) - {"trials"})
    return Replay(**fields, trials=trials, differences=differences, unrecorded_trials=unrecorded)


def _trial(
    cell: Cell,
    pilot: Pilot,
    network: Network,
    index: int,
    kind: Tolerances,
    messages: Iterable[BaseModel],
    differences: Differences,
) -> Trial:
    fusion, autopilot, scorer = TrialFusion(cell, pilot), Autopilot(cell, pilot, network), Scorer(pilot, index, kind)
    # The first few messages answer directives from before the recording began, when nothing was moving.
    directives: dict[float | None, Directive] = {}
    fused: dict[float | None, Fused] = {}
    steps: deque[Step] = deque()

    def repeat(step: Step) -> None:
        directive = directives.get(step.directive_stamp)
        if not directive or (directive.phase == "run" and step.fused_stamp not in fused):
            return  # the trial ended before the evaluator received that pose
        joints = None if step.joints is None else np.reshape(step.joints, (2, -1))
        again = autopilot.step(step.stamp, joints, fused.get(step.fused_stamp), directive)
        differences.note("action", step.action, again.action)
        differences.note("target_rad", step.target, again.target)
        differences.steps += 1

    for message in messages:
        match message:
            case Directive():
                directives[message.stamp] = message
            case Fused() as recorded if recorded.directive_stamp in directives:
                message = fusion.step(recorded.stamp, recorded.estimates, directives[recorded.directive_stamp])
                fused[message.stamp] = message
                for before, after in ((recorded.pose, message.pose), (recorded.consensus, message.consensus)):
                    differences.note("fused_pose", before.state if before else None, after.state if after else None)
            case Step():
                steps.append(message)
                if len(steps) > _STEP_LAG:
                    repeat(steps.popleft())
        scorer.feed(message)
        for table in (directives, fused):
            if len(table) > _KEPT:
                del table[next(iter(table))]
    for step in steps:
        repeat(step)
    return scorer.result()[0]
