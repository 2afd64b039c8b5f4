"""From a PyTorch module to an ONNX graph."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from typing import Any

import onnx
import torch
from torch import Tensor, nn

OPSET = 20  # the first with GELU. ONNX Runtime has had it since 1.17.


def trace(
    module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], shapes: Any = None
) -> onnx.ModelProto:
    """Return the graph of `module` for `inputs`, whose sizes are fixed but for those in `shapes`.

    While it traces, PyTorch patches `nn.Module` for every thread. No other may be using one.
    """
    with quiet(), torch.no_grad():
        exported = torch.export.export(module.eval(), tuple(inputs.values()), dynamic_shapes=shapes)
        program = torch.onnx.export(
            exported,
            input_names=list(inputs),
            output_names=list(outputs),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph  # its notes are stack traces, which name this machine's folders
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info):
        del part.metadata_props[:]
    return model


@contextmanager
def quiet() -> Iterator[None]:
    """Hide the converters' advice, which is meant for those who wrote the network."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(before)
