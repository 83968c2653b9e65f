"""Small fits that several calibrations share."""

import numpy as np

from bimanual import geometry


def rms(errors: np.ndarray) -> float:
    """Of the lengths of vectors."""
    return float(np.sqrt((errors**2).sum(-1).mean()))


def gaps(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Between poses, in metres and degrees."""
    turn = geometry.turn(a[..., 3:], b[..., 3:])
    return np.linalg.norm(a[..., :3] - b[..., :3], axis=-1), np.degrees(np.linalg.norm(turn, axis=-1))


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right


def align(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pose that takes points `source` nearest to `target`, and the distances that remain."""
    source, target = source.reshape(-1, 3), target.reshape(-1, 3)
    rotation = nearest_rotation((target - target.mean(0)).T @ (source - source.mean(0)))
    shift = target.mean(0) - rotation @ source.mean(0)
    distances = np.linalg.norm(source @ rotation.T + shift - target, axis=1)
    return np.concatenate([shift, geometry.from_matrix(rotation)]), distances
