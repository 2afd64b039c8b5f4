"""Where do I draw the line, and what falls on each side?"""

from functools import partial

import pandas as pd
import streamlit as st

from ood_engine.common import text
from ood_engine.figures.classes import errors_by_class
from pages.common import audit, components, linked_view, notices, recalibrate, state

CLASSES_SHOWN = 15
FAILURES = {
    "known": ("False alarms by known class", "Falsely flagged"),
    "novel": ("Misses by novel class", "Missed"),
}


def choose_class(view: str, name: str) -> None:
    st.session_state.chosen_class = (name, view)


st.title("Detect")
verdicts = state.verdicts()
notices.show(verdicts)
if not verdicts.fair.any():
    audit.show(verdicts)
    state.stop_with("To judge further images, add a known, novel or incoming set.")

linked_view.draw(verdicts)

for (name, role), scores in verdicts.set_scores.items():
    if role == "incoming":
        st.subheader(f"What the flags on {text.markdown(name)} mean")
        st.write(verdicts.method.calibration.batch_summary(scores, verdicts.false_alarm))
        recalibrate.offer(verdicts, name)

tables = {role: table for role in FAILURES if len(table := verdicts.by_class(role))}
if tables:
    st.subheader("Where it fails")
    st.caption("Worst first. Click a class to see its images above.")
    chosen, _ = st.session_state.get("chosen_class", (None, None))
    for column, (role, table) in zip(st.columns(len(tables)), tables.items(), strict=True):
        title, view = FAILURES[role]
        with column:
            st.markdown(f"**{title}**")
            figure = errors_by_class(table.head(CLASSES_SHOWN), role, chosen)
            components.chart(figure, f"errors-{role}", partial(choose_class, view))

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

if st.toggle("Audit the reference: which of its images fit least?"):
    audit.show(verdicts)
