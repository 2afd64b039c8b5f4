"""From a detector's verdicts to their timeline. Importing this loads PyTorch."""

import datetime
import functools

import numpy as np
import pandas as pd

from ood_engine.common.progress import Progress, silent
from ood_engine.data import quality
from ood_engine.data.roles import ONE_CLASS, Role
from ood_engine.detector import Detector
from ood_engine.errors import UserError
from ood_engine.explain.clusters import find_clusters
from ood_engine.models.model import Model
from ood_engine.models.pictures import PictureFacts, read_facts
from ood_engine.monitoring.batches import AUTO, divide
from ood_engine.monitoring.findings import Search
from ood_engine.monitoring.timeline import History, Timeline
from ood_engine.verdicts import Verdicts


def timeline(
    detector: Detector, verdicts: Verdicts, batch_by: str = AUTO, *, progress: Progress = silent
) -> Timeline:
    """Put incoming images in batches, and find what changed in them and when.

    Args:
        detector: The detector that judged them.
        verdicts: Its verdicts on incoming images, from `judge`.
        batch_by: "folder", "set", "day-taken", "file-time", or a column of the images' list. By
            default it is the first of those that suits the images.
        progress: Called with the stage, the steps done and the steps in all.

    Returns:
        The timeline, with its `headline()`, its `table` of batches and its `summary()`.

    Example:
        >>> print(timeline(detector, judge(detector, incoming={"camera": "days/"})).headline())
    """
    history = follow(detector.model, verdicts, batch_by, progress)
    return Timeline(verdicts, history, flagged_clusters(detector.model, verdicts))


def follow(
    model: Model,
    verdicts: Verdicts,
    batch_by: str = AUTO,
    progress: Progress = silent,
    *,
    reads_pictures: bool = True,
) -> History:
    """Test the batches. Without `reads_pictures`, neither quality nor EXIF is looked at."""
    images, baseline = verdicts.images, verdicts.baseline
    rows = np.flatnonzero(verdicts.incoming)
    if not len(rows):
        raise UserError("A timeline needs incoming images. Add some first.")

    @functools.cache
    def facts() -> PictureFacts:
        digests = images.rows.digest.iloc[rows].tolist()
        return read_facts(model.encoder, images.items(rows), digests, progress)

    def days_taken() -> pd.Series:
        days = pd.Series(facts().days if reads_pictures else np.full(len(rows), np.nan))
        dates = {day: datetime.date.fromordinal(int(day)) for day in days.dropna().unique()}
        return days.map(dates).astype(object)

    batches = divide(images, rows, batch_by, days_taken)
    flaws = {}
    if reads_pictures and baseline and len(baseline.quality):
        measured = np.full((len(images.rows), quality.MEASURES), np.nan)
        measured[rows] = facts().quality
        flaws = quality.Standard(baseline.quality).among(measured)
    search = Search(
        images.features, verdicts.scores, batches.of_row, verdicts.calibration, baseline
    )
    return History(
        batches,
        search.findings(flaws, progress),
        {name: flaw.is_clear for name, flaw in flaws.items()},
        search.scenes_lately(),
        search.scenes_needed(),
    )


def known_examples(model: Model, verdicts: Verdicts) -> tuple[np.ndarray, list[str]]:
    """Return the features and classes of some known images, in place of the reference.

    They are those of the known set, or else of the baseline, or else the images that passed.
    """
    if verdicts.baseline and not verdicts.known.any():
        features = np.array(verdicts.baseline.features)
        return features, [name or ONE_CLASS for name in model.predictions(model.outputs(features))]
    among = verdicts.known if verdicts.known.any() else verdicts.counted
    mask = among & ~verdicts.flagged if (among & ~verdicts.flagged).sum() > 1 else among
    rows = verdicts.rows[mask]
    labels = rows.label.astype(object).where(rows.role == Role.KNOWN)
    classes = labels.fillna(rows.prediction.astype(object)).fillna(ONE_CLASS)
    return verdicts.images.features[mask], classes.tolist()


def flagged_clusters(model: Model, verdicts: Verdicts) -> list[np.ndarray]:
    """Return the rows of each cluster of look-alikes among the flagged incoming images."""
    flagged = np.flatnonzero(verdicts.flagged & verdicts.incoming)
    found = find_clusters(
        model, verdicts.images.features[flagged], *known_examples(model, verdicts)
    )
    return [flagged[cluster.members] for cluster in found]
