"""Signed distances from many points to a union of convex shapes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from bimanual import geometry
from bimanual.tasks.solids import Mesh

_Point = tuple[float, float, float]


class ConvexUnion(NamedTuple):
    triangles: np.ndarray
    planes: np.ndarray
    """Each triangle's outward normal, and its distance from the origin."""
    firsts: np.ndarray
    """Where each shape's triangles begin, and where the last one's end."""
    bounds: np.ndarray

    @staticmethod
    def of(shapes: Sequence[Mesh]) -> "ConvexUnion":
        triangles = np.concatenate([shape.vertices[shape.faces] for shape in shapes])
        normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
        planes = np.column_stack([normals, (normals * triangles[:, 0]).sum(1)])
        bounds = np.array([[shape.vertices.min(0), shape.vertices.max(0)] for shape in shapes])
        return ConvexUnion(triangles, planes, np.cumsum([0, *(len(shape.faces) for shape in shapes)]), bounds)

    def nearest(
        self, points: np.ndarray, placements: np.ndarray, within: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each point's least distance over several placements of the shapes, and the surface's normal there.

        Args:
            points: (batch, points, 3).
            placements: The poses of the shapes' frame in that of the points, (batch, placements, 7).
            within: Points that are further off get this distance, and a normal of zeros.
        """
        transforms = geometry.to_homogeneous(geometry.invert(placements))
        return _nearest(np.ascontiguousarray(points), transforms, *self, within + np.zeros(points.shape[:2]))


@njit(cache=True, fastmath=True)
def _nearest(
    points: np.ndarray,
    transforms: np.ndarray,
    triangles: np.ndarray,
    planes: np.ndarray,
    firsts: np.ndarray,
    bounds: np.ndarray,
    distances: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    normals = np.zeros(points.shape)
    for row, placement, index in np.ndindex((len(points), transforms.shape[1], points.shape[1])):
        matrix, given = transforms[row, placement], _point(points[row, index])
        point = (_affine(matrix[0], given), _affine(matrix[1], given), _affine(matrix[2], given))
        for shape in range(len(bounds)):
            outside, nearest = 0.0, float(distances[row, index])
            for axis in range(3):
                beyond: float = max(bounds[shape, 0, axis] - point[axis], point[axis] - bounds[shape, 1, axis], 0.0)
                outside += beyond * beyond
            if outside > max(nearest, 0.0) ** 2:
                continue
            distance, normal = _to_shape(point, triangles, planes, firsts[shape], firsts[shape + 1], nearest)
            if distance < nearest:
                distances[row, index] = distance
                for axis in range(3):
                    normals[row, index, axis] = _dot(_point(matrix[:, axis]), normal)
    return distances, normals


@njit(cache=True, fastmath=True, inline="always")
def _to_shape(
    point: _Point, triangles: np.ndarray, planes: np.ndarray, first: int, last: int, to_beat: float
) -> tuple[float, _Point]:
    """To one convex shape. The work ends early once the distance is known to be over `to_beat`."""
    highest, normal = -1e9, (0.0, 0.0, 0.0)
    for face in range(first, last):
        height = _dot(_point(planes[face]), point) - planes[face, 3]
        if height > highest:
            highest, normal = height, _point(planes[face])
    if highest <= 1e-9 or highest >= to_beat:
        return highest, normal
    least, offset = 1e9, normal
    for face in range(first, last):
        if _dot(_point(planes[face]), point) <= planes[face, 3]:
            continue
        over_face = True
        for corner in range(3):
            start = _point(triangles[face, corner])
            edge, lever = _minus(_point(triangles[face, (corner + 1) % 3]), start), _minus(point, start)
            over_face &= _dot(_cross(edge, lever), _point(planes[face])) >= 0
            along = min(max(_dot(edge, lever) / (_dot(edge, edge) + 1e-30), 0.0), 1.0)
            gap = _minus(lever, _scaled(edge, along))
            if _dot(gap, gap) < least:
                least, offset = _dot(gap, gap), gap
        if over_face:
            return highest, normal
    return least**0.5, _scaled(offset, least**-0.5)


@njit(cache=True, inline="always")
def _point(values: np.ndarray) -> _Point:
    return values[0], values[1], values[2]


@njit(cache=True, inline="always")
def _affine(row: np.ndarray, point: _Point) -> float:
    return _dot(_point(row), point) + row[3]


@njit(cache=True, inline="always")
def _dot(a: _Point, b: _Point) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@njit(cache=True, inline="always")
def _minus(a: _Point, b: _Point) -> _Point:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@njit(cache=True, inline="always")
def _scaled(a: _Point, factor: float) -> _Point:
    return a[0] * factor, a[1] * factor, a[2] * factor


@njit(cache=True, inline="always")
def _cross(a: _Point, b: _Point) -> _Point:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
