"""Where a batch of worlds lives. This is the CPU; `torch_device.py` is the same for tensors.

Code that steps worlds is written once for both. It changes its arrays in place, never branches on their values,
and reaches single worlds only through `Rows`, so that a GPU can record it once and replay it.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import numpy as np

from bimanual.arrays import Array

Step = TypeVar("Step", bound=Callable[..., Any])


class Draws(Protocol):
    """The part of NumPy's generator that both devices have."""

    def uniform(self, low: float, high: float, size: int | tuple[int, ...], /) -> Array: ...

    def normal(self, loc: float, scale: float, size: int | tuple[int, ...], /) -> Array: ...


class Rows:
    """The worlds that a mask picks. Values for them have `count` rows, which on a GPU is every world."""

    def __init__(self, mask: Array) -> None:
        self.ids = np.flatnonzero(mask)
        self.count = len(self.ids)

    def of(self, array: Array) -> Array:
        return array[self.ids]

    def put(self, array: Array, values: Array | float) -> None:
        array[self.ids] = values


class Device:
    def array(self, values: np.ndarray) -> Array:
        """A copy on this device, in its precision."""
        return np.array(values)

    def numpy(self, array: Array) -> np.ndarray:
        return array

    def rows(self, mask: Array) -> Rows:
        return Rows(mask)

    def draws(self, rng: np.random.Generator) -> Draws:
        return rng

    def captured(self, step: Step) -> Step:
        """`step`, made quick to repeat. Its arguments and results are arrays, or tuples of them, of fixed shapes."""
        return step

    def zeros(self, *shape: int) -> Array:
        return self.array(np.zeros(shape))

    def everyone(self, count: int) -> Rows:
        return self.rows(self.array(np.ones(count, dtype=bool)))
