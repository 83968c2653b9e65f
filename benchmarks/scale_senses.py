"""`track`, `backend check` and `skills` on usual inputs, and on ones ten times as large or more."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import trimesh

from benchmarks import SEED, Figures
from benchmarks.usage import usage
from bimanual import geometry
from bimanual.cell.config import load_cell
from bimanual.perception import alignment
from bimanual.perception.camera import FEMTO_BOLT, Intrinsics
from bimanual.perception.model import Model
from bimanual.perception.tracker import Tracker
from bimanual.skills.demos import load_demos
from bimanual.tasks.solids import Mesh
from bimanual.tasks.task import load_task
from tests.rig.robosuite import write_demos

_USUAL = Intrinsics(640, 576, 504.0, 504.0, 319.5, 287.5)
_4K = Intrinsics(3840, 2160, 2245.0, 2245.0, 1919.5, 1079.5, (1e-4, 0, 0, 0, 0))
"""Its distortion is too small to need drawing, but has to be undone like any other."""
_POSE = geometry.pose_of((0.05, -0.03, 0.8), (2.2, 0.3, 0.6))
_TIP = Path(__file__).with_name("tasks") / "skills" / "tip_left.yaml"


def commands(folder: Path) -> Figures:
    """The environment variable PARTS picks some of them by name."""
    parts: dict[str, Callable[[Path], Figures]] = {
        "cold": _cold,
        "track": _track,
        "backend": lambda _: {"backend check mujoco": usage("backend", "check", "mujoco")},
        "segment": _segment,
        "run": _run,
        "teach": _teach,
    }
    return {k: v for name in os.environ.get("PARTS", "").split() or parts for k, v in parts[name](folder).items()}


def _cold(folder: Path) -> Figures:
    with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=str(folder / "numba")):
        return {"track, the first time ever": usage(*_frame(folder, _scan(5_000), _USUAL))}


def _track(folder: Path) -> Figures:
    small, large = _scan(5_000), _scan(500_000)
    flipped = np.random.default_rng(SEED).random((len(large.faces), 1)) < 0.1
    mixed = Mesh(large.vertices, np.where(flipped, large.faces[:, ::-1], large.faces))
    _start(small)  # these two fill Numba's cache
    usage(*_frame(folder, small, _USUAL))
    return {
        "track, 5,000 faces, 640x576": usage(*_frame(folder, small, _USUAL)),
        "track, 5,000 faces, 4K": usage(*_frame(folder, small, _4K)),
        "track, 50,000 faces": usage(*_frame(folder, _scan(50_000), _USUAL)),
        "track, 500,000 faces": usage(*_frame(folder, large, _USUAL)),
        "track, 500,000 faces of mixed winding": usage(*_frame(folder, large, _USUAL, mixed)),
        "track, 2,000,000 faces, refused": usage(*_frame(folder, small, _USUAL, _scan(2_000_000)), status=2),
        **{f"the tracker's start, {faces:,} faces": _start(_scan(faces)) for faces in (2_000, 50_000, 500_000)},
    }


def _scan(faces: int) -> Mesh:
    """A lumpy, rounded box with the roughness of a scan."""
    rings, rng = round((faces / 4) ** 0.5), np.random.default_rng(SEED)
    sphere = trimesh.creation.uv_sphere(count=(rings + 1, rings))
    ways = np.array(sphere.vertices)
    lumps = 0.03 * np.sin(ways @ rng.normal(0, 3, (3, 4))).sum(1) + rng.normal(0, 0.0005, len(ways))
    radii = (1 + lumps) / (ways**4).sum(1) ** 0.25
    return Mesh(ways * radii[:, None] * [0.12, 0.08, 0.05], np.array(sphere.faces))


def _frame(folder: Path, mesh: Mesh, camera: Intrinsics, saved: Mesh | None = None) -> list[object]:
    """Write `mesh` before a wall, with noise, and a start 2 cm and 10 degrees off. Returns the command."""
    depth, rng = np.zeros((camera.height, camera.width), np.float32), np.random.default_rng(SEED)
    model = Model([mesh])
    placed = alignment.place(model, geometry.to_homogeneous(_POSE), 0.0)
    inverse = alignment.drawn(model, alignment.View(depth, camera.k), placed)[0]
    depth = 1000 / np.maximum(inverse, 1 / 1.2) + 2 * rng.standard_normal(depth.shape, np.float32)
    cv2.imwrite(str(folder / "depth.png"), depth.round().astype(np.uint16))
    trimesh.Trimesh(*saved or mesh, process=False).export(folder / "mesh.stl")
    start = geometry.compose(_POSE, geometry.pose_of((0.012, -0.016, 0), (0, 0.1, 0.14)))
    (folder / "start.json").write_text(json.dumps(geometry.to_homogeneous(start).tolist()))
    info = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_matrix": {"data": [camera.fx, 0, camera.cx, 0, camera.fy, camera.cy, 0, 0, 1]},
        "distortion_coefficients": {"data": camera.distortion},
    }
    (folder / "info.yaml").write_text(json.dumps(info))
    names = {"mesh": "mesh.stl", "depth": "depth.png", "camera-info": "info.yaml", "start": "start.json"}
    return ["track", *(f"--{key}={folder / name}" for key, name in (names | {"overlay": "fit.png"}).items())]


def _start(surface: Mesh) -> Figures:
    """With one frame. A task's meshes are cut down to 2,000 faces as it loads, so this is only a bound."""
    item, began = load_task("box").item, time.process_time()
    tracker = Tracker(load_cell(), replace(item, bottom=replace(item.bottom, surface=surface)), "front_left")
    tracker.track(np.ones((FEMTO_BOLT.height, FEMTO_BOLT.width), np.float32), FEMTO_BOLT)
    return {"cpu_s": round(time.process_time() - began, 2)}


def _segment(folder: Path) -> Figures:
    figures = {}
    for count, repeats in ((20, 1), (200, 1), (20, 10)):
        path = write_demos(folder / "demos.hdf5", count, repeats, pixels=32)
        out = folder / f"segments_{count}_{repeats}"
        figures[f"skills segment, {count} x {200 * repeats} frames"] = usage("skills", "segment", path, "--out", out)
    return figures


def _run(folder: Path) -> Figures:
    words = ["open the lid", "close the lid"] * 5
    return {f"skills run, {n} in a chain": usage("skills", "run", *words[:n], "--seed", SEED) for n in (1, 10)}


def _teach(folder: Path) -> Figures:
    """The 200 demonstrations are 20, each stored ten times."""
    figures = {"skills record, 20": usage("skills", "record", _TIP, "--out", folder / "20", "--seed", SEED)}
    demos, copies = load_demos(folder / "20"), "abcdefghij"
    segments = [each.model_copy(update={"demo": each.demo + copy}) for copy in copies for each in demos.segments]
    many = {name + copy: demo for copy in copies for name, demo in demos.demos.items()}
    replace(demos, demos=many, segments=tuple(segments)).save(folder / "200")
    with mock.patch.dict(os.environ, HF_HUB_OFFLINE="1"):
        for count in ("20", "200"):
            options = "--from", folder / count, "--out", folder / f"pack_{count}"
            figures[f"skills teach, {count} demonstrations"] = usage("skills", "teach", "tip the box left", *options)
    return figures
