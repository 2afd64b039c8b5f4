"""Images in a Parquet file as Hugging Face stores them: a column of {bytes, path}, and labels."""

import json
import os
import threading
from pathlib import Path
from typing import Any

import pandas as pd

from ood_engine.data import confine, labels, limits
from ood_engine.data.items import ImageSet, Item
from ood_engine.data.opened import keep_open
from ood_engine.data.tables import require_column

_KEPT_BYTES = 256 * 10**6
_lock = threading.Lock()
_kept: dict[tuple["_Shard", int], Any] = {}  # row groups, the least recently used first


class _Shard:
    def __init__(self, path: str) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        self.file = pq.ParquetFile(path)
        self.schema = self.file.schema_arrow
        binary = (pa.binary(), pa.large_binary())
        structs = [field for field in self.schema if pa.types.is_struct(field.type)]
        columns = [f"{s.name}.bytes" for s in structs if s.type.get_field_index("bytes") >= 0]
        columns += [field.name for field in self.schema if field.type in binary]
        # A data set for segmentation has masks beside its images.
        named = [column for column in columns if column.partition(".")[0] in ("image", "img")]
        self.column = next(iter(named + columns), None)

    def read(self, column: str, group: int | None = None) -> Any:
        """Return one column or one `struct.field`, or None if there is none of that name."""
        groups = range(self.file.num_row_groups) if group is None else [group]
        table = self.file.read_row_groups(groups, [column], use_threads=False).flatten()
        return table.column(0) if table.num_columns else None

    def close(self) -> None:
        self.file.close()


_open = keep_open(_Shard)


def scan(path: Path, label_column: str = "") -> ImageSet | None:
    """Return the images of a file, or None if it is a table without any."""
    with _lock, limits.reading(f"Cannot read {path.name} as Parquet"):
        shard = _open(str(path))
        return None if shard.column is None else _list(path, shard, label_column)


def size(path: str, member: str) -> int:
    """Return the mean size in bytes of the rows that are stored together with this one."""
    with _lock:
        group = _open(path).file.metadata.row_group(int(member.partition(":")[0]))
        return group.total_byte_size // group.num_rows


def read(path: str, member: str) -> bytes:
    group, row = map(int, member.split(":"))
    with _lock, limits.reading("unreadable Parquet row"):
        shard = _open(path)
        cells = _kept.pop((shard, group), None)
        if cells is None:
            cells = shard.read(str(shard.column), group)
            while _kept and cells.nbytes + sum(c.nbytes for c in _kept.values()) > _KEPT_BYTES:
                del _kept[next(iter(_kept))]
        _kept[shard, group] = cells
        return cells[row].as_py() or b""


def _list(path: Path, shard: _Shard, label_column: str) -> ImageSet:
    file, location, count = path.name, str(path), shard.file.metadata.num_rows
    limits.refuse_many(file, count, "rows", limits.MAX_ROWS)
    members = []
    for number in range(shard.file.num_row_groups):
        group = shard.file.metadata.row_group(number)
        limits.refuse_large(file, group.total_byte_size, limits.MAX_MEMORY_BYTES)
        members += [f"{number}:{row}" for row in range(group.num_rows)]
    if not count:
        return ImageSet()
    stored = shard.read(f"{str(shard.column).removesuffix('.bytes')}.path")
    paths: list[Any] = [None] * count if stored is None else stored.to_pylist()
    each, order = _labels(file, shard, label_column) or ([None] * count, [])
    if all(paths) and _holds_no_bytes(shard):  # the images were left in their own files
        confine.check_may_list_paths(path)
        rows = zip(paths, each, strict=True)
        items = [Item(name, label, path=os.path.join(path.parent, name)) for name, label in rows]
        return ImageSet(items, class_order=order)
    are_names = all(paths) and len(set(paths)) == count
    names = paths if are_names else [f"{file}#{row}" for row in range(count)]
    items = [Item(names[row], each[row], "parquet", location, members[row]) for row in range(count)]
    return ImageSet(items, class_order=order)


def _holds_no_bytes(shard: _Shard) -> bool:
    groups = range(shard.file.num_row_groups)
    # A large group has images in it, and is not worth reading to find that out.
    sizes = (shard.file.metadata.row_group(number) for number in groups)
    if any(group.total_byte_size > 1000 * (group.num_rows + 1) for group in sizes):
        return False
    columns = (shard.read(str(shard.column), number) for number in groups)
    return all(cells.null_count == len(cells) for cells in columns)


def _labels(file: str, shard: _Shard, named: str) -> labels.Labels | None:
    described = json.loads((shard.schema.metadata or {}).get(b"huggingface", "{}"))
    features = described.get("info", {}).get("features", {})
    classes = {k: f["names"] for k, f in features.items() if isinstance(f, dict) and "names" in f}
    columns = {
        field.name.lower(): field.name for field in shard.schema if not field.type.num_fields
    }
    candidates = [columns[name] for name in labels.NAMES if name in columns] + list(classes)
    if named:
        candidates = [require_column(pd.DataFrame(columns=list(columns.values())), named)]
    if not candidates:
        return None
    values = shard.read(candidates[0]).to_pandas()
    return labels.read(file, values, list(map(str, classes.get(candidates[0], ()))))
