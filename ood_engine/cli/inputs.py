"""The options with which any command that takes images is told how to read them."""

import argparse
import os
import shlex
from collections.abc import Sequence

from ood_engine.data.selection import Selection

_OPTIONS = {
    "files": ("PATTERNS", "take only such files, as in '*.jpg, !*_thumb.*'"),
    "path_column": ("NAME", "the column of a list that names the files"),
    "label_column": ("NAME", "the column of a list that gives the classes"),
    "list_file": ("NAME", "the list that is meant, if a folder or zip holds several"),
    "image_folder": ("DIR", "the folder that a list's paths start from"),
    "encoding": ("NAME", "of names and lists that are not UTF-8, such as shift_jis or cp1251"),
}


def images(path: str) -> str:
    """Mark an argument as a source of images, by being its argparse type."""
    return path


def add_options(parser: argparse.ArgumentParser) -> None:
    if _image_arguments(parser):
        group = parser.add_argument_group("reading images")
        for name, (metavar, description) in _OPTIONS.items():
            group.add_argument(_flag(name), metavar=metavar, help=description)


def apply_options(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    """Turn each path of images into a Selection, if any of the options is given."""
    given = {name: value for name in _OPTIONS if (value := getattr(args, name, None))}
    for name in _image_arguments(parser) if given else ():
        value = getattr(args, name)
        if isinstance(value, list):
            setattr(args, name, [Selection(path, **given) for path in value])
        elif value is not None:
            setattr(args, name, Selection(value, **given))


def command_instead(argv: Sequence[str], path: str, folder: str | None) -> str:
    """Return what to run in place of `argv`, whose reference `path` holds novel images too."""
    split = shlex.join(["ood-lens", "split", path, "--out", "lists"])
    reference = folder or os.path.join("lists", "reference.csv")
    again = shlex.join(["ood-lens", *(reference if word == path else word for word in argv)])
    if folder:
        return f"Run: {again}\nOr, to see and choose the role of each folder: {split}"
    return f"Run: {split} && {again}"


def _image_arguments(parser: argparse.ArgumentParser) -> list[str]:
    return [action.dest for action in parser._actions if action.type is images]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
