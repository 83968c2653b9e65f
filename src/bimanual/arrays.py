"""What lets one function run on NumPy arrays and on torch tensors."""

from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device

Array: TypeAlias = Any
"""A NumPy array or a torch tensor. Leading axes are a batch."""

_NAMESPACES: dict[type, Any] = {}


def namespace(array: Array) -> Any:
    """The array API namespace of `array`. Cached by type: the look-up costs more than most operations here."""
    kind = type(array)
    if kind not in _NAMESPACES:
        _NAMESPACES[kind] = array_namespace(array)
    return _NAMESPACES[kind]


def like(value: Any, array: Array) -> Array:
    """`value` with the type, precision and device of `array`."""
    if isinstance(array, np.ndarray):
        return np.asarray(value, dtype=array.dtype)
    return namespace(array).asarray(value, dtype=array.dtype, device=device(array))


def clip(array: Array, low: Any, high: Any) -> Array:
    """Several times quicker than the namespace's own `clip`."""
    xp = namespace(array)
    return xp.minimum(xp.maximum(array, like(low, array)), like(high, array))


def norm(vectors: Array) -> Array:
    """Lengths along the last axis, which is kept."""
    return namespace(vectors).sqrt((vectors * vectors).sum(-1)[..., None])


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
