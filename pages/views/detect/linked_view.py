"""Detect's linked view: the tables that detect.js looks up, and what it sends back."""

from typing import Any

import numpy as np
import plotly.graph_objects as go
import streamlit as st

from ood_engine.common import text
from ood_engine.data.roles import Role
from ood_engine.figures import scores as figures
from ood_engine.figures import style
from ood_engine.monitoring.timeline import Timeline
from ood_engine.workspace.results.operating_points import PREVALENCES, operating_points
from ood_engine.workspace.results.verdicts import StudyVerdicts
from pages.common import components, gallery, selection, state

_KEY = "linked-view"


def chosen_errors() -> tuple[str | None, str | None]:
    """Return the class that the gallery is narrowed to, and the view of its errors."""
    return st.query_params.get("class"), st.query_params.get("errors")


def choose_errors(view: str, name: str) -> None:
    st.query_params.update({"class": name, "errors": view})


def _clear_class() -> None:
    st.query_params.from_dict({"study": state.study_id()})


def draw(verdicts: StudyVerdicts, timeline: Timeline | None) -> None:
    """Draw the view. With a `timeline`, its finding is the headline at every threshold."""
    order = verdicts.most_unusual_first(verdicts.counted)
    stops = operating_points(verdicts)
    if timeline:
        finding = {"headline": timeline.headline()}
        stops = [stop | finding for stop in stops]
    chosen_class, chosen_view = chosen_errors()
    data = _charts(verdicts, order) | {
        "scoresId": " ".join(verdicts.method.id),
        "cards": gallery.cards(verdicts, order),
        "stops": stops,
        "stop": [stop["rate"] for stop in stops].index(verdicts.false_alarm),
        "answers": st.session_state.get("rate_sent"),
        "prevalences": [text.percent(share) for share in PREVALENCES],
        "prevalence": PREVALENCES.index(0.02),
        "chosenClass": chosen_class,
        "chosenView": chosen_view,
    }
    store_rate = state.setter("false_alarm")

    def on_rate(sent: dict[str, Any]) -> None:
        store_rate(sent["rate"])
        st.session_state.rate_sent = sent["id"]

    sent = components.mount(
        "detect",
        data,
        _KEY,
        ["open", "export"],
        rate=on_rate,
        clear=lambda _: _clear_class(),
    )
    if sent.open:
        gallery.inspect(verdicts, order[_positions(sent.open["runs"])], sent.open["at"])
    if sent.export:
        selection.dialog(verdicts, order[_positions(sent.export["runs"])])


def _charts(verdicts: StudyVerdicts, order: np.ndarray) -> dict[str, Any]:
    sets, separations = verdicts.set_scores, verdicts.separations()
    drawn = sets | verdicts.charted_scores  # the script finds a set's bars by its position
    colours = style.set_colours(drawn)
    edges = figures.bin_edges(drawn)
    pairs = {name: (verdicts.known_scores, sets[name, "novel"]) for name in separations}
    notes = {name: f"AUROC {found.auroc:.3f}" for name, found in separations.items()}

    def with_operating_point(figure: go.Figure) -> str | None:
        marker = {"color": style.FLAGGED, "size": 10}
        figure.add_scatter(x=[], y=[], mode="markers", marker=marker, name="threshold")
        figure.layout.showlegend = False
        return figure.to_json() if pairs else None

    return {
        "sets": [
            {"name": name, "role": role, "size": len(scores), "colour": colours[name]}
            | {"verb": Role(role).flagged_as, "note": notes.get(name)}
            for (name, role), scores in sets.items()
        ],
        "edges": edges.tolist(),
        "bin": components.packed(figures.bin_of(verdicts.scores[order], edges), "uint8"),
        "histogram": figures.histogram(drawn, edges=edges, height=270).to_json(),
        "roc": with_operating_point(figures.roc_curves(pairs, colours, 270)),
        "precision": with_operating_point(figures.precision_recall_curves(pairs, colours, 270)),
    }


def _positions(runs: list[list[int]]) -> np.ndarray:
    steps = [(first, last, 1 if last >= first else -1) for first, last in runs]
    return np.concatenate([np.arange(first, last + step, step) for first, last, step in steps])
