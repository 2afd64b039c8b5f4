"""The rows of a set's last judging that still hold, so that a new day costs only its own images."""

import contextlib
import dataclasses
import functools

import numpy as np
import pandas as pd

from ood_engine.data.image_table import JudgedImages, item_rows
from ood_engine.data.items import ImageSet
from ood_engine.data.opened import stamp_text
from ood_engine.workspace.jobs.job import Job, jobs_of
from ood_engine.workspace.tasks.analysis.request import Judge, JudgeResult

_JUDGED = ["digest", "prediction", "confidence", "seen"]


class Reuse:
    """Parts `images` into the rows that are `kept`, and the images that are `missing`."""

    def __init__(self, job: Job[JudgeResult], images: ImageSet) -> None:
        # Stamps are taken before any file is read, so one that changes meanwhile is read again.
        stamp_of = functools.cache(stamp_text)
        self._listed = item_rows(images.items)
        self._listed["stamp"] = [stamp_of(item.path) for item in images.items]
        self.kept, self.missing = [], images
        before = _last_result(job)
        if before is None or not self._listed.place.is_unique or not before.rows.place.is_unique:
            return
        at = pd.Index(before.rows.place).get_indexer(self._listed.place)
        stamps = self._listed.stamp.to_numpy()
        is_same = (at >= 0) & (before.rows.stamp.to_numpy()[at] == stamps) & (stamps != "")
        at = at[is_same]
        # Names and labels come from the new listing: a new folder may change them all.
        rows = self._listed[is_same].reset_index(drop=True)
        rows[_JUDGED] = before.rows[_JUDGED].iloc[at].reset_index(drop=True)
        self.kept = [JudgedImages(rows, before.features[at], before.scores[at])]
        others = [images.items[position] for position in np.flatnonzero(~is_same)]
        self.missing = dataclasses.replace(images, items=others)

    def in_order(self, judged: JudgedImages) -> JudgedImages:
        """Return kept and new rows in the order of the listing, each with its file's stamp."""
        if judged.rows.empty:
            return judged
        listed = self._listed.drop_duplicates("place")
        at = pd.Index(listed.place).get_indexer(judged.rows.place)
        rows = judged.rows.assign(stamp=listed.stamp.to_numpy()[at])
        order = np.argsort(at, kind="stable") if self.kept else slice(None)
        rows = rows.iloc[order].reset_index(drop=True)
        return dataclasses.replace(
            judged, rows=rows, features=judged.features[order], scores=judged.scores[order]
        )


def _last_result(job: Job[JudgeResult]) -> JudgedImages | None:
    """Return what the same fit made of the same sources, before their files changed."""

    def identity(task: object) -> object:
        assert isinstance(task, Judge)
        return task.fit, [dataclasses.replace(files, fingerprint="") for files in task.files]

    for earlier in jobs_of(job.study_id, Judge):
        if earlier.done and identity(earlier.task) == identity(job.task):
            with contextlib.suppress(OSError):  # pruned meanwhile
                if len((images := earlier.result().images).rows):
                    return images
    return None
