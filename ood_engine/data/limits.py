"""The stated limits on input. They lie well above what real collections need."""

from collections.abc import Iterator
from contextlib import contextmanager

from ood_engine.errors import UserError, one_line

MAX_PIXELS = 250_000_000
MAX_FILE_BYTES = 2 * 10**9
MAX_ARCHIVE_BYTES = 200 * 10**9  # unpacked
MAX_MEMORY_BYTES = 16 * 10**9  # of an array file or a Parquet row group, which are read whole
MAX_ENTRIES = 2_000_000  # of a folder or zip
MAX_ROWS = 20_000_000  # of an array file, a Parquet file or a list
MAX_DEPTH = 32  # folders within folders
TOO_MANY_PIXELS = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"
OUT_OF_MEMORY = "too little memory to read it"


def refuse_many(source: str, count: int, noun: str, most: int) -> None:
    if count > most:
        raise UserError(f"{source} holds more than the limit of {most:,} {noun}.")


def refuse_large(source: str, size: int, most: int) -> None:
    if size > most:
        raise UserError(f"{source} unpacks to more than the limit of {most // 10**9} GB.")


def refuse_huge_image(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(f"larger than the limit of {MAX_FILE_BYTES // 10**9} GB a file")


def refuse_many_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UserError(TOO_MANY_PIXELS)


@contextmanager
def reading(failure: str) -> Iterator[None]:
    """Turn whatever a library raises for a damaged file into a UserError that starts `failure`.

    Running out of memory is no fault of the file, and is told apart.
    """
    try:
        yield
    except (UserError, FileNotFoundError):
        raise
    except MemoryError as error:
        raise UserError(OUT_OF_MEMORY) from error
    except Exception as error:  # each format has its own kinds of error
        raise UserError(f"{failure}: {one_line(error)}") from error
