"""Reading weights from the files that people save, without running anything in them."""

import argparse
import contextlib
import json
import pickle
import threading
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from ood_engine.common import text
from ood_engine.data import confine, limits, names
from ood_engine.errors import UserError
from ood_engine.models import stand_ins
from ood_engine.storage.bundle import Tensors

SUFFIXES = (".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".tar")
_NESTS = ("state_dict", "model_state_dict", "model_state", "model", "net", "network", "weights")
_AVERAGED = {"ema", "swa", "averaged"}
_OTHER_FORMATS = {".onnx": "ONNX", ".h5": "Keras", ".keras": "Keras", ".tflite": "TensorFlow Lite"}
_SETTINGS_DEPTH = 3  # as in hyper_parameters, cfg, data
_loading = threading.Lock()  # the classes that PyTorch allows are one list for all threads


class Checkpoint(NamedTuple):
    weights: Tensors
    settings: dict[str, Any]  # whatever else the file states, by its innermost name
    notes: list[str]


def read(path: Path, key: str | None = None) -> Checkpoint:
    """Read a safetensors or PyTorch file. `key` chooses among several state dicts in it."""
    content, has_objects = _read(path)
    found = _state_dicts(content)
    if key and key not in found:
        held = text.some(filter(None, found), 6) or "just one set"
        raise UserError(f"{path.name} has no weights called {key!r}. It has {held}.")
    chosen = key or _usual(found)
    if chosen is None and has_objects and not found:
        raise _pickled(path, content)
    if chosen is None:
        keys = text.some(content) if isinstance(content, Mapping) else type(content).__name__
        way = " Name the weights to use (--weights)." if found else ""
        raise UserError(f"{path.name} does not hold exactly one state dict; it has: {keys}.{way}")
    averaged = [name for name in found if _is_averaged(name) and not key and name != chosen]
    notes = [
        f"{path.name} also holds averaged weights, which are often better. To use them, name "
        f"{name} as the weights (--weights)."
        for name in averaged[:1]
    ]
    return Checkpoint(found[chosen], dict(_settings(content)), notes)


def in_folder(folder: Path) -> Path:
    """Return the one checkpoint in a model's folder, which may be there in two formats."""
    files = sorted(file for file in folder.iterdir() if file.suffix in SUFFIXES)
    files = [file for file in files if file.name != "training_args.bin"]
    if {file.name for file in files} == {"model.safetensors", "pytorch_model.bin"}:
        del files[1]
    if len(files) != 1:
        held = text.some((file.name for file in files), 6)
        raise UserError(f"{folder} is a folder with {held or 'no checkpoint'}. Name one file.")
    confine.check(files[0])
    return files[0]


def config_in(folder: Path) -> dict[str, Any]:
    """Return the `config.json` that timm and Hugging Face save beside weights, or else {}."""
    if not (file := folder / "config.json").is_file():
        return {}
    confine.check(file)
    with contextlib.suppress(ValueError):  # any program may have written it
        return dict(_settings(json.loads(file.read_bytes())))
    return {}


def _read(path: Path) -> tuple[Any, bool]:
    """Return a file's content, and whether objects in it were replaced by stand-ins."""
    if kind := _OTHER_FORMATS.get(path.suffix.lower()):
        raise UserError(
            f"{path.name} is a model in the {kind} format, and only PyTorch's is read. Give the "
            "PyTorch checkpoint that it was made from, or its features in an .npz file."
        )
    with path.open("rb") as file:
        start = file.read(9)
    try:
        if start[8:] == b"{":
            return safetensors.torch.load_file(path), False
        if start.startswith(b"PK"):
            _refuse_programs(path)
        try:
            return _load(path, []), False
        except pickle.UnpicklingError:
            if not start.startswith((b"PK", pickle.PROTO)):
                raise
        return _load_with_stand_ins(path), True
    except (UserError, MemoryError):
        raise
    except Exception as error:  # a damaged file fails in many ways
        raise UserError(
            f"{path.name} is not a safetensors or PyTorch checkpoint, or it is damaged."
        ) from error


def _load(path: Path, replaced: list[tuple[type, str]]) -> Any:
    plain = [entry for entry in replaced if entry[1] != "argparse.Namespace"]
    with (
        _loading,
        path.open("rb") as file,
        torch.serialization.safe_globals([argparse.Namespace, *plain]),
        warnings.catch_warnings(action="ignore"),
    ):
        return torch.load(file, map_location="cpu", weights_only=True)


def _load_with_stand_ins(path: Path) -> Any:
    content = None
    try:
        content, replaced = stand_ins.outline(path)
        return _load(path, replaced)
    except (pickle.UnpicklingError, EOFError) as error:  # such as a call into `os`
        raise _pickled(path, content) from error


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


def _pickled(path: Path, content: Any) -> UserError:
    """Return the refusal of a file, with a line that converts this very file."""
    loaded = f"torch.load({path.name!r}, weights_only=False)"
    if isinstance(content, Mapping) and content:
        key = next((key for key in _NESTS if key in content), next(iter(content)))
        loaded, content = f"{loaded}[{key!r}]", content[key]
    loaded += "" if isinstance(content, Mapping) else ".state_dict()"
    return _refusal(path, "It holds pickled Python objects", loaded)


def _refusal(path: Path, why: str, state_dict: str) -> UserError:
    return UserError(
        f"{path.name} could run code when loaded, so it is refused. {why}. "
        f"If you trust it, convert it: torch.save({state_dict}, 'weights.pt')"
    )


def _state_dicts(content: Any, depth: int = 8) -> dict[str, Tensors]:
    """Return every state dict in `content`, by its path of keys, such as "ema.module"."""
    if not isinstance(content, Mapping) or not depth:
        return {}
    # An optimiser's state is tensors too, but is kept by number.
    named = {key: value for key, value in content.items() if isinstance(key, str)}
    found = {
        f"{key}.{inner}".rstrip("."): weights
        for key, value in named.items()
        for inner, weights in _state_dicts(value, depth - 1).items()
    }
    # An epoch or a loss may be stored among the weights, or beside a dict of them.
    tensors = {key: value for key, value in named.items() if isinstance(value, Tensor)}
    has_layers = any(key.endswith("weight") for key in tensors)
    return found | {"": tensors} if has_layers else found


def _usual(found: Mapping[str, Tensors]) -> str | None:
    plain = [name for name in found if not _is_averaged(name)] or list(found)
    named = (name for nest in _NESTS for name in plain if name.partition(".")[0] == nest)
    return plain[0] if len(plain) == 1 else next(named, None)


def _is_averaged(name: str) -> bool:
    return not _AVERAGED.isdisjoint(names.words(name))


def _settings(content: Any, depth: int = _SETTINGS_DEPTH) -> Iterator[tuple[str, Any]]:
    """Yield the named values in `content`, the outermost last, so that they win in a dict."""
    content = vars(content) if isinstance(content, argparse.Namespace) else content
    if isinstance(content, Mapping):
        for value in content.values() if depth else ():
            yield from _settings(value, depth - 1)
        for key, value in content.items():
            if isinstance(key, str) and not isinstance(value, Tensor | stand_ins.StandIn | None):
                yield key, value
