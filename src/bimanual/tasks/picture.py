"""A task on one page: the object at several moments, and its motion over time, with the faults marked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, TriMesh
from matplotlib.figure import Figure
from matplotlib.tri import Triangulation
from trimesh.remesh import subdivide_to_size

from bimanual import geometry
from bimanual.cell.config import Box, Cell
from bimanual.files import InputError, read_bytes, saving
from bimanual.tasks.checks import Fault
from bimanual.tasks.objects import BOX_CORNERS, BOX_EDGES, Shape
from bimanual.tasks.solids import Mesh
from bimanual.tasks.stages import stages
from bimanual.tasks.task import Task

_MOMENTS = 6
_VIEW = geometry.to_matrix(geometry.from_rpy(np.radians([65.0, 0.0, -60.0])))
"""Columns: right, up and towards the viewer, who looks over the right arm."""
_LIGHT = np.array([-0.5, -0.3, 0.81])
_COLOURS = np.array([[0.9, 0.65, 0.35], [0.4, 0.6, 0.9], [0.75, 0.75, 0.75]])
"""Of the bottom part, the top part and the support."""
_FAULT = "#c2410c"
_MAKER, _MAX_BYTES = "bimanual task check", 50_000_000


def draw_task(path: Path, cell: Cell, task: Task, faults: Sequence[Fault]) -> None:
    if path.suffix.lower() != ".png":
        raise InputError(f"{path}: the picture is a PNG. Give a name that ends in .png.")
    if path.exists() and _MAKER.encode() not in read_bytes(path, _MAX_BYTES):
        raise InputError(f"{path} exists, and is no drawing of a task. Choose another name.")
    figure = Figure(figsize=(14, 8), layout="constrained")
    figure.suptitle(f"{task.name}, seen over the right arm")
    grid = figure.add_gridspec(2, height_ratios=(2, 3))
    above, below = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    _moments(above.subplots(1, _MOMENTS), cell, task, faults)
    _curves(below.subplots(3, sharex=True), task, faults)
    with saving(path) as scratch:
        figure.savefig(scratch, format="png", dpi=100, metadata={"Software": _MAKER})


def _block(box: Box) -> Mesh:
    return Shape("box", np.array(box.size) / 2, box.pose).mesh()


def _distance(box: Box, points: np.ndarray) -> float:
    outside = np.abs(geometry.transform(geometry.invert(box.pose), points)) - np.array(box.size) / 2
    return float(np.linalg.norm(outside.clip(0), axis=-1).min())


def _telling_times(task: Task, faults: Sequence[Fault]) -> list[float]:
    """The start and the faults, then each time the moment that is least like those chosen."""
    times = np.linspace(0, task.duration, 100)
    chosen = sorted({0.0, *(fault.time_s for fault in faults)})[:_MOMENTS]
    weights = np.array([10, 10, 10, 2, 2, 2, 2, 1, 1 / task.duration])  # 10 cm, a radian and the whole time count alike

    def looks(at: np.ndarray) -> np.ndarray:
        return np.column_stack([task.goal_at(at), at]) * weights

    while len(chosen) < _MOMENTS:
        unlike = np.linalg.norm(looks(times)[:, None] - looks(np.array(chosen)), axis=-1).min(1)
        chosen.append(times[unlike.argmax()])
    return sorted(chosen)


def _moments(panels: Sequence[Axes], cell: Cell, task: Task, faults: Sequence[Fault]) -> None:
    item, times = task.item, _telling_times(task, faults)
    meshes = [part.mesh() for part in item.parts] + ([_block(cell.support)] if cell.support else [])
    # Triangles are painted from the back to the front, which is right only for small ones.
    edge = max(item.longest_dimension, 0.15) / 15
    meshes = [Mesh(*subdivide_to_size(*mesh, edge, max_iter=20)[:2]) for mesh in meshes]
    course = task.goal(30.0)
    corners = geometry.transform(item.part_poses(course)[:, :, None], np.stack([part.corners for part in item.parts]))
    seen = corners.reshape(-1, 3) @ _VIEW[:, :2]
    middle, half = (seen.min(0) + seen.max(0)) / 2, 0.55 * np.ptp(seen, axis=0).max()
    near = [box for box in cell.keep_out.values() if _distance(box, corners) < item.longest_dimension]
    for axes, time in zip(panels, times, strict=True):
        poses = [*item.part_poses(task.goal_at(np.array(time))), geometry.IDENTITY]
        _paint(axes, [_block(cell.table)], np.full((1, 3), 0.97))
        _paint(axes, [mesh.moved(pose) for mesh, pose in zip(meshes, poses, strict=False)], _COLOURS)
        for box in near:
            edges = geometry.transform(box.pose, BOX_CORNERS[BOX_EDGES] * box.size / 2)
            axes.add_collection(LineCollection(list(edges @ _VIEW[:, :2]), colors=_FAULT, linewidths=0.8))
        axes.plot(*(course[:, :3] @ _VIEW[:, :2]).T, color="black", linewidth=0.7, linestyle=":")
        kinds = list(dict.fromkeys(fault.kind for fault in faults if fault.time_s == time))
        axes.set_title(", ".join([f"{time:.1f} s", *kinds]), color=_FAULT if kinds else "black", fontsize=10)
        xlim, ylim = middle[:, None] + [-half, half]
        axes.set(xlim=xlim, ylim=ylim, aspect="equal", xticks=[], yticks=[])


def _paint(axes: Axes, meshes: list[Mesh], colours: np.ndarray) -> None:
    whole = Mesh.joined(meshes)
    triangles = whole.vertices[whole.faces]
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    order = np.argsort(triangles.mean(1) @ _VIEW[:, 2])
    order = order[normals[order] @ _VIEW[:, 2] > 0]
    light = 0.7 + 0.3 * normals[order] @ _LIGHT / np.linalg.norm(normals[order], axis=1)
    shades = np.repeat(colours[: len(meshes)], [len(mesh.faces) for mesh in meshes], axis=0)[order] * light[:, None]
    # A collection of polygons would make a Python object of each triangle.
    x, y = (triangles[order] @ _VIEW[:, :2]).reshape(-1, 2).T
    flat = Triangulation(x, y, np.arange(len(x)).reshape(-1, 3))
    axes.add_collection(TriMesh(flat, facecolors=shades.repeat(3, axis=0), in_layout=False), autolim=False)


def _curves(panels: Sequence[Axes], task: Task, faults: Sequence[Fault]) -> None:
    times = np.linspace(0, task.duration, 1000)
    goal = task.goal_at(times)
    rpy = np.unwrap(geometry.to_rpy(goal[:, 3:7]), axis=0)
    plots = (
        ("position, cm", 100 * goal[:, :3], ["x, away", "y, left", "z, up"]),
        ("rotation, degrees", np.degrees(rpy), ["roll", "pitch", "yaw"]),
        ("hinge, degrees", np.degrees(goal[:, 7]), "hinge"),
    )
    found = stages(task)
    for axes, (title, values, names) in zip(panels, plots, strict=True):
        axes.plot(times, values, label=names)
        for stage in found:
            axes.axvspan(stage.start, stage.end, color="0.93", zorder=0)
        for fault in faults:
            axes.axvline(fault.time_s, color=_FAULT, linestyle="--")
        axes.set(ylabel=title, xmargin=0)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("time, s. Grey: the hands hold the object. Dashed: a fault begins.")
