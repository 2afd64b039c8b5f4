"""Images in a zip. Entries are read in place and never unpacked, so none can land anywhere."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

from ood_engine.data import limits
from ood_engine.data.items import ImageSet, Item
from ood_engine.data.layout import Entry, understand
from ood_engine.data.opened import keep_open
from ood_engine.errors import UserError, one_line

_HEADER_BYTES = 1 << 20
_DEFLATE64 = 9  # Windows uses it for large archives, and Python cannot read it


@keep_open
def _open(path: str) -> zipfile.ZipFile:
    try:
        try:
            # macOS and Linux write UTF-8 names without saying so.
            return zipfile.ZipFile(path, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise UserError(f"{Path(path).name} is not a zip file, or it is damaged.") from error


def scan(path: Path) -> ImageSet:
    listed = _open(str(path)).infolist()
    limits.refuse_many(path.name, len(listed), "files", limits.MAX_ENTRIES)
    size = sum(entry.file_size for entry in listed)
    limits.refuse_large(path.name, size, limits.MAX_ARCHIVE_BYTES)
    if any(entry.flag_bits & 1 for entry in listed):
        raise UserError(f"{path.name} is protected by a password. Unpack it and use the folder.")
    if any(entry.compress_type == _DEFLATE64 for entry in listed):
        raise UserError(f"{path.name} is packed with Deflate64. Unpack it and use the folder.")
    return understand(
        path.name,
        entries(path),
        lambda item: io.BytesIO(read(item.path, item.member, _HEADER_BYTES)),
    )


def entries(path: Path) -> Iterator[Entry]:
    location = str(path)
    # By position, because two entries may share a name.
    for position, entry in enumerate(_open(location).infolist()):
        name = entry.filename.replace("\\", "/")
        parts = [part for part in name.split("/") if part not in ("", ".", "..")]
        if parts and not name.endswith("/"):
            yield Entry(parts, Item("/".join(parts), None, "zip", location, str(position)))


def read(path: str, member: str, most: int | None = None) -> bytes:
    archive = _open(path)
    try:
        entry = archive.infolist()[int(member)]
        limits.refuse_huge_image(most or entry.file_size)
        with archive.open(entry) as stream:
            return stream.read(most or entry.file_size)
    except UserError:
        raise
    except Exception as error:  # each compression has its own kinds of error for damaged data
        raise UserError(f"unreadable zip entry: {one_line(error)}") from error
