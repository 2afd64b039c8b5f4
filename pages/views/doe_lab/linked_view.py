"""The DOE lab's linked view: a frame for each stop of its slider, for doe_lab.js to look up."""

from typing import Any

import numpy as np

from ood_engine.common import text
from ood_engine.figures import overlay, style
from ood_engine.figures import scores as figures
from ood_engine.figures.training import regret_curves
from ood_engine.stats import metrics
from ood_engine.workspace.tasks.doe_lab.request import (
    STRENGTHS,
    Equivalents,
    Response,
)
from pages.common import components

_STOPS = [f"{strength:g}" for strength in STRENGTHS]


def draw(
    responses: dict[str, Response], false_alarm: float, identity: str, pictures: Equivalents | None
) -> Any:
    """Return the events of this run: `train` has strengths, and `open` a direction and a stop."""
    regrets = {name: response.regrets for name, response in responses.items()}
    data = {
        "id": f"{identity} {false_alarm} {list(responses)}",
        "stops": _STOPS,
        "chosen": ["0.0001", "0.001", "0.01", "0.1"],
        "models": [_panel(name, response, false_alarm) for name, response in responses.items()],
        "regret": regret_curves(regrets, _STOPS).to_json(),
        "pictures": pictures and _pictures(pictures),
    }
    return components.mount("doe_lab", data, "doe-lab", ["train", "open"])


def _panel(name: str, response: Response, false_alarm: float) -> dict[str, Any]:
    known, threshold = response.known, response.threshold(false_alarm)
    sets = {("known", "known"): known, ("outliers", "novel"): response.outliers[0, 0]}
    edges = figures.bin_edges(sets, threshold, bins=36)

    def frame(scores: np.ndarray, regret: float, fpr95: float) -> dict[str, Any]:
        counts = np.bincount(figures.bin_of(scores, edges), minlength=len(edges) - 1)
        return {
            "bars": (counts / len(scores)).tolist(),
            "roc": [rates.round(3).tolist() for rates in metrics.roc(known, scores, 80)],
            "figures": [
                text.percent(float((scores > threshold).mean())),
                text.percent(fpr95),
                f"{regret:.3g}",
            ],
        }

    by_direction = zip(response.outliers, response.regrets, response.fpr95(), strict=True)
    pairs = dict.fromkeys(("unperturbed", "perturbed"), (known, response.outliers[0, 0]))
    colours = {"unperturbed": style.NEUTRAL, "perturbed": style.NOVEL}
    return {
        "name": name,
        "histogram": figures.histogram(sets, threshold, edges=edges, height=220).to_json(),
        "roc": figures.roc_curves(pairs, colours, 220, "Outliers caught").to_json(),
        "frames": [list(map(frame, *stops)) for stops in by_direction],
    }


def _pictures(found: Equivalents) -> list[list[dict[str, str]]]:
    """Return for each direction and stop the image, and its amplified change from the outlier."""

    def frame(at: tuple[int, int]) -> dict[str, str]:
        change = found.images[at] - found.images[0, 0]
        most = float(np.abs(change).max())
        sure, achieved = (
            text.percent(round(float(a[at]), 2)) for a in (found.confidences, found.achieved)
        )
        changed = f"Up to {round(most, 1):g} of 255 levels; {achieved} of the effect"
        return {
            "image": overlay.data_url(found.images[at]),
            "verdict": f"{found.guesses[at]}, {sure} sure",
            "change": overlay.data_url(127.5 + 127.5 * change / max(most, 1e-6)),
            "effect": changed if at[1] else "Nothing, at strength 0",
        }

    directions, stops = found.achieved.shape
    return [[frame((direction, stop)) for stop in range(stops)] for direction in range(directions)]
