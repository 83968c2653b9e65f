"""Gauss-Newton steps on a pose and a hinge angle together.

A motion is seven values in the camera's axes: a shift, a turn about the model's origin, and a swing of the hinge.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from bimanual.perception import matching, raster
from bimanual.perception.model import Model

FOLLOW = (0.012, 0.007, 0.006, 0.006, 0.006, 0.006)
"""A gate for each step at most. The last is under a finger's thickness and a blade's."""
_GATE_IN_NOISE = 3.5
"""With a noisier camera or a rougher mesh, the gate stays this many times wider than the residuals."""
_SETTLED_M = 0.0015
_PRIOR = (matching.NOISE_M / np.array([0.01] * 3 + [0.08] * 3 + [0.04])) ** 2
"""Holds whatever the image does not show."""


class View(NamedTuple):
    """Part of a depth image in metres, and the fx, fy, cx and cy that go with that part."""

    depth: np.ndarray
    k: np.ndarray
    floor: np.ndarray | None = None
    """The plane that the object may stand on, as what takes (x, y, z, 1) to a height."""

    def points(self) -> np.ndarray:
        """Of the pixels that have a depth, row by row."""
        v, u = np.nonzero(self.depth > 0)
        z, (fx, fy, cx, cy) = self.depth[v, u], self.k
        return np.column_stack([(u - cx) / fx * z, (v - cy) / fy * z, z])


class Placed(NamedTuple):
    poses: np.ndarray
    """(2, 4, 4): what takes each part's share of the model to the camera's frame."""
    angle: float


class Match(NamedTuple):
    placed: Placed
    counts: np.ndarray
    """As `matching` lists them."""
    information: np.ndarray
    """The inverse covariance of a motion, from this image alone and if its pixels' errors were independent."""


def place(model: Model, pose: np.ndarray, angle: float) -> Placed:
    """`pose` is `camera_from_object`, 4 x 4."""
    return Placed(_moved(pose, np.zeros(7), angle, model.hinge), angle)


def swung(model: Model, part: int, pose: np.ndarray, angle: float) -> Placed:
    """With one `part` at `pose`, and the other where the hinge then puts it."""
    return place(model, pose @ np.linalg.inv(place(model, np.eye(4), angle).poses[part]), angle)


def drawn(model: Model, view: View, placed: Placed) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    mesh = model.vertices, model.faces, model.normals, model.first_top_vertex
    return raster.draw(*mesh, placed.poses, view.k, *view.depth.shape)


def compare(model: Model, view: View, placed: Placed, gate: float) -> tuple[np.ndarray, np.ndarray, float]:
    """The normal equations (7 x 8), the counts, and the residuals' root mean square."""
    inverse, ids, points, planes = drawn(model, view, placed)
    picture = view.depth, view.k, inverse, ids, planes, model.first_top_face, gate
    pairs, counts, noise = matching.surfaces(*picture)
    outlines = matching.outlines(*picture, points, model.edges, counts)
    return equations(pairs, placed.poses, model.hinge) + equations(outlines, placed.poses, model.hinge), counts, noise


def refine(
    model: Model, view: View, start: Placed, gates: tuple[float, ...] = FOLLOW, prior: Placed | None = None
) -> Match:
    """The nearest fit to `start`. In the directions that the image does not show, it goes to `prior`, or stays."""
    placed, gate, noise, prior, stiffness = start, gates[0], 0.0, prior or start, np.diag(_PRIOR)
    for least in gates:
        gate = max(least, min(gate, _GATE_IN_NOISE * noise))
        system, counts, noise = compare(model, view, placed, gate)
        pull = _PRIOR * between(placed, prior)
        total = system
        if view.floor is not None:
            touching = matching.contacts(model.vertices[: model.first_top_vertex], placed.poses[0], view.floor)
            total = system + equations(touching, placed.poses, model.hinge)
        placed, step = advance(model, placed, total[:, :7] + stiffness, total[:, 7] + pull)
        if least <= FOLLOW[1] and np.abs(step * model.levers).max() < _SETTLED_M:
            break
    return Match(placed, counts, system[:, :7] / max(noise, matching.NOISE_M) ** 2)


def advance(model: Model, placed: Placed, matrix: np.ndarray, vector: np.ndarray) -> tuple[Placed, np.ndarray]:
    """Solve for a motion and make it. The hinge stops at its limits, and the pose takes up the rest."""
    step = _solved(matrix, np.ascontiguousarray(vector), model.hinge[6] - placed.angle, model.hinge[7] - placed.angle)
    angle = placed.angle + step[6]
    return Placed(_moved(placed.poses[0], step, angle, model.hinge), angle), step


def between(source: Placed, target: Placed) -> np.ndarray:
    """The motion from one to the other. A turn's length is twice the sine of half its angle."""
    return _between(source.poses[0], target.poses[0], target.angle - source.angle)


@njit(cache=True, fastmath=True)
def equations(pairs: np.ndarray, poses: np.ndarray, hinge: np.ndarray) -> np.ndarray:
    # Rows lie along the second axis, so that the sums run on vector instructions.
    rows, line = np.empty((8, len(pairs)), np.float32), np.zeros((2, 3))
    for i in range(3):
        for j in range(3):
            line[0, i] += poses[0, i, j] * hinge[j]
            line[1, i] += poses[0, i, j] * hinge[3 + j]
    ax, ay, az, px, py, pz = line[1, 0], line[1, 1], line[1, 2], line[0, 0], line[0, 1], line[0, 2]
    mx, my, mz = py * az - pz * ay, pz * ax - px * az, px * ay - py * ax
    for row in range(len(pairs)):
        root = np.sqrt(pairs[row, 7])
        x, y, z = pairs[row, 0] - poses[0, 0, 3], pairs[row, 1] - poses[0, 1, 3], pairs[row, 2] - poses[0, 2, 3]
        nx, ny, nz = pairs[row, 3] * root, pairs[row, 4] * root, pairs[row, 5] * root
        tx, ty, tz = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
        swing = (ax * tx + ay * ty + az * tz + mx * nx + my * ny + mz * nz) * pairs[row, 8]
        rows[0, row], rows[1, row], rows[2, row], rows[3, row], rows[4, row], rows[5, row] = nx, ny, nz, tx, ty, tz
        rows[6, row], rows[7, row] = swing, pairs[row, 6] * root
    system = np.zeros((8, 8))
    for i in range(7):
        for j in range(i, 8):
            total = 0.0
            for row in range(len(pairs)):
                total += np.float64(rows[i, row]) * rows[j, row]
            system[i, j] = system[j, i] = total
    return system[:7]


@njit(cache=True, error_model="numpy")
def _solved(matrix: np.ndarray, vector: np.ndarray, low: float, high: float) -> np.ndarray:
    """Elimination ends at the last unknown, so that one can be held to its bounds before the others follow from it."""
    matrix, step = matrix.copy(), vector.copy()
    for i in range(6):
        for j in range(i + 1, 7):
            factor = matrix[j, i] / matrix[i, i]
            step[j] -= factor * step[i]
            for column in range(i, 7):
                matrix[j, column] -= factor * matrix[i, column]
    step[6] = min(max(step[6] / matrix[6, 6], low), high)
    for i in range(5, -1, -1):
        for j in range(i + 1, 7):
            step[i] -= matrix[i, j] * step[j]
        step[i] /= matrix[i, i]
    return step


@njit(cache=True)
def _turn(x: float, y: float, z: float) -> np.ndarray:
    angle = np.sqrt(x * x + y * y + z * z) + 1e-12
    axis, matrix = (x / angle, y / angle, z / angle), np.zeros((3, 3))
    for i in range(3):
        for j in range(3):
            matrix[i, j] += (1 - np.cos(angle)) * axis[i] * axis[j]
        matrix[i, i] += np.cos(angle)
        matrix[(i + 2) % 3, (i + 1) % 3] += np.sin(angle) * axis[i]
        matrix[(i + 1) % 3, (i + 2) % 3] -= np.sin(angle) * axis[i]
    return matrix


@njit(cache=True)
def _moved(pose: np.ndarray, step: np.ndarray, angle: float, hinge: np.ndarray) -> np.ndarray:
    turn, swing = _turn(step[3], step[4], step[5]), _turn(hinge[3] * angle, hinge[4] * angle, hinge[5] * angle)
    poses = np.zeros((2, 4, 4))
    poses[0, 3, 3] = poses[1, 3, 3] = 1.0
    for i in range(3):
        poses[0, i, 3] = poses[1, i, 3] = pose[i, 3] + step[i]
        for j in range(3):
            poses[0, i, j] = turn[i, 0] * pose[0, j] + turn[i, 1] * pose[1, j] + turn[i, 2] * pose[2, j]
        for j in range(3):
            poses[1, i, j] = poses[0, i, 0] * swing[0, j] + poses[0, i, 1] * swing[1, j] + poses[0, i, 2] * swing[2, j]
            poses[1, i, 3] += (poses[0, i, j] - poses[1, i, j]) * hinge[j]
    return poses


@njit(cache=True)
def _between(source: np.ndarray, target: np.ndarray, swing: float) -> np.ndarray:
    motion, trace = np.zeros(7), 1.0
    for i in range(3):
        motion[i], a, b = target[i, 3] - source[i, 3], (i + 1) % 3, (i + 2) % 3
        for j in range(3):
            motion[3 + i] += target[b, j] * source[a, j] - target[a, j] * source[b, j]
            trace += target[i, j] * source[i, j]
    for i in range(3, 6):
        motion[i] /= np.sqrt(max(trace, 1e-12))
    motion[6] = swing
    return motion
