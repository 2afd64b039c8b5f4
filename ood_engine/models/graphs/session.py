"""Running an ONNX graph on the CPU."""

import functools
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from ood_engine.errors import UserError, one_line

_ONLY_FATAL_MESSAGES = 4  # errors are raised as well, and would be printed twice


class Session:
    """Runs a graph that takes one image.

    Each image has a run and a thread to itself. So its result cannot depend on its batch, and
    the cores never wait for one another.
    """

    def __init__(self, graph: bytes, name: str = "The converted network") -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = _ONLY_FATAL_MESSAGES
        # A stranger's graph could name files to read as its weights. This folder has none.
        with tempfile.TemporaryDirectory() as empty:
            key = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(key, empty)
            try:
                self._session = onnxruntime.InferenceSession(
                    graph, options, ["CPUExecutionProvider"], enable_fallback=False
                )
            except Exception as error:  # ONNX Runtime's errors share no other base
                raise UserError(f"{name} cannot be loaded: {one_line(error)[:200]}") from error
        self._input = self._session.get_inputs()[0].name
        self.outputs = [output.name for output in self._session.get_outputs()]
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run(self, image: np.ndarray, outputs: Sequence[str] | None = None) -> list[Any]:
        """Return the named outputs for one image, by default all of them."""
        return list(self._session.run(outputs, {self._input: image}))

    def run_each(
        self, images: Sequence[np.ndarray], outputs: Sequence[str] | None = None
    ) -> list[list[Any]]:
        """Return `run` of each image, on as many threads as PyTorch is allowed."""
        pool = _pool(torch.get_num_threads(), os.getpid())
        return list(pool.map(lambda image: self.run(image, outputs), images))


@functools.cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """Return a pool for this process: a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(threads, "onnxruntime")
