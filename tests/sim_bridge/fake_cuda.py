"""CUDA graphs without a GPU: a fake that keeps their rules, so that a step which would not replay fails here.

Recording changes no memory and refuses whatever needs the host. A replay repeats the same operations on the same
memory, and runs no Python of the recorded step.
"""

from contextlib import contextmanager

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_NEEDS_THE_HOST = {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh", "_linalg_check_errors", "equal"}


class Graph(TorchDispatchMode):
    replays = 0

    def __init__(self):
        super().__init__()
        self.operations, self.overwritten = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        assert name not in _NEEDS_THE_HOST, f"{name} cannot be captured"
        if name.startswith("index"):
            assert all(getattr(index, "dtype", None) != torch.bool for index in tree_leaves(args[1])), "a mask as index"
        if operation._schema.is_mutable:
            self.overwritten.append((args[0], args[0].clone()))
        results = operation(*args, **kwargs)
        if not operation.is_view:
            self.operations.append((operation, args, kwargs, results))
        return results

    @torch.no_grad()
    def replay(self):
        Graph.replays += 1
        for operation, args, kwargs, results in self.operations:
            for kept, fresh in zip(tree_leaves(results), tree_leaves(operation(*args, **kwargs)), strict=True):
                if kept.data_ptr() != fresh.data_ptr():
                    kept.copy_(fresh)


@contextmanager
def capture(graph, pool, capture_error_mode):
    with torch.random.fork_rng(), graph:
        yield
    for tensor, values in reversed(graph.overwritten):
        tensor.copy_(values)


def install(monkeypatch):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", object)
    monkeypatch.setattr("bimanual.sim_bridge.torch_device.TorchDevice.records", True)
