"""What users can say about a source that does not speak for itself."""

import codecs
import fnmatch
import os
from collections.abc import Sequence
from dataclasses import dataclass

from ood_engine.errors import UserError


@dataclass(frozen=True)
class Selection:
    """Some or all of the images of a folder, zip or list. It serves wherever a path does.

    Args:
        path: The folder, zip, list, array or Parquet file.
        parts: The folders to take, such as "train/good", as `ood-lens split` names them.
        files: Patterns for the files to take, between commas. One that starts "!" leaves files out.
        path_column: The column of a list that names the files.
        label_column: The column of a list that gives the classes.
        list_file: The list that is meant, if a folder or zip holds several.
        image_folder: The folder that a list's paths start from.
        encoding: That of names and lists that are not UTF-8, such as "shift_jis" or "cp1251".
        masks: Parts that hold masks, besides those that are recognised as such.
        only: Single images to take, by their name in the `path` column.
        without: Single images to leave out.

    Example:
        >>> Detector.fit(Selection("download.zip", parts=["train"], files="*.jpg, !*_thumb.*"))
        >>> Detector.fit(Selection("metadata.csv", path_column="image_id", label_column="dx"))
    """

    path: str | os.PathLike[str]
    parts: Sequence[str] = ()
    files: str = ""
    path_column: str = ""
    label_column: str = ""
    list_file: str = ""
    image_folder: str = ""
    encoding: str = ""
    masks: Sequence[str] = ()
    only: Sequence[str] | None = None
    without: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise UserError(f"A Selection needs a path, not a {type(self.path).__name__}.")
        for name in ("parts", "masks", "only", "without"):
            if isinstance(one := getattr(self, name), str):
                object.__setattr__(self, name, [one])
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise UserError(
                f"{self.encoding!r} is not an encoding. Try shift_jis, gbk, cp866 or cp1251."
            ) from None

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return os.fspath(self.path)

    def lets_through(self, name: str) -> bool:
        """Tell whether the file filter takes the file at the relative path `name`."""
        patterns = [pattern.strip().casefold() for pattern in self.files.split(",")]
        wanted = [pattern for pattern in patterns if pattern and pattern[0] != "!"]
        unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]

        def matches(pattern: str) -> bool:
            return fnmatch.fnmatchcase(f"/{name.casefold()}", f"*/{pattern}")

        return (not wanted or any(map(matches, wanted))) and not any(map(matches, unwanted))
