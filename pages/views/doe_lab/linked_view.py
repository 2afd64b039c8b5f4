"""The DOE lab's linked view: a frame for each stop of its slider, for doe_lab.js to look up."""

from typing import Any

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.figures import scores as figures
from ood_engine.figures import style
from ood_engine.figures.training import regret_curves
from ood_engine.stats import metrics
from ood_engine.workspace.tasks.doe_lab.request import (
    PICTURED_STRENGTHS,
    STRENGTHS,
    Equivalents,
    Response,
)
from pages.common import components

_STOPS = [f"{strength:g}" for strength in STRENGTHS]
_PICTURE = 140  # pixels


def draw(responses: dict[str, Response], false_alarm: float, identity: str) -> list[float] | None:
    """Returns the chosen strengths in the run in which the user asks to train with them."""
    regrets = {name: response.regrets for name, response in responses.items()}
    data = {
        "id": f"{identity} {false_alarm} {list(responses)}",
        "stops": _STOPS,
        "chosen": ["0.0001", "0.001", "0.01", "0.1"],
        "models": [_panel(name, response, false_alarm) for name, response in responses.items()],
        "regret": regret_curves(regrets, _STOPS).to_json(),
    }
    sent = components.mount("doe_lab", data, "doe-lab", ["train"])
    return [float(stop) for stop in sent.train] if sent.train else None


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


def draw_equivalents(found: Equivalents) -> None:
    """Each image over its difference from the outlier, stretched to be visible."""
    images = found.images
    zoom = max(1, 2 * _PICTURE // images.shape[1])
    titles = ["The outlier", *(f"Strength {strength:g}" for strength in PICTURED_STRENGTHS)]
    with st.container(horizontal=True):
        for number, (title, image) in enumerate(zip(titles, images, strict=True)):
            change = image - images[0]
            most = float(np.abs(change).max())
            with st.container(width=_PICTURE, gap=None):
                st.markdown(f"**{title}**")
                sure = text.percent(round(float(found.confidences[number]), 2))
                _picture(image, zoom, f"{found.guesses[number]}, {sure} sure")
                if number:
                    achieved = text.percent(round(float(found.achieved[number - 1]), 2))
                    caption = f"Up to {round(most, 1):g} of 255 levels; {achieved} of the effect"
                    _picture(127.5 + 127.5 * change / max(most, 1e-6), zoom, caption)


def _picture(image: np.ndarray, zoom: int, caption: str) -> None:
    enlarged = image.round().astype(np.uint8).repeat(zoom, axis=0).repeat(zoom, axis=1)
    st.image(enlarged, text.markdown(caption), width=_PICTURE, output_format="PNG")
