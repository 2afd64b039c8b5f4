"""One file of tensors and JSON: the container of models and detectors. It holds no pickle."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ood_engine.errors import UserError
from ood_engine.files import atomic

FORMAT_VERSION = 1
_DIGEST_BYTES = 16
_KEY = "ood_lens"

Tensors = dict[str, Tensor]


def write(path: Path, kind: str, description: dict[str, Any], tensors: Tensors) -> None:
    header = json.dumps({"kind": kind, "format_version": FORMAT_VERSION, **description})
    # Copies, because safetensors refuses tensors that share memory.
    own = {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(own, {_KEY: header}))


def describe(path: Path) -> dict[str, Any] | None:
    """The JSON half of a bundle, or None for any other file."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = (file.metadata() or {}).get(_KEY)
    except safetensors.SafetensorError:
        return None
    return json.loads(header) if header else None


def read(path: Path, *kinds: str) -> tuple[dict[str, Any], Tensors]:
    if not path.is_file():
        raise UserError(f"There is no {kinds[0]} file at {path}.")
    description = describe(path)
    if description is None or description["kind"] not in kinds:
        raise UserError(f"{path.name} is not an OOD Lens {kinds[0]} file, or it is damaged.")
    if description["format_version"] > FORMAT_VERSION:
        raise UserError(f"{path.name} was saved by a newer OOD Lens. Upgrade to open it.")
    # Read whole: mapped tensors would change if the file were overwritten in place.
    return description, safetensors.torch.load(path.read_bytes())


def pack_digests(digests: Iterable[str]) -> Tensor:
    return torch.from_numpy(np.frombuffer(bytearray.fromhex("".join(sorted(digests))), np.uint8))


def unpack_digests(packed: Tensor) -> frozenset[str]:
    return frozenset(packed.numpy().tobytes().hex(" ", _DIGEST_BYTES).split())


def nest(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def unnest(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    start = f"{prefix}."
    return {n.removeprefix(start): t for n, t in tensors.items() if n.startswith(start)}
