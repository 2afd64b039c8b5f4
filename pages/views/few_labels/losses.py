"""Overlap against its five rivals, on the table that is open."""

import streamlit as st

from ood_engine.common import text
from ood_engine.figures.few_labels import auc_pr_bars, movement
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.tasks.table.request import CompareLosses, label_of
from pages.common import components, state, waiting
from pages.views.few_labels import table


def show() -> None:
    study = state.study()
    spec = study.table
    if label_of(spec) is None:
        st.info(
            "Choose your table's label column first, under A table.", icon=":material/lightbulb:"
        )
        return
    st.write(
        f"Six losses train the same network on {table.name_of(spec)} from *A table*. "
        "Isolation Forest, which uses no label, is the baseline."
    )
    job = Job(study.id, CompareLosses.of(spec))
    if not (job.exists or st.button("Compare the losses", type="primary")):
        st.caption("About 90 short training runs.")
        return
    result = waiting.require(job, "Comparing the losses")

    st.subheader("By share of labels")
    if result.shares:
        st.caption(
            "Only that share of the anomalies is labelled; measured on rows held out. Whiskers "
            "span two seeds: where they overlap, call it a tie."
        )
        figure = auc_pr_bars(result.shares, lambda share: f"{text.percent(share)} labelled")
        components.chart(figure, "shares")
    else:
        st.caption("This needs at least six labelled anomalies.")

    st.subheader("By type of anomaly")
    if result.types:
        st.caption(
            "Made up to match the table's normal rows. Local: spread wider than they are. Global: "
            "anywhere in each column's range. Clustered: in groups of their own. Dependency: usual "
            "in each column, but not in combination."
        )
        components.chart(auc_pr_bars(result.types, str.capitalize), "types")
    else:
        st.caption("This needs at least two columns of numbers.")

    if result.movement:
        st.subheader("How far each loss moves the network")
        st.caption(
            "From the same start, with the same optimiser. The rivals push scores to fixed "
            "targets; Overlap only asks that the two groups part."
        )
        for column, part in zip(st.columns(2, gap="large"), ("embedding", "weights"), strict=True):
            with column:
                st.markdown(f"**The {part}**")
                components.chart(movement(result.movement, part), f"movement-{part}")
