"""How fast the parts are."""

import time
from pathlib import Path

import numpy as np

from benchmarks import SEED, Figures
from bimanual.cell.config import load_cell
from bimanual.perception.fusion import Fusion
from bimanual.perception.tracker import Tracker
from bimanual.policies.bundle import load_bundle
from bimanual.sim_bridge.depth import DepthCamera
from bimanual.sim_bridge.episodes import Episodes
from bimanual.sim_bridge.score import student
from bimanual.sim_bridge.setups import trial_setup
from bimanual.tasks import metric
from tests.rig.harness import bimanual


def _episodes(count: int) -> Episodes:
    cell, bundle = load_cell(), load_bundle("box")
    episodes = Episodes(cell, bundle.pilot(cell), count, np.random.default_rng(SEED))
    episodes.set_up([trial_setup(bundle.task, SEED, index, None) for index in range(count)])
    return episodes


def tracker(folder: Path) -> Figures:
    """On rendered frames of ten trials of the student, hands in view."""
    cell, episodes, actor = load_cell(), _episodes(10), student(load_bundle("box"))
    item, course = episodes.pilot.item, []
    for _ in range(episodes.pilot.plan.steps):
        episodes.step(actor(episodes))
        course.append((episodes.physics.joints, episodes.physics.states))
    cameras = {name: DepthCamera(cell, item, name) for name in cell.cameras}
    seconds, errors, lost = [], [], 0
    for world in range(episodes.count):
        trackers = {name: Tracker(item, camera.pose) for name, camera in cell.cameras.items()}
        fusion, hint = Fusion(list(cameras), 1 / 30, 0.0), None
        for step, (joints, states) in enumerate(course):
            estimates = {}
            for name, camera in cameras.items():
                depth = (camera.render(joints[world], states[world]) / 1000).astype(np.float32)
                began = time.perf_counter()
                fit = trackers[name].track(depth, camera.intrinsics, hint)
                seconds.append(time.perf_counter() - began)
                estimates[name] = fit.at(step)
            consensus = fusion.fuse(step, estimates, None).consensus
            hint = np.array(consensus.state) if consensus else None
            lost += hint is None
            errors += [] if hint is None else [metric.errors(hint, states[world])]
    return {
        "frame_ms": dict(zip(("median", "p99"), (1000 * np.quantile(seconds, [0.5, 0.99])).round(2), strict=True)),
        "consensus_error_p95": dict(zip(metric.ERRORS, np.quantile(errors, 0.95, axis=0).round(4), strict=True)),
        "frames_without_consensus": lost,
    }


def commands(folder: Path) -> Figures:
    """Seconds from start to exit."""
    seconds = {}
    for line in (
        "--help",
        "task check box",
        "score box --trials 1",
        "score box --trials 100",
        "evaluate --trials 1 --out run",
        "replay run",
        "doctor",
    ):
        began = time.perf_counter()
        result = bimanual(*line.split(), cwd=folder)
        assert result.returncode == 0, result.stdout + result.stderr
        seconds[line] = round(time.perf_counter() - began, 2)
    return seconds
