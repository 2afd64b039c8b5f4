"""Images in a zip. Entries are read in place and never unpacked, so none can land anywhere."""

import io
import zipfile
import zlib
from pathlib import Path

from ood_engine.data import limits
from ood_engine.data.folder import refuse_huge
from ood_engine.data.items import ImageSet, Item
from ood_engine.data.layout import Entry, understand
from ood_engine.data.opened import keep_open
from ood_engine.errors import UserError, one_line

_HEADER_BYTES = 1 << 20


@keep_open
def _open(path: str) -> zipfile.ZipFile:
    try:
        try:
            # macOS and Linux write UTF-8 names without saying so.
            return zipfile.ZipFile(path, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, UnicodeDecodeError, NotImplementedError) as error:
        raise UserError(f"{Path(path).name} is not a zip file, or it is damaged.") from error


def scan(path: Path) -> ImageSet:
    listed = _open(str(path)).infolist()
    if sum(entry.file_size for entry in listed) > limits.MAX_ARCHIVE_BYTES:
        most = limits.MAX_ARCHIVE_BYTES // 10**9
        raise UserError(f"{path.name} unpacks to more than the limit of {most} GB.")
    if any(entry.flag_bits & 1 for entry in listed):
        raise UserError(f"{path.name} is protected by a password. Unpack it and use the folder.")
    entries = []
    # By position, because two entries may share a name.
    for position, entry in enumerate(listed):
        name = entry.filename.replace("\\", "/")
        parts = [part for part in name.split("/") if part not in ("", ".", "..")]
        if parts and not name.endswith("/"):
            item = Item("/".join(parts), kind="zip", path=str(path), member=str(position))
            entries.append(Entry(parts, item))
    return understand(
        path.name, entries, lambda item: io.BytesIO(read(item.path, item.member, _HEADER_BYTES))
    )


def read(path: str, member: str, most: int | None = None) -> bytes:
    archive = _open(path)
    try:
        entry = archive.infolist()[int(member)]
        refuse_huge(most or entry.file_size)
        with archive.open(entry) as stream:
            return stream.read(most or entry.file_size)
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, IndexError) as error:
        raise UserError(f"unreadable zip entry: {one_line(error)}") from error
