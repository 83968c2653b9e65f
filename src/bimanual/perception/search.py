"""Brings the model from far off to where `alignment.refine` can take over."""

import numpy as np
from numba import njit

from bimanual.perception import alignment
from bimanual.perception.alignment import Placed
from bimanual.perception.model import Model

_POINTS = 150
_LAST_REACH_M, _ROUNDS = 0.02, 10
_DAMPING = 1.0
"""In points."""


def thinned(cloud: np.ndarray) -> np.ndarray:
    """As many points as `approach` needs."""
    return cloud[np.linspace(0, len(cloud), min(len(cloud), _POINTS), endpoint=False).astype(int)].astype(np.float32)


def approach(model: Model, cloud: np.ndarray, start: Placed, reach: float) -> Placed:
    """Closest-point steps towards those points of `cloud` that are within a shrinking `reach` of the model."""
    placed, damping = start, np.diag(_DAMPING * model.levers**2)
    for index in range(_ROUNDS):
        pairs = _nearest(cloud, model.samples, placed.poses, reach * (_LAST_REACH_M / reach) ** (index / (_ROUNDS - 1)))
        system = alignment.equations(pairs, placed.poses, model.hinge)
        if index < 2:  # from far off, a turn would only swing the nearest corner towards the points
            system[3:], system[:, 3:7] = 0.0, 0.0
        if index < _ROUNDS // 2:  # and a light top part would swing aside in place of pulling the rest along
            system[6], system[:, 6] = 0.0, 0.0
        placed = alignment.advance(model, placed, system[:, :7] + damping, system[:, 7])[0]
    return placed


@njit(cache=True, fastmath=True, error_model="numpy")
def _nearest(cloud: np.ndarray, samples: np.ndarray, poses: np.ndarray, reach: float) -> np.ndarray:
    """Pairs each point of `cloud` with the nearest of the model's samples that face the camera. It needs no overlap."""
    placed, sources, count = np.zeros((6, len(samples)), np.float32), np.zeros(len(samples), np.int64), 0
    for index in range(len(samples)):
        part, facing = int(samples[index, 7]), 0.0
        for i in range(3):
            at, way = poses[part, i, 3], 0.0
            for j in range(3):
                at, way = at + poses[part, i, j] * samples[index, j], way + poses[part, i, j] * samples[index, 3 + j]
            placed[i, count], placed[3 + i, count], facing = at, way, facing + at * way
        sources[count] = index
        count += facing < 0
    pairs = np.zeros((2 * len(cloud), 9), np.float32)
    for index in range(len(cloud) if count else 0):
        x, y, z, best, least = cloud[index, 0], cloud[index, 1], cloud[index, 2], 0, np.float32(1e9)
        for other in range(count):
            square = (x - placed[0, other]) ** 2 + (y - placed[1, other]) ** 2 + (z - placed[2, other]) ** 2
            if square < least:
                best, least = other, square
        spacing, part, above = samples[sources[best], 6], samples[sources[best], 7], 0.0
        on, off = 2 * index, 2 * index + 1
        for i in range(3):
            above += (cloud[index, i] - placed[i, best]) * placed[3 + i, best]
        aside = np.sqrt(max(float(least) - above * above, 1e-12))
        # Samples are sparse, so a point lies beside the face only by what exceeds their spacing.
        beyond = max(0.0, aside - 0.7 * spacing)
        weight = max(0.0, 1 - (above * above + beyond * beyond) / reach**2) ** 2
        for i in range(3):
            pairs[on, i], pairs[off, i], pairs[on, 3 + i] = placed[i, best], placed[i, best], placed[3 + i, best]
            pairs[off, 3 + i] = (cloud[index, i] - placed[i, best] - above * placed[3 + i, best]) / aside
        pairs[on, 6], pairs[on, 7], pairs[on, 8] = above, weight, part
        pairs[off, 6], pairs[off, 7], pairs[off, 8] = beyond, weight * (beyond > 0), part
    return pairs
