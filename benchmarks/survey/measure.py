"""What is measured on one split, for OOD Lens and for its peers."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

from benchmarks.survey.sets import Split
from ood_engine.calibration.fitting import Fitted, fit
from ood_engine.calibration.p_values import DEFAULT_FALSE_ALARM as RATE
from ood_engine.data.items import ImageSet
from ood_engine.data.sources import open_images
from ood_engine.models.spec import DEFAULT_MODEL
from ood_engine.scorers import SCORERS, Reference, Scorer, make_scorer
from ood_engine.stats.metrics import auroc

_SAMPLE, _STRANGERS_IN_SAMPLE, _STRANGERS_IN_REFERENCE = 100, 0.15, 0.02
Figures = dict[str, float]


def fit_features(
    rows: np.ndarray,
    labels: np.ndarray,
    sample: np.ndarray | None = None,
    choose: Callable[[Reference], Sequence[Scorer]] = lambda _: [make_scorer("auto")],
) -> Fitted:
    """Fit by the path that `Detector.fit` and the app take."""
    with tempfile.TemporaryDirectory() as folder:

        def as_set(name: str, **arrays: np.ndarray) -> ImageSet:
            np.savez(Path(folder, name), **arrays)
            return open_images(Path(folder, name))

        reference = as_set("reference.npz", features=rows, labels=np.unique_inverse(labels)[1])
        recent = None if sample is None else as_set("sample.npz", features=sample)
        return fit(DEFAULT_MODEL, reference, choose, sample=recent)


def scores(fitted: Fitted, rows: np.ndarray, method: int = 0) -> np.ndarray:
    return fitted.methods[method].scorer(fitted.model.outputs(rows)).cpu().numpy()


def flagged(fitted: Fitted, rows: np.ndarray) -> float:
    return float((scores(fitted, rows) > fitted.methods[0].calibration.threshold(RATE)).mean())


def with_defaults(split: Split) -> Figures:
    """Return the verdicts of `auto`, and the AUROC of every scorer under "AUROC NAME"."""

    def suited(reference: Reference) -> list[Scorer]:
        return [s() for s in SCORERS.values() if not s.costly and not s.why_not(reference)]

    fitted = fit_features(split.reference, split.labels, choose=suited)
    alarms = flagged(fitted, split.known)
    low, high = fitted.methods[0].calibration.rate_interval(RATE)
    found = {
        "alarms": alarms,
        "caught": flagged(fitted, split.novel),
        "held": low <= alarms <= high,
    }
    for number, method in enumerate(fitted.methods):
        pair = (scores(fitted, rows, number) for rows in (split.known, split.novel))
        found[f"AUROC {method.scorer.name}"] = auroc(*pair)
    return found


def with_sample(split: Split, rng: np.random.Generator) -> Figures:
    """Draw the sample from each half of the known images in turn, and measure on the other."""
    halves, novel = np.array_split(rng.permutation(split.known), 2), rng.permutation(split.novel)
    found = []
    for drawn, measured in (halves, halves[::-1]):
        known = drawn[:_SAMPLE]
        count = round(len(known) * _STRANGERS_IN_SAMPLE / (1 - _STRANGERS_IN_SAMPLE))
        fitted = fit_features(split.reference, split.labels, np.r_[known, novel[:count]])
        found.append((flagged(fitted, measured), flagged(fitted, novel[count:])))
    return dict(zip(("sample alarms", "sample caught"), np.mean(found, axis=0), strict=True))


def with_strangers(split: Split, rng: np.random.Generator) -> Figures:
    """Move some novel images into the reference, each under a random class."""
    count, novel = round(_STRANGERS_IN_REFERENCE * len(split.labels)), rng.permutation(split.novel)
    labels = np.r_[split.labels, rng.choice(split.labels, count)]
    fitted = fit_features(np.r_[split.reference, novel[:count]], labels)
    return {"strangers caught": flagged(fitted, novel[count:])}


def of_peers(split: Split) -> Figures:
    """Return the AUROC of each peer, and cleanlab's false alarms."""
    from cleanlab.outlier import OutOfDistribution
    from pytorch_ood import detector as peers
    from sklearn.linear_model import LogisticRegression

    cleanlab = OutOfDistribution()
    own = -cleanlab.fit_score(features=split.reference, verbose=False)
    known, novel = (-cleanlab.score(features=rows) for rows in (split.known, split.novel))
    found = {
        "cleanlab": auroc(known, novel),
        "cleanlab alarms": float((known > np.quantile(own, 1 - RATE)).mean()),
    }
    labels = np.unique_inverse(split.labels)[1]
    queries = torch.tensor(split.known), torch.tensor(split.novel)
    # Its default k, 50, exceeds the size of many of these classes.
    by_name = {"KNN": peers.KNN(None, k=1), "Mahalanobis": peers.Mahalanobis(None)}
    for name, peer in by_name.items():
        peer.fit_features(torch.tensor(split.reference), torch.tensor(labels))
        found[name] = auroc(*map(peer.predict_features, queries))
    if labels.any():
        head = LogisticRegression(max_iter=1000).fit(split.reference, labels)
        logits = [head.decision_function(rows.numpy()) for rows in queries]
        # For two classes, scikit-learn gives only the difference of the logits.
        logits = [z if z.ndim == 2 else np.c_[-z, z] / 2 for z in logits]
        found["Energy"] = auroc(*(peers.EnergyBased.score(torch.tensor(z)) for z in logits))
    return found
