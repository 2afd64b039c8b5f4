"""Images sent out for labelling, as a zip with a manifest or as tasks for Label Studio."""

import json
import re
import zipfile
from collections.abc import Sequence
from typing import IO

import numpy as np
import pandas as pd

from ood_engine.data import content
from ood_engine.data.deep import Levels
from ood_engine.data.image_table import ImageTable
from ood_engine.data.items import Item
from ood_engine.data.names import shared_start
from ood_engine.errors import UserError
from ood_engine.fewlabels.suggest import most_useful
from ood_engine.monitoring import label_studio
from ood_engine.monitoring.timeline import Timeline
from ood_engine.storage import tables

MOST_SENT = 1000
NOVEL, FINE = "novel", "fine"  # the labels that are no class
_NOTE = f"""Fill in the column `label` of manifest.csv: a known class, "{NOVEL}" for something new,
or "{FINE}" for a known thing whose class does not matter. Rows may stay empty.
Then upload manifest.csv on the Timeline page, under "Bring labels back".
"""


def check_count(count: int) -> None:
    if not 0 < count <= MOST_SENT:
        raise UserError(f"Choose between 1 and {MOST_SENT:,} images to send for labelling.")


def best_for_labelling(
    timeline: Timeline, count: int, marked: np.ndarray | None = None
) -> np.ndarray:
    """Return the rows of `count` varied, suspicious images, unlike those in the mask `marked`."""
    check_count(count)
    verdicts = timeline.verdicts
    marked = np.zeros(len(verdicts.rows), bool) if marked is None else marked
    is_fresh = ~marked & ~verdicts.rows.seen.to_numpy(bool)
    rows = np.flatnonzero(timeline.incoming & is_fresh)
    rows = rows[~verdicts.rows.digest.iloc[rows].duplicated().to_numpy()]
    # Variety is sought among the most unusual only, or ordinary images would stand for the rest.
    unusual = rows[np.argsort(-verdicts.scores[rows], kind="stable")]
    pool = unusual[: max(2 * count, int(verdicts.flagged[rows].sum()))]
    features = verdicts.images.features
    return most_useful(features, verdicts.p_values, pool, np.flatnonzero(marked), count)


def write_zip(
    stream: IO[bytes], timeline: Timeline, rows: np.ndarray, white: Levels | None
) -> None:
    """Write the original files of `rows` in their folders, and a manifest to fill in."""
    images = timeline.verdicts.images
    with zipfile.ZipFile(stream, "w") as archive:
        paths = [f"images/{name}" for name in relative_names(images).iloc[rows]]
        written = write_originals(archive, images.items(rows), paths, white)
        manifest = _describe(timeline, rows).assign(file=written).dropna(subset="file")
        manifest.insert(1, "label", None)
        archive.writestr("manifest.csv", tables.for_spreadsheets(manifest))
        archive.writestr("README.txt", _NOTE)


def write_label_studio(
    stream: IO[bytes], timeline: Timeline, rows: np.ndarray, white: Levels | None
) -> None:
    """Write a zip with the tasks, which hold their pictures, and the interface to label them."""
    images = timeline.verdicts.images
    described = _describe(timeline, rows).astype(object)
    about = described.where(described.notna(), "").to_dict("records")
    tasks = label_studio.tasks(images.items(rows), about, white)
    choices = [NOVEL, *(images.classes if len(images.classes) > 1 else ()), FINE]
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("tasks.json", json.dumps(tasks))
        archive.writestr("config.xml", label_studio.config(choices))
        archive.writestr("README.txt", label_studio.NOTE)


def write_originals(
    archive: zipfile.ZipFile, items: Sequence[Item], names: Sequence[str], white: Levels | None
) -> list[str | None]:
    """Add each item's file under its name, or a PNG of it if it has no file of its own.

    Return the names that were used, with None for images that are gone. The zip lists those.
    """
    written: list[str | None] = []
    left_out, taken = [], set()
    for item, name in zip(items, names, strict=True):
        try:
            raw = content.load(item)
            if not isinstance(raw, bytes):
                raw, name = (
                    content.as_file(content.picture(item, white=white), "PNG"),
                    f"{name}.png",
                )
        except UserError as error:
            left_out.append(f"{item.name}: {error}")
            written.append(None)
            continue
        while name.casefold() in taken:  # one would replace the other on unpacking
            name = re.sub(r"(\.[^./]*)?$", r"_\1", name, count=1)
        taken.add(name.casefold())
        archive.writestr(name, raw)
        written.append(name)
    if left_out:
        archive.writestr("left out.txt", "\n".join(left_out))
    return written


def relative_names(images: ImageTable) -> pd.Series:
    """Return each image's name within its set, after that of the set if there are several."""
    several = len(images.judged_sets) > 1
    found = []
    for name, files in images.rows.name.groupby(images.rows.set, observed=True):
        paths = [_safe_parts(file) for file in files]
        shared = len(shared_start({parts[:-1] for parts in paths}))
        start = _safe_parts(str(name)) if several else ()
        found.append(pd.Series(["/".join(start + p[shared:]) for p in paths], files.index, object))
    return pd.concat(found).sort_index()


def _safe_parts(name: str) -> tuple[str, ...]:
    """Split a path into parts that stay inside a zip, and that every system can unpack."""
    parts = (re.sub(r'[<>:"|?*\x00-\x1f]', "_", part) for part in re.split(r"[\\/]", name))
    return tuple(part for part in parts if part.strip(". ")) or ("image",)


def _describe(timeline: Timeline, rows: np.ndarray) -> pd.DataFrame:
    verdicts = timeline.verdicts
    scored = verdicts.table(rows, {})[["prediction", "score", "p_value", "flagged"]]
    table = scored.join(timeline.columns(rows)).assign(digest=verdicts.rows.digest.iloc[rows])
    table.insert(0, "file", relative_names(verdicts.images).iloc[rows])
    return table
