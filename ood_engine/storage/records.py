"""Typed values as JSON, and as files that also hold their arrays and tables. No pickle."""

import io
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import cattrs
import numpy as np
import pandas as pd

from ood_engine.storage.files import atomic, save_arrays

T = TypeVar("T")
_MAPPED_FROM = 8 << 20  # bytes; a larger array gets a file of its own, read only where it is used
# Windows cannot delete a mapped file, and a map cannot be closed while a page may still read it.
_MAPS_FILES = sys.platform != "win32"
_PLAIN = cattrs.Converter(detailed_validation=False)


def to_plain(value: Any) -> Any:
    """Return dataclasses, tuples and enums as values that `json` can write."""
    return _PLAIN.unstructure(value)


def from_plain(plain: Any, kind: type[T]) -> T:
    return _PLAIN.structure(plain, kind)


def save(path: Path, value: Any) -> None:
    """Write a dataclass whose fields may also be arrays, tables or files beside `path`."""
    arrays: dict[str, np.ndarray] = {}

    def keep(array: np.ndarray) -> str:
        name = f"{path.name}.{len(arrays)}"
        is_large = array.nbytes >= _MAPPED_FROM
        if is_large:
            with atomic(path.with_name(name)) as scratch, scratch.open("wb") as file:
                np.save(file, array, allow_pickle=False)
        arrays[name] = np.empty(0) if is_large else array
        return f"/{name}" if is_large else name

    hooks: dict[type, Callable[[Any], str]] = {
        np.ndarray: keep,
        pd.DataFrame: lambda table: keep(np.frombuffer(table.to_parquet(), np.uint8)),
        Path: lambda file: file.name,
    }
    converter = cattrs.Converter()
    for kind, hook in hooks.items():
        converter.register_unstructure_hook(kind, hook)
    fields = json.dumps(converter.unstructure(value)).encode()
    save_arrays(path, fields=np.frombuffer(fields, np.uint8), **arrays)


def load(path: Path, kind: type[T]) -> T:
    with np.load(path) as saved:

        def array(name: str, _: object = None) -> np.ndarray:
            is_large = name.startswith("/")
            mode: Any = "r" if _MAPS_FILES else None
            return np.load(path.with_name(name[1:]), mmap_mode=mode) if is_large else saved[name]

        hooks: dict[type, Callable[[str, Any], Any]] = {
            np.ndarray: array,
            pd.DataFrame: lambda name, _: pd.read_parquet(io.BytesIO(array(name).data)),
            Path: lambda name, _: path.with_name(name),
        }
        converter = cattrs.Converter(detailed_validation=False)
        for other, hook in hooks.items():
            converter.register_structure_hook(other, hook)
        return converter.structure(json.loads(saved["fields"].tobytes()), kind)
