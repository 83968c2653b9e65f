"""Perception on real data, in real time, and with FoundationPose's stand-in."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks import SEED, Figures
from benchmarks.peers import plain_rule
from benchmarks.trials import summary
from bimanual.cell.config import load_cell
from bimanual.perception import uncertainty
from bimanual.perception.fusion import Estimate, Fusion
from bimanual.perception.still import Still
from bimanual.tasks import metric
from bimanual.tasks.task import load_task
from tests.perception.reference import Bottle, pose_errors, sight_axes
from tests.rig import REFERENCE_DATA, ROOT
from tests.rig.coloured import evaluate_with_fake

_POSE_RATE_HZ, _MAX_OFFSET_M = 15.0, 0.04
_ABSENT = {"skipped": "the reference data is not beside this checkout"}


def bottle(folder: Path) -> Figures:
    """100 starts on each real frame of `rgbd_bottle`, 2 cm and 10 degrees off."""
    if not REFERENCE_DATA.is_dir():
        return _ABSENT
    figures, rng = {}, np.random.default_rng(SEED)
    for number in (200, 201):
        frame = Bottle(REFERENCE_DATA, number)
        still, reference = Still(frame.mesh), np.median(frame.distances(frame.reference))
        ends = [still.locate(frame.depth, frame.camera, frame.start(rng)).camera_from_object for _ in range(100)]
        medians = np.array([np.median(frame.distances(np.array(pose))) for pose in ends])
        figures[number] = {
            "points": len(frame.points),
            "reference_mm": round(1000 * reference, 2),
            "no_worse": float((medians <= reference).mean()),
            "median_mm": round(1000 * np.median(medians), 2),
            "worst_mm": round(1000 * medians.max(), 2),
        }
    return figures


def fusion(folder: Path, seed: int = SEED, parity: int = 1, trials: int = 40) -> Figures:
    """Four cameras at 15 Hz err as MegaPose does on LM-O. The error model was set on the images of even number."""
    if not REFERENCE_DATA.is_dir():
        return _ABSENT
    errors = pose_errors(REFERENCE_DATA)
    errors, rng = errors[errors[:, 0] % 2 == parity, 1:], np.random.default_rng(seed)
    return {
        label: _beside_the_plain_rule(errors, rng, frames, trials)
        for label, frames in (("drawn anew each frame", 1), ("each kept for a third of a second", 5))
    }


def _beside_the_plain_rule(errors: np.ndarray, rng: np.random.Generator, lasting: int, trials: int) -> Figures:
    """Of what the policy is given: the fused pose, or the last one while there is none."""
    cameras, goal = load_cell().cameras, load_task("box").goal(_POSE_RATE_HZ)
    times, truths, outputs = np.arange(len(goal)) / _POSE_RATE_HZ, [], {"plain rule": [], "ours": []}
    for _ in range(trials):
        way, truth = rng.normal(size=3), goal.copy()
        truth[:, :3] += np.outer(np.sin(np.pi * times / times[-1]) ** 2, _MAX_OFFSET_M * way / np.linalg.norm(way))
        ours, plain, fused = Fusion(list(cameras), 1 / _POSE_RATE_HZ, 0.0), truth[0], truth[0]
        draws, phases = (
            rng.integers(len(errors), size=(len(goal) + 1, len(cameras), 2)),
            rng.integers(lasting, size=len(cameras)),
        )
        for index, now in enumerate(times):
            estimates = {
                name: _estimate(now, truth[index], camera.pose, errors[draws[(index + phases[at]) // lasting, at]])
                for at, (name, camera) in enumerate(cameras.items())
            }
            mean = plain_rule(np.array([each.state for each in estimates.values()]), goal[index])
            pose = ours.fuse(now, estimates, lambda _, desired=goal[index]: desired).pose
            plain, fused = plain if mean is None else mean, np.array(pose.state) if pose else fused
            outputs["plain rule"].append(plain)
            outputs["ours"].append(fused)
        truths.append(truth)
    truth, figures = np.concatenate(truths), {}
    speeds = np.concatenate([np.gradient(each[:, :3], times, axis=0) for each in truths])
    for label, states in outputs.items():
        misses = metric.errors(np.array(states), truth)
        behind = ((truth[:, :3] - np.array(states)[:, :3]) * speeds).sum() / (speeds**2).sum()
        figures[label] = {
            **{
                name: dict(zip(metric.ERRORS, np.quantile(misses, share, axis=0).round(4).tolist(), strict=True))
                for name, share in (("median", 0.5), ("p95", 0.95))
            },
            "lag_ms": round(1000 * behind, 1),
        }
    return figures


def _estimate(now: float, truth: np.ndarray, camera: np.ndarray, errors: np.ndarray) -> Estimate:
    """One of the two errors is the pose's. The other's turn about one axis is the hinge's. Nothing marks an outlier."""
    sight, information = truth[:3] - camera[:3], np.zeros((7, 7))
    axes = sight_axes(sight)
    information[:6, :6] = uncertainty.network_information(sight)
    information[6, 6] = information[5, 5]
    state = uncertainty.shifted(truth, np.array([*axes @ errors[0, :3], *axes @ errors[0, 3:], errors[1, 3]]))
    spread = uncertainty.packed(uncertainty.covariance_of(information))
    return Estimate(stamp=now, state=state.tolist(), confidence=1.0, hinge_confidence=1.0, spread=spread)


def latency(folder: Path, seconds: float = 30.0) -> Figures:
    """From a recorded depth image's stamp to the arrival of the fused pose, through the estimator and fusion nodes."""
    player = subprocess.run(
        [sys.executable, "-m", "benchmarks.player", str(seconds)], cwd=ROOT, stdout=subprocess.PIPE, check=True
    )
    return json.loads(player.stdout)


def foundationpose(folder: Path, trials: int = 2) -> Figures:
    """`box` through the whole graph in lockstep. FoundationPose is the tests' fake, which takes no time to answer."""
    return {f"{rate} Hz": summary(evaluate_with_fake(folder / str(rate), rate, trials, SEED)) for rate in (15, 4)}
