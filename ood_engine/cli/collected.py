"""What `score` says of its images as a whole: findings, a summary, all columns, a hand-off."""

import argparse
import logging
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from ood_engine.cli import shared
from ood_engine.cli.batches import are_asked_for
from ood_engine.common.progress import Progress, silent
from ood_engine.data.image_table import ImageTable, JudgedImages, NamedSet
from ood_engine.data.items import ImageSet, report_skipped
from ood_engine.data.roles import Role
from ood_engine.detector import Detector
from ood_engine.evaluation import verdicts_of, with_scores
from ood_engine.models.extract import encode_stream, in_chunks
from ood_engine.monitoring import follow, handoff
from ood_engine.monitoring.full_table import further_columns
from ood_engine.monitoring.timeline import Timeline
from ood_engine.storage.files import atomic, write_json
from ood_engine.verdicts import Verdicts

log = logging.getLogger(__name__)


class Collected:
    """The images that `score` has judged, kept for what needs all of them."""

    def __init__(self, detector: Detector, images: ImageSet, args: argparse.Namespace) -> None:
        self._detector, self._images, self._args = detector, images, args
        self._parts: list[JudgedImages] = []
        self._progress: Progress = silent
        handoff.check_count(args.best)

    def score(self, progress: Progress) -> Iterator[pd.DataFrame]:
        """Yield the chunks of `Detector.score_stream`, and keep their features."""
        detector, self._progress = self._detector, progress
        report_skipped(self._images.skipped)
        seen = detector.made_from
        for chunk in in_chunks(
            encode_stream(detector.encoder, self._images.items, progress, "Scoring")
        ):
            table = detector.judge(chunk)
            if chunk.ok.any():
                scores = table.score.to_numpy()[chunk.ok, None]
                self._parts.append(with_scores(detector.model, seen, chunk.readable(), scores))
            yield table

    @cached_property
    def verdicts(self) -> Verdicts:
        paths = self._args.inputs
        name = next(iter(shared.named_sets(paths))) if len(paths) == 1 else "incoming"
        judged = JudgedImages.join(self._parts).with_columns_of(self._images)
        parts = {NamedSet("0", name, Role.INCOMING): judged}
        return verdicts_of(self._detector, ImageTable(parts, self._detector.model.classes))

    @cached_property
    def timeline(self) -> Timeline:
        detector, verdicts, progress = self._detector, self.verdicts, self._progress
        if are_asked_for(self._args):
            return follow.timeline(detector, verdicts, self._args.batch_by, progress=progress)
        # Pictures are read a second time only if there is something to explain.
        history = follow.follow(detector.model, verdicts, reads_pictures=False)
        if history.findings:
            history = follow.follow(detector.model, verdicts, progress=progress)
        return Timeline(verdicts, history)

    def with_all_columns(self, table: pd.DataFrame) -> pd.DataFrame:
        if not self._parts:
            return table
        rows = np.arange(len(self.verdicts.rows))
        further = further_columns(self._detector.model, self.verdicts, self.timeline, rows)
        further = further.set_axis(table.index[table.error.isna()]).reindex(table.index)
        embeddings = further.pop("embedding")
        if self._args.out and self._args.out.suffix.lower() == ".parquet":
            further["embedding"] = embeddings.where(table.error.isna(), None)
        return table.join(further)

    def write_outputs(self, has_failed: bool) -> None:
        args = self._args
        if args.summary:
            unreadable = len(self._images) - len(self.verdicts.rows)
            gate = {"unreadable": unreadable, "fail_above": args.fail_above, "failed": has_failed}
            write_json(args.summary, self.timeline.summary() | gate)
        for path, write in (
            (args.for_labelling, handoff.write_zip),
            (args.label_studio, handoff.write_label_studio),
        ):
            if path is None:
                continue
            rows = handoff.best_for_labelling(self.timeline, args.best)
            with atomic(path) as scratch, scratch.open("wb") as stream:
                write(stream, self.timeline, rows, self._detector.model.white)
            log.info("Saved %s", path)
