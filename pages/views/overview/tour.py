"""The tour: a study as slides. Its place and its rate are in the address, never in the study."""

import streamlit as st

from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study.demo import DEMO_ID
from pages.common import state
from pages.views.overview import slides
from pages.views.robustness import dilemma


def start() -> None:
    st.query_params.from_dict({"study": state.study_id(), "tour": "1"})


def is_on() -> bool:
    return st.query_params.get("tour", "").isdecimal()


def show() -> None:
    verdicts = _at_chosen_rate(state.verdicts())
    is_demo = state.study_id() == DEMO_ID
    shown = slides.of(verdicts, with_training=is_demo)
    number = min(max(int(st.query_params["tour"]), 1), len(shown))
    slide, is_last = shown[number - 1], number == len(shown)
    with st.container(key="tour"):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.title(f"{number} of {len(shown)}: {slide.title}", width="stretch")
            back = {"tour": str(number - 1)}
            st.button(
                "Back",
                shortcut="Left",
                disabled=number == 1,
                on_click=st.query_params.update,
                args=(back,),
            )
            st.button(
                "Next",
                shortcut="Right",
                type="primary",
                disabled=is_last,
                on_click=st.query_params.update,
                args=({"tour": str(number + 1)},),
            )
            st.button("Close", shortcut="Esc", on_click=_close)
        with st.container(key=f"slide-{number}"):
            slide.draw(verdicts)
            st.caption("  \n".join(f"**{term}**: {slides.TERMS[term]}" for term in slide.terms))
    if is_demo and verdicts.known.any() and verdicts.novel.any():
        dilemma.prepare_brief()  # for a later slide, while the others are being read


def _close() -> None:
    st.query_params.from_dict({"study": state.study_id()})


def _at_chosen_rate(verdicts: StudyVerdicts) -> StudyVerdicts:
    rates = {str(rate): rate for rate in slides.RATES}
    rate = rates.get(st.query_params.get("rate", ""), verdicts.false_alarm)
    return StudyVerdicts.of(verdicts.analysis, verdicts.method, rate)
