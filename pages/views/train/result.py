"""A trained model beside the one that it started from."""

from typing import Any

import streamlit as st

from ood_engine.common import text
from ood_engine.corruptions.catalogue import SIGMA, Condition
from ood_engine.figures.scores import histogram
from ood_engine.figures.training import losses
from ood_engine.stats import before_after
from ood_engine.workspace.results.comparison import like_for_like
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study.study import Study, StudyModel
from ood_engine.workspace.tasks.robustness import Plan
from pages.common import components, state, sweeps
from pages.views.train import improve

_NOISE = Condition(SIGMA, float(before_after.NOISE))


def draw(study: Study, model: StudyModel, notes: dict[str, Any]) -> None:
    compared = [other for other in study.models if other.id == model.base] + [model]
    found = [state.watch_verdicts(each.id) for each in compared]
    pair = [verdicts for verdicts in found if verdicts]
    if len(pair) < len(compared):
        return
    if len(pair) == 2:
        pair = like_for_like(pair, study.method)
    if len(pair) == 2 and pair[0].known.any():
        changes = before_after.evaluated_changes(*(verdicts.figures() for verdicts in pair))
        changes[1:1] = _under_noise(*pair)
        st.caption(f"Both on the same images, by {text.markdown(pair[0].method.title)}.")
    else:
        changes = before_after.checked_changes(notes)
        why = "There is no known set" if len(pair) == 2 else "The model it started from is gone"
        st.caption(f"{why}, so these figures are from held-out images, when it was trained.")

    words, is_worse = before_after.verdict(changes)
    (st.warning if is_worse else st.success)(text.markdown(words))
    st.button(
        f"Use {text.markdown(model.name)} everywhere" + " anyway" * is_worse,
        type="secondary" if is_worse else "primary",
        on_click=state.change(Study.use_model, model.id),
        disabled=model.id == study.model_id,
    )
    st.caption(before_after.provenance(notes))
    if not pair[-1].novel.any():
        st.caption("Detection was not measured. Add a novel set on Data and model to see it.")
    with st.container(horizontal=True):
        for change in changes:
            st.metric(
                text.markdown(change.what[0].upper() + change.what[1:]),
                text.percent(change.after),
                f"{100 * (change.after - change.before):+.1f} from {text.percent(change.before)}",
                delta_color="normal" if change.direction else "off",
                help=f"Measured on {text.count(change.images, 'image')}.",
                border=True,
            )
    for column, each, verdicts in zip(st.columns(len(pair)), compared, pair, strict=True):
        with column:
            _scores("After" if each is model else "Before", each.name, verdicts)
    if tried := before_after.attempts(notes):
        st.markdown("**What Improve tried**")
        improve.attempts_table(tried)
    with st.expander("How it was trained"):
        components.chart(losses(notes["history"], len(notes["history"])), "losses")
        st.json(notes["settings"], expanded=2)


def _under_noise(before: StudyVerdicts, after: StudyVerdicts) -> list[before_after.Change]:
    """Measure the accuracy under noise on the sample that Robustness takes."""
    if before.accuracy is None or after.accuracy is None or after.rows.kind.iat[0] == "features":
        return []
    if not (sweeps.timed(before) and sweeps.timed(after)):
        return []
    images = sweeps.images_a_cell(after)
    plans = [
        sweeps.so_far(Plan(v, [_NOISE], images), "Accuracy under noise") for v in (before, after)
    ]
    old, new = plans
    if old and new and old.images == new.images == images:
        return [before_after.noisy_change(old.sweep.table, new.sweep.table)]
    return []


def _scores(when: str, model: str, verdicts: StudyVerdicts) -> None:
    st.markdown(f"**{when}: {text.markdown(model)}**")
    sets = verdicts.set_scores or {("held out", "known"): verdicts.known_scores}
    components.chart(histogram(sets, verdicts.threshold, height=260), f"scores-{when}")
    st.caption(f"{verdicts.headline()} {text.markdown(verdicts.method.explanation)}")
