"""What `score` says of its images as a whole: findings, a summary, all columns, a hand-off."""

import argparse
import logging
from functools import cached_property

import numpy as np
import pandas as pd

from ood_engine.cli import shared
from ood_engine.cli.outputs import OutputFile
from ood_engine.common.progress import Progress
from ood_engine.data.image_table import ImageTable, JudgedImages, NamedSet
from ood_engine.data.items import ImageSet
from ood_engine.data.roles import Role
from ood_engine.detector import Detector
from ood_engine.evaluation import verdicts_of, with_scores
from ood_engine.models.encoded import Encoded
from ood_engine.monitoring import follow, handoff
from ood_engine.monitoring.batches import AUTO, WAYS
from ood_engine.monitoring.full_table import further_columns
from ood_engine.monitoring.timeline import Timeline
from ood_engine.storage.files import atomic, write_json
from ood_engine.verdicts import Verdicts

log = logging.getLogger(__name__)
# Testing batches holds every image's features, so unasked it is done only for so many images.
MOST_UNASKED = 5000


def add_argument(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--batch-by",
        default=AUTO,
        metavar="WAY",
        help=f"{', '.join(WAYS)}, or a column of a list (default: %(default)s)",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("batches")
    add_argument(group)
    group.add_argument(
        "--summary",
        type=OutputFile(),
        metavar="FILE",
        help="write each batch's figures, and the findings, as JSON",
    )
    group.add_argument(
        "--all-columns",
        action="store_true",
        help="add confidence, batch, kind, quality, map position and, in Parquet, the embedding",
    )
    for flag, what in (("--for-labelling", "a manifest"), ("--label-studio", "Label Studio tasks")):
        about = f"write varied and suspicious images there, with {what}"
        group.add_argument(flag, type=OutputFile(".zip"), metavar="FILE.zip", help=about)
    group.add_argument(
        "--best", type=int, default=50, metavar="N", help="how many of those (default: %(default)s)"
    )


def are_asked_for(args: argparse.Namespace) -> bool:
    outputs = args.summary or args.all_columns or args.for_labelling or args.label_studio
    return bool(outputs) or args.batch_by != AUTO


class Collected:
    """The images that `score` has judged, kept for what needs all of them."""

    def __init__(self, detector: Detector, images: ImageSet, args: argparse.Namespace) -> None:
        self._detector, self._images, self._args = detector, images, args
        self._parts: list[JudgedImages] = []
        self._seen = detector.made_from
        handoff.check_count(args.best)

    def add(self, encoded: Encoded, scored: pd.DataFrame) -> None:
        if encoded.ok.any():
            scores = scored.score.to_numpy()[encoded.ok, None]
            self._parts.append(
                with_scores(self._detector.model, self._seen, encoded.readable(), scores)
            )

    @cached_property
    def verdicts(self) -> Verdicts:
        paths = self._args.inputs
        name = next(iter(shared.named_sets(paths))) if len(paths) == 1 else "incoming"
        judged = JudgedImages.join(self._parts).with_columns_of(self._images)
        parts = {NamedSet("0", name, Role.INCOMING): judged}
        return verdicts_of(self._detector, ImageTable(parts, self._detector.model.classes))

    def timeline(self, progress: Progress) -> Timeline:
        detector, verdicts = self._detector, self.verdicts
        if are_asked_for(self._args):
            return follow.timeline(detector, verdicts, self._args.batch_by, progress=progress)
        # Pictures are read a second time only if there is something to explain.
        history = follow.follow(detector.model, verdicts, reads_pictures=False)
        if history.findings:
            history = follow.follow(detector.model, verdicts, progress=progress)
        return Timeline(verdicts, history)

    def with_all_columns(self, table: pd.DataFrame, timeline: Timeline) -> pd.DataFrame:
        rows = np.arange(len(self.verdicts.rows))
        further = further_columns(self._detector.model, self.verdicts, timeline, rows)
        further = further.set_axis(table.index[table.error.isna()]).reindex(table.index)
        embeddings = further.pop("embedding")
        if self._args.out and self._args.out.suffix.lower() == ".parquet":
            further["embedding"] = embeddings.where(table.error.isna(), None)
        return table.join(further)

    def write_outputs(self, timeline: Timeline, has_failed: bool) -> None:
        args = self._args
        if args.summary:
            unreadable = len(self._images) - len(self.verdicts.rows)
            gate = {"unreadable": unreadable, "fail_above": args.fail_above, "failed": has_failed}
            write_json(args.summary, timeline.summary() | gate)
        writers = {
            args.for_labelling: handoff.write_zip,
            args.label_studio: handoff.write_label_studio,
        }
        for path in filter(None, writers):
            rows = handoff.best_for_labelling(timeline, args.best)
            with atomic(path) as scratch, scratch.open("wb") as stream:
                writers[path](stream, timeline, rows, self._detector.model.white)
            log.info("Saved %s", path)
