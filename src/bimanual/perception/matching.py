"""Pairs a drawn mesh with a depth image, in which 0 is no return and a negative depth is a robot.

A pair is nine values: a point of the mesh, a direction, how far along it the image puts that point, a weight, and the
part. Surfaces give most pairs. Outlines give the rest, since a flat face says nothing about sliding along it.
"""

import numpy as np
from numba import njit

AGREE, THROUGH, OPEN, FOUND, MISSED = range(5)
"""Counts for each part. Pixels: on the mesh; behind it; not hidden by a robot. Outlines: seen; run over."""
NOISE_M = 0.0015
"""Of a pair of weight 1."""

_GRAZING = 0.25
"""A time-of-flight camera returns little from a surface whose cosine to the ray is under this."""
_STEP_SHARE = 0.7
"""Of the gate: the least step in the surface that makes an outline."""
_OUTLINE_NOISE = 0.45
"""In pixels."""
_NO_RETURN = 0.2
"""What a pixel without a depth counts for. An arm that is too near the camera leaves many, as does a black part."""
_SUNK_M, _TOUCH_M, _CONTACT_PIXELS = 0.03, 0.0005, 10.0
"""The floor weighs so little that it moves the object only where the image does not hold it."""
_NONE, _OVERRUN = 1e6, 2e6

_kernel = njit(cache=True, fastmath=True, error_model="numpy")
_Vector = tuple[float, float, float]


@_kernel
def _put(pairs: np.ndarray, row: int, point: _Vector, way: _Vector, residual: float, weight: float, part: int) -> None:
    for i in range(3):
        pairs[row, i], pairs[row, 3 + i] = point[i], way[i]
    pairs[row, 6], pairs[row, 7], pairs[row, 8] = residual, weight, part


@_kernel
def _smooth_normal(planes: np.ndarray, face: int, x: float, y: float) -> _Vector:
    nx = planes[face, 4] * x + planes[face, 5] * y + planes[face, 6]
    ny = planes[face, 7] * x + planes[face, 8] * y + planes[face, 9]
    nz = planes[face, 10] * x + planes[face, 11] * y + planes[face, 12]
    scale = 1 / np.sqrt(nx * nx + ny * ny + nz * nz + 1e-30)
    return nx * scale, ny * scale, nz * scale


@_kernel
def _facing(planes: np.ndarray, face: int, x: float, y: float) -> float:
    return planes[face, 0] * x + planes[face, 1] * y + planes[face, 2]


@_kernel
def surfaces(
    depth: np.ndarray, k: np.ndarray, inverse: np.ndarray, ids: np.ndarray, planes: np.ndarray, top: int, gate: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Point-to-plane pairs with Tukey's weights, the counts, and the root mean square of the residuals.

    `top` is the top part's first face.
    """
    pairs, counts, row, squares, total = np.empty((depth.size, 9), np.float32), np.zeros((2, 5)), 0, 0.0, 1e-9
    across, cx, per_gate = 1 / k[0], k[2], 1 / gate
    for v in range(depth.shape[0]):
        y = (v - k[3]) / k[1]
        for u in range(depth.shape[1]):
            if inverse[v, u] == 0 or depth[v, u] < 0:
                continue
            face, x = ids[v, u], (u - cx) * across
            facing, part = _facing(planes, face, x, y), int(face >= top)
            if facing > -_GRAZING:
                continue
            counts[part, OPEN] += 1.0 if depth[v, u] else _NO_RETURN
            above = depth[v, u] * facing - planes[face, 3]
            if depth[v, u] == 0 or above > gate:
                continue
            counts[part, AGREE if above > -gate else THROUGH] += 1
            if above > -gate:
                z, weight = 1.0 / inverse[v, u], (1 - (above * per_gate) ** 2) ** 2
                _put(pairs, row, (x * z, y * z, z), _smooth_normal(planes, face, x, y), above, weight, part)
                row, squares, total = row + 1, squares + weight * above * above, total + weight
    return pairs[:row], counts, np.sqrt(squares / total)


@_kernel
def _step_along(
    depth: np.ndarray,
    k: np.ndarray,
    inverse: np.ndarray,
    ids: np.ndarray,
    planes: np.ndarray,
    ray: tuple[int, int, int, int],
    reach: int,
    least: float,
) -> float:
    """`ray` is the mesh's last pixel and a step outwards. How many steps from there the surface drops by `least`."""
    u, v, du, dv = ray
    best, last_on, run = _NONE, -1000, 0
    for step in range(-reach, reach + 2):
        x, y = u + step * du, v + step * dv
        if not (0 <= y < depth.shape[0] and 0 <= x < depth.shape[1]) or depth[y, x] == 0:
            continue
        face = ids[y, x] if step < 0 and inverse[y, x] > 0 else ids[v, u]
        above = depth[y, x] * _facing(planes, face, (x - k[2]) / k[0], (y - k[3]) / k[1]) - planes[face, 3]
        if abs(above) < least:
            last_on, run = step, run + (step > 0)
            continue
        if above < 0 and step - last_on <= 3 and abs(last_on + step - 1) < abs(2 * best - 1):
            best = (last_on + step) / 2
        last_on = -1000
    return _OVERRUN if run > reach else best


@_kernel
def outlines(
    depth: np.ndarray,
    k: np.ndarray,
    inverse: np.ndarray,
    ids: np.ndarray,
    planes: np.ndarray,
    top: int,
    gate: float,
    points: np.ndarray,
    edges: np.ndarray,
    counts: np.ndarray,
) -> np.ndarray:
    """A pair wherever a visible outline crosses a row or a column of pixels. It adds to `counts`."""
    pairs, row, least = np.empty((depth.size, 9), np.float32), 0, _STEP_SHARE * gate
    for edge in range(len(edges)):
        a, b, face, other = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
        if (planes[face, 3] < 0) == (planes[other, 3] < 0):
            continue
        face, part = face if planes[face, 3] < 0 else other, int(face >= top)
        # The normal of the plane through the edge and the camera. Its sign is settled by the picture.
        mx = points[a, 1] * points[b, 2] - points[a, 2] * points[b, 1]
        my = points[a, 2] * points[b, 0] - points[a, 0] * points[b, 2]
        mz = points[a, 0] * points[b, 1] - points[a, 1] * points[b, 0]
        upright, scale = int(abs(mx) > abs(my)), 1 / np.sqrt(mx * mx + my * my + mz * mz)
        start, end = points[a, 3 + upright], points[b, 3 + upright]
        lines, length = depth.shape[1 - upright], depth.shape[upright]
        for line in range(max(0, int(np.ceil(min(start, end)))), min(lines, int(np.ceil(max(start, end))))):
            share = (line - start) / (end - start)
            place = points[a, 4 - upright] + share * (points[b, 4 - upright] - points[a, 4 - upright])
            if not 0 <= place < length - 1 or row == len(pairs):
                continue
            low, z = int(place), 1 / ((1 - share) / points[a, 2] + share / points[b, 2])
            u, v, du, dv, sign = (low, line, 1, 0, 1) if upright else (line, low, 0, 1, 1)
            if inverse[v + dv, u + du] > inverse[v, u]:
                u, v, du, dv, sign, low = u + du, v + dv, -du, -dv, -1, low + 1
            x, y = ((place if upright else line) - k[2]) / k[0], ((line if upright else place) - k[3]) / k[1]
            inner, pixel = ids[v, u], z / k[1 - upright]
            facing = _facing(planes, inner, x, y)
            hidden = int(inner >= top) != part or abs(z * facing - planes[inner, 3]) > pixel
            if inverse[v, u] == 0 or facing > -_GRAZING or hidden:
                continue
            if inverse[v + dv, u + du] > 0 and (1 / inverse[v + dv, u + du] - z) * -facing < 1.6 * least:
                continue  # the mesh itself lies close behind
            reach = max(2, int(gate / pixel) + 1)
            steps = _step_along(depth, k, inverse, ids, planes, (u, v, du, dv), reach, least)
            counts[part, MISSED] += steps == _OVERRUN
            if steps >= _NONE:
                continue
            counts[part, FOUND] += 1
            off, way = low + sign * steps - place, (mx * scale, my * scale, mz * scale)
            residual, smooth = off * pixel * way[1 - upright], _smooth_normal(planes, face, x, y)
            alike = smooth[0] * way[0] + smooth[1] * way[1] + smooth[2] * way[2]
            if abs(alike) > 0.97:  # on a round part, the edge of a facet stands for the curve
                way, residual = smooth, residual * np.sign(alike)
            weight = (max(0.0, 1 - (off / (reach + 1)) ** 2) * NOISE_M / (_OUTLINE_NOISE * pixel)) ** 2
            _put(pairs, row, (x * z, y * z, z), way, residual, weight, part)
            row += 1
    return pairs[:row]


@_kernel
def contacts(vertices: np.ndarray, pose: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Pairs that lift sunken vertices to the floor. Nothing else shows a closed laptop's base swinging into a table."""
    pairs, row = np.empty((len(vertices), 9), np.float32), 0
    for index in range(len(vertices)):
        a, b, c = vertices[index, 0], vertices[index, 1], vertices[index, 2]
        x = pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c + pose[0, 3]
        y = pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c + pose[1, 3]
        z = pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c + pose[2, 3]
        height = floor[0] * x + floor[1] * y + floor[2] * z + floor[3]
        if -_SUNK_M < height < _TOUCH_M:
            _put(pairs, row, (x, y, z), (floor[0], floor[1], floor[2]), max(0.0, -height), 0.0, 0)
            row += 1
    pairs[:row, 7] = _CONTACT_PIXELS / max(row, 4)
    return pairs[:row]
