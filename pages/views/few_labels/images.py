"""Few labels on images: mark, train, and see the new ranking."""

from collections import Counter

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.fewlabels.suggest import most_useful
from ood_engine.stats import metrics
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study import review
from ood_engine.workspace.study.study import Study
from ood_engine.workspace.tasks.few_labels import TrainedOverlap
from pages.common import components, gallery, selection, state, waiting
from pages.common import review as review_widgets
from pages.views.few_labels import charts

_SUGGESTED = 16


def show() -> None:
    study, verdicts = state.study(), state.verdicts()
    analysis = verdicts.analysis
    markable = verdicts.judged & ~verdicts.rows.seen.to_numpy()
    if not markable.any():
        state.stop_with("There is nothing to mark yet. Add an incoming set, or use a table.")
    marks = review.marks_of(study, analysis)
    unmarked = markable & (marks == "")

    st.subheader("1. Mark")
    st.caption(
        "The most useful images to mark next: each stands for many suspicious ones. Marks made "
        "on Detect, Inspect and Map count too."
    )
    _suggestions(verdicts, unmarked, markable & ~unmarked)
    _training(study, Counter(marks[markable]))

    training = state.current().training_overlap
    if (
        training
        and waiting.watch(training, "Learning from your marks")
        and "overlap" in analysis.methods
    ):
        _outcome(verdicts, training.result())
    st.subheader("3. Find the rest")
    st.caption(
        f"Unmarked images, most unusual first, by {text.markdown(verdicts.method.title)}: "
        f"{verdicts.flagged[unmarked].sum():,} of {unmarked.sum():,} are flagged."
    )
    queue = verdicts.most_unusual_first(unmarked)
    gallery.gallery(verdicts, queue, "queue", page_size=16, empty="Every image is marked.")
    selection.downloads(verdicts, queue, key="queue")


def _suggestions(verdicts: StudyVerdicts, unmarked: np.ndarray, marked: np.ndarray) -> None:
    """Draw the images to mark next. They stay in place while they are being marked."""
    made_for = verdicts.method.id
    kept_for, rows = st.session_state.get(state.key("suggested"), (None, np.empty(0, int)))
    if kept_for != made_for:
        seen = marked.copy()
        if kept_for == "others":
            seen[rows[rows < len(seen)]] = True
        candidates = unmarked & ~seen if (unmarked & ~seen).any() else unmarked
        features, p_values = verdicts.analysis.features, verdicts.p_values
        open_rows, passed = np.flatnonzero(candidates), np.flatnonzero(seen)
        rows = most_useful(features, p_values, open_rows, passed, _SUGGESTED)
        st.session_state[state.key("suggested")] = made_for, rows

    def save(study_id: str, changes: dict[str, review.Mark]) -> None:
        for mark in set(changes.values()):
            chosen = [int(row) for row, new in changes.items() if new == mark]
            review.mark(study_id, verdicts.analysis, np.array(chosen), mark or None)

    if len(rows):
        data = {"cards": gallery.cards(verdicts, rows)}
        on_mark = state.action(save, state.study_id())
        clicked = components.mount("marking", data, "suggested-cards", ["open"], mark=on_mark).open
        if clicked is not None:
            gallery.inspect(verdicts, rows, clicked)
    with st.container(horizontal=True):
        if st.button("Suggest others", icon=":material/refresh:"):
            st.session_state[state.key("suggested")] = "others", rows
            st.rerun()
        review_widgets.undo_button()


def _training(study: Study, counts: Counter[str]) -> None:
    def train(stored: Study) -> None:
        stored.overlap_marks, stored.method = stored.marks, "overlap"

    def forget(stored: Study) -> None:
        stored.overlap_marks = {}
        stored.method = "" if stored.method == "overlap" else stored.method

    st.subheader("2. Train")
    learnt = study.overlap_marks
    with st.container(horizontal=True, vertical_alignment="center"):
        st.button(
            "Train again" if learnt else "Train",
            type="primary",
            icon=":material/model_training:",
            disabled=not counts["novel"] or learnt == study.marks,
            on_click=state.change(train),
        )
        if learnt:
            st.button(
                "Forget", on_click=state.change(forget), help="Removes the method. Your marks stay."
            )
        said = f"{counts['novel']:,} marked novel, {counts['fine']:,} fine."
        if not counts["novel"]:
            said += " Mark at least one image as novel; ten or more work better."
        elif learnt and learnt != study.marks:
            said += " The marks have changed since training."
        st.markdown(said)


def _outcome(verdicts: StudyVerdicts, trained: TrainedOverlap) -> None:
    after, before = map(verdicts.with_method, ("overlap", verdicts.analysis.fit.usual_method))
    pairs = {}
    if after.known.any() and after.novel.any():
        for name, each in ("Overlap", after), (before.method.title, before):
            pairs[name] = each.scores[after.known], each.scores[after.novel]
        measures = {
            "Unfamiliar images caught": lambda v: v.count(after.novel).share,
            "Familiar images wrongly flagged": lambda v: v.count(after.known).share,
        }
        with st.container(horizontal=True):
            for label, measure in measures.items():
                was = f"{text.percent(measure(before))} without marks"
                charts.figure_tile(label, text.percent(measure(after)), was)
            now, then = (metrics.aupr(*pair) for pair in pairs.values())
            charts.figure_tile("Ranking (AUC-PR)", f"{now:.3f}", f"{then:.3f} without marks")
    charts.training(
        trained.frames,
        ("reference and fine", "marked novel"),
        pairs,
        "On the known and novel images that are neither marked nor other shots of a marked scene."
        if pairs
        else "Add a known and a novel set to measure what the marks have gained.",
    )
