"""Uploaded files, kept with their study. The names that clients send never become paths."""

import re
import shutil
import uuid
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from ood_engine.data.sources import COLLECTIONS
from ood_engine.files import atomic
from ood_engine.workspace.study import Study


class Upload(NamedTuple):
    name: str
    stream: IO[bytes]


def store_images(study: Study, uploads: Sequence[Upload]) -> list[Path]:
    """Sources for a set: each zip or other collection as it is, and one zip of all else."""
    whole = [u for u in uploads if "/" not in u.name and Path(u.name).suffix.lower() in COLLECTIONS]
    loose = [upload for upload in uploads if upload not in whole]
    sources = [store_file(study, upload) for upload in whole]
    if loose:
        top = PurePosixPath(loose[0].name).parts
        sources.append(_new_path(study, f"{top[0] if len(top) > 1 else 'uploaded images'}.zip"))
        with atomic(sources[-1]) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            for name, stream in loose:
                archive.writestr(name, stream.read())
    return sources


def store_file(study: Study, upload: Upload) -> Path:
    path = _new_path(study, upload.name)
    with atomic(path) as scratch, scratch.open("wb") as target:
        shutil.copyfileobj(upload.stream, target)
    return path


def _new_path(study: Study, name: str) -> Path:
    plain = re.sub(r"[^\w .-]", "_", name)[-60:].lstrip(". ") or "file"
    return study.folder / "uploads" / uuid.uuid4().hex[:12] / plain
