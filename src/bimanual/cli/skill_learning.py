"""`bimanual skills pretrain` and `teach`. Torch takes seconds to import, so bad input is refused first."""

import json
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bimanual.cell.config import load_cell
from bimanual.cli.common import check_numbers
from bimanual.cli.terminal import progress, say
from bimanual.files import FailureError, InputError, lock_folder
from bimanual.policies.bundle import load_bundle
from bimanual.policies.skills.library import PACK, SHIPPED_NAME, Library, Stored, load_skills
from bimanual.policies.skills.skill import Skill
from bimanual.sim_bridge.skill_score import Examiner, Score
from bimanual.skills import curriculum, rollouts, store
from bimanual.skills.demos import load_demos

_MAX_UPDATES, _MAX_TRIALS = 1_000_000, 1000
_LEARNT = 0.5
"""A skill that succeeds less often in simulation is not offered to a robot."""
Show = Callable[[str, float, str], None]


def pretrain(
    folders: Sequence[Path], out: Path, encoder: str, updates: int, trials: int, seed: int, as_json: bool
) -> None:
    _check(updates, trials, seed)
    with lock_folder(out, empty=True), progress() as show:
        sets = [load_demos(folder, _stage(show, "replay")) for folder in folders]
        _embed(encoder, ["a check that it loads"], show)
        from bimanual.skills import learning

        if not sets:
            bundles = [load_bundle("box", task) for task in rollouts.LESSONS]
            demos = rollouts.record(load_cell(), bundles, rollouts.LESSON_DEMOS, seed, _stage(show, "rollouts"))
            sets = [demos.segmented(_stage(show, "replay"))]
        skills, examples = curriculum.base_skills(sets)
        texts = _embed(encoder, [skill.instruction for skill in skills], show)
        library, model = learning.pretrain(
            learning.Lesson(examples, texts, updates, seed, _stage(show, "learn")), skills
        )
        show("export", 0, "")
        training = {"demonstrations": sum(len(each.demos) for each in sets), "updates": updates, "seed": seed}
        store.save_base(out, library, model.onnx(), sets[0].bundle, encoder=encoder, training=training)
        show("export", 1, "")
        stored = load_skills(out)
        scores = _scores(Examiner(sets[0].cell, stored.bundle, stored.library, trials, seed), stored.library, show)
    mean = float(np.mean([score.success_rate for score in scores.values()]))
    _print({"base": str(out), "success_rate": mean}, scores, as_json)
    if weak := [f"'{name}'" for name, score in scores.items() if score.success_rate < _LEARNT]:
        raise FailureError(f"Not learnt: {', '.join(weak)}. The base is kept in {out}. Try more --updates.")
    say(_try_it(skills[0], out))


def teach(
    words: list[str],
    source: Path,
    out: Path,
    base: str | None,
    label: str | None,
    updates: int,
    trials: int,
    seed: int,
    as_json: bool,
) -> None:
    _check(updates, trials, seed)
    with lock_folder(out):
        stored = _extended(out, base)
        curriculum.check_new(stored.library, words)
        with progress() as show:
            demos = load_demos(source, _stage(show, "replay"))
            skill, examples = curriculum.new_skill(stored.library, stored.bundle, demos, words, label)
            texts = _embed(stored.base.encoder, words[:1], show)
            from bimanual.skills import learning

            components = learning.teach(
                learning.Lesson(examples, texts, updates, seed, _stage(show, "learn")), stored.library
            )
            library, untaught = (
                stored.library.extended(skill, texts[0], each) for each in (components, components[:, :0])
            )
            examiner = Examiner(demos.cell, stored.bundle, library, trials, seed)
            before, scores = examiner.score(skill, untaught.chunker(skill)), _scores(examiner, library, show)
        if learnt := scores[skill.instruction].success_rate >= _LEARNT:
            store.add_to_pack(out, stored, skill, texts[0], components)
    result = {"pack": str(out) if learnt else None, "instruction": skill.instruction, "untaught": before.model_dump()}
    _print(result, scores, as_json)
    if not learnt:
        raise FailureError(
            f"It was not learnt, and {out} is unchanged. Try more --updates, or more alike demonstrations."
        )
    say(f"Before teaching it succeeded in {before}.\n{_try_it(skill, out)}")


def _embed(encoder: str, texts: Sequence[str], show: Show) -> np.ndarray:
    show("text encoder", 0, encoder)
    from bimanual.skills import text

    vectors = text.embed(encoder, texts)
    show("text encoder", 1, encoder)
    return vectors


def _try_it(skill: Skill, folder: Path) -> str:
    return f"Try it: bimanual skills run {shlex.join([*skill.after, skill.instruction, '--skills', str(folder)])}"


def _extended(out: Path, base: str | None) -> Stored:
    """The pack in `out`, or the base on which to begin one."""
    stored = load_skills(base or SHIPPED_NAME) if base or not (out / PACK).exists() else None
    if stored and stored.pack:
        raise InputError(f"--base is {base}, which is a pack. To add to it, give it as --out.")
    if stored and not (out / PACK).exists():
        if any(out.iterdir()):
            raise InputError(f"{out} is not empty, and holds no pack. Choose another --out.")
        return stored
    pack = load_skills(out.resolve())
    if stored and stored.base != pack.base:
        raise InputError(f"{out} is tied to the base {pack.base_folder}, not {base}. Choose another --out.")
    return pack


def _check(updates: int, trials: int, seed: int) -> None:
    check_numbers(seed=seed)
    for option, value, most in (("updates", updates, _MAX_UPDATES), ("trials", trials, _MAX_TRIALS)):
        if not 1 <= value <= most:
            raise InputError(f"--{option} is {value}. Give a number from 1 to {most}.")


def _stage(show: Show, name: str) -> Callable[[float], None]:
    return lambda share: show(name, share, "")


def _scores(examiner: Examiner, library: Library, show: Show) -> dict[str, Score]:
    scores = {}
    for done, skill in enumerate(library.skills, start=1):
        scores[skill.instruction] = examiner.score(skill, library.chunker(skill))
        show("score", done / len(library.skills), skill.instruction)
    return scores


def _print(result: dict[str, Any], scores: dict[str, Score], as_json: bool) -> None:
    if as_json:
        print(json.dumps(result | {"skills": {name: score.model_dump() for name, score in scores.items()}}, indent=1))
    else:
        print("Successes in simulation, from fresh starts:", *(f"  {k:28} {v}" for k, v in scores.items()), sep="\n")
