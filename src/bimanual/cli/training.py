"""Commands that take a simulator back end."""

import json as jsonlib
from pathlib import Path
from typing import Literal

Backend = Literal["mujoco", "warp", "isaacgym"]
_KEYPOSE_MINUTES, _TRAJECTORY_MINUTES = 20.0, 60.0
_UNTRIED = (
    "The Isaac Gym bridge has been run only against a stand-in, never on Isaac Gym itself. "
    "`bimanual backend check isaacgym` tests it on yours."
)


def train(
    tasks: list[str],
    /,
    out: Path,
    seed: int = 0,
    minutes: float | None = None,
    preset: Literal["default", "paper"] = "default",
    settings: Path | None = None,
    backend: Backend | None = None,
    isaac_python: Path | None = None,
    contacts: int | None = None,
    cell: Path | None = None,
    json: bool = False,
) -> None:
    """Turn tasks into one policy bundle. After a kill, the same command resumes.

    It exits with 0 only if 70% of the student's validation trials succeed.
    For several GPUs or machines, start it with `torchrun ... -m bimanual train`.

    Args:
        tasks: Task files, or built-in tasks' names.
        out: The folder for the bundle. TensorBoard reads its `metrics` folder.
        seed: Of the search and of learning.
        minutes: Spend at most about this long, and keep the best policy so far. Without it, 20 for each task of
            keyposes and 60 for each trajectory.
        preset: `paper` has the Transformer planner, absolute hand targets, and the PPO of Table 7.
        settings: A YAML file of settings that replace the preset's.
        backend: The simulator. Without one: warp if it is installed and there is a GPU, or else mujoco.
        isaac_python: For isaacgym: the Python 3.8 that has Isaac Gym.
        contacts: For warp: room for contacts in each world.
        cell: The cell to train for. Only its geometry is used. Without one, the simulated cell.
        json: Print the result as JSON.
    """
    from bimanual.cell.config import load_cell
    from bimanual.cli.common import check_numbers
    from bimanual.cli.terminal import progress, say
    from bimanual.files import FailureError, InputError
    from bimanual.sim_bridge.simulator import choose
    from bimanual.tasks.checks import find_faults
    from bimanual.tasks.task import load_task
    from bimanual.training.settings import load_settings

    check_numbers(seed=seed)
    if minutes is not None and not minutes > 0:
        raise InputError(f"--minutes is {minutes:g}. Give a number above 0.")
    config, simulator = load_cell(cell), choose(backend, isaac_python, contacts)
    goals, chosen = [load_task(task) for task in tasks], load_settings(preset, settings, simulator.on_gpu)
    if len({goal.name.casefold() for goal in goals}) < max(1, len(goals)):
        raise InputError("Give one task or more, no two with the same name. A task is named after its file.")
    for task, goal in zip(tasks, goals, strict=True):
        for fault in find_faults(config, goal):
            if fault.kind != "too fast":  # it is slowed, or else a brief burst may cost only a few trials
                raise FailureError(f"{task}: {fault}")
            if not chosen.search.retime:
                say(f"{task}: {fault}")
    from bimanual.training import pipeline, problem  # torch takes seconds, so bad input is refused first

    if simulator.name == "isaacgym":
        say(_UNTRIED)
    with progress() as show:
        minutes = minutes or sum(_TRAJECTORY_MINUTES if goal.dense else _KEYPOSE_MINUTES for goal in goals)
        problems = [problem.Problem(config, goal, chosen, seed, simulator, minutes=minutes) for goal in goals]
        outcome = pipeline.train(problems, out, show)
    if outcome is None:
        return
    if json:
        successes, completions = (
            {name: {actor: score[kind] for actor, score in scores.items()} for name, scores in outcome.scores.items()}
            for kind in (0, 1)
        )
        figures = {
            "validation_success": successes,
            "validation_completion": completions,
            "time_scale": outcome.time_scales,
        }
        print(jsonlib.dumps({"bundle": str(out), "backend": simulator.name} | figures))
    else:
        print(f"Trained in {simulator.name}. Successes in {chosen.validation_trials} validation trials, half nudged:")
        for name, scores in outcome.scores.items():
            each = (f"{actor} {success:.0%} (completion {done:.1%})" for actor, (success, done) in scores.items())
            print(f"  {name}: {', '.join(each)}; time scale {outcome.time_scales[name]:.2f}")
        print(f"Try it: bimanual evaluate --policy {out}" + f" --task {goals[-1].name}" * (len(goals) > 1))
    if outcome.unsolved:
        raise FailureError(
            "\n".join([*outcome.unsolved, f"The policy is kept in {out}. Try an easier goal, or another --seed."])
        )


def backend(action: Literal["check"], name: Backend, /, isaac_python: Path | None = None, json: bool = False) -> None:
    """Test a simulator back end: kinematics, free fall, a hinge swing, a replayed lift and a rewind.

    Args:
        action: What to do.
        name: The back end.
        isaac_python: For isaacgym: the Python 3.8 that has Isaac Gym.
        json: Print the result as JSON.
    """
    from bimanual.cell.config import load_cell
    from bimanual.cli.terminal import say
    from bimanual.files import FailureError
    from bimanual.policies.bundle import SHIPPED, load_bundle
    from bimanual.sim_bridge.conformance import check
    from bimanual.sim_bridge.simulator import choose

    simulator, findings = choose(name, isaac_python), []
    if name != "mujoco":
        say(_UNTRIED if name == "isaacgym" else "Warp compiles its kernels on first use, which takes minutes.")
    for found in check(load_cell(), load_bundle(SHIPPED / "box"), simulator):
        findings.append(found)
        if not json:
            verdict, what = "ok" if found.passed else "FAIL", f"{found.experiment}: {found.quantity}"
            print(f"{verdict:5}{what:50}{found.error:9.2g}  (limit {found.limit:.2g} {found.unit})", flush=True)
    failed = sum(not found.passed for found in findings)
    if json:
        checks = [found.model_dump(mode="json") for found in findings]
        print(jsonlib.dumps({"backend": name, "passed": not failed, "checks": checks}, indent=1))
    if failed:
        raise FailureError(f"{failed} of {len(findings)} checks failed. Do not train on this back end.")
