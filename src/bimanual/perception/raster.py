"""Numba kernels of the depth tracker: draw the mesh as a camera would see it, and compare that with a depth image."""

import numpy as np
from numba import njit

AGREE, THROUGH, DRAWN = 0, 1, 2
"""Pixel counts, for each part: the image shows the mesh; it shows something behind it; the mesh is drawn."""

_NEAR_M = 0.05
_GRAZING = 0.25
"""A time-of-flight camera returns little from a surface whose cosine to the ray is under this."""
_STEP_M = 0.02
"""A change of depth between neighbours that makes an outline."""
_RIM = 3
"""Pixels left empty at the image's border, so that neighbours need no bounds check."""


@njit(cache=True, fastmath=True)
def draw(
    points: np.ndarray, triangles: np.ndarray, k: np.ndarray, inverse: np.ndarray, ids: np.ndarray, planes: np.ndarray
) -> tuple[int, int, int, int]:
    """Fill `inverse` (1 / depth, 0 where empty), `ids` and `planes` (normal, offset). Returns the bounds drawn."""
    height, width = inverse.shape
    fx, fy, cx, cy = k
    z = np.maximum(points[:, 2], _NEAR_M)
    us, vs = points[:, 0] / z * fx + cx, points[:, 1] / z * fy + cy
    left, right = max(_RIM, int(us.min())), min(width - _RIM, int(us.max()) + 1)
    top, bottom = max(_RIM, int(vs.min())), min(height - _RIM, int(vs.max()) + 1)
    if points[:, 2].min() < _NEAR_M or left >= right or top >= bottom:
        return 0, 0, 0, 0
    inverse[top - _RIM : bottom + _RIM, left - _RIM : right + _RIM] = 0
    for index in range(len(triangles)):
        a, b, c = triangles[index]
        px, py, pz = points[a]
        ex, ey, ez = points[b, 0] - px, points[b, 1] - py, points[b, 2] - pz
        gx, gy, gz = points[c, 0] - px, points[c, 1] - py, points[c, 2] - pz
        nx, ny, nz = ey * gz - ez * gy, ez * gx - ex * gz, ex * gy - ey * gx
        offset = nx * px + ny * py + nz * pz
        if offset >= -1e-14:
            continue
        length = np.sqrt(nx * nx + ny * ny + nz * nz)
        planes[index] = nx / length, ny / length, nz / length, offset / length
        slope = nx / (fx * offset)
        first, last = min(vs[a], vs[b], vs[c]), max(vs[a], vs[b], vs[c])
        for v in range(max(top, int(np.ceil(first))), min(bottom, int(np.floor(last)) + 1)):
            low, high = 1e9, -1e9
            for i, j in ((a, b), (b, c), (c, a)):
                if (vs[i] - v) * (vs[j] - v) <= 0 and vs[i] != vs[j]:
                    crossing = us[i] + (us[j] - us[i]) * (v - vs[i]) / (vs[j] - vs[i])
                    low, high = min(low, crossing), max(high, crossing)
            base = (ny * (v - cy) / fy + nz) / offset - slope * cx
            for u in range(max(left, int(np.ceil(low))), min(right, int(np.floor(high)) + 1)):
                value = base + slope * u
                if value > inverse[v, u]:
                    inverse[v, u], ids[v, u] = value, index
    return left, right, top, bottom


@njit(cache=True, fastmath=True, inline="always")
def _add(
    system: np.ndarray,
    row: np.ndarray,
    point: tuple[float, float, float],
    normal: tuple[float, float, float],
    residual: float,
    gate: float,
    frame: np.ndarray,
    on_top: int,
) -> None:
    """One Tukey-weighted equation: moving `point` along `normal` by `residual`."""
    weight = (1 - (residual / gate) ** 2) ** 2
    nx, ny, nz = normal
    x, y, z = point[0] - frame[0, 0], point[1] - frame[0, 1], point[2] - frame[0, 2]
    row[0], row[1], row[2] = normal
    row[3], row[4], row[5] = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
    x, y, z = point[0] - frame[1, 0], point[1] - frame[1, 1], point[2] - frame[1, 2]
    swing = frame[2, 0] * (y * nz - z * ny) + frame[2, 1] * (z * nx - x * nz) + frame[2, 2] * (x * ny - y * nx)
    row[6], row[7] = swing * on_top, residual
    for i in range(7):
        for j in range(8):
            system[i, j] += weight * row[i] * row[j]


@njit(cache=True, fastmath=True)
def _outline_offset(
    depth: np.ndarray, k: np.ndarray, plane: np.ndarray, z: float, u: int, v: int, du: int, dv: int, gate: float
) -> float:
    """How many pixels along (du, dv) the image's outline lies past the drawn one, or 1e9 where a hand hides it."""
    fx, fy, cx, cy = k
    reach, last_on = int(gate * fx / z) + 2, -1000
    for step in range(-reach, reach + 1):
        x, y = u + step * du, v + step * dv
        if not (0 <= y < depth.shape[0] and 0 <= x < depth.shape[1]) or depth[y, x] == 0:
            continue
        facing = plane[0] * (x - cx) / fx + plane[1] * (y - cy) / fy + plane[2]
        above = depth[y, x] * facing - plane[3]
        if abs(above) < gate:
            last_on = step
        elif above < 0 and depth[y, x] > z + _STEP_M and step - last_on <= 3:
            return (last_on + step - 1) / 2
        else:
            last_on = -1000
    return 1e9


@njit(cache=True, fastmath=True)
def compare(
    depth: np.ndarray,
    k: np.ndarray,
    inverse: np.ndarray,
    ids: np.ndarray,
    planes: np.ndarray,
    bounds: tuple[int, int, int, int],
    first_top: int,
    frame: np.ndarray,
    gate: float,
    stride: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Normal equations (7 x 8) for a shift, a turn and a hinge swing, and the pixel counts.

    `frame` holds the point turned about, a point on the hinge, and its axis. Surfaces give point-to-plane equations.
    Outlines give the rest: a flat face says nothing about sliding along it.
    """
    fx, fy, cx, cy = k
    left, right, top, bottom = bounds
    system, counts, row = np.zeros((7, 8)), np.zeros((3, 2)), np.zeros(8)
    for v in range(top, bottom):
        for u in range(left, right):
            on_row, on_column = v % stride == 0, u % stride == 0
            if inverse[v, u] == 0 or not (on_row or on_column):
                continue
            index, z, x, y = ids[v, u], 1 / inverse[v, u], (u - cx) / fx, (v - cy) / fy
            nx, ny, nz, offset = planes[index]
            facing = offset / z
            if -facing < _GRAZING:
                continue
            point, part = (x * z, y * z, z), int(index >= first_top)
            if on_row and on_column:
                counts[DRAWN, part] += 1
                above = (depth[v, u] - z) * facing
                if depth[v, u] > 0 and abs(above) < gate:
                    counts[AGREE, part] += 1
                    _add(system, row, point, (nx, ny, nz), above, gate, frame, part)
                elif depth[v, u] > 0 and above < 0:
                    counts[THROUGH, part] += 1
            behind = 1 / (z + _STEP_M)
            for du, dv in ((1, 0), (-1, 0), (0, 1), (0, -1)):
                if inverse[v + dv, u + du] > behind or not (on_row if du else on_column):
                    continue
                out_u = out_v = 0.0
                for j in range(-2, 3):
                    for i in range(-2, 3):
                        if inverse[v + j, u + i] <= behind:
                            out_u, out_v = out_u + i, out_v + j
                length = np.sqrt(out_u * out_u + out_v * out_v) + 1e-9
                out_u, out_v = out_u / length, out_v / length
                along = out_u * du + out_v * dv
                if along < 0.7:
                    continue
                residual = _outline_offset(depth, k, planes[index], z, u, v, du, dv, gate) * along * z / fx
                if abs(residual) < 1.5 * gate:
                    normal = (out_u, out_v, -(out_u * x + out_v * y))
                    _add(system, row, point, normal, residual, 1.5 * gate, frame, part)
    return system, counts


@njit(cache=True)
def _rotation(rotvec: np.ndarray) -> np.ndarray:
    angle = np.sqrt((rotvec * rotvec).sum()) + 1e-12
    x, y, z = rotvec / angle
    skew = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + np.sin(angle) * skew + (1 - np.cos(angle)) * (skew @ skew)


@njit(cache=True)
def refine(
    depth: np.ndarray,
    k: np.ndarray,
    mesh: tuple[np.ndarray, np.ndarray, int, int],
    hinge: np.ndarray,
    pose: np.ndarray,
    angle: float,
    schedule: np.ndarray,
    inverse: np.ndarray,
    ids: np.ndarray,
) -> tuple[np.ndarray, float, np.ndarray, float]:
    """One Gauss-Newton step on the pose and the hinge angle together for each (gate, stride) of `schedule`.

    `mesh` is vertices at an angle of 0, triangles, and the top part's first vertex and first triangle.
    `hinge` is a point on the axis, the axis, and the two limits. `pose` is `camera_from_object`, 4 x 4.
    Returns the pose, the angle, the pixel counts, and how many metres of residual (root sum of squares) a radian of
    the hinge is worth once the pose has absorbed what it can.
    """
    vertices, triangles, top_vertex, top_triangle = mesh
    rotation, position = pose[:3, :3].copy(), pose[:3, 3].copy()
    pivot, axis = hinge[:3].copy(), hinge[3:6].copy()
    planes, counts, frame = np.zeros((len(triangles), 4)), np.zeros((3, 2)), np.zeros((3, 3))
    # Worth about two pixels each: enough to keep still whatever the image does not show.
    damping = np.diag(np.array([2.0, 2.0, 2.0, 0.02, 0.02, 0.02, 0.02]))
    matrix = damping
    for gate, stride in schedule:
        points = vertices.copy()
        points[top_vertex:] = (vertices[top_vertex:] - pivot) @ _rotation(axis * angle).T + pivot
        points = points @ rotation.T + position
        frame[0], frame[1], frame[2] = points.sum(0) / len(points), rotation @ pivot + position, rotation @ axis
        bounds = draw(points, triangles, k, inverse, ids, planes)
        system, counts = compare(depth, k, inverse, ids, planes, bounds, top_triangle, frame, gate, int(stride))
        matrix, vector = system[:, :7] + damping, system[:, 7].copy()
        step = np.linalg.solve(matrix, vector)
        if not hinge[6] <= angle + step[6] <= hinge[7]:  # the hinge stops at its limit and the pose takes the rest
            step[6] = min(max(angle + step[6], hinge[6]), hinge[7]) - angle
            step[:6] = np.linalg.solve(matrix[:6, :6].copy(), vector[:6] - matrix[:6, 6] * step[6])
        turn = _rotation(step[3:6])
        rotation, position, angle = turn @ rotation, turn @ (position - frame[0]) + frame[0] + step[:3], angle + step[6]
    result = np.eye(4)
    result[:3, :3], result[:3, 3] = rotation, position
    return result, angle, counts, 1 / np.sqrt(np.linalg.inv(matrix)[6, 6])
