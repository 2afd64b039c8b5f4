"""Few labels on a table: choose its columns, and download its rows ranked."""

from pathlib import Path
from typing import Any

import pandas as pd
import streamlit as st

from ood_engine.common import text
from ood_engine.data.tables import SUFFIXES
from ood_engine.errors import UserError
from ood_engine.models.overlap.settings import LOSSES, NETWORKS
from ood_engine.stats import metrics
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.results import exports
from ood_engine.workspace.study.study import Study, TableSpec
from ood_engine.workspace.study.uploads import Upload
from ood_engine.workspace.tasks.table import request as tables
from pages.common import editing, state, waiting, widgets
from pages.views.few_labels import charts

_ROWS_SHOWN = 500


def show() -> None:
    study = state.study()
    _upload(study)
    spec = study.table
    _choices(spec)
    if tables.label_of(spec) is None:
        st.info(
            "Choose the column that marks the confirmed anomalies.", icon=":material/lightbulb:"
        )
        st.dataframe(_head(spec.upload), hide_index=True)
        return
    _ranking(waiting.require(Job(study.id, tables.RankTable(spec)), "Ranking the rows"), spec)


def name_of(spec: TableSpec) -> str:
    return text.markdown(Path(spec.upload).name) if spec.upload else "the example"


def _upload(study: Study) -> None:
    turn = st.session_state.setdefault("table-uploads", 0)
    file = st.file_uploader("Your own table: CSV or Parquet", SUFFIXES, key=f"table-file-{turn}")
    if file is not None:
        try:
            tables.replace_table(study, Upload(file.name, file))
        except UserError as error:
            st.error(text.for_app(error), icon=":material/error:")
        else:
            st.session_state["table-uploads"] += 1
            st.rerun()


@st.cache_data(max_entries=4, show_spinner="Reading the table")
def _head(upload: str | None) -> pd.DataFrame:
    return tables.read_rows(TableSpec(upload)).head(20)


def _choices(spec: TableSpec) -> None:
    def choose(study: Study, name: str, value: Any) -> None:
        if study.table.upload != spec.upload:
            raise UserError("That table has been replaced, perhaps in another tab.")
        setattr(study.table, name, value if name == "ignore" else value or None)

    def bound(name: str) -> dict[str, Any]:
        key, save = state.key(f"table-{name}-{spec.upload}"), state.change(choose, name)
        value = tables.label_of(spec) if name == "label" else getattr(spec, name)
        st.session_state[key] = value
        return {"key": key, "on_change": widgets.on_edit(key, value, save)}

    def remove(study: Study) -> None:
        choose(study, "upload", None)
        study.table = TableSpec()

    columns = list(_head(spec.upload))
    with st.container(horizontal=True, vertical_alignment="center"):
        if spec.upload:
            st.markdown(f"**{name_of(spec)}**")
            editing.remove_button("table", "", "The upload is deleted.", state.change(remove))
        else:
            st.markdown("**Example:** 2,000 generated readings of pumps, with 15 confirmed faults.")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.selectbox(
            "Label column",
            columns,
            index=None,
            help="1 or yes for a confirmed anomaly; blank, 0 or no for the other rows.",
            disabled=spec.upload is None,
            **bound("label"),
        )
        st.multiselect("Columns to ignore", columns, placeholder="None", **bound("ignore"))
        with st.popover("Options"):
            st.selectbox("Network", NETWORKS, format_func=NETWORKS.__getitem__, **bound("network"))
            st.selectbox("Loss", LOSSES, format_func=LOSSES.__getitem__, **bound("loss"))
            if spec.upload:
                label = "The label of an anomaly"
                st.text_input(label, None, placeholder="1 or yes", **bound("anomaly"))
                label, marks = "Decimal mark", {".": "Point", ",": "Comma"}
                st.selectbox(label, marks, None, marks.__getitem__, **bound("decimal"))


def _ranking(result: tables.Ranking, spec: TableSpec) -> None:
    ranked, curves, labelled = result.rows, result.curves, result.labelled
    st.subheader("Most suspicious first")
    st.caption(
        f"{text.markdown(result.summary)} Scores only rank: they promise no false-alarm rate."
    )
    unlabelled = ranked[~labelled[ranked["row"]]].head(_ROWS_SHOWN)
    st.dataframe(unlabelled, hide_index=True, height=290, placeholder="")
    with st.container(horizontal=True, vertical_alignment="center"):
        for kind, make in ("csv", exports.csv), ("parquet", exports.parquet):
            st.download_button(
                f"All rows ({'CSV' if kind == 'csv' else 'Parquet'})",
                lambda make=make: make(ranked),  # type: ignore[misc]
                f"ranked.{kind}",
                on_click="ignore",
                icon=":material/download:",
            )
        st.caption(f"Shown: the first {text.count(len(unlabelled), 'unlabelled row')}.")
    if not labelled.any():
        return
    pairs, note = {}, "With three labelled anomalies, some can be held out to measure this."
    if (truth := curves.get("truth")) is not None:
        named = {LOSSES[spec.loss]: curves["learnt"], "Isolation Forest": curves["baseline"]}
        pairs = {name: (scores[~truth], scores[truth]) for name, scores in named.items()}
        basis = (
            "On labels held out in turn. Unlabelled anomalies count as errors, so it reads low."
            if spec.upload
            else "On the faults that the example keeps secret."
        )
        figures = ", ".join(f"{name} {metrics.aupr(*pair):.2f}" for name, pair in pairs.items())
        note = f"{basis} AUC-PR: {figures}."
    charts.training(result.frames, ("unlabelled", "labelled anomalies"), pairs, note)
