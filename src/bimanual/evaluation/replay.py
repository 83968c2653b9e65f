"""Recomputes fusion, actions and the score from a run's recordings."""

from collections.abc import Callable

import numpy as np
from pydantic import BaseModel

from bimanual.cell.config import Cell
from bimanual.control.autopilot import Autopilot, TrialFusion
from bimanual.control.messages import Directive, Step
from bimanual.evaluation.recording import read_recording
from bimanual.evaluation.results import Report, Trial
from bimanual.evaluation.scorer import Scorer
from bimanual.evaluation.store import RunFolder
from bimanual.files import InputError
from bimanual.perception.fusion import Fused
from bimanual.policies.bundle import Bundle


class Differences(BaseModel):
    """Between what was recorded and what is recomputed. All are 0 for the policy that ran, on the same machine."""

    steps: int = 0
    """How many were compared."""
    fused_pose: float = 0.0
    action: float = 0.0
    target_rad: float = 0.0
    completion: float = 0.0

    def note(self, field: str, recorded: list[float] | None, recomputed: list[float] | None) -> None:
        """A value on one side only counts as a difference of 1."""
        gap = np.abs(np.subtract(recorded, recomputed)).max() if recorded and recomputed else recorded != recomputed
        setattr(self, field, max(getattr(self, field), float(gap)))


class Replay(Report):
    differences: Differences
    unrecorded_trials: list[int]
    """Those that were cut off before their recording was written. They keep their saved result."""


def replay(folder: RunFolder, other: Bundle | None, report: Callable[[float], None]) -> Replay:
    """With an `other` policy, the actions are what it would have chosen in the recorded states.

    The object's motion is the recorded one either way, and so is the score.
    """
    cell, own = folder.cell(), folder.policy()
    policy = other or own
    if policy.plan.goal.shape != own.plan.goal.shape or not np.allclose(policy.plan.goal, own.plan.goal):
        raise InputError(f"{policy.folder} follows another goal than this run did. Give a policy for the same task.")
    differences, trials, unrecorded = Differences(), [], []
    for saved in folder.report.trials:
        if folder.recording(saved.index).exists():
            trials.append(_trial(cell, policy, saved.index, read_recording(folder.recording(saved.index)), differences))
            differences.note("completion", [saved.completion], [trials[-1].completion])
        else:
            trials.append(saved)
            unrecorded.append(saved.index)
        report(len(trials) / len(folder.report.trials))
    fields = folder.report.model_dump(include=set(Report.model_fields) - {"trials"})
    return Replay(**fields, trials=trials, differences=differences, unrecorded_trials=unrecorded)


def _trial(cell: Cell, policy: Bundle, index: int, messages: list[BaseModel], differences: Differences) -> Trial:
    pilot = policy.pilot(cell)
    fusion, autopilot, scorer = TrialFusion(cell, pilot), Autopilot(cell, pilot, policy.network()), Scorer(pilot, index)
    # The first few messages answer directives from before the recording began, when nothing was moving.
    directives: dict[float | None, Directive] = {each.stamp: each for each in messages if isinstance(each, Directive)}
    fused: dict[float | None, Fused] = {}
    for message in messages:
        if isinstance(message, Fused) and message.directive_stamp in directives:
            recorded, message = (
                message,
                fusion.step(message.stamp, message.estimates, directives[message.directive_stamp]),
            )
            fused[message.stamp] = message
            for before, after in ((recorded.pose, message.pose), (recorded.consensus, message.consensus)):
                differences.note("fused_pose", before.state if before else None, after.state if after else None)
        scorer.feed(message)
    for step in messages:
        if isinstance(step, Step) and (directive := directives.get(step.directive_stamp)):
            if directive.phase == "run" and step.fused_stamp not in fused:
                continue  # the trial ended before the evaluator received that pose
            joints = None if step.joints is None else np.reshape(step.joints, (2, -1))
            again = autopilot.step(step.stamp, joints, fused.get(step.fused_stamp), directive)
            differences.note("action", step.action, again.action)
            differences.note("target_rad", step.target, again.target)
            differences.steps += 1
    return scorer.result()[0]
