"""The stated limits on input. They lie well above what real collections need."""

from ood_engine.errors import UserError

MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 2 * 10**9
MAX_ARCHIVE_BYTES = 200 * 10**9  # unpacked
MAX_MEMORY_BYTES = 16 * 10**9  # of an array file or a Parquet row group, which are read whole
MAX_ENTRIES = 2_000_000  # of a folder or zip
MAX_ROWS = 20_000_000  # of an array file, a Parquet file or a list
MAX_DEPTH = 32  # folders within folders


def refuse_many(source: str, count: int, noun: str, most: int) -> None:
    if count > most:
        raise UserError(f"{source} holds more than the limit of {most:,} {noun}.")


def refuse_large(source: str, size: int, most: int) -> None:
    if size > most:
        raise UserError(f"{source} unpacks to more than the limit of {most // 10**9} GB.")


def refuse_huge_image(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(f"larger than the limit of {MAX_FILE_BYTES // 10**9} GB a file")
