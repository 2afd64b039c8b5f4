"""What each part of the report says, as plain data for its template."""

import base64
import dataclasses
import io
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageOps

from ood_engine.common import text
from ood_engine.common.progress import Progress
from ood_engine.corruptions.catalogue import grid
from ood_engine.data import content
from ood_engine.errors import UserError
from ood_engine.explain.clusters import find_clusters
from ood_engine.figures import map as maps
from ood_engine.figures import robustness as damage
from ood_engine.figures import scores, style
from ood_engine.projection.linear import linear_layout
from ood_engine.projection.manifold import choose_sample, umap_layout
from ood_engine.report.evidence import Evidence
from ood_engine.robustness.features import seconds_each
from ood_engine.robustness.results import MEASURES, sample
from ood_engine.robustness.summary import findings
from ood_engine.robustness.sweep import measure
from ood_engine.stats import metrics
from ood_engine.verdicts import headline

_EXAMPLES, _CLUSTERS, _POINTS, _PICTURE = 8, 6, 6000, 160
_SWEEP_SECONDS, _SWEEP_IMAGES = 60, (30, 500)


def result(evidence: Evidence) -> dict[str, Any]:
    detector, known, novel = evidence.detector, evidence.in_role("known"), evidence.in_role("novel")
    sets = []
    for (name, role), found in evidence.set_scores.items():
        flags = int((found > detector.threshold).sum())
        entry = {"name": name, "role": role, "images": len(found), "flagged": flags}
        entry["interval"] = metrics.share_interval(flags, len(found))
        entry["left_out"] = evidence.left_out[name]
        if role == "novel":
            entry["separation"] = metrics.separation(known.score, found)
        if role == "incoming":
            entry["meaning"] = detector.calibration.batch_summary(found, detector.false_alarm)
        sets.append(entry)
    caught = novel.flagged.mean() if len(novel) else None
    return {
        "headline": headline(caught, known.flagged.mean(), detector.false_alarm),
        "sets": sets,
        "colours": style.set_colours(evidence.set_scores),
        "accuracy": metrics.accuracy(known.prediction, known.label, detector.model.classes),
        "real_alarms": caught and metrics.precision_at(0.02, caught, known.flagged.mean()),
    }


def examples(evidence: Evidence, seed: int) -> list[dict[str, Any]]:
    """Drawn at random, so that they neither flatter nor damn."""
    known, novel, incoming = map(evidence.in_role, ("known", "novel", "incoming"))
    kinds = {
        "Unfamiliar, and caught": novel[novel.flagged],
        "Unfamiliar, but missed": novel[~novel.flagged],
        "Familiar, but flagged": known[known.flagged],
        "Incoming, and flagged": incoming[incoming.flagged],
    }
    return [
        {"title": title, "count": len(rows), "cards": _cards(evidence, _drawn(rows.index, seed))}
        for title, rows in kinds.items()
        if len(rows)
    ]


def score_charts(evidence: Evidence) -> dict[str, Any]:
    sets = evidence.set_scores
    known = evidence.in_role("known").score.to_numpy()
    pairs = {name: (known, found) for (name, role), found in sets.items() if role == "novel"}
    return {
        "histogram": scores.histogram(sets, evidence.detector.threshold),
        "roc": scores.roc_curves(pairs, style.set_colours(sets)) if pairs else None,
    }


def image_map(evidence: Evidence, umap: bool, progress: Progress) -> dict[str, Any]:
    model, features, rows = evidence.detector.model, evidence.images.features, evidence.rows
    if umap:
        layout = umap_layout(model, features, evidence.known_labels, progress=progress)
    else:
        layout = linear_layout(model, features, evidence.known_labels)
    shown = choose_sample(len(rows), rows.score.to_numpy(), _POINTS)
    layout, rows = dataclasses.replace(layout, xy=layout.xy[shown]), rows.iloc[shown]
    groups = maps.by_set({key: (rows.set == key[0]).to_numpy() for key in evidence.set_scores})
    figure = maps.map_figure(layout, groups, rows.flagged.to_numpy(), height=520)
    return {"figure": figure, "umap": umap, "shown": len(shown), "of": len(evidence.rows)}


def clusters(evidence: Evidence, seed: int) -> list[dict[str, Any]]:
    rows, features = evidence.rows, evidence.images.features
    flagged = np.flatnonzero(rows.flagged)
    anchors = np.flatnonzero((rows.role == "known") & ~rows.flagged)
    if len(anchors) < 2:
        return []
    labels = np.array(evidence.known_labels, object)[anchors].tolist()
    found = find_clusters(evidence.detector.model, features[flagged], features[anchors], labels)
    return [
        {
            "count": len(members),
            "nearest": nearest if len(evidence.detector.model.classes) > 1 else None,
            "cards": _cards(evidence, _drawn(flagged[members], seed)),
        }
        for members, nearest in found[:_CLUSTERS]
    ]


def robustness(
    evidence: Evidence, images: int | None, seed: int, progress: Progress
) -> dict[str, Any] | None:
    """On `images` known images; by default as many as take about a minute."""
    detector, conditions = evidence.detector, grid()
    if not detector.model.encoder.takes_images or images == 0:
        return None
    if images is None:
        # Mild, middling and severe show the trend at little over half the cost.
        conditions = [condition for condition in conditions if condition.severity in (0, 1, 3, 5)]
        affordable = (
            _SWEEP_SECONDS / seconds_each(detector.model.encoder.for_images()) / len(conditions)
        )
        images = int(np.clip(affordable, *_SWEEP_IMAGES))
    known = evidence.images.digests[: len(evidence.in_role("known"))]
    chosen = evidence.images.take(sample(known, images))
    count = len(chosen.items)
    table = measure(detector, chosen, count, conditions, seed=seed, progress=progress).table
    shown = [name for name in ("false_alarm_rate", "accuracy") if table[name].notna().any()]
    return {
        "images": count,
        "findings": findings(table, detector.false_alarm),
        "charts": {MEASURES[name]: damage.heat_map(table, name) for name in shown},
    }


def _drawn(rows: Iterable[int], seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(list(rows))[:_EXAMPLES]


def _cards(evidence: Evidence, rows: np.ndarray) -> list[dict[str, Any]]:
    white = evidence.detector.model.white
    cards = []
    for row in rows.tolist():
        try:
            picture = content.picture(evidence.images.items[row], _PICTURE, white)
        except UserError:  # precomputed features have no picture
            continue
        resample = Image.Resampling.NEAREST if max(picture.size) <= 96 else Image.Resampling.BICUBIC
        encoded = io.BytesIO()
        ImageOps.fit(picture, (_PICTURE, _PICTURE), resample).save(encoded, "JPEG", quality=85)
        found = evidence.rows.iloc[row]
        said = f"“{found.prediction}” {text.percent(int(100 * found.confidence) / 100)}"
        cards.append(
            {
                "source": f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}",
                "flagged": found.flagged,
                "label": found.set if pd.isna(found.label) else found.label,
                "said": "" if pd.isna(found.prediction) else said,
            }
        )
    return cards
