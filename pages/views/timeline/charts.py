"""The charts of Timeline, and the images behind the bar that was clicked."""

from functools import partial
from typing import Any

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.figures import timeline as figures
from ood_engine.monitoring.findings import NEW
from ood_engine.monitoring.timeline import Timeline
from ood_engine.workspace.results.verdicts import StudyVerdicts
from pages.common import components, gallery, review, selection, state

_KINDS_SHOWN = 4


def show(verdicts: StudyVerdicts, timeline: Timeline) -> None:
    def chart(name: str, figure: Any) -> None:
        components.chart(figure, f"timeline-{name}", partial(_choose, timeline.batches.names, name))
        with st.container():
            if st.query_params.get("chart") == name:
                _show_chosen(verdicts, timeline)

    st.subheader("Flags")
    chart("flags", figures.flag_rates(timeline))

    st.subheader("Kinds of flagged images")
    if timeline.kinds:
        chart("kinds", figures.kinds(timeline))
        _show_kinds(verdicts, timeline)
    else:
        st.caption("No three flagged images look alike.")

    st.subheader("Picture quality")
    if any(mask.any() for mask in timeline.history.flaws.values()):
        chart("quality", figures.quality(timeline))
    elif timeline.history.flaws:
        st.caption("No picture is darker, paler, more blurred or noisier than the reference's.")
    else:
        st.caption("There are no pictures to measure.")

    if timeline.classes:
        st.subheader("Predicted classes")
        chart("classes", figures.classes(timeline))


def _show_kinds(verdicts: StudyVerdicts, timeline: Timeline) -> None:
    shown_above = sum(finding.what == NEW for finding in timeline.findings)
    for kind in timeline.kinds[shown_above:][:_KINDS_SHOWN]:
        key = kind.name.replace(" ", "-")
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(
                f"**{kind.name.capitalize()}**: {text.count(len(kind.rows), 'image')}",
                width="stretch",
            )
            review.buttons(verdicts, kind.rows, key)
        # The most typical alone would look more alike than the images that a click then marks.
        mixed = np.random.default_rng(0).permutation(kind.rows)
        gallery.gallery(verdicts, mixed, f"{key}-images", width=80, one_row=True)


def _choose(batches: list[str], chart: str, bar: list[Any]) -> None:
    series, batch = bar
    if batch < len(batches):
        st.query_params.update({"chart": chart, "series": series, "batch": batches[batch]})


def _clear() -> None:
    st.query_params.from_dict({"study": state.study_id()})


def _show_chosen(verdicts: StudyVerdicts, timeline: Timeline) -> None:
    chart, series, batch = (st.query_params.get(name, "") for name in ("chart", "series", "batch"))
    if batch not in timeline.batches.names:
        return
    number = timeline.batches.names.index(batch)
    mask = (timeline.batches.of_row == number) & _in_series(timeline, chart, series)
    with st.container(border=True, key="chosen-bar"):
        st.markdown(f"**{text.markdown(f'{timeline.batches.titles[number]}: {series}')}**")
        selection.panel(verdicts, verdicts.most_unusual_first(mask), _clear)


def _in_series(timeline: Timeline, chart: str, series: str) -> np.ndarray:
    verdicts, nothing = timeline.verdicts, np.zeros(len(timeline.incoming), bool)
    if chart == "flags":
        return verdicts.flagged
    if chart == "quality":
        return timeline.history.flaws.get(series, nothing)
    if chart == "classes":
        named = figures.named_classes(timeline)
        predictions = verdicts.rows.prediction
        return (predictions == series if series in named else ~predictions.isin(named)).to_numpy()
    for kind in timeline.kinds:
        nothing[kind.rows] = kind.name == series
    return nothing
