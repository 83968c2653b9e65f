"""From a torch network to the bytes of an ONNX file."""

import logging
import warnings
from typing import Any

import numpy as np
import torch


def to_onnx(network: torch.nn.Module, example: np.ndarray, takes: str, gives: str) -> bytes:
    """The first axis of `example` is the batch, and is longer than 1."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network.eval(),
            (torch.from_numpy(example).float(),),
            input_names=[takes],
            output_names=[gives],
            dynamic_shapes=({0: "batch"},),
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes a stack trace, with this machine's paths, on everything.
    graph: Any = model.graph
    for entry in (model, graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del entry.metadata_props[:]
    return model.SerializeToString()
