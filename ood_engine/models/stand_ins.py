"""Stand-ins for the objects that scripts save beside their weights, such as arrays and configs.

PyTorch's safe loader refuses a file that names any class it does not know. Given an inert stand-in
under that name, it loads the tensors, and nothing that the file names is ever imported or called.
"""

import pickle
import zipfile
from _compat_pickle import IMPORT_MAPPING, NAME_MAPPING
from collections import OrderedDict
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple

_PICKLES_BEFORE_CONTENT = 3  # in the format before PyTorch 1.6: a magic number and two headers


class StandIn(list[Any]):
    """Takes whatever a pickled object is made from, and keeps none of it."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass

    def __hash__(self) -> int:  # type: ignore[override]
        return id(self)


class _MappingStandIn:
    """Makes a plain mapping, since the safe loader sets items on no other."""

    def __new__(cls, *arguments: Any) -> Any:
        return OrderedDict()


class Outline(NamedTuple):
    content: Any  # plain containers as they were saved, with stand-ins for all else
    # As `torch.serialization.safe_globals` takes them. PyTorch keeps its own for names it knows.
    stand_ins: list[tuple[type, str]]


def outline(path: Path) -> Outline:
    """Go through a PyTorch file with a stand-in for every class and function that it names."""
    with ExitStack() as files:
        stream: IO[bytes] = files.enter_context(path.open("rb"))
        pickles = 1 + _PICKLES_BEFORE_CONTENT
        if stream.read(2) == b"PK":
            archive = files.enter_context(zipfile.ZipFile(stream))
            name = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
            stream, pickles = files.enter_context(archive.open(name)), 1
        stream.seek(0)
        for _ in range(pickles):
            reader = _InertReader(stream, encoding="latin1")
            content = reader.load()
    kinds = {True: _MappingStandIn, False: StandIn}
    return Outline(content, [(kinds[found], name) for name, found in reader.is_mapping.items()])


class _InertReader(pickle.Unpickler):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.is_mapping: dict[str, bool] = {}  # for each name met

    def find_class(self, module: str, name: str) -> type:
        # Pickle's protocol 2, which PyTorch writes, spells names as Python 2 did.
        module, name = NAME_MAPPING.get((module, name), (IMPORT_MAPPING.get(module, module), name))
        is_mapping, path = self.is_mapping, f"{module}.{name}"
        is_mapping.setdefault(path, False)

        class Noting(StandIn):
            def __setitem__(self, key: Any, value: Any) -> None:
                is_mapping[path] = True

        return OrderedDict if path == "collections.OrderedDict" else Noting

    def persistent_load(self, storage: Any) -> None:
        return None
