"""An item says where one image is and what it is called; an image set lists items."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from ood_engine.common import text
from ood_engine.data.decode import Raw
from ood_engine.data.names import shared_start
from ood_engine.data.tables import find_column
from ood_engine.errors import UserError

log = logging.getLogger(__name__)


class Item(NamedTuple):
    name: str  # as users see it, in the `path` column
    label: str | None = None
    kind: str = "file"  # a key of `content.READERS`
    path: str = ""  # the file that is, or holds, the image
    member: str = ""  # its place within that file
    data: Raw | Callable[[], Raw] | None = None  # the image itself, or what fetches it

    @property
    def key(self) -> str:
        """Text that tells this image from all others, whatever its label."""
        return ascii((self.path or self.name, self.member))


class Skipped(NamedTuple):
    name: str
    reason: str


def report_skipped(skipped: Iterable[Skipped]) -> None:
    """Log a warning for each reason, so that no file vanishes silently."""
    by_reason = defaultdict(list)
    for name, reason in skipped:
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        log.warning(
            "Skipped %s (%s): %s", text.count(len(names), "file"), reason, text.some(names, 5)
        )


@dataclass
class ImageSet:
    items: list[Item] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    # The classes by number, where the source numbers them. Folders do not.
    class_order: list[str] = field(default_factory=list)
    # By an item's key: its mask, and the cells of its row in a list.
    masks: dict[str, Item] = field(default_factory=dict)
    columns: pd.DataFrame | None = field(default=None, compare=False)
    notes: list[str] = field(default_factory=list)  # what was assumed, for users to check

    def __len__(self) -> int:
        return len(self.items)

    @classmethod
    def join(cls, parts: Iterable["ImageSet"]) -> "ImageSet":
        joined, tables = cls(), []
        for part in parts:
            joined.items += part.items
            joined.skipped += part.skipped
            joined.class_order = list(dict.fromkeys(joined.class_order + part.class_order))
            joined.masks |= part.masks
            joined.notes += [note for note in part.notes if note not in joined.notes]
            tables += [] if part.columns is None else [part.columns]
        if tables:
            joined.columns = pd.concat(tables).groupby(level=0, sort=False).first()
        return joined

    def mask_of(self, item: Item) -> Item | None:
        return self.masks.get(item.key)

    @property
    def column_names(self) -> list[str]:
        """The names that `column` takes."""
        listed = [] if self.columns is None else list(self.columns.columns)
        return list(dict.fromkeys([*listed, "folder"]))

    def column(self, name: str, items: Sequence[Item] | None = None) -> list[str | None]:
        """Return a column of the images' list, for all of them or for `items`.

        "folder" needs no list: it is the subfolder in which an image lies.
        """
        items = self.items if items is None else items
        if self.columns is not None and (found := find_column(self.columns, [name])):
            cells = self.columns[found].reindex([item.key for item in items])
            return cells.to_numpy(object, na_value=None).tolist()
        if name != "folder":
            offered = text.some(map(repr, self.column_names), 12)
            raise UserError(f"These images have no column {name!r}. They have {offered}.")
        shared = len(shared_start({_folder(item) for item in self.items}))
        return ["/".join(_folder(item)[shared:]) or None for item in items]

    @property
    def are_features(self) -> bool:
        return bool(self.items) and self.items[0].kind == "features"

    @property
    def class_counts(self) -> dict[str, int]:
        counts = Counter(item.label for item in self.items if item.label is not None)
        return dict(sorted(counts.items()))

    def summary(self, noun: str = "class", plural: str = "classes") -> str:
        """Describe it in a sentence, in which `noun` is what its labels are called."""
        classes = [f"{name} ({count:,})" for name, count in self.class_counts.items()]
        images = text.count(len(self), "feature row" if self.are_features else "image")
        found = f"{images}, without {plural}"
        if classes:
            count = text.count(len(classes), noun, plural)
            found = f"{images} in {count}: {text.some(classes, 8)}"
        return f"{found}. {' '.join(self.notes)}" if self.notes else found


def columns_of(items: Sequence[Item], rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows`, one for each of `items`, in the form of `ImageSet.columns`."""
    table = rows.set_axis([item.key for item in items])
    return table[~table.index.duplicated()]


def _folder(item: Item) -> tuple[str, ...]:
    return tuple(item.name.replace(os.sep, "/").split("/")[:-1])
