"""Encoder outputs on disk, keyed by the encoder and by the content of the image."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock

from ood_engine.errors import UserError
from ood_engine.storage.files import workspace_root

DEFAULT_LIMIT_GB = 10.0
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, day INTEGER, vector BLOB);
CREATE INDEX IF NOT EXISTS by_day ON features (day);
"""


class FeatureCache:
    """One SQLite file, which gives atomic writes and safe sharing between processes.

    Past `limit_gb` the entries that have gone unused for the most days are dropped.
    """

    def __init__(self, path: Path | None = None, limit_gb: float | None = None) -> None:
        self.path = path or workspace_root() / "features.sqlite"
        self._limit = (limit_gb or _stated_limit_gb()) * 1e9
        self._lock = threading.Lock()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._guarded():
            self._db = sqlite3.connect(self.path, timeout=60, check_same_thread=False)
            # Switching to WAL does not wait for other processes as statements do.
            with FileLock(self.path.with_suffix(".lock")):
                self._db.executescript(_SCHEMA)

    def get(self, encoder: str, digests: Sequence[str]) -> dict[str, np.ndarray]:
        keys = json.dumps([encoder + digest for digest in digests])
        among = "key IN (SELECT value FROM json_each(?))"
        today = _today()
        with self._guarded(), self._db:
            rows = self._db.execute(f"SELECT * FROM features WHERE {among}", [keys]).fetchall()
            if any(day < today for _, day, _ in rows):
                self._db.execute(f"UPDATE features SET day = ? WHERE {among}", [today, keys])
        return {key[len(encoder) :]: np.frombuffer(blob, np.float32) for key, _, blob in rows}

    def put(self, encoder: str, vectors: Mapping[str, np.ndarray]) -> None:
        today = _today()
        rows = [
            (encoder + d, today, np.asarray(v, np.float32).tobytes()) for d, v in vectors.items()
        ]
        with self._guarded(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", rows)
            while self._bytes_used() > self._limit:
                oldest = "SELECT rowid FROM features ORDER BY day, rowid LIMIT 64"
                if not self._db.execute(f"DELETE FROM features WHERE rowid IN ({oldest})").rowcount:
                    break

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _bytes_used(self) -> int:
        pages, free, size = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * size

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"The feature cache {self.path} cannot be used: {error}. "
                "Free some disk space, or delete that file; it holds nothing irreplaceable."
            ) from error


def _stated_limit_gb() -> float:
    stated = os.environ.get("OOD_LENS_CACHE_GB")
    try:
        return float(stated or DEFAULT_LIMIT_GB)
    except ValueError:
        raise UserError(f"OOD_LENS_CACHE_GB must be a number, not {stated!r}.") from None


def _today() -> int:
    return int(time.time() // 86400)
