"""What lets one function run on NumPy arrays and on torch tensors."""

from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device

Array: TypeAlias = Any
"""A NumPy array or a torch tensor. Leading axes are a batch."""

_NAMESPACES: dict[type, Any] = {}
_CONSTANTS: dict[tuple[Any, ...], Array] = {}


def namespace(array: Array) -> Any:
    """The array API namespace of `array`. Cached by type: the look-up costs more than most operations here."""
    kind = type(array)
    if kind not in _NAMESPACES:
        _NAMESPACES[kind] = array_namespace(array)
    return _NAMESPACES[kind]


def like(value: Any, array: Array) -> Array:
    """The constant `value`, or another array, with the type, precision and device of `array`. Never write to it."""
    if isinstance(array, np.ndarray | np.generic):
        return np.asarray(value, dtype=array.dtype)
    place = {"dtype": array.dtype, "device": device(array)}
    if isinstance(value, type(array)) or type(array).__name__ != "Tensor":  # the exporter's stand-ins must not be kept
        return namespace(array).asarray(value, **place)
    # A CUDA graph cannot copy from the host, so each constant is sent once and stays.
    value = np.asarray(value, dtype=float)
    key = value.tobytes(), value.shape, *place.values()
    if key not in _CONSTANTS:
        _CONSTANTS[key] = namespace(array).asarray(value.copy(), **place)
    return _CONSTANTS[key]


def clip(array: Array, low: Any, high: Any) -> Array:
    """Several times quicker than the namespace's own `clip`."""
    xp = namespace(array)
    return xp.minimum(xp.maximum(array, like(low, array)), like(high, array))


def norm(vectors: Array) -> Array:
    """Lengths along the last axis, which is kept."""
    # A product sums a short axis several times quicker than NumPy's `sum`.
    return namespace(vectors).sqrt((vectors * vectors) @ like(np.ones((vectors.shape[-1], 1)), vectors))


def join(*arrays: Array) -> Array:
    """Concatenate along the last axis."""
    return namespace(arrays[0]).concat(arrays, axis=-1)


def flatten(array: Array, axes: int) -> Array:
    """Merge the last `axes` axes into one."""
    size = 1
    for length in array.shape[-axes:]:
        size *= length
    return array.reshape((*array.shape[:-axes], size))


def unflatten(array: Array, *shape: int) -> Array:
    """Split the last axis into `shape`."""
    return array.reshape((*array.shape[:-1], *shape))


def solve_positive(matrix: Array, vector: Array) -> Array:
    """For small positive definite systems, by elimination. Torch's own solver waits for the host, so it cannot be
    part of a CUDA graph."""
    rows = join(matrix, vector[..., None])
    for step, unit in enumerate(like(np.eye(matrix.shape[-1]), matrix)):
        pivot = rows[..., step, :] / rows[..., step, :1]
        rows = rows[..., 1:] - (rows[..., 0] - unit)[..., None] * pivot[..., None, 1:]
    return rows[..., 0]
