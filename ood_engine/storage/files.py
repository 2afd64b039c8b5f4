"""Where things are kept, and writes that are either whole or absent."""

import errno
import functools
import json
import os
import re
import stat
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from filelock import BaseFileLock

from ood_engine.errors import UserError

T = TypeVar("T")
_PACKAGE = Path(__file__).parents[1]
# A wheel carries the app inside the package; a checkout has it beside.
APP_ROOT = _PACKAGE / "_app" if (_PACKAGE / "_app").is_dir() else _PACKAGE.parent
ASSETS = APP_ROOT / "assets"
DEMO_PREFIX = "demo:"
SAVED_SUFFIXES = (".model", ".detector")  # such files carry their own architecture and classes
_SCRATCH_NAME = re.compile(r"\.[0-9a-f]{32}\.(part|lock)")
_IS_WINDOWS = os.name == "nt"
_IN_USE_SECONDS = 5


def workspace_root() -> Path:
    """Return the folder of studies and caches: `OOD_LENS_WORKSPACE`, or the user's data folder."""
    if chosen := os.environ.get("OOD_LENS_WORKSPACE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("ood-lens", appauthor=False)


def locate(path: str | os.PathLike[str]) -> Path:
    """Resolve `~` and `demo:NAME`, which lets a study outlive a reinstall elsewhere."""
    if not isinstance(path, str | os.PathLike):
        raise UserError(f"A path is needed, not a {type(path).__name__}.")
    name = os.fspath(path)
    if name.startswith(DEMO_PREFIX):
        return ASSETS / "demo" / Path(name.removeprefix(DEMO_PREFIX)).name
    return Path(os.path.expanduser(name))  # Path.expanduser fails on a file called ~draft


@contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds.

    A file that is replaced keeps its permissions, and a symbolic link is written through.
    With `durable` the result also survives a power cut, at the price of waiting for the disk.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(errno.EEXIST, "Cannot replace a folder or a device", str(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_scratch(target.parent)
    scratch = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with _claimed(scratch):
            # Private until it has the permissions of the file that it replaces.
            scratch.touch(0o600 if target.exists() else 0o666, exist_ok=False)
            yield scratch
            if durable:
                with scratch.open("rb+") as written:
                    os.fsync(written.fileno())
            _copy_permissions(target, scratch)
            retry_while_in_use(lambda: scratch.replace(target))
    except OSError as error:
        if error.filename in (None, str(scratch), scratch):
            error.filename = str(path)  # users know nothing of the scratch file
        raise


def retry_while_in_use(action: Callable[[], T]) -> T:
    """Return `action()`, trying again for a few seconds while Windows denies access.

    Windows refuses to replace or delete a file that another process has open, and to open one that
    is being replaced. Readers and virus scanners let go within moments.
    """
    deadline = time.monotonic() + _IN_USE_SECONDS
    while True:
        try:
            return action()
        except PermissionError:
            if not _IS_WINDOWS or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _copy_permissions(source: Path, target: Path) -> None:
    # There may be no earlier file, and some file systems have neither owners nor modes.
    with suppress(OSError):
        status = source.stat()
        if sys.platform != "win32":
            with suppress(OSError):
                os.chown(target, -1, status.st_gid)
                os.chown(target, status.st_uid, -1)  # only root may
        target.chmod(stat.S_IMODE(status.st_mode))


@contextmanager
def _claimed(scratch: Path) -> Iterator[None]:
    """Mark `scratch` as in use for the block, and delete what is left of it afterwards."""
    lock = _lock_of(scratch)
    with suppress(OSError, NotImplementedError):  # some network drives have no locks
        lock.acquire()
    try:
        yield
    finally:
        _discard(scratch, lock)


@functools.lru_cache(maxsize=1024)  # once a process, as a folder may hold very many files
def _remove_abandoned_scratch(folder: Path) -> None:
    """Delete the scratch files of killed runs, whose locks the system has dropped."""
    with suppress(OSError):
        for name in filter(_SCRATCH_NAME.fullmatch, os.listdir(folder)):
            scratch = (folder / name).with_suffix(".part")
            lock = _lock_of(scratch)
            with suppress(OSError, NotImplementedError):  # in use, or another user's
                lock.acquire()
                _discard(scratch, lock)


def _lock_of(scratch: Path) -> "BaseFileLock":
    from filelock import FileLock  # slow to import, and `--help` writes nothing

    # A file of its own, as a lock on the scratch file would bar writing to it on Windows and SMB.
    return FileLock(scratch.with_suffix(".lock"), timeout=0)


def _discard(scratch: Path, lock: "BaseFileLock") -> None:
    with suppress(OSError):
        scratch.unlink()
    lock.release()
    with suppress(OSError):
        os.unlink(lock.lock_file)


def write_json(path: Path, content: Any, *, durable: bool = True) -> None:
    with atomic(path, durable=durable) as scratch:
        scratch.write_text(json.dumps(content), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(retry_while_in_use(path.read_bytes))


def save_arrays(path: Path, **arrays: Any) -> None:
    import numpy as np

    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)
