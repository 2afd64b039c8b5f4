"""The graph of a detector, in three parts: from the image, the network, and to the verdict.

The last part is traced from the detector's own head and scorer, so no scorer is written twice.
"""

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from ood_engine.detector import Detector
from ood_engine.errors import UserError
from ood_engine.export import resizing
from ood_engine.export.special import WithSeries
from ood_engine.models.graphs.conversion import output_names
from ood_engine.models.graphs.converter import trace_network
from ood_engine.models.graphs.tracing import trace
from ood_engine.models.nudging_encoder import NudgingEncoder
from ood_engine.models.patch_encoder import DistanceEncoder, distance_to
from ood_engine.models.preprocessing import Preprocessing

OUTPUTS = ["score", "p_value", "flagged", "prediction", "heat_map"]
_ANY_SIZE = {0: torch.export.Dim.DYNAMIC, 1: torch.export.Dim.DYNAMIC}


class _FromImage(nn.Module):
    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.preprocessing = preprocessing
        # Looked up and not computed, since in int8 a difference in the last bit would grow.
        self.levels = preprocessing.normalise(torch.arange(256).view(1, 1, 1, 256))[0, :, 0]

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        pixels = resizing.pixels(image, self.preprocessing)
        inputs = self.levels.gather(1, pixels.flatten(1).long())
        return inputs.view(1, *pixels.shape), pixels


class ToVerdict(nn.Module):
    """Gives the `OUTPUTS` for one image from what the network has made of it."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector
        scorer, known = detector.scorer, detector.calibration.scores
        self.level = scorer.outline_level
        self.known = torch.tensor(known, dtype=torch.float64)
        self.threshold = torch.tensor(detector.threshold, dtype=torch.float64)
        # By the number of known scores that lie below an image's.
        self.p_values = torch.tensor(detector.calibration.p_values(np.append(known, np.inf)))

    def forward(self, features: Tensor, *for_heat: Tensor) -> tuple[Tensor, ...]:
        """Return the outputs. `for_heat` are the patches and the image, if there is a heat map."""
        model, scorer, encoder = self.detector.model, self.detector.scorer, self.detector.encoder
        distances, heat = None, []
        if isinstance(encoder, DistanceEncoder):
            patches, image = for_heat
            cells = patches.view(1, *encoder.patches.layers.grid, -1)
            distances = distance_to(encoder.bank, cells)
            heat = [resizing.over_image(distances[0] / self.level, image, encoder.preprocessing)]
        outputs = model.outputs(features, distances)
        with WithSeries():
            score = scorer(outputs)[0]
        p_value = self.p_values.gather(0, (self.known < score).sum(dim=0, keepdim=True))[0]
        return score, p_value, score > self.threshold, outputs.logits.argmax(dim=1)[0], *heat


def graph_of(detector: Detector) -> onnx.ModelProto:
    """Return the graph of a detector on the CPU. Its last output is the network's `pixels`."""
    encoder = detector.encoder.for_images()
    if isinstance(encoder, NudgingEncoder):
        raise UserError(
            f"{detector.scorer.title} needs a backward pass, which an ONNX file cannot do. Save "
            "the detector as it is, or export one with another method."
        )
    encoder = encoder.patches if isinstance(encoder, DistanceEncoder) else encoder
    preprocessing, between = encoder.preprocessing, output_names(encoder.network)
    image = torch.zeros(37, 53, 3, dtype=torch.uint8)
    first = trace(_FromImage(preprocessing), {"image": image}, ["inputs", "pixels"], (_ANY_SIZE,))
    if encoder.precision.graph:
        network = onnx.load_from_string(encoder.precision.graph)
    else:
        is_own = encoder.architecture.library == "custom"
        network = trace_network(encoder.network, preprocessing, as_written=is_own)

    rows = encoder(torch.zeros(1, *preprocessing.input_shape)).numpy()
    found = [torch.tensor(part).flatten(1) for part in encoder.split(rows) if part is not None]
    verdict = ToVerdict(detector)
    inputs = dict(zip(between, found, strict=True))
    shapes = torch.export.ShapesCollection()
    if detector.scorer.uses_patches:
        inputs["image"], shapes[image] = image, _ANY_SIZE
    outputs = OUTPUTS[: len(verdict(*inputs.values()))]  # a real pass also builds what is lazy
    last = trace(verdict, inputs, outputs, shapes)
    return _joined([first, network, last], [*last.graph.output, first.graph.output[1]])


def _joined(parts: list[onnx.ModelProto], outputs: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
    """Chain `parts`, whose inputs and outputs meet by their names."""
    graphs = [
        onnx.compose.add_prefix_graph(
            part.graph, f"{number}/", rename_inputs=False, rename_outputs=False
        )
        for number, part in enumerate(parts)
    ]
    graph = onnx.helper.make_graph(
        [node for each in graphs for node in each.node],
        "ood-lens",
        [
            onnx.helper.make_tensor_value_info(
                "image", onnx.TensorProto.UINT8, ["height", "width", 3]
            )
        ],
        outputs,
        [tensor for each in graphs for tensor in each.initializer],
    )
    for output in graph.output:
        if output.name == "heat_map":
            for side, name in zip(
                output.type.tensor_type.shape.dim, ("height", "width"), strict=True
            ):
                side.dim_param = name
    model = onnx.helper.make_model(
        graph, opset_imports=parts[0].opset_import, ir_version=parts[0].ir_version
    )
    onnxscript.optimizer.remove_unused_nodes(model)  # the patches, if no scorer reads them
    return model
