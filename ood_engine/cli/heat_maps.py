"""The overlays that `ood-lens score --heat-maps` writes."""

import argparse
import os
import re
from pathlib import Path, PurePath

from ood_engine.data import content
from ood_engine.data.items import Item
from ood_engine.data.names import HEAT_MAP_ENDING
from ood_engine.detector import NO_HEAT_MAP, Detector
from ood_engine.errors import UserError
from ood_engine.storage.files import atomic

_LONGEST_NAME = 60


def folder(name: str) -> Path:
    """Parse the argument of --heat-maps, which must not name a file."""
    if (path := Path(os.path.expanduser(name))).exists() and not path.is_dir():
        raise argparse.ArgumentTypeError(f"{name} is not a folder")
    return path


class Writer:
    """Writes an overlay for each image that it is given, under the image's own name."""

    def __init__(self, detector: Detector, into: Path) -> None:
        if not detector.scorer.uses_patches:
            raise UserError(NO_HEAT_MAP)
        try:
            into.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"Cannot write --heat-maps {into}: {error.strerror}.") from error
        self._detector, self._into = detector, into
        self.names: set[str] = set()  # in lower case, which some file systems cannot tell apart

    def write(self, item: Item) -> None:
        from ood_engine.figures.overlay import with_flaws

        picture = content.picture(item, white=self._detector.model.white)
        drawn = with_flaws(picture, self._detector, item)
        name = stem = re.sub(r"[^\w.-]+", "_", PurePath(item.name).name)[-_LONGEST_NAME:]
        number = 1
        while name.lower() in self.names:
            name = f"{stem}-{(number := number + 1)}"
        self.names.add(name.lower())
        with atomic(self._into / (name + HEAT_MAP_ENDING)) as scratch:
            drawn.save(scratch, "JPEG", quality=92, subsampling=0)
