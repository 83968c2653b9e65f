"""Skills: the shipped base, three skills taught in turn, and baselines that get as many updates."""

import os
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch.nn.utils import parametrize

from benchmarks import SEED, Figures
from bimanual.cell.config import load_cell
from bimanual.cli.skills import TEACH_UPDATES
from bimanual.policies.bundle import load_bundle
from bimanual.policies.skills.features import Targets, anchor_at
from bimanual.policies.skills.library import Library, load_skills
from bimanual.policies.skills.performer import Performer
from bimanual.policies.skills.skill import Skill
from bimanual.sim_bridge.skill_score import Examiner, Score
from bimanual.skills import curriculum, learning, rollouts, text
from bimanual.skills.demos import Demos
from bimanual.skills.examples import Examples
from bimanual.skills.learning import Lesson, Model
from tests.rig import REFERENCE_DATA
from tests.rig.harness import bimanual_json

os.environ.setdefault("HF_HUB_OFFLINE", "1")  # benchmarks have no network; `make bench` fetches the encoder
TASKS = Path(__file__).with_name("tasks") / "skills"
NEW = {"tip the box left": "tip_left", "move the box right": "move_right", "move the box closer": "move_closer"}
RICH = {
    "open the lid": "reach close to the lid, press it between both hands, and then swing the lid up and open",
    "close the lid": "keep the lid between both hands, and then swing the lid down until it is closed",
    "grasp the box": "reach close to both sides of the box, and then grasp the box",
    "lift the box": "keep the box grasped, and then lift the box straight up off its support",
    "place the box": "keep the box grasped, bring it down to its support, and then place the box and let go",
    "turn the box left": "keep the box grasped and level, and then turn the box to the left",
    "turn the box right": "keep the box grasped and level, and then turn the box to the right",
    "tip the box left": "keep the box grasped, raise its right side, and then hold the box tipped to the left",
    "move the box right": "keep the box grasped and level, and then carry the box sideways to the right",
    "move the box closer": "keep the box grasped and level, and then bring the box closer to the robots",
}
TRIALS, DEMOS = 30, 20
_SHORT_PRETRAINING, _SHORT_TEACHING = 1500, 250
GRIPS = {"demo_1": 414, "demo_2": 434, "demo_3": 332}
_FINE_TUNING_RATE, _LORA_RATE, _LORA_RANK = 1e-3, 1e-2, 4
"""At that rank an adapter has about as many weights as a skill's new components."""


def teaching(folder: Path) -> Figures:
    """Through the commands, as a user would. Then the same pack with every skill weighting the whole pool."""
    base, figures = load_skills(), {}
    learnt = _scores(_examiner(base.library), base.library)
    figures["base"] = _summary(learnt)
    for instruction, task in NEW.items():
        _new_demos(task).save(folder / task)
        began, options = os.times(), ("--out", folder / "pack", "--trials", TRIALS, "--seed", SEED)
        result = bimanual_json("skills", "teach", instruction, "--from", folder / task, *options)
        learnt[instruction] = Score(**result["skills"][instruction])
        *_, user, system, wall = np.subtract(os.times(), began)
        figures[instruction] = {"untaught": str(Score(**result["untaught"])), "s": wall, "CPU s": user + system}
    library, final = load_skills(folder / "pack").library, {k: Score(**v) for k, v in result["skills"].items()}
    sharing = tuple(each.model_copy(update={"components": library.skills[-1].components}) for each in library.skills)
    shared = _scores(_examiner(base.library), replace(library, skills=sharing))
    return figures | {"own pool": _transfer(learnt, final), "shared pool": _transfer(learnt, shared)}


def baselines(folder: Path) -> Figures:
    """All start from the shipped base, which also performs the skills that lead to each start."""
    base, figures = load_skills().library, {}
    examiner = _examiner(base)
    first = _scores(examiner, base)
    for method in ("sequential", "replay", "LoRA"):
        library, learnt, past = base, dict(first), [curriculum.base_skills([_base_demos()])[1]]
        adapted = {}
        for instruction, task in NEW.items():
            skill, lesson = _lesson(base, instruction, task, instruction)
            torch.manual_seed(SEED)
            model, texts = Model(base.weights if method == "LoRA" else library.weights), library.weights["texts"]
            if method == "LoRA":
                _adapt(model)
            mixed = replace(lesson, examples=_Mixed(past, lesson.examples), texts=np.vstack([texts, lesson.texts]))
            (mixed if method == "replay" else lesson).fit(model, _LORA_RATE if method == "LoRA" else _FINE_TUNING_RATE)
            library = Library((*library.skills, skill), model.weights() | {"texts": mixed.texts}, model.run)
            adapted[instruction] = learnt[instruction] = examiner.score(skill, library.chunker(skill))
            past.append(lesson.examples)
        # Each skill keeps its own adapter, so with LoRA nothing that an earlier skill runs on has changed.
        figures[method] = _transfer(learnt, first | adapted if method == "LoRA" else _scores(examiner, library))
    return figures


def queries(folder: Path) -> Figures:
    """The supplement's Table 1. Each query has its own base. All three train for less long than the defaults."""
    stored, figures = load_skills(), {}
    skills, examples = curriculum.base_skills([_base_demos()])
    brief = {each: each for each in RICH}
    for name, words in (("brief with motion", brief), ("brief", brief), ("rich", RICH)):
        texts = text.embed(stored.base.encoder, [words[skill.instruction] for skill in skills])
        lesson = Lesson(examples, texts, _SHORT_PRETRAINING, SEED)
        model = learning.untrained(lesson)
        if "motion" not in name:
            model.query["motion"].requires_grad_(False).zero_()
        library = learning.pretrain(lesson, skills, model)[0]
        examiner = _examiner(library)
        figures[name] = {"base": _summary(_scores(examiner, library))}
        for instruction, task in NEW.items():
            skill, lesson = _lesson(library, instruction, task, words[instruction])
            short = replace(lesson, updates=_SHORT_TEACHING)
            library = library.extended(skill, lesson.texts[0], learning.teach(short, library))
        new = {
            skill.instruction: examiner.score(skill, library.chunker(skill)) for skill in library.skills[-len(NEW) :]
        }
        figures[name]["FWT"] = _summary(new)
    return figures


def in_the_graph(folder: Path, trials: int = 4) -> Figures:
    words = "lift the box", "turn the box right", "place the box", "open the lid", "close the lid"
    report = bimanual_json("skills", "run", *words, "--trials", trials, "--seed", SEED)
    reasons = [trial["stop_reason"] for trial in report["trials"]]
    return {key: report[key] for key in ("success_rate", "true_completion_rate")} | {"reasons": reasons}


def chunk_time(folder: Path) -> Figures:
    """All from the measured state to a chunk's first target, in CPU time."""
    stored, cell, spent = load_skills(), load_cell(), []
    pilot, chunker = stored.bundle.pilot(cell), stored.library.chunker(stored.library.skills[0])
    joints, seen = np.pad(cell.home, ((0, 0), (0, 24)))[None], pilot.item.rest[None]
    sent = Targets(pilot.arms.wrists(joints[..., :6]), np.zeros((1, 2, 20)))
    for _ in range(500):
        began = time.process_time()
        Performer(pilot, chunker, anchor_at(seen), sent).step(0.0, joints, seen)
        spent.append(1000 * (time.process_time() - began))
    return {"median_ms": round(np.median(spent), 2), "p99_ms": round(np.quantile(spent, 0.99), 2)}


def grasps(folder: Path) -> Figures:
    if not (path := REFERENCE_DATA / "robosuite_demos" / "robosuite_lift_demo.hdf5").exists():
        return {"not measured": "the reference data is not beside this checkout"}
    found = bimanual_json("skills", "segment", path, "--out", folder / "lift")["segments"]
    return {"frames off": [each["end"] - GRIPS[each["demo"]] for each in found if each["skill"] == "grasp"]}


class _Mixed:
    """Half of each batch is the new skill, and half is drawn evenly from all that went before."""

    def __init__(self, past: list[Examples], new: Examples) -> None:
        self._sets = [*past, new]

    def draw(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, ...]:
        sizes = np.array([each.skills for each in self._sets])
        counts = rng.multinomial(count, [*sizes[:-1] / sizes[:-1].sum() / 2, 0.5])
        drawn = [each.draw(rng, int(share)) for each, share in zip(self._sets, counts, strict=True)]
        drawn = [(skills + first, *rest) for (skills, *rest), first in zip(drawn, sizes.cumsum() - sizes, strict=True)]
        order = rng.permutation(count)
        return tuple(np.concatenate(column)[order] for column in zip(*drawn, strict=True))


class _LowRank(torch.nn.Module):
    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.up = torch.nn.Parameter(torch.zeros(rows, _LORA_RANK))
        self.down = torch.nn.Parameter(torch.randn(_LORA_RANK, columns) / columns**0.5)

    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        return weight + self.up @ self.down


def _adapt(model: Model) -> None:
    for layer in list(model.requires_grad_(False).modules()):
        if isinstance(layer, torch.nn.Linear):
            parametrize.register_parametrization(layer, "weight", _LowRank(*layer.weight.shape))


@cache
def _base_demos() -> Demos:
    bundles, seed = [load_bundle("box", task) for task in rollouts.LESSONS], load_skills().base.training["seed"]
    return rollouts.record(load_cell(), bundles, rollouts.LESSON_DEMOS, seed).segmented()


@cache
def _new_demos(task: str) -> Demos:
    return rollouts.record(load_cell(), [load_bundle("box", TASKS / f"{task}.yaml")], DEMOS, SEED).segmented()


def _lesson(library: Library, instruction: str, task: str, words: str) -> tuple[Skill, Lesson]:
    stored = load_skills()
    skill, examples = curriculum.new_skill(library, stored.bundle, _new_demos(task), [instruction])
    return skill, Lesson(examples, text.embed(stored.base.encoder, [words]), TEACH_UPDATES, SEED)


def _examiner(library: Library) -> Examiner:
    return Examiner(load_cell(), load_skills().bundle, library, TRIALS, SEED)


def _scores(examiner: Examiner, library: Library) -> dict[str, Score]:
    return {skill.instruction: examiner.score(skill, library.chunker(skill)) for skill in library.skills}


def _summary(scores: dict[str, Score]) -> Figures:
    pooled = Score.of(sum(each.successes for each in scores.values()), TRIALS * len(scores))
    return {"mean": pooled.success_rate, "all": str(pooled)} | {name: str(each) for name, each in scores.items()}


def _transfer(learnt: dict[str, Score], final: dict[str, Score]) -> Figures:
    """BWT's interval is a bootstrap over the earlier skills."""
    changes = np.array([final[name].success_rate - learnt[name].success_rate for name in list(learnt)[:-1]])
    interval = np.quantile(np.random.default_rng(SEED).choice(changes, (10_000, len(changes))).mean(1), [0.025, 0.975])
    return {
        "FWT": _summary({name: learnt[name] for name in NEW}),
        "BWT": round(changes.mean(), 3),
        "BWT interval": interval.round(2).tolist(),
        "in the end": {name: score.successes for name, score in final.items()},
    }
