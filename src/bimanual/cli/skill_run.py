"""`bimanual skills run` and `list`. Neither imports torch."""

import json
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from bimanual.cli.common import check_inject, check_numbers
from bimanual.cli.terminal import Person, print_report, say
from bimanual.control.messages import Fault
from bimanual.evaluation.guide import Guide
from bimanual.evaluation.protocol import Unattended, conduct
from bimanual.evaluation.recital import Recital
from bimanual.evaluation.results import Report, Trial
from bimanual.evaluation.session import Session
from bimanual.files import FailureError
from bimanual.policies.skills.chain import chain
from bimanual.policies.skills.library import load_skills
from bimanual.policies.skills.skill import tolerances

_TOLERANCES = "position", "rotation", "hinge", "right_hand", "left_hand"


class _Narrated(Session):
    def play(self, speed: float, done: Callable[[], bool], **fields: Any) -> None:
        if cue := fields.get("cue"):
            say(f"  {cue.place + 1}. {cue.instruction}")
        super().play(speed, done, **fields)


def run(
    instructions: list[str], skills: str, trials: int, seed: int, inject: Fault | None, path: Path | None, as_json: bool
) -> None:
    check_numbers(trials, seed)
    check_inject(inject, path)
    stored = load_skills(skills)
    links = chain(stored.library, stored.bundle.task.item, instructions)
    from bimanual.cli.trials import Request, connect  # ROS comes in only for instructions that make sense

    words, ending = ", ".join(each.skill.instruction for each in links), None
    say(f"Skills: {words}.")
    with ExitStack() as stack:
        request = Request(trials, str(stored.bundle.folder), None, seed, inject, None, path, resume=False)
        cell, bundle, link, dry_run = connect(request, stack)
        report = Report(
            task=words,
            policy_digest=stored.digest,
            simulated=cell.simulated,
            clock="lockstep" if link.port.lockstep else "real time",
            speed=cell.speed,
            dry_run=dry_run,
            seed=seed,
            inject=inject,
            trials_requested=trials,
            idle_completion_rate=0.0,
            tolerances=dict(zip(_TOLERANCES, tolerances(bundle.task.item).tolist(), strict=True)),
        )
        pilot, session = bundle.pilot(cell), _Narrated(link, cell.simulated)
        attendant = Unattended(session) if cell.simulated else Guide(cell, pilot, session, Person())

        def announce(trial: Trial) -> None:
            say(f"trial {trial.index + 1} of {trials}: {trial.completion:.0%}, {trial.stop_reason}")

        recital = Recital(cell, stored, links, report, session, attendant)
        try:
            conduct(session, attendant, range(trials), recital.trial, announce)
        except FailureError as error:
            ending = error
    print_report(report, as_json)
    if ending:
        say(f"The run ended early: {ending}.")
    if ending or not report.successes:
        sys.exit(130 if link.port.interrupted else 1)


def list_skills(name: str, as_json: bool) -> None:
    skills = load_skills(name).library.skills
    if as_json:
        fields = {"instruction", "also", "after", "seconds"}
        print(json.dumps({"skills": [skill.model_dump(include=fields) for skill in skills]}, indent=1))
        return
    for skill in skills:
        notes = (("after", skill.after), ("also", skill.also))
        print(skill.instruction, *(f"    {word}: {', '.join(each)}" for word, each in notes if each), sep="\n")
