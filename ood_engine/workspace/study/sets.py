"""A study's image sets, and the sources that each is made of."""

import dataclasses
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ood_engine.data.items import ImageSet
from ood_engine.data.roles import Role
from ood_engine.data.selection import Selection
from ood_engine.data.sources import join_sources, open_images, open_reference
from ood_engine.workspace.study import kept
from ood_engine.workspace.study.fingerprint import fingerprint


def new_id() -> str:
    return uuid.uuid4().hex[:12]


@dataclass(frozen=True)
class Files:
    """Where some images are. Tasks take these, so that renaming something recomputes nothing."""

    path: str  # as `open_images` takes it
    label: str | None = None  # the class of the images that come without one
    is_kept: bool = False  # `path` holds the study's own copies of images that a user picked
    fingerprint: str = ""  # changes when the files do
    # The further fields of a Selection: which parts to take, and how to read them.
    reading: dict[str, Any] = field(default_factory=dict, hash=False)

    @property
    def selection(self) -> Selection:
        return Selection(self.path, **self.reading)

    def narrowed(self, **fields: Any) -> "Files":
        return dataclasses.replace(self, reading=self.reading | fields)

    def open(self) -> ImageSet:
        images = kept.open_kept(Path(self.path)) if self.is_kept else open_images(self.selection)
        if self.label is None:
            return images
        items = [item._replace(label=item.label or self.label) for item in images.items]
        return dataclasses.replace(images, items=items)

    def as_of(self, since: float) -> "Files":
        """Return it with the fingerprint that its files had at some time after `since`."""
        taken = "" if self.is_kept else fingerprint(self.selection, since)
        return dataclasses.replace(self, fingerprint=taken)


def open_files(files: Sequence[Files], role: Role) -> ImageSet:
    """List the images of a set. What was added to a flat reference may have a class of its own."""
    given = [each for each in files if not each.is_kept]
    listed = join_sources([each.path for each in given], [each.open() for each in given])
    if role == Role.REFERENCE and listed:
        listed = open_reference(listed)
    return ImageSet.join([listed, *(each.open() for each in files if each.is_kept)])


@dataclass
class SetSource:
    """One folder, file or addition of a set. It can be removed alone."""

    name: str
    files: Files
    id: str = field(default_factory=new_id)


@dataclass
class StudySet:
    name: str
    role: Role
    sources: list[SetSource] = field(default_factory=list)
    id: str = field(default_factory=new_id)

    @property
    def is_recalibration(self) -> bool:
        """Whether it is a sample of incoming images that a user confirmed as known."""
        return self.role == Role.CALIBRATION and any(s.files.is_kept for s in self.sources)

    def files(self, since: float) -> list[Files]:
        return [source.files.as_of(since) for source in self.sources]

    def open(self) -> ImageSet:
        return open_files([source.files for source in self.sources], self.role)
