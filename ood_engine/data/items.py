"""An item says where one image is and what it is called; an image set lists items."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ood_engine.common import text
from ood_engine.data.decode import Raw

log = logging.getLogger(__name__)


class Item(NamedTuple):
    name: str  # as users see it, in the `path` column
    label: str | None = None
    kind: str = "file"  # a key of `content.READERS`
    path: str = ""  # the file that is, or holds, the image
    member: str = ""  # its place within that file
    data: Raw | None = None  # the image itself, for kind "memory"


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

    def __len__(self) -> int:
        return len(self.items)

    @classmethod
    def join(cls, parts: Iterable["ImageSet"]) -> "ImageSet":
        joined = cls()
        for part in parts:
            joined.items += part.items
            joined.skipped += part.skipped
            joined.class_order = list(dict.fromkeys(joined.class_order + part.class_order))
        return joined

    @property
    def class_counts(self) -> dict[str, int]:
        counts = Counter(item.label for item in self.items if item.label is not None)
        return dict(sorted(counts.items()))

    def summary(self) -> str:
        classes = [f"{name} ({count:,})" for name, count in self.class_counts.items()]
        are_features = bool(self.items) and self.items[0].kind == "features"
        images = text.count(len(self), "feature row" if are_features else "image")
        if not classes:
            return f"{images}, without classes"
        return (
            f"{images} in {text.count(len(classes), 'class', 'classes')}: {text.some(classes, 8)}"
        )
