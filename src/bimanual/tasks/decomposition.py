"""Turns a mesh into a light surface and a few small convex hulls, and keeps the result on disk."""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from bimanual.files import InputError, replacing
from bimanual.tasks.meshes import facing_out
from bimanual.tasks.solids import SUFFIX, Mesh, Solid, read_solid

SURFACE_FACES, MAX_HULLS, HULL_VERTICES = 2000, 10, 40
MAX_GIVEN_HULLS = 32
"""A mesh that is already this many convex pieces, or fewer, keeps them."""
_FLAT_M = 0.0005
"""Smaller bumps and dents are ignored."""
_CONCAVITY_M, _CONCAVITY_SHARE = 0.005, 0.025
"""A hull may fill a hollow as deep as the larger of these. The share is of the mesh's length."""
_COACD = {
    "max_convex_hull": MAX_HULLS,
    "preprocess_resolution": 50,
    "resolution": 1000,
    "mcts_nodes": 10,
    "mcts_iterations": 30,
    "mcts_max_depth": 2,
}
_RECIPE = repr(
    (2, SURFACE_FACES, HULL_VERTICES, MAX_GIVEN_HULLS, _FLAT_M, _CONCAVITY_M, _CONCAVITY_SHARE, _COACD)
).encode()
"""Part of the cache's key. Raise its first number when the method changes."""


def solid_of(mesh: Mesh, name: str) -> Solid:
    """`name` says in messages which mesh this is."""
    key = hashlib.sha256(_RECIPE + mesh.vertices.tobytes() + mesh.faces.tobytes()).hexdigest()[:32]
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bimanual" / "meshes" / f"{key}{SUFFIX}"
    with suppress(InputError):  # absent or damaged
        return read_solid(path)
    solid = _decomposed(mesh, name)
    with suppress(OSError):  # a cache that cannot be written costs only time
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_bytes(solid.to_bytes())
    return solid


def _decomposed(mesh: Mesh, name: str) -> Solid:
    import trimesh

    surface: Any = trimesh.Trimesh(*mesh)
    if len(surface.faces) > SURFACE_FACES:
        surface = surface.simplify_quadric_decimation(face_count=SURFACE_FACES)
    surface.update_faces(surface.nondegenerate_faces())
    surface.remove_unreferenced_vertices()
    if not _has_volume(surface.vertices):
        raise InputError(f"{name} is flat, so it has no inside. Give it a thickness.")
    surface.faces = facing_out(surface).faces
    groups = trimesh.graph.connected_components(surface.edges, engine="scipy")
    if _is_convex(surface.triangles):
        pieces = [surface.vertices]
    elif len(groups) <= MAX_GIVEN_HULLS and all(
        _is_convex(surface.triangles[np.isin(surface.faces[:, 0], group)]) for group in groups
    ):
        pieces = [surface.vertices[group] for group in groups]
    else:
        pieces = _cut(surface, name)
    return Solid(Mesh(np.array(surface.vertices), np.array(surface.faces)), tuple(map(_small_hull, pieces)))


def _has_volume(points: np.ndarray) -> bool:
    return len(points) > 3 and np.linalg.svd(points - points.mean(0), compute_uv=False)[2] > 1e-5 * len(points) ** 0.5


def _is_convex(triangles: np.ndarray) -> bool:
    """Whether they lie on their hull and cover it. The walls of an open tin lie on their hull too."""
    from scipy.spatial import ConvexHull
    from trimesh.triangles import area

    if not _has_volume(triangles.reshape(-1, 3)):
        return False
    hull = ConvexHull(triangles.reshape(-1, 3))
    return _outside(triangles.mean(1), hull).min() > -_FLAT_M and area(triangles).sum() > 0.98 * hull.area


def _outside(points: np.ndarray, hull: Any) -> np.ndarray:
    return (points @ hull.equations[:, :3].T + hull.equations[:, 3]).max(1)


def _cut(surface: Any, name: str) -> list[np.ndarray]:
    """The corners of each convex piece."""
    import coacd

    logging.getLogger(__name__).warning("%s: cutting it into convex pieces, once. This can take a minute.", name)
    coacd.set_log_level("off")
    threshold = 2 * np.clip(_CONCAVITY_M / surface.extents.max(), _CONCAVITY_SHARE, 0.25)  # CoACD scales to 2 long
    found = coacd.run_coacd(coacd.Mesh(surface.vertices, surface.faces), threshold, **_COACD)
    pieces = [corners for corners, _ in found if _has_volume(corners)]
    # CoACD wraps a mesh with holes in a skin of voxels, which would make the object thicker than it looks.
    voxel = surface.extents.max() / _COACD["preprocess_resolution"]
    tight = _onto(surface, pieces, 1.5 * voxel)
    return [thin if _has_volume(thin) else thick for thin, thick in zip(tight, pieces, strict=True)]


def _onto(surface: Any, pieces: list[np.ndarray], within: float) -> list[np.ndarray]:
    """Each piece, with the corners that are near the surface moved onto it."""
    import trimesh
    from scipy.spatial import KDTree

    points, nearest = np.concatenate(pieces), 8
    samples, faces, *_ = trimesh.sample.sample_surface(surface, 50_000, seed=0)
    triangles = surface.triangles[faces[KDTree(samples).query(points, nearest)[1].ravel()]]
    feet = trimesh.triangles.closest_point(triangles, points.repeat(nearest, 0)).reshape(-1, nearest, 3)
    gaps = np.linalg.norm(feet - points[:, None], axis=-1)
    moved = np.where(gaps.min(1)[:, None] < within, feet[np.arange(len(points)), gaps.argmin(1)], points)
    return np.split(moved, np.cumsum([len(piece) for piece in pieces[:-1]], dtype=int))


def _small_hull(points: np.ndarray) -> Mesh:
    """Grown from a tetrahedron, each time by the point that sticks out most."""
    from scipy.linalg import qr
    from scipy.spatial import ConvexHull

    points = np.asarray(points)[ConvexHull(points).vertices]
    first = int(np.linalg.norm(points - points.mean(0), axis=1).argmax())
    kept = [first, *qr((points - points[first]).T, mode="r", pivoting=True)[1][:3]]
    while True:
        hull = ConvexHull(points[kept])
        gaps = _outside(points, hull)
        if len(hull.vertices) >= HULL_VERTICES or gaps.max() < _FLAT_M / 2:
            break
        kept.append(int(gaps.argmax()))
    a, b, c = hull.points[hull.simplices].swapaxes(0, 1)
    outward = (np.cross(b - a, c - a) * hull.equations[:, :3]).sum(1, keepdims=True) > 0
    return Mesh(hull.points, np.where(outward, hull.simplices, hull.simplices[:, ::-1])).only(slice(None))
