"""Where do I draw the line, and what falls on each side?"""

from functools import partial

import pandas as pd
import streamlit as st

from ood_engine.common import text
from ood_engine.data.roles import Role
from ood_engine.figures.classes import errors_by_class
from pages.common import components, findings, notices, state
from pages.views.detect import audit, catch, linked_view, masks, recalibrate, strangers, threshold

CLASSES_SHOWN = 15
FAILURES = {
    Role.KNOWN: ("False alarms by known class", "Falsely flagged"),
    Role.NOVEL: ("Misses by novel class", "Missed"),
}


st.title("Detect")
with st.container():
    recalibrate.show_in_force(state.study())
    threshold.show_in_force(state.study())
verdicts = state.verdicts()
notices.show(verdicts)
if not verdicts.counted.any():
    strangers.show(verdicts)
    audit.show(verdicts)
    state.stop_with("To judge further images, add a known, novel or incoming set.")

linked_view.draw(verdicts, findings.lead(verdicts))
catch.offer(verdicts)

for incoming in (key for key in verdicts.sets if key.role == Role.INCOMING):
    st.subheader(f"What the flags on {text.markdown(incoming.name)} mean")
    st.write(verdicts.batch_summary(incoming))
    recalibrate.offer(verdicts, incoming)
if verdicts.incoming.any():
    findings.link()

tables = {role: table for role in FAILURES if len(table := verdicts.by_class(role))}
if tables:
    st.subheader("Where it fails")
    st.caption("Worst first. Click a class to see its images above.")
    chosen, _ = linked_view.chosen_errors()
    for column, (role, table) in zip(st.columns(len(tables)), tables.items(), strict=True):
        title, view = FAILURES[role]
        with column:
            st.markdown(f"**{title}**")
            figure = errors_by_class(table.head(CLASSES_SHOWN), role, chosen)
            components.chart(figure, f"errors-{role}", partial(linked_view.choose_errors, view))

if separations := verdicts.separations():
    st.subheader("For the record")
    figures = [
        {
            "Novel set": name,
            "AUROC": f"{found.auroc:.3f}",
            "AUPR (guessing)": f"{found.aupr:.3f} ({found.aupr_base_rate:.3f})",
            "FPR95, known positive": text.percent(found.fpr95),
            "FPR95, novel positive": text.percent(found.fpr95_novel_positive),
        }
        for name, found in separations.items()
    ]
    st.dataframe(pd.DataFrame(figures), hide_index=True)
    st.caption(
        "AUROC: the chance that an unfamiliar image outscores a familiar one. FPR95, known "
        "positive: unfamiliar images that pass when 95% of familiar ones do. FPR95, novel "
        "positive: familiar images that are flagged when 95% of unfamiliar ones are."
    )
    masks.show(verdicts)

threshold.offer(verdicts)
strangers.show(verdicts)
if st.toggle("Audit the reference: which of its images fit least?"):
    audit.show(verdicts)
