"""Each built-in object going through its task between the robots' hands, for the cameras to render."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.config import Cell
from bimanual.cell.robots import joint_angles
from bimanual.perception.camera import Intrinsics
from bimanual.policies.bundle import SHIPPED, load_bundle
from bimanual.sim_bridge.depth import DepthCamera
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.score import student
from bimanual.sim_bridge.screen import Screen
from bimanual.sim_bridge.setups import trial_setup
from bimanual.tasks import metric
from bimanual.tasks.objects import HingedObject
from bimanual.tasks.stages import stages
from bimanual.tasks.task import load_task
from bimanual.training import holds
from bimanual.training.proposals import Proposer

RATE_HZ = 30.0


class Course(NamedTuple):
    item: HingedObject
    joints: np.ndarray
    states: np.ndarray


def course(cell: Cell, name: str, seed: int) -> Course:
    """A trial of the shipped policy in physics. Without one, hands that follow the goal in holds guessed by search."""
    if not (SHIPPED / name).exists():
        return _guessed(cell, name, seed)
    bundle = load_bundle(name)
    episodes, actor, steps = Episodes(cell, bundle.pilot(cell), 1, np.random.default_rng(seed)), student(bundle), []
    episodes.set_up([trial_setup(bundle.task, seed, 0, None)])
    for _ in range(bundle.plan.steps):
        episodes.step(actor(episodes))
        steps.append((episodes.physics.joints[0].copy(), episodes.physics.states[0].copy()))
    return Course(bundle.task.item, *map(np.array, zip(*steps, strict=True)))


def frames(cell: Cell, path: Course, intrinsics: Intrinsics, seed: int) -> Iterator[dict[str, np.ndarray]]:
    """Each camera's image in millimetres."""
    cameras = {name: DepthCamera(cell, path.item, name, intrinsics) for name in cell.cameras}
    for camera in cameras.values():
        camera.reseed(seed, 0)
    for joints, state in zip(path.joints, path.states, strict=True):
        yield {name: camera.render(joints, state) for name, camera in cameras.items()}


def _guessed(cell: Cell, name: str, seed: int) -> Course:
    task, rng = load_task(name), np.random.default_rng(seed)
    builder, screen = holds.HoldBuilder(cell), Screen(cell, task.item, load_bundle("box").control.limits)
    goal = task.goal(RATE_HZ)
    times, wrists, hands = np.arange(len(goal)) / RATE_HZ, None, None
    for slot in holds.slots_around(stages(task)):
        stage, fitting = slot.stage, np.empty(0)
        proposer, ends = (
            Proposer(cell, task, stage, holds.style_bounds(None, 0.0), rng),
            np.array([stage.start, stage.end]),
        )
        while not len(fitting):
            guesses = proposer.anywhere(100)
            guesses[..., holds.PRESS] = guesses[..., holds.PRESS].clip(max=0.001)  # real fingers would yield
            paths = builder.paths(task, stage, guesses, ends)
            fits = ~screen.in_object(paths.wrists, paths.hands, task.goal_at(ends), np.full(2, 0.005))
            fitting = guesses[fits & [not fault for fault in screen.faults(paths.wrists, paths.hands, ends)]]
        paths = builder.paths(task, stage, fitting[:1], times)
        held = holds.standing_off(paths, slot, stage.start - times, times - stage.end)[0]
        share = geometry.smoothstep(((times - stage.start) / slot.before + 0.8) / 0.55)[:, None, None]
        wrists = held if wrists is None else geometry.interpolate(wrists, held, share)
        hands = paths.hands[0] if hands is None else hands + (paths.hands[0] - hands) * share
    start = geometry.from_planar(trial_setup(task, seed, 0, None).start)
    joints = join(screen.arms.reach(geometry.compose(start, wrists)), hands) @ MOTORS_TO_JOINTS
    return Course(task.item, joints, metric.placed(start, goal))
