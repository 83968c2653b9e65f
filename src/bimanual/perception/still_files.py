"""Reads what `bimanual track` is given: a start pose, a depth image and a mesh."""

from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import trimesh
from pydantic import AfterValidator, BaseModel, FiniteFloat, model_validator

from bimanual import geometry
from bimanual.files import InputError, read_bytes, read_json
from bimanual.perception.camera import Intrinsics
from bimanual.tasks.meshes import read_mesh
from bimanual.tasks.object_file import MAX_SIZE_M, MIN_SIZE_M
from bimanual.tasks.solids import Mesh

MAX_PIXELS = 40_000_000
_MAX_DISTANCE_M = 10.0


def _rigid(rows: list[list[float]]) -> list[list[float]]:
    if [len(row) for row in rows] != [4] * 4:
        raise ValueError("it is not 4 x 4. Give four rows of four numbers.")
    matrix = np.array(rows)
    rotation, distance = matrix[:3, :3], np.linalg.norm(matrix[:3, 3])
    if not np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-4):
        raise ValueError(f"its last row is {rows[3]}, not 0 0 0 1. Give it row by row, with the position on the right.")
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02) or np.linalg.det(rotation) < 0:
        raise ValueError("its upper left 3 x 3 is not a rotation. Leave out any scale or mirroring.")
    if distance > _MAX_DISTANCE_M:
        raise ValueError(f"it puts the object {distance:.0f} m from the camera. Positions are in metres.")
    return rows


class _Start(BaseModel):
    camera_from_object: Annotated[list[list[FiniteFloat]], AfterValidator(_rigid)]

    @model_validator(mode="before")
    @classmethod
    def _under_any_name(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return {"camera_from_object": content}
        matrices = [value for value in content.values() if isinstance(value, list) and value]
        return content if "camera_from_object" in content or len(matrices) != 1 else {"camera_from_object": matrices[0]}


def read_start(path: Path) -> np.ndarray:
    """A bare 4 x 4 matrix, or an object that holds one."""
    rough = np.array(read_json(path, _Start).camera_from_object)
    return geometry.to_homogeneous(geometry.from_homogeneous(rough))


def read_depth(path: Path, camera: Intrinsics) -> np.ndarray:
    """In metres."""
    if camera.width * camera.height > MAX_PIXELS:
        raise InputError(f"{path}: {camera.width}x{camera.height} is over the limit of {MAX_PIXELS:,} pixels. Crop it.")
    content = np.frombuffer(read_bytes(path, 3 * MAX_PIXELS), np.uint8)
    image = cv2.imdecode(content, cv2.IMREAD_UNCHANGED) if len(content) else None
    if image is None or image.dtype != np.uint16 or image.ndim != 2:
        found = "not an image" if image is None else f"{image[0, 0].size} channel(s) of {image.dtype}"
        raise InputError(f"{path}: is {found}. Give a 16-bit PNG with one channel, of depth in millimetres.")
    if image.shape != (camera.height, camera.width):
        sizes = f"{image.shape[1]}x{image.shape[0]}, but the camera_info is for {camera.width}x{camera.height}"
        raise InputError(f"{path}: is {sizes}. Give the camera_info of the depth image.")
    return image / np.float32(1000)


def read_surface(path: Path) -> Mesh:
    """With its faces turned outwards, since only those that face the camera are drawn."""
    mesh = trimesh.Trimesh(*read_mesh(path))
    if not MIN_SIZE_M <= (size := mesh.extents.max()) <= MAX_SIZE_M:
        raise InputError(f"{path}: is {size:.3g} m long, not {MIN_SIZE_M} to {MAX_SIZE_M} m. Export it in metres.")
    vertices, faces = np.array(mesh.vertices), np.where(_wound_wrongly(mesh)[:, None], mesh.faces[:, ::-1], mesh.faces)
    return Mesh(vertices, faces[:, ::-1] if Mesh(vertices - mesh.centroid, faces).volume < 0 else faces)


def _wound_wrongly(mesh: trimesh.Trimesh) -> np.ndarray:
    """The faces that wind against most of their piece. trimesh's own repair loops over a scan in Python.

    Each face is two nodes of a graph, as it is and reversed. Those that wind alike then fall into one component.
    """
    count, pairs = len(mesh.faces), trimesh.grouping.group_rows(mesh.edges_sorted, require_count=2).reshape(-1, 2)
    opposed = mesh.edges[pairs[:, 0], 0] == mesh.edges[pairs[:, 1], 0]
    links = pairs // 3 + count * np.outer(opposed, [0, 1])
    labels = trimesh.graph.connected_component_labels(np.vstack([links, (links + count) % (2 * count)]), 2 * count)
    votes = np.bincount(labels[:count], minlength=2 * count) + np.arange(2 * count) / (2 * count)  # which breaks ties
    return votes[labels[:count]] < votes[labels[count:]]
