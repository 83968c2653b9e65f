"""What the commands that read tasks, meshes and calibration files cost, at the usual size and at ten times that."""

import json
import os
from contextlib import AbstractContextManager
from pathlib import Path
from unittest.mock import patch

import cv2
import matplotlib
import numpy as np
import trimesh
from ruamel.yaml import YAML

from benchmarks import SEED, Figures
from benchmarks.usage import usage
from bimanual import geometry
from bimanual.calibration.board import Board
from bimanual.calibration.simulated import COLOUR, Renderer
from bimanual.cell.config import load_cell
from bimanual.tasks.meshes import MAX_FACES
from bimanual.tasks.task import BUILTIN, load_task
from bimanual.tasks.trajectory import Trajectory
from tests.calibration.reference import easy_samples, sampled_pairs, write_camera_info
from tests.tasks.samples import SEQUENCE, write_arctic

SIZES = (1, 10)
_PRISMS = {49_152: (12, 5), 524_288: (8, 7)}
"""By their faces: how many sides, and how often each triangle is split in four."""


def files(folder: Path) -> Figures:
    return goals(folder) | meshes(folder) | cutting(folder) | arctic(folder) | recorded(folder) | live(folder)


def goals(folder: Path, seed: int = SEED) -> Figures:
    """A keypose a second; the same as a capture at 240 Hz with wrists, and as 30 keyposes a second."""
    rng, figures = np.random.default_rng(seed), {"task list": usage("task", "list")}
    for seconds in 10 * np.array(SIZES):
        rows = rng.uniform([-0.05, -0.05, 0.05, -20, 0], [0.05, 0.05, 0.2, 20, 60], (seconds, 5))
        task = load_task(_keyposes(folder / "keyposes.yaml", np.arange(seconds) + 1, rows))
        times = task.frame_times(30)[1:]
        rows = np.column_stack([np.interp(times, task.times, [0, *column]) for column in rows.T])
        _keyposes(folder / "30 keyposes a second.yaml", times, rows)
        states = task.goal(240)
        states[:, :3] += rng.normal(0, 2e-4, (len(states), 3))
        wrists = geometry.compose(states[:, None], geometry.pose_of([[0, -0.2, 0], [0, 0.2, 0]], np.ones((2, 3))))
        (folder / "motion.csv").write_text(Trajectory(task.frame_times(240), states, wrists).csv())
        (folder / "CSV.yaml").write_text("object: box\ntrajectory: motion.csv\n")
        for name in ("keyposes", "30 keyposes a second", "CSV"):
            figures |= _checked(f"{name}, {seconds} s", folder / f"{name}.yaml", picture=name != "30 keyposes a second")
    (folder / "motion.csv").write_text((folder / "motion.csv").read_text() * 10)
    return figures | {"task check: CSV over the limit": usage("task", "check", folder / "CSV.yaml", status=2)}


def meshes(folder: Path, seed: int = SEED) -> Figures:
    """The bottom part is a convex scan, which needs no cutting. The first check fills the cache."""
    figures = {}
    for kind in ("stl", "obj"):
        for faces in _PRISMS:
            task = _scanned(folder, kind, faces, seed)
            with _cache_in(folder / kind):
                figures |= _checked(f"{kind}, {faces} faces, first", task)
                figures |= _checked(f"{kind}, {faces} faces", task, picture=kind == "stl")
        path = folder / f"scan.{kind}"
        trimesh.util.concatenate([trimesh.load_mesh(path, process=False)] * (MAX_FACES // faces + 1)).export(path)
        figures[f"task check: {kind} over the limit"] = usage("task", "check", task, status=2)
    return figures


def cutting(folder: Path, seed: int = SEED) -> Figures:
    """By CoACD."""
    with _cache_in(folder / "cut"):
        return _checked("a bowl, 524288 faces, first", _scanned(folder, "stl", 524_288, seed, hollow=True))


def arctic(folder: Path) -> Figures:
    figures = {}
    for frames, fineness in ((700, 4), (7000, 6)):
        root, out = write_arctic(folder / f"arctic{frames}", frames, fineness), folder / f"clip{frames}.yaml"
        name = f"task import-arctic: {frames} frames, {24 * 4**fineness} faces"
        figures[name] = usage("task", "import-arctic", root, SEQUENCE, "--out", out)
    return figures


def recorded(folder: Path, seed: int = SEED) -> Figures:
    figures = {"calibrate board": usage("calibrate", "board", cwd=folder)}
    for count in 50 * np.array(SIZES):
        pairs = sampled_pairs(geometry.pose_of((1, 0, 1), (2, 0, 1)), count=count, seed=seed)
        (folder / "pairs.json").write_text(json.dumps(geometry.to_homogeneous(pairs).tolist()))
        YAML(typ="rt").dump({"parameters": {"name": "a"}, "samples": easy_samples(pairs)}, folder / "pairs.samples")
        for name in ("pairs.json", "pairs.samples"):
            figures[f"calibrate hand-eye: {count} {name}"] = usage("calibrate", "hand-eye", name, cwd=folder)
        videos = _videos(folder, count, seed)
        figures[f"calibrate cameras: 4 videos of {count} views"] = usage(
            "calibrate", "cameras", *videos, "--square-mm", 50, cwd=folder
        )
    return figures


def live(folder: Path) -> Figures:
    """In the simulated cell, so the time includes rendering. The longest swing is eight times the usual."""
    figures = {}
    for views in 25 * np.array(SIZES):
        out = folder / f"views{views}"
        figures[f"calibrate cameras: {views} live views"] = usage(
            "calibrate", "cameras", "--views", views, "--out", out
        )
        figures[f"calibrate cameras: {views} saved views"] = usage(
            "calibrate", "cameras", out / "capture.json", cwd=folder
        )
    for seconds in (15, 120):
        figures[f"calibrate delay: {seconds} s"] = usage("calibrate", "delay", "--seconds", seconds, cwd=folder)
    return figures


def _checked(name: str, task: Path, picture: bool = False) -> Figures:
    options = {"task check": (), "task check --picture": ("--picture", task.with_suffix(".png"))}
    return {f"{line}: {name}": usage("task", "check", task, *options[line]) for line in list(options)[: 1 + picture]}


def _cache_in(folder: Path) -> AbstractContextManager[object]:
    return patch.dict(os.environ, XDG_CACHE_HOME=str(folder), MPLCONFIGDIR=matplotlib.get_cachedir())


def _keyposes(path: Path, times: np.ndarray, rows: np.ndarray) -> Path:
    line = "  - {{t: {:.3f}, position: [{:.4f}, {:.4f}, {:.4f}], rpy_deg: [0, 0, {:.2f}], hinge_deg: {:.2f}}}\n"
    path.write_text("object: box\nkeyposes:\n" + "".join(line.format(*row) for row in np.column_stack([times, rows])))
    return path


def _scanned(folder: Path, kind: str, faces: int, seed: int, hollow: bool = False) -> Path:
    """The built-in task `box`, on a prism with 0.01 mm of noise. A bowl has its top pressed in."""
    sides, splits = _PRISMS[faces]
    mesh = trimesh.creation.cylinder(1.0, 1.0, sides).apply_translation([0, 0, 0.5])
    for _ in range(splits):
        mesh = mesh.subdivide()
    x, y, z = mesh.vertices.T
    vertices = np.column_stack([x, y, z * (0.15 + 0.85 * (x**2 + y**2) ** 2 if hollow else 1)]) * [0.1, 0.15, 0.09]
    vertices += np.random.default_rng(seed).normal(0, 1e-5, vertices.shape)
    trimesh.Trimesh(vertices, mesh.faces, process=False).export(folder / f"scan.{kind}")
    head, _, rest = (BUILTIN / "box.urdf").read_text().partition("<collision>")
    shape = f'<collision><geometry><mesh filename="scan.{kind}"/></geometry></collision>'
    (folder / "scan.urdf").write_text(head + shape + rest[rest.index("</link>") :])
    (task := folder / "scan.yaml").write_text((BUILTIN / "box.yaml").read_text().replace(": box", ": scan.urdf"))
    return task


def _videos(folder: Path, views: int, seed: int) -> list[Path]:
    """720p at 6 Hz, so that every frame is a view."""
    renderer, paths = Renderer(Board(square_mm=50), seed), []
    wave = np.sin(np.arange(views)[:, None] * np.random.default_rng(seed).uniform(0.1, 0.3, 6))
    boards = geometry.pose_of(0.15 * wave[:, :3], 0.4 * wave[:, 3:])
    for name, camera in load_cell().cameras.items():
        paths.append(path := folder / f"{name}.mp4")
        size = COLOUR.width, COLOUR.height
        write_camera_info(
            path.with_suffix(".yaml"), size, [COLOUR.fx, 0, COLOUR.cx, 0, COLOUR.fy, COLOUR.cy, 0, 0, 1], []
        )
        writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), 6, size, isColor=False)
        for pose in geometry.compose(geometry.invert(camera.pose), boards):
            writer.write(renderer.grey(pose))
        writer.release()
    return paths
