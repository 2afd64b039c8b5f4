"""The process that `conversion.Source` starts, with a folder and a precision as arguments."""

import contextlib
import gc
import sys
import traceback
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from ood_engine.models.dead_leaves import dead_leaves
from ood_engine.models.fast import Fast, backbone_of
from ood_engine.models.graphs.conversion import UNCONVERTIBLE, output_names
from ood_engine.models.graphs.quantise import quantise
from ood_engine.models.graphs.session import Session
from ood_engine.models.graphs.tracing import trace
from ood_engine.models.patch_layers import NoPatches, WithPatches, find_layers
from ood_engine.models.preprocessing import Preprocessing, as_batch

_EXAMPLES = 16
_ROUNDING = 1e-3  # of the length of a row


@torch.no_grad()
def convert(network: nn.Module, preprocessing: Preprocessing, precision: str, folder: Path) -> None:
    """Write fp32.onnx into `folder`, and then int8.onnx if that is the `precision`."""
    channels, height, width = preprocessing.input_shape
    pixels = as_batch(dead_leaves(_EXAMPLES, width, height), torch.device("cpu"))[:, :channels]
    examples = preprocessing.normalise(pixels).contiguous()
    example = examples[:1]
    with contextlib.suppress(NoPatches):
        network = WithPatches(network, find_layers(network, example)[0])
    model = trace_network(network, preprocessing)

    graph, expected = model.SerializeToString(), network(example).flatten(1).numpy()
    gap = np.linalg.norm(np.hstack(Session(graph).run(example.numpy())) - expected)
    if not gap <= _ROUNDING * np.linalg.norm(expected):
        raise ValueError("The graph does not compute what the network does.")
    (folder / "fp32.onnx").write_bytes(graph)
    if precision == "int8":
        graph = quantise(model, list(examples[:, None].numpy()))
        Session(graph).run(example.numpy())  # ONNX Runtime lacks some 8-bit operations
        (folder / "int8.onnx").write_bytes(graph)


@torch.no_grad()
def trace_network(
    network: nn.Module, preprocessing: Preprocessing, *, as_written: bool = False
) -> onnx.ModelProto:
    """Return the fp32 graph from the `inputs` of one image to the network's `output_names`."""
    blank, names = torch.zeros(1, *preprocessing.input_shape), output_names(network)
    count = backbone_of(network)(blank).numel() if len(names) > 1 else None
    traced = network if as_written else Fast(network, torch.float32, blank)
    return trace(_Parted(traced, count), {"inputs": blank}, names)


class _Parted(nn.Module):
    """Parts a network's row after its `feature_count` features, if patches follow them."""

    def __init__(self, network: nn.Module, feature_count: int | None) -> None:
        super().__init__()
        self.network, self.count = network, feature_count

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        row = self.network(inputs).flatten(1).float()
        return (row,) if self.count is None else (row[:, : self.count], row[:, self.count :])


def main(folder: Path, precision: str) -> None:
    gc.set_threshold(100_000)  # tracing makes many lasting objects
    try:
        # The parent has just written this pickle, in a folder that only its user can open.
        network, preprocessing = torch.load(folder / "network", weights_only=False)
        convert(network, preprocessing, precision, folder)
    except (MemoryError, OSError):
        raise
    except Exception:  # each network can defeat the exporter in its own way
        traceback.print_exc()
        sys.exit(UNCONVERTIBLE)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
