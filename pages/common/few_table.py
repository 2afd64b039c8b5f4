"""Few labels on a table: choose its columns, and download its rows ranked."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from ood_engine.common import text
from ood_engine.data.tables import SUFFIXES
from ood_engine.errors import UserError
from ood_engine.models.overlap.settings import LOSSES, NETWORKS
from ood_engine.stats import metrics
from ood_engine.storage.files import read_json
from ood_engine.workspace import exports, tables
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.study import Study
from ood_engine.workspace.tables import TableSpec
from ood_engine.workspace.uploads import Upload
from pages.common import few_charts, state, waiting

_ROWS_SHOWN = 500


def show() -> None:
    study = state.study()
    _upload(study)
    spec = TableSpec.load(study)
    _choices(study, spec)
    if spec.label is None:
        st.info(
            "Choose the column that marks the confirmed anomalies.", icon=":material/lightbulb:"
        )
        st.dataframe(_head(study.folder, spec.upload, None), hide_index=True)
        return
    job = tables.ranking(study, spec)
    waiting.require(job, "Ranking the rows")
    _ranking(job, spec)


def name_of(spec: TableSpec) -> str:
    return text.markdown(Path(spec.upload).name) if spec.upload else "the example"


def _upload(study: Study) -> None:
    turn = st.session_state.setdefault("table-uploads", 0)
    file = st.file_uploader("Your own table: CSV or Parquet", SUFFIXES, key=f"table-file-{turn}")
    if file is not None:
        try:
            tables.replace_table(study, Upload(file.name, file))
        except UserError as error:
            st.error(text.markdown(error), icon=":material/error:")
        else:
            st.session_state["table-uploads"] += 1
            st.rerun()


@st.cache_data(max_entries=4, show_spinner="Reading the table")
def _head(folder: Path, upload: str | None, label: str | None) -> pd.DataFrame:
    return TableSpec(upload, label).read(folder).head(20)


def _choices(study: Study, spec: TableSpec) -> None:
    def bound(name: str) -> dict[str, Any]:
        key = f"table-{name}"
        st.session_state[key] = getattr(spec, name)

        def store() -> None:
            value = st.session_state[key]
            changed = {name: value if name == "ignore" else value or None}
            dataclasses.replace(TableSpec.load(study), **changed).save(study)  # type: ignore[arg-type]

        return {"key": key, "on_change": store}

    columns = list(_head(study.folder, spec.upload, None))
    with st.container(horizontal=True, vertical_alignment="center"):
        if spec.upload:
            st.markdown(f"**{name_of(spec)}**")
            st.button("Remove", on_click=tables.replace_table, args=(study, None))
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
                label = "The label of an anomaly (--anomaly)"
                st.text_input(label, None, placeholder="1 or yes", **bound("anomaly"))
                label, marks = "Decimal mark (--decimal)", {".": "Point", ",": "Comma"}
                st.selectbox(label, marks, None, marks.__getitem__, **bound("decimal"))


def _ranking(job: Job, spec: TableSpec) -> None:
    result, ranked = read_json(job.folder / "result.json"), _ranked(job.folder)
    with np.load(job.folder / "curves.npz") as saved:
        curves = dict(saved)
    labelled = curves["labelled"]
    st.subheader("Most suspicious first")
    st.caption(
        f"{text.markdown(result['summary'])} Scores only rank: they promise no false-alarm rate."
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
    few_charts.training(result["frames"], ("unlabelled", "labelled anomalies"), pairs, note)


@st.cache_resource(max_entries=2, show_spinner=False)
def _ranked(folder: Path) -> pd.DataFrame:
    return pd.read_parquet(folder / "ranked.parquet")
