"""The guided demo: five short steps that need no term of art."""

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.figures.scores import histogram
from ood_engine.verdicts import rarity
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study import store
from ood_engine.workspace.study.demo import DEMO_ID, create_demo
from pages.common import components, gallery, state
from pages.views.inspect import evidence
from pages.views.robustness import dilemma

_RATES = {0.01: "Few false alarms", 0.05: "Balanced", 0.2: "Miss almost nothing"}


def start() -> None:
    state.open_study(DEMO_ID if DEMO_ID in store.list_studies() else create_demo().id)
    _go(1)


def step() -> int | None:
    """From the address, so that a reload or the way back from Inspect keeps the place."""
    numbers = {str(number): number for number in range(1, len(_STEPS) + 1)}
    return numbers.get(st.query_params.get("tour", "")) if state.study_id() == DEMO_ID else None


def show(number: int) -> None:
    title, draw = _STEPS[number - 1]
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(f"{number} of {len(_STEPS)}: {title}", width="stretch")
        st.button("Back", on_click=_go, args=(number - 1,))
        last = number == len(_STEPS)
        st.button("Finish" if last else "Next", type="primary", on_click=_go, args=(number + 1,))
    verdicts = state.verdicts()
    if not (verdicts.known.any() and verdicts.novel.any()):
        state.stop_with("The tour needs the demo's own sets. Delete the demo and bring it back.")
    draw(verdicts)
    dilemma.prepare_brief()  # for the last step, while the others are being read


def _go(number: int) -> None:
    place = {"tour": str(number)} if 1 <= number <= len(_STEPS) else {}
    st.query_params.from_dict({"study": DEMO_ID} | place)


def _confidently_wrong(verdicts: StudyVerdicts) -> None:
    unmarked = np.zeros_like(verdicts.flagged)
    st.write(
        "This model has learnt six kinds of clothes. "
        "Under each picture: what it is, and what the model says."
    )
    known = np.flatnonzero(verdicts.known)
    gallery.gallery(verdicts, known, "tour-known", one_row=True, flagged=unmarked)
    sure = verdicts.rows.confidence[verdicts.novel] > 0.9
    st.write(
        "It has never seen a shoe, a bag or a digit, and **it cannot say “I don't know”**. "
        f"It calls every one a garment, and on {sure.sum():,} of these {len(sure):,} "
        "it is over 90% sure."
    )
    novel = verdicts.surest_first(np.flatnonzero(verdicts.novel))
    gallery.gallery(verdicts, novel, "tour-novel", one_row=True, flagged=unmarked)


def _a_score(verdicts: StudyVerdicts) -> None:
    st.write(
        "OOD Lens looks inside the model and gives each image a score for **how unusual it is**. "
        "Clothes (blue) pile up on the left, and things that the model never learnt on the right."
    )
    components.chart(histogram(verdicts.set_scores), "tour-scores")
    ranked = verdicts.most_unusual_first(verdicts.counted)[::-1]
    st.caption("From the lowest score to the highest:")
    spread = ranked[np.linspace(0, len(ranked) - 1, 8).astype(int)]
    unmarked = np.zeros_like(verdicts.flagged)
    gallery.gallery(verdicts, spread, "tour-spread", width=100, flagged=unmarked)


def _the_trade(verdicts: StudyVerdicts) -> None:
    st.write(
        "Images right of the line are flagged. No line is perfect, "
        "so **choose which mistake you mind more**."
    )
    with st.container(horizontal=True):
        for rate, label in _RATES.items():
            st.button(
                label,
                type="primary" if rate == verdicts.false_alarm else "secondary",
                on_click=state.setter("false_alarm", rate),
            )
    st.subheader(verdicts.headline())
    components.chart(histogram(verdicts.set_scores, verdicts.threshold, height=240), "tour-line")
    mistakes = {
        "Clothes flagged by mistake": verdicts.known & verdicts.flagged,
        "Unfamiliar images missed": verdicts.novel & ~verdicts.flagged,
    }
    for column, (title, rows) in zip(st.columns(2, gap="large"), mistakes.items(), strict=True):
        with column:
            st.markdown(f"**{title}: {rows.sum():,}**")
            gallery.gallery(verdicts, np.flatnonzero(rows), f"tour-{title[0]}", one_row=True)


def _why(verdicts: StudyVerdicts) -> None:
    caught = verdicts.novel & verdicts.flagged
    row = int(verdicts.surest_first(np.flatnonzero(caught if caught.any() else verdicts.novel))[0])
    image = verdicts.rows.iloc[row]
    st.write(
        f"The model calls this “{text.markdown(image.prediction)}”, {image.confidence:.0%} sure. "
        "But **even the closest things it has learnt look nothing like it**. "
        + rarity(verdicts.p_values[row])
    )
    inspection = evidence.of(verdicts, row)
    with st.container(width=620):
        evidence.image_panels(verdicts, row, inspection, heat=True)
    evidence.neighbours(inspection)


def _training(verdicts: StudyVerdicts) -> None:
    st.write(
        "Training a model on examples of “something else” can make it **better at spotting the "
        "unfamiliar**. The price: it may get **worse at noisy pictures of what it knows**. Each "
        "dot is one way of training, measured just now; the best place is top right."
    )
    dilemma.in_brief()
    st.caption(
        "Here “Plain” goes by the original model's own confidence. The score of the earlier "
        "steps needs no training and costs no accuracy, so try that first."
    )


_STEPS = [
    ("The model is confidently wrong", _confidently_wrong),
    ("A score tells the two apart", _a_score),
    ("You choose the trade", _the_trade),
    ("Why this image was flagged", _why),
    ("Training helps, at a price", _training),
]
