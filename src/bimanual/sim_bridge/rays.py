"""Casts a pinhole camera's rays at a MuJoCo scene.

Each shape is tested only in the pixels that its bounding box covers. MuJoCo's own caster tries every body for each ray.
"""

import mujoco
import numpy as np
from numba import njit

from bimanual import geometry
from bimanual.perception import raster
from bimanual.perception.camera import Intrinsics
from bimanual.tasks.objects import BOX_CORNERS

_GEOM = mujoco.mjtGeom
_FLAT, _CYLINDER, _CAPSULE = range(3)
_NEAR_M = 1e-3


class RayCaster:
    def __init__(self, model: mujoco.MjModel, geoms: np.ndarray, pose: np.ndarray, intrinsics: Intrinsics) -> None:
        """`geoms` are the indices of those that can be seen, and `pose` is the camera's."""
        is_mesh = model.geom_type[geoms] == _GEOM.mjGEOM_MESH.value
        self._meshes, geoms = {geom: _mesh(model, geom) for geom in geoms[is_mesh]}, geoms[~is_mesh]
        self._geoms, self._place, self._axes, self._k = geoms, pose[:3], geometry.to_matrix(pose[3:]), intrinsics.k
        self._corners = model.geom_aabb[geoms, None, :3] + model.geom_aabb[geoms, None, 3:] * BOX_CORNERS
        self._sizes, types = model.geom_size[geoms], model.geom_type[geoms]
        self._sizes[types == _GEOM.mjGEOM_SPHERE.value, 1] = 0.0  # a capsule without length
        is_round = np.isin(types, [_GEOM.mjGEOM_CAPSULE.value, _GEOM.mjGEOM_SPHERE.value])
        self._kinds = np.select([is_round, types == _GEOM.mjGEOM_CYLINDER.value], [_CAPSULE, _CYLINDER], _FLAT)
        planes = list(map(_planes, types, self._sizes))
        self._planes, self._firsts = np.concatenate(planes), np.cumsum([0, *map(len, planes)])

    def cast(self, data: mujoco.MjData, rows: slice, columns: slice) -> tuple[np.ndarray, np.ndarray]:
        """For each pixel of a window: its depth, or 0, and the cosine between its ray and the surface's normal."""
        axes = self._axes.T @ data.geom_xmat[self._geoms].reshape(-1, 3, 3)
        places = (data.geom_xpos[self._geoms] - self._place) @ self._axes
        corners = self._corners @ axes.swapaxes(1, 2) + places[:, None]
        first, size = np.array([columns.start, rows.start]), (rows.stop - rows.start, columns.stop - columns.start)
        k, behind = np.append(self._k[:2], self._k[2:] - first), corners[..., 2] < _NEAR_M
        pixels = corners[..., :2] / corners[..., 2:].clip(_NEAR_M) * k[:2] + k[2:]
        spans = np.stack([pixels.min(1), pixels.max(1) + 1], axis=1)
        spans[behind.any(1)], spans[behind.all(1)] = [[0], [np.inf]], 0
        depth, cosine = np.zeros((2, *size))
        shapes = self._kinds, self._sizes, self._planes, self._firsts
        _cast(*shapes, axes, places, spans.clip(0, size[::-1]).astype(np.int64), k, depth, cosine)
        for geom in self._meshes:
            self._draw(data, geom, k, depth, cosine)
        return depth, cosine

    def _draw(self, data: mujoco.MjData, geom: int, k: np.ndarray, depth: np.ndarray, cosine: np.ndarray) -> None:
        """Adds a mesh, with its holes and hollows, wherever it is the nearest."""
        (vertices, faces), pose = self._meshes[geom], np.zeros((1, 4, 4))
        pose[0, :3] = self._axes.T @ np.c_[data.geom_xmat[geom].reshape(3, 3), data.geom_xpos[geom] - self._place]
        unsmoothed = np.zeros((len(faces), 3, 3))
        inverse, ids, _, planes = raster.draw(vertices, faces, unsmoothed, len(vertices), pose, k, *depth.shape)
        rows, columns = nearest = np.nonzero(inverse * np.where(depth, depth, 1e9) > 1)
        rays = np.column_stack([(columns - k[2]) / k[0], (rows - k[3]) / k[1], np.ones(len(rows))])
        depth[nearest] = 1 / inverse[nearest]
        cosine[nearest] = -(planes[ids[nearest], :3] * rays).sum(1) / np.linalg.norm(rays, axis=1)


def _planes(kind: int, size: np.ndarray) -> np.ndarray:
    """The flat faces of a box, or else a cylinder's, each as an outward normal and its distance from the origin."""
    if kind == _GEOM.mjGEOM_BOX:
        return np.column_stack([np.vstack([np.eye(3), -np.eye(3)]), np.tile(size, 2)])
    return np.array([[0, 0, 1, size[1]], [0, 0, -1, size[1]]])


def _mesh(model: mujoco.MjModel, geom: int) -> tuple[np.ndarray, np.ndarray]:
    """Its vertices, and its faces from both sides, since a user's mesh may be open."""
    mesh = model.geom_dataid[geom]
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]].astype(int)
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
    return vertices, np.vstack([faces, faces[:, ::-1]])


@njit(cache=True, fastmath=True, error_model="numpy")
def _cast(
    kinds: np.ndarray,
    sizes: np.ndarray,
    planes: np.ndarray,
    firsts: np.ndarray,
    axes: np.ndarray,
    places: np.ndarray,
    spans: np.ndarray,
    k: np.ndarray,
    depth: np.ndarray,
    cosine: np.ndarray,
) -> None:
    """A ray starts at (x, y, z) in a shape's frame, and goes (u, v, w) for each metre of depth."""
    for shape in np.argsort(places[:, 2]):  # near ones first, so that what they hide is soon given up
        turn, radius, half = axes[shape], sizes[shape, 0], sizes[shape, 1]
        x, y, z = -(turn * places[shape].reshape(3, 1)).sum(0)
        for row in range(spans[shape, 0, 1], spans[shape, 1, 1]):
            for column in range(spans[shape, 0, 0], spans[shape, 1, 0]):
                right, down = (column - k[2]) / k[0], (row - k[3]) / k[1]
                u = turn[0, 0] * right + turn[1, 0] * down + turn[2, 0]
                v = turn[0, 1] * right + turn[1, 1] * down + turn[2, 1]
                w = turn[0, 2] * right + turn[1, 2] * down + turn[2, 2]
                enters, leaves, facing = 0.0, 1e9, 0.0
                if kinds[shape] != _FLAT:
                    enters, leaves, facing = _through(x, y, 0.0, u, v, 0.0, radius)
                if kinds[shape] != _CAPSULE:
                    leaves = min(leaves, depth[row, column] or leaves)
                    for face in range(firsts[shape], firsts[shape + 1]):
                        if enters > leaves:
                            break
                        rate = planes[face, 0] * u + planes[face, 1] * v + planes[face, 2] * w + 1e-12
                        gap = planes[face, 3] - planes[face, 0] * x - planes[face, 1] * y - planes[face, 2] * z
                        if rate > 0:
                            leaves = min(leaves, gap / rate)
                        elif gap / rate > enters:
                            enters, facing = gap / rate, -rate
                elif enters < leaves and abs(z + enters * w) > half:
                    enters, leaves, facing = _through(x, y, z - np.sign(z + enters * w) * half, u, v, w, radius)
                if 0 < enters < leaves and not 0 < depth[row, column] < enters:
                    depth[row, column], cosine[row, column] = enters, facing / (u * u + v * v + w * w) ** 0.5


@njit(cache=True, fastmath=True, inline="always")
def _through(x: float, y: float, z: float, u: float, v: float, w: float, radius: float) -> tuple[float, float, float]:
    """Where a ray enters and leaves a ball at the origin, and its speed into the surface. A miss leaves first."""
    speed, along = u * u + v * v + w * w + 1e-18, x * u + y * v + z * w
    square = along * along - speed * (x * x + y * y + z * z - radius * radius)
    if square <= 0:
        return 1.0, 0.0, 0.0
    root = square**0.5
    return (-along - root) / speed, (-along + root) / speed, root / radius
