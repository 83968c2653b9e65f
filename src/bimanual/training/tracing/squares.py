"""Linear least squares over a path, in which each term joins at most three frames in a row."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import solveh_banded

_DIFFERENCES = ((1,), (-1, 1), (1, -2, 1))


class Squares:
    def __init__(self, frames: int, width: int) -> None:
        self._bands, self._gradient = np.zeros((len(_DIFFERENCES), frames, width, width)), np.zeros((frames, width))

    def add(self, slopes: np.ndarray, misses: np.ndarray, weights: np.ndarray | float, order: int = 0) -> None:
        """`slopes` are of some values in each frame, by that frame's unknowns.

        `misses` are by how much those values, or their differences of this `order` over time, are off.
        """
        count, factors, width = len(misses), _DIFFERENCES[order], slopes.shape[-1]
        squared = np.broadcast_to(np.square(weights), misses.shape).reshape(count, 1, -1)
        slopes = slopes.reshape(len(slopes), -1, width)
        blocks = [factor * slopes[first : first + count] for first, factor in enumerate(factors)]
        weighted = [block.swapaxes(1, 2) * squared for block in blocks]
        for first, block in enumerate(weighted):
            self._gradient[first : first + count] += (block @ misses.reshape(count, -1, 1))[..., 0]
        for first, last in combinations_with_replacement(range(order + 1), 2):
            self._bands[last - first, first : first + count] += weighted[last] @ blocks[first]

    def add_some(self, frames: np.ndarray, slopes: np.ndarray, misses: np.ndarray, weights: np.ndarray) -> None:
        """A row for each of `frames`, which may repeat."""
        for frame in np.unique(frames):
            rows = frames == frame
            weighted = slopes[rows].T * weights[rows] ** 2
            self._bands[0, frame] += weighted @ slopes[rows]
            self._gradient[frame] += weighted @ misses[rows]

    def step(self, damping: np.ndarray) -> np.ndarray:
        """The change of the unknowns that lessens the sum most."""
        bands, frames, width, _ = self._bands.shape
        rows, columns = np.indices((width, width))
        lower = np.zeros((bands * width, frames, width))
        for band in range(bands):
            below = band * width + rows - columns
            kept = below >= 0
            lower[below[kept], :, columns[kept]] = self._bands[band][:, kept].T
        lower[0] += damping
        return -solveh_banded(lower.reshape(bands * width, -1), self._gradient.ravel(), lower=True).reshape(frames, -1)
