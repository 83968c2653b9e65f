"""Worlds as torch tensors. On a GPU a whole step, resets included, is recorded once and replayed as CUDA graphs."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, cast

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

from bimanual.arrays import Array, like
from bimanual.sim_bridge.device import Device, Draws, Rows, Step


class _MaskedRows(Rows):
    """Work is done for every world and kept for some, since a graph cannot change its shapes."""

    def __init__(self, mask: torch.Tensor) -> None:
        self._mask, self.count = mask, len(mask)

    def of(self, array: Array) -> Array:
        return array

    def put(self, array: Array, values: Array | float) -> None:
        array.copy_(torch.where(self._mask.reshape(-1, *[1] * (array.ndim - 1)), like(values, array), array))


class _Draws:
    """From torch's default generator, which a graph advances at each replay."""

    def __init__(self, device: torch.device) -> None:
        self._device = device

    def uniform(self, low: float, high: float, size: int | tuple[int, ...], /) -> torch.Tensor:
        return torch.empty(size, device=self._device).uniform_(low, high)

    def normal(self, loc: float, scale: float, size: int | tuple[int, ...], /) -> torch.Tensor:
        return torch.empty(size, device=self._device).normal_(loc, scale)


class _Recording:
    """Torch's graphs, with Warp's between them.

    One graph for both would not do: Warp's solver loop suspends the capture, which torch's allocator cannot follow.
    """

    def __init__(self) -> None:
        self.pieces: list[Callable[[], None]] = []
        self._pool, self._open = torch.cuda.graph_pool_handle(), ExitStack()

    def begin(self) -> None:
        graph = torch.cuda.CUDAGraph()
        # Other threads, such as the one that watches over torchrun's collectives, may call CUDA meanwhile.
        self._open.enter_context(torch.cuda.graph(graph, self._pool, capture_error_mode="thread_local"))
        self.pieces.append(graph.replay)

    def end(self) -> None:
        self._open.close()


class TorchDevice(Device):
    def __init__(self, name: str) -> None:
        self.torch = torch.device(name)
        self._recording: _Recording | None = None

    @property
    def records(self) -> bool:
        return self.torch.type == "cuda"

    def array(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32 if values.dtype.kind == "f" else None, device=self.torch)

    def numpy(self, array: torch.Tensor) -> np.ndarray:
        return array.cpu().numpy()

    def rows(self, mask: torch.Tensor) -> Rows:
        return _MaskedRows(mask)

    def draws(self, rng: np.random.Generator) -> Draws:
        torch.manual_seed(int(rng.integers(2**31)))
        return _Draws(self.torch)

    def launch(self, physics: Callable[[], None]) -> None:
        """Run another library's kernels on our tensors, or give them their place in the step being recorded."""
        if self._recording is None:
            physics()
        else:
            self._recording.end()
            self._recording.pieces.append(physics)
            self._recording.begin()

    def captured(self, step: Step) -> Step:
        if not self.records:
            return step
        inputs: Any = None
        outputs: Any = None
        pieces: list[Callable[[], None]] = []

        def replay(*arguments: Any) -> Any:
            nonlocal inputs, outputs, pieces
            if inputs is None:  # a plain call first, which puts the constants on the device
                inputs = tree_map(torch.clone, arguments)
                return step(*arguments)
            for fixed, given in zip(tree_leaves(inputs), tree_leaves(arguments), strict=True):
                fixed.copy_(given)
            if not pieces:
                outputs, pieces = self._record(lambda: step(*inputs))
            for piece in pieces:
                piece()
            return tree_map(lambda output: None if output is None else output.clone(), outputs)

        return cast(Step, replay)

    def _record(self, step: Callable[[], Any]) -> tuple[Any, list[Callable[[], None]]]:
        self._recording = recording = _Recording()
        recording.begin()
        try:
            return step(), recording.pieces
        finally:
            recording.end()
            self._recording = None
