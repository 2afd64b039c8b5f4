"""Images out for labelling, and their labels back in."""

import io
from collections.abc import Callable
from functools import partial

import pandas as pd
import streamlit as st

from ood_engine.common import text
from ood_engine.errors import UserError
from ood_engine.monitoring import handoff
from ood_engine.monitoring.labels import ReturnedLabels, read_labels
from ood_engine.monitoring.timeline import Timeline
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study import review
from pages.common import state

_MARKS = (handoff.NOVEL, handoff.FINE)
_WRITERS = {
    "Zip with a manifest": ("for-labelling.zip", handoff.write_zip),
    "Label Studio tasks": ("label-studio.zip", handoff.write_label_studio),
}


def show(verdicts: StudyVerdicts, timeline: Timeline) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        _send(verdicts, timeline)
    with right:
        _bring_back(verdicts)


def _send(verdicts: StudyVerdicts, timeline: Timeline) -> None:
    st.subheader("Send the best for labelling")
    st.caption("Suspicious images of many sorts, and unlike those that you have marked already.")
    count = st.number_input("How many", 1, handoff.MOST_SENT, 50, 10, width=160)
    study = state.study()

    def pack(write: Callable[..., None]) -> bytes:
        marked = review.marks_of(study, verdicts.analysis) != ""
        rows = handoff.best_for_labelling(timeline, count, marked)
        write(stream := io.BytesIO(), timeline, rows, verdicts.analysis.fit.white)
        return stream.getvalue()

    with st.container(horizontal=True):
        for label, (name, write) in _WRITERS.items():
            st.download_button(
                label, partial(pack, write), name, on_click="ignore", icon=":material/download:"
            )


def _bring_back(verdicts: StudyVerdicts) -> None:
    st.subheader("Bring labels back")
    applied = state.key("labels-applied")
    upload = st.file_uploader(
        "The filled-in manifest, any table of files and labels, or Label Studio's export",
        ["csv", "tsv", "xlsx", "json"],
        key=state.key(f"labels-{st.session_state.get(applied, 0)}"),
    )
    if upload is None:
        return
    analysis = verdicts.analysis
    classes = analysis.joinable_classes or analysis.classes
    try:
        found = read_labels(upload.name, upload.getvalue(), analysis, classes)
    except UserError as error:
        st.error(text.for_app(error), icon=":material/error:")
        return
    _warn(found)
    names = [label for label in found.rows if label in classes or label not in _MARKS]
    added = st.multiselect(
        "Add to the reference, which is then fitted anew",
        names if analysis.joinable_classes is not None else [],
        [name for name in names if name in (analysis.joinable_classes or ())],
        key=f"added-{upload.file_id}",
    )
    marks: dict[str, review.Mark] = {
        label: "fine" if label in (*classes, *added, handoff.FINE) else "novel"
        for label in found.rows
    }
    plan = {
        "Label": list(found.rows),
        "Images": [len(rows) for rows in found.rows.values()],
        "Will be": [f"marked {marks[label]}" + ", and added" * (label in added) for label in marks],
    }
    st.dataframe(pd.DataFrame(plan), hide_index=True)

    def apply(study_id: str) -> None:
        marked = [(found.rows[label], mark) for label, mark in marks.items()]
        review.apply_labels(study_id, analysis, marked, {name: found.rows[name] for name in added})
        st.session_state[applied] = st.session_state.get(applied, 0) + 1
        st.toast(f"Applied the labels of {images}.", icon=":material/check:")

    images = text.count(sum(map(len, found.rows.values())), "image")
    st.button(
        f"Apply to {images}",
        type="primary",
        disabled=not found.rows,
        on_click=state.action(apply, state.study_id()),
    )


def _warn(found: ReturnedLabels) -> None:
    reasons = {
        "that match none of the study's images, or several": found.unmatched,
        "whose labels disagree": found.disputed,
    }
    for reason, files in reasons.items():
        if files:
            count = text.count(len(files), "file")
            st.warning(text.markdown(f"Left out {count} {reason}: {text.some(files)}."))
