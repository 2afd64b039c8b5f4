"""Uploaded files, kept with their study. The names that clients send never become paths."""

import contextlib
import os
import re
import shutil
import time
import warnings
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from ood_engine.common import text
from ood_engine.data import tables
from ood_engine.data.download import COLLECTIONS
from ood_engine.data.names import IMAGE_SUFFIXES, is_system
from ood_engine.errors import UserError
from ood_engine.storage.files import atomic
from ood_engine.workspace.study import store
from ood_engine.workspace.study.sets import new_id
from ood_engine.workspace.study.study import Study

_STAGED = ".staged"
_FORGOTTEN_AFTER = 24 * 3600  # seconds


class Upload(NamedTuple):
    name: str
    stream: IO[bytes]

    @property
    def suffix(self) -> str:
        return "" if is_system(PurePosixPath(self.name).name) else Path(self.name).suffix.lower()


def store_images(study: Study, uploads: Sequence[Upload]) -> list[Path]:
    """Store uploads, and return the sources that they make.

    Each zip or array file is one. Parquet shards share a folder, and all other files a zip.
    """
    has_images = any(upload.suffix in IMAGE_SUFFIXES for upload in uploads)
    whole: list[Upload] = []
    shards: list[Upload] = []
    loose: list[Upload] = []
    for upload in uploads:
        # A list of classes, and whatever lies in a folder of images, stays with those images.
        stays = has_images and ("/" in upload.name or upload.suffix in tables.SUFFIXES)
        if stays or upload.suffix not in COLLECTIONS:
            loose.append(upload)
        else:
            (shards if upload.suffix == ".parquet" else whole).append(upload)
    sources = [store_file(study, upload) for upload in whole]
    if len(shards) == 1:
        sources.append(store_file(study, shards[0]))
    elif shards:
        sources.append(_new_path(study, _title(shards)))
        for number, shard in enumerate(shards):
            _copy(shard, sources[-1] / f"{number} {_plain(PurePosixPath(shard.name).name)}")
    if loose:
        sources.append(_new_path(study, f"{_title(loose)}.zip"))
        with (
            atomic(sources[-1]) as scratch,
            zipfile.ZipFile(scratch, "w") as archive,
            warnings.catch_warnings(action="ignore"),  # of names that recur, which are all kept
        ):
            for name, stream in loose:
                archive.writestr(name, stream.read())
    return sources


def store_file(study: Study, upload: Upload) -> Path:
    path = _new_path(study, PurePosixPath(upload.name).name)
    _copy(upload, path)
    return path


def stage(paths: Iterable[Path]) -> None:
    """Mark uploads that wait for a click, so that `sweep` finds them if it never comes."""
    for path in paths:
        (path.parent / _STAGED).touch()


def sweep(study: Study) -> None:
    """Remove what a closed tab or a killed process left behind a day ago or more."""
    leftovers = [*study.folder.glob(f"uploads/*/{_STAGED}"), *study.folder.glob("uploads/*/*.part")]
    for file in leftovers:
        with contextlib.suppress(FileNotFoundError):
            if time.time() - os.path.getmtime(file) > _FORGOTTEN_AFTER:
                file.unlink()
                store.discard(study, [file])


def _copy(upload: Upload, path: Path) -> None:
    with atomic(path) as scratch, scratch.open("wb") as target:
        shutil.copyfileobj(upload.stream, target)


def _title(uploads: Sequence[Upload]) -> str:
    """Return the name of the uploads' folder, or else one made of their own names."""
    parts = PurePosixPath(uploads[0].name).parts
    return parts[0] if len(parts) > 1 else text.some((upload.name for upload in uploads), 1)


def _plain(name: str) -> str:
    printable = name.encode(errors="replace").decode()
    return re.sub(r'[\x00-\x1f/\\:*?"<>|]', "_", printable)[-60:].strip(". ") or "file"


def _new_path(study: Study, name: str) -> Path:
    if not study.folder.exists():
        raise UserError("This study has been deleted.")
    return study.folder / "uploads" / new_id() / _plain(name)
