"""Encoder outputs on disk, keyed by the encoder and by the content of the image."""

import json
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import xxhash

from ood_engine.errors import UserError, one_line
from ood_engine.storage.files import workspace_root

log = logging.getLogger(__name__)
T = TypeVar("T")

DEFAULT_LIMIT_GB = 10.0
_SHARE_FOR_PATCHES = 0.4
# Waiting for the disk would guard only against a power cut, and damage is noticed anyway.
_SCHEMA = """
PRAGMA busy_timeout = 60000;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS features (key TEXT PRIMARY KEY, day INTEGER, vector BLOB);
CREATE INDEX IF NOT EXISTS by_day ON features (day);
"""
_CHECKSUM_BYTES = 8
# Errors that come from the file's surroundings. Any other means that the file is damaged.
_NOT_DAMAGE = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
)


class FeatureCache:
    """One SQLite file, which gives atomic writes and safe sharing between processes.

    Each entry carries a checksum, and one that fails it is a miss. A file that is too damaged to
    read is emptied. Past `limit_gb` the entries that have gone unused for longest are dropped.
    """

    def __init__(
        self, path: Path | None = None, limit_gb: float | None = None, dtype: type = np.float32
    ) -> None:
        self.path = path or workspace_root() / "features.sqlite"
        self._limit = (limit_gb or (1 - _SHARE_FOR_PATCHES) * _stated_limit_gb()) * 1e9
        self._dtype = dtype
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._is_closed = False
        self.path.parent.mkdir(parents=True, exist_ok=True)

    @classmethod
    def of_patches(cls) -> "FeatureCache":
        """Open the cache of patches, which are so large that they would crowd features out."""
        limit_gb = _SHARE_FOR_PATCHES * _stated_limit_gb()
        return cls(workspace_root() / "patches.sqlite", limit_gb, np.float16)

    def get(self, encoder: str, digests: Sequence[str]) -> dict[str, np.ndarray]:
        """Return the intact vectors that the cache holds for `digests`, by digest."""
        keys = [_key(encoder, digest) for digest in digests]
        wanted = {"keys": json.dumps(keys), "today": _today()}

        def read(db: sqlite3.Connection) -> list[tuple[int, bool, bytes | None]]:
            rows = db.execute(
                "SELECT wanted.key, day < :today, CAST(vector AS BLOB) "
                "FROM json_each(:keys) AS wanted JOIN features ON features.key = wanted.value",
                wanted,
            ).fetchall()
            if any(is_stale for _, is_stale, _ in rows):
                among = "key IN (SELECT value FROM json_each(:keys))"
                db.execute(f"UPDATE features SET day = :today WHERE {among}", wanted)
            return rows

        return {
            digests[position]: np.frombuffer(blob, self._dtype, offset=_CHECKSUM_BYTES)
            for position, _, blob in self._transaction(read)
            if blob and blob.startswith(_checksum(keys[position], blob[_CHECKSUM_BYTES:]))
        }

    def put(self, encoder: str, vectors: Mapping[str, np.ndarray]) -> None:
        """Store `vectors`, which are given by digest."""
        rows, today = [], _today()
        for digest, vector in vectors.items():
            key, values = _key(encoder, digest), np.asarray(vector, self._dtype).tobytes()
            rows.append((key, today, _checksum(key, values) + values))

        def write(db: sqlite3.Connection) -> None:
            db.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", rows)
            while _bytes_used(db) > self._limit:
                oldest = "SELECT rowid FROM features ORDER BY day, rowid LIMIT 64"
                if not db.execute(f"DELETE FROM features WHERE rowid IN ({oldest})").rowcount:
                    break

        self._transaction(write)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._disconnect()

    def _transaction(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run `work`, and once more on an emptied file if the file turns out to be damaged."""
        with self._lock:
            if self._is_closed:
                raise ValueError("The feature cache is closed.")
            try:
                try:
                    return self._attempt(work)
                except (sqlite3.DatabaseError, UnicodeDecodeError) as error:  # garbled messages
                    if getattr(error, "sqlite_errorcode", 0) & 0xFF in _NOT_DAMAGE:
                        raise
                self._disconnect()
                os.truncate(self.path, 0)  # not deleted, as other processes may have it open
                log.warning("The feature cache was damaged, so images are being encoded again.")
                return self._attempt(work)
            except (sqlite3.DatabaseError, OSError) as error:
                raise UserError(
                    f"The feature cache {self.path} cannot be used: {one_line(error)}. "
                    "Free some disk space, or delete that file; it holds nothing irreplaceable."
                ) from error

    def _attempt(self, work: Callable[[sqlite3.Connection], T]) -> T:
        if self._db is None:
            self._db = sqlite3.connect(self.path, timeout=0, check_same_thread=False)
            _leave_wal_mode(self._db)
            self._db.executescript(_SCHEMA)
        with self._db:
            return work(self._db)

    def _disconnect(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None


def _leave_wal_mode(db: sqlite3.Connection) -> None:
    """Switch a file of release 0.1 to a rollback journal, as WAL fails on network drives."""
    try:
        db.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:  # in use: a later run will switch
            raise


def _key(encoder: str, digest: str) -> str:
    return f"{encoder}/{digest}"


def _checksum(key: str, values: bytes) -> bytes:
    """Cover the key too, so that a damaged index cannot hand out another image's vector."""
    return xxhash.xxh3_64_digest(key.encode() + values)


def _bytes_used(db: sqlite3.Connection) -> int:
    pages, free, size = (
        db.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size


def _stated_limit_gb() -> float:
    stated = os.environ.get("OOD_LENS_CACHE_GB")
    try:
        return float(stated or DEFAULT_LIMIT_GB)
    except ValueError:
        raise UserError(f"OOD_LENS_CACHE_GB must be a number, not {stated!r}.") from None


def _today() -> int:
    return int(time.time() // 86400)
