"""The map as pages draw it, and the images selected on it."""

from functools import partial
from typing import Any

import numpy as np
import streamlit as st

from ood_engine.figures import map as figures
from ood_engine.projection.layout import Layout
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.tasks.map import LinearMap, Umap
from pages.common import components, gallery, state, waiting

COLOURINGS = ["Verdict", "Score", "Set", "Class"]


def umap_settings(verdicts: StudyVerdicts, *, adjustable: bool) -> Umap:
    default = Umap.default(verdicts.analysis)
    slider: Any = partial(st.select_slider, persist_state="session", disabled=not adjustable)
    neighbours = slider(
        "UMAP: neighbours",
        [5, 10, 15, 30, 50, 100],
        default.neighbours,
        help="Few show small groups; many show the whole.",
        key=f"neighbours-{default.neighbours}",
    )
    gaps, key = [0.0, 0.05, 0.1, 0.25, 0.5, 0.8], f"min-distance-{default.min_distance}"
    hint = "How tightly look-alikes may be packed."
    min_distance = slider("UMAP: minimum distance", gaps, default.min_distance, help=hint, key=key)
    return Umap(verdicts.analysis.id, neighbours, min_distance)


def draw(
    verdicts: StudyVerdicts, job: Job[Layout], colouring: str, shown: np.ndarray, ellipses: bool
) -> None:
    """Draw the map of a finished `job`, with the rows that are `shown`."""
    layout = job.result()
    groups = [g._replace(members=g.members & shown) for g in _groups(verdicts, colouring)]

    def lasso(sent: dict[str, Any]) -> None:
        visible = [g.members for at, g in enumerate(groups) if at not in sent["hidden"]]
        inside = layout.within(sent["outline"]) & np.any(visible, axis=0)
        # Judged images first: a reference image has no verdict to review.
        parts = [inside & verdicts.judged, inside & ~verdicts.judged]
        select(verdicts, np.concatenate([verdicts.most_unusual_first(part) for part in parts]))

    figure = figures.map_figure(layout, groups, verdicts.flagged, ellipses=ellipses)
    rows = selected(verdicts)
    chosen = components.packed(np.isin(np.arange(len(shown)), rows), "uint8") if len(rows) else None
    data = {"figure": figure.to_json(), "layoutId": job.id, "selected": chosen, "tools": True}
    reveals = st.session_state.get("map_reveals", 0)
    _mount(verdicts, data | {"reveals": reveals}, "map", rows, lasso=lasso)


def locate(verdicts: StudyVerdicts, row: int) -> None:
    """Draw a small map that points out one image: UMAP if that is ready, else the linear view."""
    job = Job(state.study_id(), Umap.default(verdicts.analysis))
    if not job.done:
        job = Job(state.study_id(), LinearMap(verdicts.analysis.id))
    if not waiting.watch(job, "Drawing the map"):
        return
    groups = _groups(verdicts, "Verdict")
    figure = figures.map_figure(job.result(), groups, verdicts.flagged, marker=row, height=300)
    data = {"figure": figure.to_json(), "layoutId": job.id, "selected": None, "tools": False}
    _mount(verdicts, data, "small-map", np.array([], int))


def select(verdicts: StudyVerdicts, rows: np.ndarray, *, reveal: bool = False) -> None:
    """Select `rows` on the map. With `reveal`, the page scrolls to it."""
    st.session_state.map_selection = (verdicts.analysis.id, rows)
    st.session_state.map_reveals = st.session_state.get("map_reveals", 0) + reveal


def selected(verdicts: StudyVerdicts) -> np.ndarray:
    """Return the selected rows, which outlast a change of threshold, method or view."""
    analysis_id, rows = st.session_state.get("map_selection", (None, None))
    return rows if analysis_id == verdicts.analysis.id else np.array([], int)


def _mount(
    verdicts: StudyVerdicts, data: dict[str, Any], key: str, browsed: np.ndarray, **handlers: Any
) -> None:
    cards = gallery.cards(verdicts, np.arange(len(verdicts.rows)))
    row = components.mount("map", data | {"cards": cards}, key, ["open"], **handlers).open
    if row is not None:
        if row not in browsed:
            alike = verdicts.judged if verdicts.judged[row] else ~verdicts.judged
            browsed = verdicts.most_unusual_first(alike)
        gallery.inspect(verdicts, browsed, int(np.argmax(browsed == row)))


def _groups(verdicts: StudyVerdicts, colouring: str) -> list[figures.Group]:
    analysis = verdicts.analysis
    if colouring == "Score":
        return figures.by_score(verdicts.judged, verdicts.p_values)
    if colouring == "Class":
        return figures.by_class(analysis.class_of_rows)
    if colouring == "Set":
        sets = {(s.name, s.role.value): analysis.in_set(s.name) for s in analysis.judged_sets}
        return figures.by_set({("reference", "reference"): ~verdicts.judged} | sets)
    return figures.by_verdict(verdicts.judged, verdicts.flagged)
