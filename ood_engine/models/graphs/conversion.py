"""Converting a network once, and keeping its graph in the workspace."""

import contextlib
import logging
import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
import xxhash
from torch import nn

from ood_engine.models.architectures import Architecture
from ood_engine.models.patch_layers import WithPatches
from ood_engine.models.preprocessing import Preprocessing
from ood_engine.storage.files import atomic, workspace_root

log = logging.getLogger(__name__)

UNCONVERTIBLE = 3  # the converter's exit status if the fault is the network's
_VERSION = 3  # part of every key: raise it when the graphs change
_LIMIT_BYTES = 2 * 10**9


def output_names(network: nn.Module) -> list[str]:
    """Return the names of the graph's outputs that make up a row of `network`."""
    if isinstance(network, WithPatches):
        return ["features", f"patches of {' and '.join(network.layers.grids)}"]
    return ["features"]


def digest_of(network: nn.Module, settings: str) -> str:
    """Return a digest of a network's weights together with `settings`."""
    hasher = xxhash.xxh3_128(settings.encode())
    for tensor in network.state_dict().values():
        hasher.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data)
    return hasher.hexdigest()


@dataclass(frozen=True)
class Source:
    """A network to convert. Its graph gives the features, and the patches if it has any."""

    architecture: Architecture
    network: nn.Module
    preprocessing: Preprocessing

    def cached(self, precision: str) -> bytes | None:
        """Return what `convert` has kept, or None if it has not run."""
        try:
            return self._file(precision).read_bytes()
        except OSError:
            return None

    def convert(self, precision: str) -> bytes:
        """Return the graph in "fp32" or "int8". It is empty if the network defeats the tools."""
        if (graph := self.cached(precision)) is not None:
            return graph
        log.info("Converting the network for this CPU, which is done once.")
        graphs = self._in_own_process(precision)
        with contextlib.suppress(OSError):  # a full or read-only disk costs only time
            for name, graph in graphs.items():
                with atomic(self._file(name)) as scratch:
                    scratch.write_bytes(graph)
            _drop_oldest()
        return graphs.get(precision, b"")

    def _in_own_process(self, precision: str) -> dict[str, bytes]:
        """Run `converter.py`, since tracing would disturb every thread that uses PyTorch."""
        with tempfile.TemporaryDirectory() as folder:
            try:
                torch.save((self.network, self.preprocessing), Path(folder, "network"))
            except (pickle.PicklingError, AttributeError, RuntimeError):  # a lambda; a full disk
                return {}
            ended = subprocess.run(
                [sys.executable, "-P", "-m", f"{__package__}.converter", folder, precision],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
            if ended.returncode:
                log.info("The network could not be converted to %s.", precision)
                log.debug("%s", ended.stderr.decode(errors="replace"))
            if ended.returncode not in (0, UNCONVERTIBLE):  # killed, say, so try again next time
                return {}
            return {precision: b""} | {f.stem: f.read_bytes() for f in Path(folder).glob("*.onnx")}

    def _file(self, precision: str) -> Path:
        return _folder() / f"{self._key}-{precision}.onnx"

    @cached_property
    def _key(self) -> str:
        given = self.preprocessing
        settings = [_VERSION, self.architecture, given.input_shape, given.mean, given.std]
        return digest_of(self.network, repr(settings))


def _folder() -> Path:
    return workspace_root() / "converted"


def _drop_oldest() -> None:
    used = 0
    for file in sorted(_folder().glob("*.onnx"), key=lambda file: -file.stat().st_mtime):
        if used > _LIMIT_BYTES:
            file.unlink()
        else:
            used += file.stat().st_size
