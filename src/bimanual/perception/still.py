"""The tracker on one saved frame, with no cell around it and no frame before it."""

from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import trimesh
from pydantic import AfterValidator, BaseModel, FiniteFloat, model_validator

from bimanual import geometry
from bimanual.files import InputError, read_bytes, read_json, replacing
from bimanual.perception import alignment, uncertainty
from bimanual.perception.alignment import Placed, View
from bimanual.perception.camera import Intrinsics
from bimanual.perception.model import Model
from bimanual.perception.sight import Sight, evidence, judged, unrefuted
from bimanual.tasks.meshes import read_mesh
from bimanual.tasks.object_file import MAX_SIZE_M, MIN_SIZE_M
from bimanual.tasks.solids import Mesh

MAX_DEPTH_BYTES = 50_000_000
_MARGIN_M, _NUDGE_M = 0.06, 0.02
_CATCH_UP = (0.04, 0.04, 0.03, 0.02, 0.02, 0.015, 0.015, 0.012)
_POLISHES = 4
_MAX_DISTANCE_M = 10.0
_ON_M = 0.008
_ON, _BEHIND, _HIDDEN = (60, 200, 60), (50, 50, 230), (230, 140, 40)
"""Green, red and blue, as BGR."""


class Located(BaseModel):
    camera_from_object: list[list[float]]
    confidence: float
    unseen: list[str]
    """The camera's axes along or about which the image does not fix the pose."""
    residual_mm: float | None
    """The median distance between the image and the mesh along the rays, where both have a depth."""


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
    content = np.frombuffer(read_bytes(path, MAX_DEPTH_BYTES), np.uint8)
    image = cv2.imdecode(content, cv2.IMREAD_UNCHANGED) if len(content) else None
    if image is None or image.dtype != np.uint16 or image.ndim != 2:
        found = "not an image" if image is None else f"{image[0, 0].size} channel(s) of {image.dtype}"
        raise InputError(f"{path}: is {found}. Give a 16-bit PNG with one channel, of depth in millimetres.")
    if image.shape != (camera.height, camera.width):
        sizes = f"{image.shape[1]}x{image.shape[0]}, but the camera_info is for {camera.width}x{camera.height}"
        raise InputError(f"{path}: is {sizes}. Give the camera_info of the depth image.")
    return image.astype(np.float32) / np.float32(1000)


def read_surface(path: Path) -> Mesh:
    """With its faces turned outwards, since only those that face the camera are drawn."""
    mesh = trimesh.Trimesh(*read_mesh(path))
    if not MIN_SIZE_M <= (size := mesh.extents.max()) <= MAX_SIZE_M:
        raise InputError(f"{path}: is {size:.3g} m long, not {MIN_SIZE_M} to {MAX_SIZE_M} m. Export it in metres.")
    if not mesh.is_winding_consistent:
        trimesh.repair.fix_winding(mesh)
    if Mesh(mesh.vertices - mesh.centroid, mesh.faces).volume < 0:
        mesh.invert()
    return Mesh(np.array(mesh.vertices), np.array(mesh.faces))


class Still:
    def __init__(self, mesh: Mesh) -> None:
        # Turns are about the model's origin, which a scan may have anywhere.
        self._middle = np.eye(4)
        self._middle[:3, 3] = (mesh.vertices.min(0) + mesh.vertices.max(0)) / 2
        self._model = Model([Mesh(mesh.vertices - self._middle[:3, 3], mesh.faces)])
        self._sight = Sight(self._model, geometry.IDENTITY, in_cell=False)

    def locate(self, depth: np.ndarray, camera: Intrinsics, start: np.ndarray) -> Located:
        """The best fit from `start` and from just beside it."""
        model, pose = self._model, start @ self._middle
        view = self._sight.view(depth, camera, alignment.place(model, pose, 0.0), _MARGIN_M)
        found = []
        for nudge in _NUDGE_M * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]]):
            moved = pose.copy()
            moved[:2, 3] += nudge
            match = alignment.refine(model, view, alignment.place(model, moved, 0.0), _CATCH_UP)
            found.append(judged(alignment.refine(model, view, match.placed), view))
        best = max(found, key=lambda each: each.score)
        view = self._sight.view(depth, camera, best.placed, _MARGIN_M, sparse=0.5)
        for _ in range(_POLISHES):
            match = alignment.refine(model, view, best.placed)
            best = judged(match, view)
        gaps = self._gaps(view, best.placed)
        gaps = np.abs(gaps[np.isfinite(gaps)])
        return Located(
            camera_from_object=(best.placed.poses[0] @ np.linalg.inv(self._middle)).tolist(),
            # Nothing here is masked, so an object that stands flush on something has lost much of its outline.
            confidence=evidence(match.counts[0]) * unrefuted(match.counts[0]),
            unseen=[
                axis for axis in uncertainty.unseen(uncertainty.covariance_of(best.information)) if axis != "hinge"
            ],
            residual_mm=1000 * float(np.median(gaps)) if len(gaps) else None,
        )

    def overlay(self, path: Path, depth: np.ndarray, camera: Intrinsics, pose: np.ndarray) -> None:
        """The undistorted depth in grey. The mesh is green where it fits, red where seen through, blue where hidden."""
        view = View(np.ascontiguousarray(camera.undistort(depth)), camera.k)
        placed = alignment.place(self._model, pose @ self._middle, 0.0)
        gaps, reach = self._gaps(view, placed), 4 * self._model.radius
        grey = np.interp(view.depth - placed.poses[0, 2, 3], (-reach, reach), (255, 40)) * (view.depth > 0)
        picture = np.repeat(grey[..., None], 3, axis=2)
        for where, colour in ((np.abs(gaps) <= _ON_M, _ON), (gaps > _ON_M, _BEHIND), (gaps < -_ON_M, _HIDDEN)):
            picture[where] = 0.4 * picture[where] + 0.6 * np.array(colour)
        covered = (alignment.drawn(self._model, view, placed)[0] > 0).astype(np.uint8)
        picture[cv2.morphologyEx(covered, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0] = 255
        try:
            with replacing(path) as scratch:
                scratch.write_bytes(cv2.imencode(".png", picture.astype(np.uint8))[1].tobytes())
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}. Choose another path.") from None

    def _gaps(self, view: View, placed: Placed) -> np.ndarray:
        """How far behind the mesh each pixel lies, or NaN."""
        inverse = alignment.drawn(self._model, view, placed)[0]
        return view.depth - 1 / np.where((inverse > 0) & (view.depth > 0), inverse, np.nan)
