"""Where things are kept, and writes that are either whole or absent."""

import errno
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the app inside the package; a checkout has it beside.
APP_ROOT = _PACKAGE / "_app" if (_PACKAGE / "_app").is_dir() else _PACKAGE.parent
ASSETS = APP_ROOT / "assets"
DEMO_PREFIX = "demo:"


def workspace_root() -> Path:
    if chosen := os.environ.get("OOD_LENS_WORKSPACE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("ood-lens", appauthor=False)


def locate(path: str | os.PathLike[str]) -> Path:
    """Resolve `~` and `demo:NAME`, which lets a study outlive a reinstall elsewhere."""
    name = os.fspath(path)
    if name.startswith(DEMO_PREFIX):
        return ASSETS / "demo" / Path(name.removeprefix(DEMO_PREFIX)).name
    return Path(os.path.expanduser(name))  # Path.expanduser fails on a file called ~draft


@contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block succeeds.

    `durable` also survives a power cut, at the price of waiting for the disk.
    """
    if path.exists() and not path.is_file():
        raise OSError(errno.EEXIST, "Cannot replace a folder or a device", str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.filename in (None, str(scratch), scratch):
            error.filename = str(path)  # users know nothing of the scratch file
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_json(path: Path, content: Any, *, durable: bool = True) -> None:
    with atomic(path, durable=durable) as scratch:
        scratch.write_text(json.dumps(content), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def save_arrays(path: Path, **arrays: Any) -> None:
    import numpy as np

    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, **arrays)
