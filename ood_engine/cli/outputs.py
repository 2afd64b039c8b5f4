"""Output files of commands, which are checked here before any work starts.

An option that names an output is declared with `type=OutputFile(...)`. Every other argument counts
as a possible input, so a new command is protected without doing anything more.
"""

import argparse
import contextlib
import errno
import os
import uuid
from collections.abc import Iterator
from pathlib import Path

from ood_engine.errors import UserError
from ood_engine.storage.files import locate

# Free text that may happen to equal an output's name, as in `--method knn --out knn`.
_NEVER_PATHS = {"anomaly", "arch", "classes", "ignore", "label", "method", "recipe", "title"}


class OutputFile:
    """The argparse type of an output file, whose name must end in one of `suffixes`, if given."""

    def __init__(self, *suffixes: str) -> None:
        self.suffixes = suffixes

    def __call__(self, name: str) -> Path:
        path = Path(os.path.expanduser(name))
        if os.path.isdir(path) or name.endswith(("/", os.sep)):
            raise argparse.ArgumentTypeError(f"{name} is a folder")
        if self.suffixes and path.suffix.lower() not in self.suffixes:
            raise argparse.ArgumentTypeError(f"{name} must end in {' or '.join(self.suffixes)}")
        return path


def check(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    """Refuse an output that cannot be written, or that would replace an input or another output."""
    outputs: list[tuple[str, Path]] = []
    inputs: list[str | os.PathLike[str]] = []
    for action in parser._actions:
        given = getattr(args, action.dest, None)
        for value in given if isinstance(given, list) else [given]:
            if value is not None and isinstance(action.type, OutputFile):
                outputs.append((f"{(action.option_strings or ['output'])[-1]} {value}", value))
            elif isinstance(value, str | os.PathLike) and not (
                action.choices or action.dest in _NEVER_PATHS
            ):
                inputs.append(value)

    taken: dict[str, str] = {}
    for option, path in outputs:
        target = os.path.realpath(path)
        if target in taken:
            raise UserError(f"{taken[target]} and {option} are the same file.")
        taken[target] = option
        try:
            _check_writable(Path(target))
        except OSError as error:
            raise UserError(f"Cannot write {option}: {error.strerror}.") from error
        if os.path.exists(target):
            _check_is_no_input(option, Path(target), inputs)


def _check_writable(target: Path) -> None:
    """Raise the `OSError` that writing would meet, and leave nothing behind."""
    with contextlib.suppress(FileNotFoundError):
        target.stat()  # fails for a name that is too long, or a loop of links
        if not target.is_file():
            raise OSError(errno.EEXIST, "it is not a regular file")
        if not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, "it is read-only")
    # Only trying tells: permission bits know nothing of network shares or Windows' access lists.
    folder = next((parent for parent in target.parents if parent.exists()), target.parent)
    # Not with `tempfile`, which on Windows tries other names for hours when it is refused.
    trial = folder / f".{uuid.uuid4().hex}"
    trial.touch(exist_ok=False)
    trial.unlink()


def _check_is_no_input(option: str, output: Path, inputs: list[str | os.PathLike[str]]) -> None:
    existing = output.stat()
    for source in inputs:
        for file in _files_read(source):
            if _is_same_file(existing, file):
                raise UserError(f"{option} would replace the input {file}. Choose another name.")


def _is_same_file(existing: os.stat_result, file: str) -> bool:
    """Compare device and inode, which sees through symbolic links, hard links and letter case."""
    try:
        return os.path.samestat(existing, os.stat(file))
    except (OSError, ValueError):  # the command itself reports a missing input
        return False


def _files_read(source: str | os.PathLike[str]) -> Iterator[str]:
    """Yield `source` itself, then the files that it holds or names if it is a set of images."""
    # Imported here, so that commands without an output start quickly.
    from ood_engine.data.sources import open_images
    from ood_engine.data.tree import GIVES_CLASSES, LISTS_IMAGES

    yield str(locate(source))
    try:
        images = open_images(source)
    except (UserError, OSError):  # not a set of images, or a fault that the command will report
        return
    yield from dict.fromkeys(item.path for item in images.items)
    yield from (mask.path for mask in images.masks.values())
    yield from (name for name, why in images.skipped if why in (GIVES_CLASSES, LISTS_IMAGES))
