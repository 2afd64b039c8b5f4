"""Scoring on a Ray cluster, with the same decoder and detector as in one process."""

import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import torch

from ood_engine.common.progress import Progress, silent
from ood_engine.data.items import Item
from ood_engine.detector import Detector
from ood_engine.errors import UserError, one_line

BLOCK = 2048  # images; what a worker that dies loses
_CORES_PER_ACTOR = 4


class _Judge:
    """A Ray actor that scores. It gets the detector as bytes, so nodes share only the images."""

    def __init__(self, saved: Any, threads: int) -> None:
        import ray

        torch.set_num_threads(threads)
        with tempfile.TemporaryDirectory() as folder:
            (file := Path(folder) / "detector").write_bytes(ray.get(saved[0]))
            self.detector = Detector.load(file)

    def __call__(self, block: pa.Table) -> pa.Table:
        columns = (block[name].to_pylist() for name in ("name", "kind", "path", "member"))
        items = [
            Item(name, None, kind, os.fsdecode(path), member)
            for name, kind, path, member in zip(*columns, strict=True)
        ]
        return pa.Table.from_pandas(self.detector.score(items, cached=False), preserve_index=False)


def score_on_ray(
    detector: Path, items: Sequence[Item], address: str, progress: Progress = silent
) -> Iterator[pd.DataFrame]:
    """Yield the rows of `Detector.score` in order, from the cluster at `address`.

    The address "local" starts a new cluster. Ray redoes the block of a worker that dies, and only
    this process writes, so every input gets exactly one row.
    """
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray.data
    except ImportError as error:
        raise UserError('--ray needs the `ray` extra: pip install ".[ray]"') from error
    local = {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
    try:
        options: dict[str, Any] = local if address == "local" else {}
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
    except (ConnectionError, ValueError) as error:
        raise UserError(f"Cannot reach Ray at {address}: {one_line(error)}") from error
    try:
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = context.print_on_execution_start = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        gpus, cores = (int(ray.cluster_resources().get(kind, 0)) for kind in ("GPU", "CPU"))
        actors = gpus or max(1, cores // _CORES_PER_ACTOR)
        threads = max(1, min(cores // actors, _CORES_PER_ACTOR))
        size = max(1, min(BLOCK, len(items) // (8 * actors)))
        blocks = [_block(items[start : start + size]) for start in range(0, len(items), size)]
        scored = ray.data.from_arrow(blocks).map_batches(
            _Judge,
            # In a list, or Ray would copy the bytes into every actor's description.
            fn_constructor_args=([ray.put(detector.read_bytes())], threads),
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=actors),
            batch_size=None,
            batch_format="pyarrow",
            num_cpus=threads,
            num_gpus=min(gpus, 1),
        )
        done = 0
        for rows in scored.iter_batches(batch_size=None, batch_format="pyarrow"):
            done += len(rows)
            progress("Scoring", done, len(items))
            yield pa.table(rows).to_pandas().astype(Detector.COLUMNS)
    finally:
        ray.shutdown()


def _block(items: Sequence[Item]) -> pa.Table:
    columns = {name: [getattr(item, name) for item in items] for name in ("name", "kind", "member")}
    return pa.table(columns | {"path": [os.fsencode(os.path.abspath(i.path)) for i in items]})
