"""Draws a mesh as a camera would see it."""

import numpy as np
from numba import njit

_NEAR_M = 0.05


@njit(cache=True, fastmath=True, error_model="numpy")
def draw(
    vertices: np.ndarray,
    faces: np.ndarray,
    normals: np.ndarray,
    first_top: int,
    poses: np.ndarray,
    k: np.ndarray,
    height: int,
    width: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Vertices from `first_top` on are placed by the second of the two 4 x 4 `poses`.

    Returns each pixel's inverse depth, or 0; its face; each vertex as x, y, z, u, v; and a row for each face, which
    is all zeros if the face is turned away. A row is the plane's normal and offset, then a 3 x 3 matrix that takes a
    ray to the direction of the smooth normal where it meets the face.
    """
    fx, fy, cx, cy = k[0], k[1], k[2], k[3]
    inverse, ids = np.zeros((height, width), np.float32), np.zeros((height, width), np.int32)
    points, planes = np.zeros((len(vertices), 5)), np.zeros((len(faces), 13))
    for index in range(len(vertices)):
        part, x, y, z = int(index >= first_top), vertices[index, 0], vertices[index, 1], vertices[index, 2]
        for i in range(3):
            points[index, i] = poses[part, i, 0] * x + poses[part, i, 1] * y + poses[part, i, 2] * z + poses[part, i, 3]
        if points[index, 2] < _NEAR_M:
            return inverse, ids, points, planes
        points[index, 3] = points[index, 0] / points[index, 2] * fx + cx
        points[index, 4] = points[index, 1] / points[index, 2] * fy + cy
    for index in range(len(faces)):
        a, b, c = faces[index, 0], faces[index, 1], faces[index, 2]
        ax, ay, az = _cross(points, b, c)
        bx, by, bz = _cross(points, c, a)
        gx, gy, gz = _cross(points, a, b)
        nx, ny, nz = ax + bx + gx, ay + by + gy, az + bz + gz
        offset = ax * points[a, 0] + ay * points[a, 1] + az * points[a, 2]
        if offset >= -1e-14:
            continue
        scale, part = 1 / np.sqrt(nx * nx + ny * ny + nz * nz), int(a >= first_top)
        planes[index, 0], planes[index, 1], planes[index, 2] = nx * scale, ny * scale, nz * scale
        planes[index, 3] = offset * scale
        # A ray's barycentric weights are its dot products with the three cross products, but for one negative factor.
        for corner, (x, y, z) in enumerate(((ax, ay, az), (bx, by, bz), (gx, gy, gz))):
            for i in range(3):
                turned = 0.0
                for j in range(3):
                    turned -= poses[part, i, j] * normals[index, corner, j] * scale
                planes[index, 4 + 3 * i] += turned * x
                planes[index, 5 + 3 * i] += turned * y
                planes[index, 6 + 3 * i] += turned * z
        first, last = min(points[a, 4], points[b, 4], points[c, 4]), max(points[a, 4], points[b, 4], points[c, 4])
        slope = nx / (fx * offset)
        for v in range(max(0, int(np.ceil(first))), min(height, int(np.floor(last)) + 1)):
            low, high = 1e9, -1e9
            for i, j in ((a, b), (b, c), (c, a)):
                before, after = points[i, 4] - v, points[j, 4] - v
                if before * after <= 0 and before != after:
                    crossing = points[i, 3] + (points[j, 3] - points[i, 3]) * before / (before - after)
                    low, high = min(low, crossing), max(high, crossing)
            base = (ny * (v - cy) / fy + nz) / offset - slope * cx
            for u in range(max(0, int(np.ceil(low))), min(width, int(np.floor(high)) + 1)):
                value = base + slope * u
                if value > inverse[v, u]:
                    inverse[v, u], ids[v, u] = value, index
    return inverse, ids, points, planes


@njit(cache=True, fastmath=True)
def _cross(points: np.ndarray, a: int, b: int) -> tuple[float, float, float]:
    ax, ay, az, bx, by, bz = points[a, 0], points[a, 1], points[a, 2], points[b, 0], points[b, 1], points[b, 2]
    return ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
