"""Reads what `bimanual track` is given: a start pose, a depth image and a mesh."""

from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import trimesh
from pydantic import AfterValidator, BaseModel, model_validator

from bimanual import geometry
from bimanual.files import InputError, read_bytes, read_json
from bimanual.files.matrices import RoughlyRigid
from bimanual.perception.camera import Intrinsics
from bimanual.tasks.meshes import facing_out, read_mesh
from bimanual.tasks.object_file import MAX_SIZE_M, MIN_SIZE_M
from bimanual.tasks.solids import Mesh

MAX_PIXELS = 40_000_000
_MAX_DISTANCE_M = 10.0


def _near(rows: list[list[float]]) -> list[list[float]]:
    if (distance := np.linalg.norm(np.array(rows)[:3, 3])) > _MAX_DISTANCE_M:
        raise ValueError(f"it puts the object {distance:.0f} m from the camera. Positions are in metres.")
    return rows


class _Start(BaseModel):
    camera_from_object: Annotated[RoughlyRigid, AfterValidator(_near)]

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
    mesh = trimesh.Trimesh(*read_mesh(path))
    if not MIN_SIZE_M <= (size := mesh.extents.max()) <= MAX_SIZE_M:
        raise InputError(f"{path}: is {size:.3g} m long, not {MIN_SIZE_M} to {MAX_SIZE_M} m. Export it in metres.")
    return facing_out(mesh)
