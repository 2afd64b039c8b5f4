"""Turning a graph's products into 8-bit integer ones, without any of the user's images.

So a network has one 8-bit form, and adding images to a reference changes no cached features.
Whether that form is good enough for those images is checked in `models/precision.py`.

Weights get 7 bits. With 8, sums overflow on CPUs without VNNI, which would then score otherwise.
"""

import itertools
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization

from ood_engine.models.graphs.session import Session

_LARGEST_WEIGHT = 64  # ONNX Runtime's, with `reduce_range`
_BETWEEN_CONVOLUTIONS = ["Conv", "Relu", "Clip", "Add", "MaxPool"]


def quantise(model: onnx.ModelProto, examples: Sequence[np.ndarray]) -> bytes:
    """Return `model` in 8 bits. `examples` are inputs that span the range of natural images.

    A transformer takes the range of its activations from each image. Convolutions are only fast
    with fixed ranges, which come from `examples`.
    """
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    sizes: Counter[str] = Counter()
    for node in model.graph.node:
        if node.op_type in ("Conv", "MatMul") and node.input[1] in weights:
            sizes[node.op_type] += int(np.prod(weights[node.input[1]].dims))
    options = {"per_channel": True, "reduce_range": True}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "int8.onnx")
        if sizes["MatMul"] > sizes["Conv"]:
            quantization.quantize_dynamic(
                model, file, ["MatMul"], nodes_to_exclude=_delicate(model), **options
            )
        else:
            _pool_before_relu(model)
            _round_convolutions(model, examples)
            quantization.quantize_static(
                model,
                file,
                _Examples(model.graph.input[0].name, examples),
                op_types_to_quantize=_BETWEEN_CONVOLUTIONS,
                # The first layer is small, and the pixels' finest differences pass through it.
                nodes_to_exclude=[node.name for node in _stem(model)],
                activation_type=quantization.QuantType.QUInt8,
                **options,
            )
        return file.read_bytes()


def _stem(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Return the first convolution, and the ReLU and pooling that directly follow it."""
    nodes = itertools.dropwhile(lambda node: node.op_type != "Conv", model.graph.node)
    first = list(itertools.islice(nodes, 1))
    return first + list(itertools.takewhile(lambda n: n.op_type in ("Relu", "MaxPool"), nodes))


def _pool_before_relu(model: onnx.ModelProto) -> None:
    """Swap the stem's ReLU and max pooling, which changes no result.

    ONNX Runtime would otherwise pool in 8 bits, in a layout that takes 40% of ResNet-18's time.
    """
    stem = _stem(model)
    if [node.op_type for node in stem] != ["Conv", "Relu", "MaxPool"]:
        return
    _, relu, pool = stem
    readers = [node.name for node in model.graph.node if relu.output[0] in node.input]
    if readers == [pool.name] and len(pool.output) == 1:
        relu.op_type, pool.op_type = "MaxPool", "Relu"
        relu.attribute.extend(pool.attribute)
        del pool.attribute[:]
        stale = [value for value in model.graph.value_info if value.name == relu.output[0]]
        for value in stale:
            model.graph.value_info.remove(value)


def _delicate(model: onnx.ModelProto) -> list[str]:
    """Return the products that stay in fp32.

    Those after a GELU have a few very large inputs, and would make half of DINOv2's squared
    error. Those with a single row cost little, and act directly on the features.
    """
    shapes = {value.name: value.type.tensor_type.shape.dim for value in model.graph.value_info}
    activated = {node.output[0] for node in model.graph.node if node.op_type == "Gelu"}

    def has_one_row(name: str) -> bool:
        return all(side.dim_value == 1 for side in shapes.get(name, [])[:-1])

    products = (node for node in model.graph.node if node.op_type == "MatMul")
    return [p.name for p in products if p.input[0] in activated or has_one_row(p.input[0])]


class _Examples(quantization.CalibrationDataReader):
    def __init__(self, name: str, examples: Sequence[np.ndarray]) -> None:
        self._feeds = ({name: example} for example in examples)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def _round_convolutions(model: onnx.ModelProto, examples: Sequence[np.ndarray]) -> None:
    """Round the weights with more care than ONNX Runtime would, which halves a ResNet's error.

    What rounding adds to a channel on average is taken off its bias (Nagel et al., 2019).
    """
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    uses = Counter(name for node in model.graph.node for name in node.input)
    convolutions = [
        node
        for node in model.graph.node
        if node.op_type == "Conv"
        and len(node.input) == 3
        and all(name in stored and uses[name] == 1 for name in node.input[1:])
    ]
    means = _channel_means(model, sorted({node.input[0] for node in convolutions}), examples)
    for node in convolutions:
        weight, bias = (numpy_helper.to_array(stored[name]) for name in node.input[1:])
        exact = weight.reshape(*weight.shape[:2], -1)
        rounded = round_kernels(exact)
        groups = means[node.input[0]].reshape(-1, weight.shape[1])
        mean_inputs = np.repeat(groups, len(weight) // len(groups), axis=0)
        corrected = bias + ((exact - rounded).sum(axis=2) * mean_inputs).sum(axis=1)
        changed = rounded.reshape(weight.shape), corrected
        for name, values in zip(node.input[1:], changed, strict=True):
            stored[name].CopyFrom(numpy_helper.from_array(values.astype(np.float32), name))


def round_kernels(weight: np.ndarray) -> np.ndarray:
    """Round outputs x inputs x taps to 7 bits so that each kernel keeps its sum (Guo et al., 2022).

    Neighbouring pixels are alike, so the sum decides most of a kernel's response.
    """
    step = np.abs(weight).max(axis=(1, 2), keepdims=True).clip(1e-20) / _LARGEST_WEIGHT
    steps = weight / step
    errors = steps - steps.round()
    lacking = errors.sum(axis=2, keepdims=True).round()
    # The taps that were closest to rounding the other way do so.
    rank = (-errors * np.sign(lacking)).argsort(axis=2).argsort(axis=2)
    moved = steps.round() + np.sign(lacking) * (rank < np.abs(lacking))
    return moved.clip(-_LARGEST_WEIGHT, _LARGEST_WEIGHT) * step


def _channel_means(
    model: onnx.ModelProto, names: list[str], examples: Sequence[np.ndarray]
) -> dict[str, np.ndarray]:
    watched = onnx.ModelProto()
    watched.CopyFrom(model)
    watched.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = Session(watched.SerializeToString())
    each = [
        [maps.reshape(*maps.shape[:2], -1).mean(axis=(0, 2)) for maps in session.run(one, names)]
        for one in examples
    ]
    by_name = zip(names, zip(*each, strict=True), strict=True)
    return {name: np.mean(means, axis=0) for name, means in by_name}
