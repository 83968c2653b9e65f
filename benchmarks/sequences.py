"""Each built-in object going through its task between the robots' hands, for the cameras to render."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bimanual.cell.config import Cell
from bimanual.perception.camera import Intrinsics
from bimanual.policies.bundle import load_bundle
from bimanual.sim_bridge.depth import DepthCamera
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.score import student
from bimanual.sim_bridge.setups import trial_setup
from bimanual.tasks.objects import HingedObject

RATE_HZ = 30.0


class Course(NamedTuple):
    item: HingedObject
    joints: np.ndarray
    states: np.ndarray


def course(cell: Cell, name: str, seed: int) -> Course:
    """A trial of the shipped policy in physics."""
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
