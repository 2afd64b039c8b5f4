"""What kinds of strange images are there?"""

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.study.review import marks_of
from ood_engine.workspace.tasks.map import LinearMap
from pages.common import gallery, map_view, review, selection, state, waiting
from pages.views.map import clusters, notes

with st.container(horizontal=True, vertical_alignment="center"):
    st.title("Map", width="stretch")
    review.undo_button(shortcuts=True)
verdicts = state.verdicts()
study, analysis = state.study(), verdicts.analysis

with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
    view = st.segmented_control(
        "View",
        ["UMAP", "Linear"],
        default="UMAP",
        required=True,
        key="view",
        bind="query-params",
        help="UMAP keeps look-alikes together, but bends distances. The linear view bends "
        "nothing, but shows only the two directions in which the classes differ most.",
    )
    colouring = st.segmented_control(
        "Colour by",
        map_view.COLOURINGS,
        default="Verdict",
        required=True,
        key="colour",
        bind="query-params",
        help="Images of no known class take the colour of the class that they are taken for.",
    )
    with st.popover("Options", icon=":material/settings:"):
        ellipses = st.toggle("Class ellipses", True, key="ellipses", persist_state="session")
        umap = map_view.umap_settings(verdicts, adjustable=view == "UMAP")
    classes, focus = analysis.class_of_rows, []
    if view == "Linear" and len(names := sorted(set(analysis.reference_labels))) > 2:
        focus = st.multiselect(
            "Focus on classes", names, placeholder="All classes", key=state.key("focus")
        )

shown = np.isin(classes, focus) if focus else np.ones(len(classes), bool)
job = Job(study.id, LinearMap(analysis.id, tuple(sorted(focus))))
with st.container():
    if view == "UMAP":
        manifold = Job(study.id, umap)
        if waiting.watch(manifold, "UMAP (the linear view shows meanwhile)"):
            job = manifold

left, right = st.columns([3, 2], gap="medium")
with left:
    if waiting.watch(job, "Drawing the map"):
        map_view.draw(verdicts, job, colouring, shown, ellipses)
        notes.show(verdicts, job.result(), ellipses)
with right:
    if len(rows := map_view.selected(verdicts)):
        selection.panel(verdicts, rows, clear=lambda: map_view.select(verdicts, rows[:0]))
    else:
        st.info(
            "Draw a loop around some points to see their images here. Point at one to preview "
            "it, click it to inspect it, and scroll to zoom.",
            icon=":material/lasso_select:",
        )
        if len(unusual := verdicts.most_unusual_first(verdicts.judged & shown)[:12]):
            st.caption("The most unusual images")
            gallery.gallery(verdicts, unusual, "unusual", width=104)

if not job.status.active:  # the map comes first in the queue
    clusters.show(verdicts)

marks = marks_of(study, analysis)
if len(marked := np.flatnonzero(marks != "")):
    st.subheader("Reviewed so far")
    novel = int((marks == "novel").sum())
    st.write(f"{text.count(novel, 'image')} marked as novel, {len(marked) - novel:,} as fine.")
    selection.downloads(verdicts, marked, key="marked")
