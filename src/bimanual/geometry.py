"""Poses and rotations, batched and branch-free.

A quaternion is `wxyz`. A pose is seven values: a position, then a quaternion.
Products are written as one outer product and one constant matrix, since the cost on small batches is the
number of array operations and not the arithmetic.
"""

import numpy as np

from bimanual.arrays import Array, clip, flatten, join, like, namespace, norm, unflatten

IDENTITY = np.array([0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0])

_LEVI_CIVITA = np.cross(np.eye(3)[:, None], np.eye(3)[None])
_HAMILTON = np.zeros((4, 4, 4))
_HAMILTON[0] = _HAMILTON[:, 0] = np.eye(4)
_HAMILTON[1:, 1:, 0] = -np.eye(3)
_HAMILTON[1:, 1:, 1:] = _LEVI_CIVITA
_CONJUGATE = np.array([1.0, -1.0, -1.0, -1.0])
# A rotation matrix is quadratic in q: column j is the vector part of q e_j q*.
_MATRIX = np.einsum("ajm,mbi,b->abij", _HAMILTON[:, 1:], _HAMILTON[:, :, 1:], _CONJUGATE).reshape(16, 9)
_TINY = 1e-12


def _bilinear(a: Array, b: Array, table: np.ndarray) -> Array:
    outer, table = a[..., :, None] * b[..., None, :], table.reshape(-1, table.shape[-1])
    # One matrix product for the whole batch: NumPy would make one for each index of the leading axes.
    return (outer.reshape((-1, len(table))) @ like(table, a)).reshape((*outer.shape[:-2], table.shape[-1]))


def _length(vectors: Array) -> Array:
    """Safe to divide by. Adding a tiny number would not do: the ONNX optimiser takes it for 0 and drops it."""
    return namespace(vectors).maximum(norm(vectors), like(_TINY, vectors))


def cross(a: Array, b: Array) -> Array:
    return _bilinear(a, b, _LEVI_CIVITA)


def multiply(a: Array, b: Array) -> Array:
    return _bilinear(a, b, _HAMILTON)


def conjugate(wxyz: Array) -> Array:
    return wxyz * like(_CONJUGATE, wxyz)


def to_matrix(wxyz: Array) -> Array:
    return unflatten(_bilinear(wxyz, wxyz, _MATRIX), 3, 3)


def from_matrix(matrix: Array) -> Array:
    """Every row of 4 q q' is a multiple of q; the one with the largest diagonal is the best conditioned."""
    xp = namespace(matrix)
    skewed = unflatten(flatten(matrix, 2) @ like(_MATRIX.T, matrix), 4, 4)
    eye = like(np.eye(4), matrix)
    rows = (skewed + skewed.swapaxes(-1, -2)) / 2 + eye
    best = eye[xp.argmax((rows * eye).sum(-1), axis=-1)]
    wxyz = (best[..., None, :] @ rows)[..., 0, :]
    return wxyz / norm(wxyz)


def rotate(wxyz: Array, vector: Array) -> Array:
    return (to_matrix(wxyz) @ vector[..., None])[..., 0]


def from_rotvec(rotvec: Array) -> Array:
    xp = namespace(rotvec)
    angle = _length(rotvec)
    return join(xp.cos(angle / 2), rotvec * (xp.sin(angle / 2) / angle))


def to_rotvec(wxyz: Array) -> Array:
    """The shortest rotation, the same for q and -q."""
    xp = namespace(wxyz)
    w, sine = wxyz[..., :1], _length(wxyz[..., 1:])
    scale = 2 * xp.atan2(sine, xp.abs(w)) / sine
    return wxyz[..., 1:] * xp.where(w < 0, -scale, scale)


def turn(source: Array, target: Array) -> Array:
    """The rotation vector, in the outer frame, that takes orientation `source` to `target`."""
    return to_rotvec(multiply(target, conjugate(source)))


def from_rpy(rpy: Array) -> Array:
    """Roll about x, then pitch about y, then yaw about z, all fixed axes, as in URDF."""
    steps = from_rotvec(rpy[..., None] * like(np.eye(3), rpy))
    return multiply(steps[..., 2, :], multiply(steps[..., 1, :], steps[..., 0, :]))


def to_rpy(wxyz: np.ndarray) -> np.ndarray:
    """The inverse of `from_rpy`. Roll is solved last, so that it is exact at a pitch of 90 degrees."""
    x, y, z = np.moveaxis(to_matrix(wxyz)[..., 0], -1, 0)
    rpy = np.stack([np.zeros_like(x), np.arctan2(-z, np.hypot(x, y)), np.arctan2(y, x)], axis=-1)
    rpy[..., 0] = to_rotvec(multiply(conjugate(from_rpy(rpy)), wxyz))[..., 0]
    return rpy


def pose_of(position: object, rpy: object = (0.0, 0.0, 0.0)) -> np.ndarray:
    return join(np.asarray(position, dtype=float), from_rpy(np.asarray(rpy, dtype=float)))


def transform(pose: Array, point: Array) -> Array:
    return pose[..., :3] + rotate(pose[..., 3:7], point)


def compose(a: Array, b: Array) -> Array:
    return join(transform(a, b[..., :3]), multiply(a[..., 3:7], b[..., 3:7]))


def invert(pose: Array) -> Array:
    inverse = conjugate(pose[..., 3:7])
    return join(-rotate(inverse, pose[..., :3]), inverse)


def to_homogeneous(pose: np.ndarray) -> np.ndarray:
    matrix = np.zeros((*pose.shape[:-1], 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = to_matrix(pose[..., 3:7]), pose[..., :3], 1.0
    return matrix


def from_homogeneous(matrix: Array) -> Array:
    return join(matrix[..., :3, 3], from_matrix(matrix[..., :3, :3]))


def interpolate(a: Array, b: Array, share: Array) -> Array:
    """Slerp the rotations and blend all else linearly, values after the pose too. `share` ends in an axis of one."""
    blend = a + (b - a) * share
    rotation = multiply(from_rotvec(turn(a[..., 3:7], b[..., 3:7]) * share), a[..., 3:7])
    return join(blend[..., :3], rotation, blend[..., 7:])


def average(poses: np.ndarray) -> np.ndarray:
    """The mean over the first axis, of values after the pose too. Rotations take the chordal mean: q and -q agree."""
    mean = poses.mean(0)
    rotation = np.linalg.eigh(poses[:, 3:7].T @ poses[:, 3:7])[1][:, -1]
    mean[3:7] = rotation if rotation[0] >= 0 else -rotation
    return mean


def to_planar(pose: Array) -> Array:
    """x, y and yaw."""
    forward = to_matrix(pose[..., 3:7])[..., 0]
    return join(pose[..., :2], namespace(pose).atan2(forward[..., 1:2], forward[..., :1]))


def from_planar(x_y_yaw: Array) -> Array:
    flat, upright = like([1.0, 1.0, 0.0], x_y_yaw), like([0.0, 0.0, 1.0], x_y_yaw)
    return join(x_y_yaw * flat, from_rotvec(x_y_yaw * upright))


def smoothstep(share: Array) -> Array:
    """0 to 1 with zero slope at both ends."""
    share = clip(share, 0.0, 1.0)
    return share * share * (3 - 2 * share)
