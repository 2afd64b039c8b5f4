"""What each part of the report says, as plain data for its template."""

import dataclasses
import hashlib
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageOps

from ood_engine.common import text
from ood_engine.common.progress import Progress
from ood_engine.corruptions.catalogue import grid
from ood_engine.data import content
from ood_engine.data.roles import Role
from ood_engine.detector import Detector
from ood_engine.errors import UserError
from ood_engine.evaluation import encoded_rows
from ood_engine.explain.clusters import find_clusters
from ood_engine.figures import map as maps
from ood_engine.figures import robustness as damage
from ood_engine.figures import scores, style
from ood_engine.figures import timeline as over_time
from ood_engine.figures.overlay import with_flaws
from ood_engine.models.model import Model
from ood_engine.monitoring.follow import known_examples
from ood_engine.monitoring.timeline import Timeline
from ood_engine.projection.linear import linear_layout
from ood_engine.projection.manifold import choose_sample, umap_layout
from ood_engine.robustness.features import seconds_each
from ood_engine.robustness.results import MEASURES, sample
from ood_engine.robustness.summary import findings
from ood_engine.robustness.sweep import measure
from ood_engine.stats import metrics
from ood_engine.verdicts import Verdicts

_EXAMPLES, _CLUSTERS, _FINDINGS, _POINTS, _PICTURE = 8, 6, 12, 6000, 224
_CLASSES = 10
_SWEEP_SECONDS, _SWEEP_IMAGES = 60, (30, 500)


def result(verdicts: Verdicts, timeline: Timeline | None) -> dict[str, Any]:
    separations, omitted = verdicts.separations(), verdicts.omissions().set.value_counts()
    sets = [
        {
            "name": key.name,
            "role": key.role,
            "count": verdicts.count(mask),
            "left_out": omitted.get(key.name, 0),
            "separation": separations.get(key.name),
            "meaning": key.role == Role.INCOMING and verdicts.batch_summary(key),
        }
        for key, mask in verdicts.sets.items()
    ]
    caught, false_alarms = (verdicts.count(mask).share for mask in (verdicts.novel, verdicts.known))
    by_chance = verdicts.false_alarm if false_alarms is None else false_alarms
    has_labels = verdicts.known.any() or verdicts.novel.any()
    return {
        "has_labels": has_labels,
        "headline": timeline.headline() if timeline and not has_labels else verdicts.headline(),
        "warnings": verdicts.warnings(),
        "sets": sets,
        "colours": style.set_colours(verdicts.set_scores),
        "accuracy": verdicts.accuracy,
        "real_alarms": caught and metrics.precision_at(0.02, caught, by_chance),
    }


def batches(timeline: Timeline, detector: Detector) -> dict[str, Any]:
    verdicts, flaws = timeline.verdicts, timeline.history.flaws
    charts = {"Flags": over_time.flag_rates(timeline)}
    if timeline.kinds:
        charts["Kinds of flagged images"] = over_time.kinds(timeline)
    if any(mask.any() for mask in flaws.values()):
        charts["Picture quality"] = over_time.quality(timeline)
    if timeline.classes:
        charts["Predicted classes"] = over_time.classes(timeline)
    return {
        "headline": timeline.headline(),
        "findings": [
            {"sentence": timeline.caption(found), "cards": _cards(verdicts, detector, found.rows)}
            for found in timeline.findings[:_FINDINGS]
        ],
        "charts": charts,
        "flaws": list(flaws),
        "rows": timeline.table.to_dict("records"),
    }


def examples(verdicts: Verdicts, detector: Detector, seed: int) -> list[dict[str, Any]]:
    """Return example images of each outcome, drawn at random so that they are typical."""
    flagged, incoming = verdicts.flagged, verdicts.incoming
    kinds = {
        "Unfamiliar, and caught": np.flatnonzero(verdicts.novel & flagged),
        "Unfamiliar, but missed": np.flatnonzero(verdicts.novel & ~flagged),
        "Familiar, but flagged": np.flatnonzero(verdicts.known & flagged),
        "Incoming, and flagged": np.flatnonzero(incoming & flagged),
    }
    return [
        {"title": title, "count": len(rows), "cards": _cards(verdicts, detector, rows, seed)}
        for title, rows in kinds.items()
        if len(rows)
    ]


def errors_by_class(verdicts: Verdicts) -> list[dict[str, Any]]:
    """Return a table of the worst classes for the misses, and one for the false alarms."""
    tables = []
    for role, title in ((Role.NOVEL, "Missed"), (Role.KNOWN, "Wrongly flagged")):
        table = verdicts.by_class(role)
        if len(failing := table[table.errors > 0]):
            worst = failing.head(_CLASSES).fillna({"passed_as": ""}).to_dict("records")
            tables.append({"role": role, "title": title, "rows": worst, "classes": len(table)})
    return tables


def weights_hash(model: Model) -> str:
    """Return the SHA-256 of the encoder's and the head's tensors, in the order of their names."""
    digest = hashlib.sha256()
    for name, tensor in sorted(model.tensors().items()):
        if name.startswith(("encoder.", "head.")):
            digest.update(name.encode())
            digest.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def score_charts(verdicts: Verdicts) -> dict[str, Any]:
    sets, known = verdicts.charted_scores, verdicts.known_scores
    pairs = {name: (known, found) for (name, role), found in sets.items() if role == Role.NOVEL}
    return {
        "histogram": scores.histogram(sets, verdicts.threshold),
        "roc": scores.roc_curves(pairs, style.set_colours(sets)) if pairs else None,
    }


def image_map(verdicts: Verdicts, model: Model, umap: bool, progress: Progress) -> dict[str, Any]:
    rows = np.flatnonzero(verdicts.counted)
    known, labels = known_examples(model, verdicts)  # they come first, and shape the map
    features = np.concatenate([known, verdicts.images.features[rows]])
    if umap:
        layout = umap_layout(model, features, labels, progress=progress)
    else:
        layout = linear_layout(model, features, labels)
    shown = choose_sample(len(rows), verdicts.scores[rows], _POINTS)
    layout = dataclasses.replace(layout, xy=layout.xy[len(known) + shown])
    sets = {(key.name, key.role.value): mask[rows[shown]] for key, mask in verdicts.sets.items()}
    groups, drawn = maps.by_set(sets), rows[shown]
    if umap:
        figure = maps.map_figure(layout, groups, verdicts.flagged[drawn], height=520)
    else:
        figure = maps.score_map(layout, groups, verdicts.scores[drawn], verdicts.threshold, 520)
    return {"figure": figure, "umap": umap, "shown": len(shown), "of": len(rows)}


def clusters(
    verdicts: Verdicts, timeline: Timeline | None, detector: Detector, seed: int
) -> list[dict[str, Any]]:
    """Return the kinds among the incoming images, and then those among the labelled ones."""
    model = detector.model
    found = [(f"{k.name.capitalize()}: ", k.rows, None) for k in timeline.kinds] if timeline else []
    flagged = np.flatnonzero(verdicts.flagged & (verdicts.known | verdicts.novel))
    known = known_examples(model, verdicts)
    labelled = find_clusters(model, verdicts.images.features[flagged], *known)
    return [
        {
            "title": f"{name}{text.count(len(rows), 'image')} like these",
            "nearest": nearest if len(model.classes) > 1 else None,
            "cards": _cards(verdicts, detector, rows, seed),
        }
        for name, rows, nearest in (
            *found[:_CLUSTERS],
            *(("", flagged[members], nearest) for members, nearest in labelled[:_CLUSTERS]),
        )
    ]


def robustness(
    verdicts: Verdicts, detector: Detector, images: int | None, seed: int, progress: Progress
) -> dict[str, Any] | None:
    """Return the robustness section, measured on `images` known images, or None to leave it out.

    By default it takes as many images as fit into about a minute.
    """
    conditions = grid()
    if not detector.model.encoder.takes_images or images == 0 or not verdicts.known.any():
        return None
    if images is None:
        # Mild, middling and severe show the trend at little over half the cost.
        conditions = [condition for condition in conditions if condition.severity in (0, 1, 3, 5)]
        affordable = (
            _SWEEP_SECONDS / seconds_each(detector.model.encoder.for_images()) / len(conditions)
        )
        images = int(np.clip(affordable, *_SWEEP_IMAGES))
    known = np.flatnonzero(verdicts.known)
    drawn = known[sample(verdicts.rows.digest.iloc[known].tolist(), images)]
    chosen = encoded_rows(verdicts.images, drawn)
    count = len(chosen.items)
    table = measure(detector, chosen, count, conditions, seed=seed, progress=progress).table
    shown = [name for name in ("false_alarm_rate", "accuracy") if table[name].notna().any()]
    return {
        "images": count,
        "findings": findings(table, detector.false_alarm),
        "charts": {MEASURES[name]: damage.heat_map(table, name) for name in shown},
    }


def _cards(
    verdicts: Verdicts, detector: Detector, rows: np.ndarray, seed: int | None = None
) -> list[dict[str, Any]]:
    """Return the cards of the first few `rows` or, with a `seed`, of a few at random."""
    cards = []
    order = rows if seed is None else np.random.default_rng(seed).permutation(rows)
    for row in order[:_EXAMPLES].tolist():
        try:
            item = verdicts.images.item(row)
            picture = content.picture(item, _PICTURE, detector.model.white)
            is_tiny = max(picture.size) <= 96
            resample = Image.Resampling.NEAREST if is_tiny else Image.Resampling.BICUBIC
            picture = ImageOps.contain(picture, (_PICTURE, _PICTURE), resample)
            if detector.scorer.uses_patches:
                picture = with_flaws(picture, detector, item)
        except UserError:  # precomputed features have no picture
            continue
        found = verdicts.rows.iloc[row]
        said = f"“{found.prediction}” {text.confidence(found.confidence)}"
        cards.append(
            {
                "source": content.data_url(picture),
                "flagged": verdicts.flagged[row],
                "label": found.set if pd.isna(found.label) else found.label,
                "said": "" if pd.isna(found.prediction) else said,
            }
        )
    return cards
