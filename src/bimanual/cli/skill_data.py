"""`bimanual skills segment` and `record`."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from bimanual.cli.common import MAX_TRIALS, check_numbers, loaded
from bimanual.cli.terminal import progress, say
from bimanual.files import FailureError, InputError, lock_folder, replacing
from bimanual.policies.bundle import load_bundle
from bimanual.skills import rollouts
from bimanual.skills.demos import load_demos, save_segments
from bimanual.skills.rules import Segment
from bimanual.skills.timeline import TIMELINE, draw_timeline

_MOST_LINES = 40


def segment(file: Path, out: Path | None, assets: Sequence[Path], as_json: bool) -> None:
    if missing := [path for path in (file, *assets) if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist. Check the path.")
    out = out or _new_folder()
    with lock_folder(out, empty=True):
        with progress() as show:
            if demos := load_demos(file, lambda share: show("replay", share, "")) if file.is_dir() else None:
                segments = list(demos.segments)
            else:
                from bimanual.skills import robomimic  # only these files need h5py

                segments = robomimic.segment_file(file, assets, lambda share: show("replay", share, ""))
        if not segments:
            raise FailureError(f"{file}: nothing is grasped, opened or closed in it, so there is no skill to write.")
        if demos:
            demos.save(out)
        else:
            with progress() as show, replacing(out / "skills.hdf5") as scratch:
                robomimic.write_skills(file, segments, scratch, lambda share: show("write", share, ""))
            save_segments(out, segments)
        _present(segments, out, file.name, as_json)


def record(
    tasks: list[str], policy: str, out: Path | None, count: int, seed: int, cell: Path | None, as_json: bool
) -> None:
    check_numbers(seed=seed)
    if not 1 <= count * len(tasks) <= MAX_TRIALS or count < 1:
        raise InputError(f"Give one task or more, and --demos that make 1 to {MAX_TRIALS} demonstrations in all.")
    cells, bundles = zip(*(loaded(cell, policy, task) for task in tasks), strict=True)
    item = load_bundle(policy).task.item
    if odd := [each for each in bundles if each.task.item.files != item.files]:
        raise InputError(f"{odd[0].task.name} has another object than the policy's own task. Skills serve that one.")
    out = out or _new_folder()
    with lock_folder(out, empty=True):
        with progress() as show:
            demos = rollouts.record(cells[0], bundles, count, seed, lambda share: show("rollouts", share, ""))
            demos = demos.segmented(lambda share: show("replay", share, ""))
        demos.save(out)
        say(f"{len(demos.demos)} of {count * len(tasks)} tries succeeded.")
        _present(demos.segments, out, ", ".join(each.task.name for each in bundles), as_json)


def _new_folder() -> Path:
    return Path("runs") / f"segments_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"


def _present(segments: Sequence[Segment], out: Path, title: str, as_json: bool) -> None:
    draw_timeline(out / TIMELINE, segments, title)
    if as_json:
        print(json.dumps({"out": str(out), "segments": [each.model_dump() for each in segments]}, indent=1))
    elif len(segments) <= _MOST_LINES:
        for each in segments:
            print(f"{each.demo:10} {each.hand:6} {each.start:5} {each.end:5}  {each.skill} ({each.object})")
    else:
        for (skill, name, hand), count in Counter((each.skill, each.object, each.hand) for each in segments).items():
            print(f"{count:5}  {hand:6} {skill} ({name})")
    say(f"Wrote the data set to {out}. Check it in {out / TIMELINE}")
