"""Calibration on real recordings and in the simulated cell, and a bumped camera in trials."""

import time
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import least_squares

from benchmarks import SEED, Figures
from benchmarks.trials import evaluate
from bimanual import geometry
from bimanual.calibration.adjust import Adjustment
from bimanual.calibration.board import project
from bimanual.calibration.capture import Capture
from bimanual.calibration.fitting import gaps, rms
from bimanual.calibration.hand_eye import solve_hand_eye
from bimanual.calibration.pose_files import read_poses
from bimanual.calibration.rig import solve_rig
from bimanual.calibration.videos import read_videos
from bimanual.cell.config import load_cell
from bimanual.evaluation.store import RunFolder
from tests.calibration.reference import BOARD, four_cameras, misplaced_cell
from tests.rig import REFERENCE_DATA, write_cell
from tests.rig.harness import bimanual_json

KNOWN_CAMERA_M = 0.659, -0.249, 0.830


def recordings(folder: Path) -> Figures:
    if not REFERENCE_DATA.is_dir():
        return {"skipped": "the reference data is not beside this checkout"}
    cv2.setNumThreads(1)
    videos, infos, published = four_cameras(REFERENCE_DATA, folder)
    times = [time.process_time()]
    capture = read_videos(videos, infos, BOARD)
    times.append(time.process_time())
    ours = solve_rig(capture)
    times.append(time.process_time())
    capture = capture.model_copy(update={"views": [view for view in capture.views if len(view) > 1]})
    Adjustment(capture).solve(published, capture.locate())
    times.append(time.process_time())
    general_px = _general_solver(capture, published)
    times.append(time.process_time())
    theirs = Adjustment(capture).solve(published, capture.locate(), fixed=len(published))
    apart = gaps(geometry.invert(ours.camera_from_rig), geometry.compose(published[0], geometry.invert(published)))
    fit = solve_hand_eye(read_poses(REFERENCE_DATA / "hand_eye/pose_samples.json").pairs)
    return {
        "four_camera_board": {
            "corners": len(ours.pixels),
            "rms_px": {"ours": rms(ours.errors_px), "published poses": rms(theirs.errors_px), "scipy": general_px},
            "rms_mm": rms(ours.errors_mm),
            "from_published_mm_deg": [1000 * apart[0].max(), apart[1].max()],
            "cpu_s": dict(zip(("videos", "checks and adjustment", "adjustment", "scipy"), np.diff(times), strict=True)),
        },
        "hand_eye": {
            "from_known_mm": 1000 * np.linalg.norm(fit.base_from_camera[:3] - KNOWN_CAMERA_M),
            "rms_mm": 1000 * fit.residual_m,
        },
    }


def _general_solver(capture: Capture, start: np.ndarray) -> float:
    """The same problem by SciPy's sparse `least_squares`, given the published poses to start from."""
    lenses = [lens.intrinsics for lens in capture.lenses.values()]
    rows = [
        (camera, index, corner, *pixel)
        for camera, name in enumerate(capture.lenses)
        for index, view in enumerate(capture.views)
        if name in view
        for corner, pixel in zip(view[name].ids, view[name].pixels, strict=True)
    ]
    (cameras, views, corners), pixels = np.array(rows)[:, :3].astype(int).T, np.array(rows)[:, 3:]
    options = geometry.compose(geometry.invert(start), capture.locate())
    poses = np.vstack([start, options[np.arange(len(options)), np.isfinite(options[..., 0]).argmax(1)]])
    owners = np.eye(len(poses))[cameras] + np.eye(len(poses))[len(start) + views]

    def errors(values: np.ndarray) -> np.ndarray:
        values = values.reshape(-1, 6)
        now = geometry.to_homogeneous(np.hstack([values[:, :3], geometry.from_rotvec(values[:, 3:])]))
        both = (now[: len(start), None] @ now[len(start) :])[cameras, views]
        points = (both[:, :3, :3] @ capture.board.points[corners, :, None])[..., 0] + both[:, :3, 3]
        return (np.vstack([project(points[cameras == i], lens)[0] for i, lens in enumerate(lenses)]) - pixels).ravel()

    first = np.hstack([poses[:, :3], geometry.to_rotvec(poses[:, 3:])]).ravel()
    result = least_squares(errors, first, jac_sparsity=np.kron(owners, np.ones((2, 6))), x_scale="jac", ftol=1e-4)
    return rms(result.fun.reshape(-1, 2))


def misplaced(folder: Path) -> Figures:
    """Every camera 3 cm and 3 degrees off; then the commands that a user would run, and trials."""
    file = misplaced_cell(folder / "cell.yaml", SEED)
    bimanual_json("calibrate", "cameras", "--cell", file, "--out", folder / "cameras")
    cell = load_cell(file)
    metres, degrees = gaps(*(np.array([c.pose for c in each.cameras.values()]) for each in (cell, cell.as_built)))
    figures = {"worst_camera_mm": 1000 * metres.max(), "worst_camera_deg": degrees.max()}
    for arm in ("right", "left"):
        options = "--cell", file, "--arm", arm, "--dry-run", "--out", folder / arm
        found = geometry.from_homogeneous(np.array(bimanual_json("calibrate", "hand-eye", *options)["world_from_base"]))
        metres, degrees = gaps(found, getattr(cell, arm).arm.base.pose)
        figures[f"{arm}_base_mm_deg"] = [1000 * metres, degrees]
    late = write_cell(folder / "late.yaml", timing={"camera_delay_s": 0.063})
    options = "--cell", late, "--arm", "right", "--out", folder / "delay"
    figures["delay_of_63_ms"] = 1000 * bimanual_json("calibrate", "delay", *options)["camera_delay_s"]
    trials = evaluate(folder / "run", "--cell", file, trials=3)
    return figures | {"trials": trials, "named": RunFolder(folder / "run").report.moved_cameras}


def bumped(folder: Path) -> Figures:
    file = misplaced_cell(folder / "cell.yaml", SEED, metres=0.02, degrees=0.0, only="back_right")
    trials = evaluate(folder / "run", "--cell", file, trials=2)
    return {"trials": trials, "named": [trial.moved_cameras for trial in RunFolder(folder / "run").report.trials]}
