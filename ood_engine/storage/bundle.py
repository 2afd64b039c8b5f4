"""One file of tensors and JSON: the container of models and detectors. It holds no pickle."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
import xxhash
from torch import Tensor

from ood_engine.errors import UserError
from ood_engine.storage.files import atomic

FORMAT_VERSION = 2
_DIGEST_BYTES = 16
_KEY, _CHECKSUM = "ood_lens", "checksum"

Tensors = dict[str, Tensor]


def write(path: Path, kind: str, description: dict[str, Any], tensors: Tensors) -> None:
    """Write a bundle of `kind`, such as "model" or "detector", whole or not at all."""
    # Copies, because safetensors refuses tensors that share memory.
    own = {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
    header = json.dumps({"kind": kind, "format_version": FORMAT_VERSION, **description})
    metadata = {_KEY: header, _CHECKSUM: _checksum(header, own)}
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(own, metadata))


def describe(path: Path) -> dict[str, Any] | None:
    """Return a bundle's JSON description without its tensors, or None for any other file."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            return dict(json.loads((file.metadata() or {})[_KEY]))
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        return None


def read(path: Path, *kinds: str) -> tuple[dict[str, Any], Tensors]:
    """Return the description and tensors of a bundle, which must be intact and of `kinds`."""
    if not path.is_file():
        raise UserError(f"There is no {kinds[0]} file at {path}.")
    unfit = UserError(f"{path.name} is not an OOD Lens {kinds[0]} file, or it is damaged.")
    if (describe(path) or {}).get("kind") not in kinds:
        raise unfit
    # Read whole and once: another process may replace the file, or overwrite it in place.
    content = path.read_bytes()
    try:
        tensors = safetensors.torch.load(content)
        metadata = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])[
            "__metadata__"
        ]
        description = json.loads(metadata[_KEY])
        is_newer = description["format_version"] > FORMAT_VERSION
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise unfit from error
    if is_newer:
        raise UserError(f"{path.name} was saved by a newer OOD Lens. Upgrade to open it.")
    if _CHECKSUM in metadata and metadata[_CHECKSUM] != _checksum(metadata[_KEY], tensors):
        raise unfit
    return description, tensors


def _checksum(header: str, tensors: Tensors) -> str:
    hasher = xxhash.xxh3_64(header.encode())
    for name, tensor in sorted(tensors.items()):
        hasher.update(f"{name} {tuple(tensor.shape)} {tensor.dtype}".encode())
        if tensor.numel():
            hasher.update(tensor.flatten().view(torch.uint8).numpy().data)
    return hasher.hexdigest()


def pack_digests(digests: Iterable[str]) -> Tensor:
    """Return hexadecimal image digests as one tensor of bytes, for storing."""
    return torch.from_numpy(np.frombuffer(bytearray.fromhex("".join(sorted(digests))), np.uint8))


def unpack_digests(packed: Tensor) -> frozenset[str]:
    return frozenset(packed.numpy().tobytes().hex(" ", _DIGEST_BYTES).split())


def nest(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    """Put `prefix` and a dot before each name, so that several parts can share a bundle."""
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def unnest(prefix: str, tensors: Mapping[str, Tensor]) -> Tensors:
    """Return the tensors that `nest` stored under `prefix`, with their own names."""
    start = f"{prefix}."
    return {n.removeprefix(start): t for n, t in tensors.items() if n.startswith(start)}
