"""Reading weights from the files that people save, without running anything in them."""

import pickle
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from ood_engine.common import text
from ood_engine.data import limits
from ood_engine.errors import UserError
from ood_engine.storage.bundle import Tensors

_NESTS = ("state_dict", "model_state_dict", "model_state", "model", "net", "network", "weights")


def read_weights(path: Path) -> Tensors:
    """The state dict in a safetensors or PyTorch file, however deep it is nested."""
    content = _read(path)
    weights = _find_state_dict(content)
    if weights is None:
        keys = text.some(content) if isinstance(content, Mapping) else type(content).__name__
        raise UserError(f"{path.name} does not hold exactly one state dict; it has: {keys}.")
    return weights


def without_prefix(weights: Tensors, wanted: set[str]) -> Tensors:
    """Drop the prefix that wrappers add (`module.`, `model.`, `_orig_mod.`, ...)."""
    prefixes = {"", *(key[: at + 1] for key in weights for at, c in enumerate(key) if c == ".")}
    best = max(
        sorted(prefixes, key=len), key=lambda prefix: sum(prefix + k in weights for k in wanted)
    )
    # Lightning stores the class weights of its loss beside the network.
    beside = ("criterion.", "loss.", "loss_fn.") if best else ()
    return {k.removeprefix(best): t for k, t in weights.items() if not k.startswith(beside)}


def _read(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(9)
    try:
        if start[8:] == b"{":
            return safetensors.torch.load_file(path)
        if start.startswith(b"PK"):
            _refuse_programs(path)
        with (
            path.open("rb") as file,
            torch.serialization.safe_globals(_harmless_globals()),
            warnings.catch_warnings(action="ignore"),
        ):
            return torch.load(file, map_location="cpu", weights_only=True)
    except UserError:
        raise
    except Exception as error:  # a damaged file fails in many ways
        if isinstance(error, pickle.UnpicklingError) and start.startswith((b"PK", pickle.PROTO)):
            loaded = f"torch.load({path.name!r}, weights_only=False).state_dict()"
            hint = " (for a dict, ['state_dict'] in place of .state_dict())."
            raise _refusal(path, "It holds pickled Python objects", loaded, hint) from error
        raise UserError(
            f"{path.name} is not a safetensors or PyTorch checkpoint, or it is damaged."
        ) from error


def _refuse_programs(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        entries = archive.namelist()
        size = sum(entry.file_size for entry in archive.infolist())
    limits.refuse_large(path.name, size, limits.MAX_MEMORY_BYTES)
    if any(entry.endswith("/constants.pkl") for entry in entries):
        raise _refusal(path, "It is TorchScript", f"torch.jit.load({path.name!r}).state_dict()")
    if path.suffix == ".pt2" or any(entry.endswith("archive_format") for entry in entries):
        loaded = f"torch.export.load({path.name!r}).state_dict"
        raise _refusal(path, "It is an exported program", loaded)


def _refusal(path: Path, why: str, state_dict: str, hint: str = "") -> UserError:
    return UserError(
        f"{path.name} could run code when loaded, so it is refused. {why}. "
        f"If you trust it, convert it: torch.save({state_dict}, 'weights.pt'){hint}"
    )


def _harmless_globals() -> list[Any]:
    """Plain data that training scripts save beside the weights."""
    import argparse

    import numpy as np

    scalar = np.float64(0).__reduce__()[0]
    numbers = [type(np.dtype(code)) for code in "?ilqfd"]
    return [
        argparse.Namespace,
        type(Path()),
        np.dtype,
        scalar,
        (scalar, "numpy.core.multiarray.scalar"),
        *numbers,
    ]


def _find_state_dict(content: Any) -> Tensors | None:
    if not isinstance(content, Mapping) or not content:
        return None
    tensors = {k: v for k, v in content.items() if isinstance(k, str) and isinstance(v, Tensor)}
    # An epoch or an accuracy may be stored among the weights.
    if tensors and not any(isinstance(value, Mapping) for value in content.values()):
        return tensors
    found = {key: weights for key in content if (weights := _find_state_dict(content[key]))}
    # An optimiser's state is tensors too, but is kept by number.
    found = {key: weights for key, weights in found.items() if isinstance(key, str)}
    named = next((found[key] for key in _NESTS if key in found), None)
    return named or (found.popitem()[1] if len(found) == 1 else None)
