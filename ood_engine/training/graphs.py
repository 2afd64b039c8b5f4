"""A training step replayed as a CUDA graph, as small kernels take longer to launch than to run."""

from collections.abc import Callable

import torch
from torch import Tensor

# Takes a batch's tensors, updates the weights, and returns the terms of its loss by name.
Step = Callable[..., dict[str, Tensor]]
_EAGER_STEPS = 3  # in which cuDNN picks its algorithms and the optimiser makes its state


class Graphed:
    """Runs `step` a few times as it is, then captures it and replays the capture.

    `step` must keep its shapes, change its state in place and never wait for the GPU.
    """

    def __init__(self, step: Step) -> None:
        self._step = step
        self._calls = 0

    def __call__(self, *batch: Tensor) -> dict[str, Tensor]:
        # Streams and graphs belong to the current GPU, which need not be the one with the data.
        # A capture on another GPU would be empty, and replaying it would train nothing.
        with torch.cuda.device(batch[0].device):
            return self._run(*batch)

    def _run(self, *batch: Tensor) -> dict[str, Tensor]:
        if not self._calls:
            self._stream, self._graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        self._calls += 1
        if self._calls <= _EAGER_STEPS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                terms = self._detached(*batch)
            torch.cuda.current_stream().wait_stream(self._stream)
            return terms
        if self._calls == _EAGER_STEPS + 1:
            self._inputs = [tensor.clone() for tensor in batch]
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._terms = self._detached(*self._inputs)
        for static, tensor in zip(self._inputs, batch, strict=True):
            static.copy_(tensor)
        self._graph.replay()
        return self._terms

    def _detached(self, *batch: Tensor) -> dict[str, Tensor]:
        return {name: term.detach() for name, term in self._step(*batch).items()}
