"""The slides of the tour. Each is shown only if the study has what it needs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.data.roles import Role
from ood_engine.figures.scores import histogram
from ood_engine.verdicts import rarity
from ood_engine.workspace.results.verdicts import StudyVerdicts
from pages.common import advice, components, gallery
from pages.views.inspect import evidence
from pages.views.robustness import dilemma

RATES = {0.01: "Few false alarms", 0.05: "Balanced", 0.2: "Few misses"}
TERMS = {
    "Model": "a program that has learnt from example images.",
    "Reference": "the images that define what is familiar.",
    "Score": "a number for how unlike the reference an image is.",
    "Flagged": "set aside for a person to look at.",
    "False alarm": "a familiar image that is flagged.",
    "Miss": "an unfamiliar image that is not flagged.",
    "Similarity": "how alike two images look to the model; 1 is the most.",
    "Training": "changing a model by showing it more examples.",
    "Known and novel": "test images that are familiar, and that ought to be flagged.",
    "Detector": "the model, the score and the line together.",
}


class Slide(NamedTuple):
    title: str
    draw: Callable[[StudyVerdicts], None]
    terms: tuple[str, ...]


def of(verdicts: StudyVerdicts, *, with_training: bool) -> list[Slide]:
    is_fooled = verdicts.novel.any() and len(verdicts.analysis.classes) > 1
    opening = "The model cannot say “I don't know”" if is_fooled else "What counts as familiar"
    slides = [
        Slide(opening, _the_problem, ("Model", "Reference")),
        Slide("Each image gets a score", _a_score, ("Score",)),
    ]
    if verdicts.counted.any():
        slides += [Slide("You choose the trade", _the_trade, ("Flagged", "False alarm", "Miss"))]
    if verdicts.images.has_pictures and suspects(verdicts).any():
        slides += [Slide("Why an image stands out", _why, ("Similarity",))]
    if with_training and verdicts.known.any() and verdicts.novel.any():
        slides += [Slide("Training helps, at a price", _training, ("Training",))]
    return [*slides, Slide("Is it good enough?", _the_advice, ("Detector", "Known and novel"))]


def suspects(verdicts: StudyVerdicts) -> np.ndarray:
    """Return the images that show best what is caught: novel ones, or else incoming ones."""
    return verdicts.novel if verdicts.novel.any() else verdicts.incoming


def _pictures(verdicts: StudyVerdicts, rows: np.ndarray, key: str, width: int = 140) -> None:
    """Draw a row of pictures that does not yet give the verdicts away."""
    unmarked = np.zeros_like(verdicts.flagged)
    gallery.gallery(verdicts, rows, key, width=width, one_row=True, flagged=unmarked)


def _shuffled(mask: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(np.flatnonzero(mask))


def _the_problem(verdicts: StudyVerdicts) -> None:
    classes = verdicts.analysis.classes
    has_classes = len(classes) > 1
    if has_classes:
        st.write(
            f"The model knows **{len(classes):,} kinds of things**: "
            f"{text.markdown(text.some(classes, 6))}."
        )
    else:
        st.write("The reference shows **how things ought to look**.")
    familiar = verdicts.known if verdicts.known.any() else verdicts.analysis.in_role(Role.REFERENCE)
    _pictures(verdicts, _shuffled(familiar), "tour-known")
    if verdicts.novel.any() and has_classes:
        sure = verdicts.rows.confidence[verdicts.novel] > 0.9
        words = "These are unfamiliar, yet **it gives each a familiar name**, shown in quotes."
        if sure.any():
            words += f" On {sure.sum():,} of {len(sure):,} it is over 90% sure."
        st.write(words)
        _pictures(verdicts, verdicts.surest_first(np.flatnonzero(verdicts.novel)), "tour-novel")
    elif verdicts.novel.any():
        st.write("These differ from it, and **ought to be noticed**.")
        _pictures(verdicts, _shuffled(verdicts.novel), "tour-novel")
    elif verdicts.incoming.any():
        st.write("These have come in since. **Which of them need a second look?**")
        _pictures(verdicts, _shuffled(verdicts.incoming), "tour-novel")


def _a_score(verdicts: StudyVerdicts) -> None:
    st.write(
        "OOD Lens looks inside the model and scores **how unusual each image is**. "
        "The chart piles the images up by score: the further right, the more unusual."
    )
    components.chart(histogram(verdicts.charted_scores, height=290), "tour-scores")
    if verdicts.counted.any():
        ranked = verdicts.most_unusual_first(verdicts.counted)[::-1]
        st.write("From the lowest score to the highest:")
        spread = ranked[np.unique(np.linspace(0, len(ranked) - 1, 8).astype(int))]
        unmarked = np.zeros_like(verdicts.flagged)
        gallery.gallery(verdicts, spread, "tour-spread", flagged=unmarked, width=130)


def _the_trade(verdicts: StudyVerdicts) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.markdown(
            "Images right of the line are flagged. **Which mistake do you mind more?**",
            width="stretch",
        )
        for rate, label in RATES.items():
            st.button(
                label,
                type="primary" if rate == verdicts.false_alarm else "secondary",
                disabled=rate < verdicts.calibration.lowest_rate,
                on_click=st.query_params.update,
                args=({"rate": str(rate)},),
            )
    st.header(verdicts.headline())
    components.chart(histogram(verdicts.set_scores, verdicts.threshold, height=210), "tour-line")
    flagged = verdicts.flagged
    outcomes = [
        ("False alarms", verdicts.known, flagged),
        ("Misses", verdicts.novel, ~flagged),
        ("Flagged", verdicts.incoming, flagged),
        ("Let through", verdicts.incoming, ~flagged),
    ]
    shown = [(title, among & outcome) for title, among, outcome in outcomes if among.any()][:2]
    for column, (title, rows) in zip(st.columns(len(shown), gap="large"), shown, strict=True):
        with column:
            st.markdown(f"**{title}: {rows.sum():,}**")
            gallery.gallery(verdicts, _shuffled(rows), f"tour-{title}", width=100, one_row=True)


def _why(verdicts: StudyVerdicts) -> None:
    caught = np.flatnonzero(suspects(verdicts) & verdicts.flagged)
    has_classes = len(verdicts.analysis.classes) > 1
    if len(caught) and has_classes and not verdicts.has_heat_maps:
        row = int(verdicts.surest_first(caught)[0])
    else:
        row = int(verdicts.most_unusual_first(suspects(verdicts))[0])
    image = verdicts.rows.iloc[row]
    said = ""
    if has_classes:
        sure = text.confidence(image.confidence)
        said = f"The model calls this “{text.markdown(image.prediction)}”, {sure} sure. "
    st.write(f"{said}**{rarity(verdicts.p_values[row])}**")
    inspection = evidence.of(verdicts, row)
    with st.container(width=560 if verdicts.has_heat_maps else 700):
        evidence.image_panels(verdicts, row, inspection, heat=True)
    evidence.neighbours(inspection)


def _training(verdicts: StudyVerdicts) -> None:
    st.write(
        "Training a model on examples of “something else” can make it **better at spotting the "
        "unfamiliar**. The price: it may get **worse at noisy pictures of what it knows**. Each "
        "dot is one way of training, under its short name; the best place is top right."
    )
    dilemma.in_brief()
    st.caption(
        "Here “Plain” goes by the original model's own confidence. The score of the earlier "
        "steps needs no training and costs no accuracy, so try that first."
    )


def _the_advice(verdicts: StudyVerdicts) -> None:
    st.header(verdicts.headline())
    advice.show(verdicts)
    caught = np.flatnonzero(verdicts.flagged & suspects(verdicts))
    if len(caught):
        gallery.gallery(
            verdicts, verdicts.surest_first(caught), "tour-caught", width=140, one_row=True
        )
