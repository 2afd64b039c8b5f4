"""A trained model beside the one that it started from."""

from typing import Any

import streamlit as st

from ood_engine.common import text
from ood_engine.corruptions.catalogue import SIGMA, Condition
from ood_engine.figures.scores import histogram
from ood_engine.figures.training import losses
from ood_engine.robustness.results import DEFAULT_IMAGES
from ood_engine.stats import before_after
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study.study import Study, StudyModel
from ood_engine.workspace.tasks.robustness import Plan
from pages.common import components, state, sweeps, waiting

_NOISE = Condition(SIGMA, float(before_after.NOISE))
_NOISE_SECONDS = 20  # for each model


def draw(study: Study, model: StudyModel, notes: dict[str, Any]) -> None:
    compared = [other for other in study.models if other.id == model.base] + [model]
    found = [state.watch_verdicts(each.id) for each in compared]
    pair = [verdicts for verdicts in found if verdicts]
    if len(pair) < len(compared):
        return
    if len(pair) == 2 and all(verdicts.known.any() for verdicts in pair):
        changes = _accuracy_changes(*pair)
        changes += before_after.detection_changes(*(verdicts.figures() for verdicts in pair))
    else:
        changes = before_after.accuracy_changes(notes)
        why = "There is no known set" if len(pair) == 2 else "The model it started from is gone"
        st.caption(f"{why}, so these figures are the ones measured when it was trained.")

    words, is_worse = before_after.verdict(changes)
    (st.warning if is_worse else st.success)(text.markdown(words))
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
    with st.expander("How it was trained"):
        components.chart(losses(notes["history"], len(notes["history"])), "losses")
        st.json(notes["settings"], expanded=2)


def _accuracy_changes(before: StudyVerdicts, after: StudyVerdicts) -> list[before_after.Change]:
    """Measure both on the known set as it is now, and under noise as Robustness does."""
    if before.accuracy is None or after.accuracy is None:
        return []
    measured = {"accuracy": (before.accuracy, after.accuracy, int(after.known.sum()))}
    if after.rows.kind.iat[0] != "features" and sweeps.timed(before) and sweeps.timed(after):
        images = Plan(after, [_NOISE], DEFAULT_IMAGES).within(_NOISE_SECONDS).images
        plans = [Plan(verdicts, [_NOISE], images) for verdicts in (before, after)]
        if all(waiting.watch(plan.job, "Measuring accuracy under noise") for plan in plans):
            old, new = (plan.sweep.table.accuracy.iat[0] for plan in plans)
            measured["noisy_accuracy"] = (old, new, len(plans[1].known))
    return before_after.accuracy_changes(measured)


def _scores(when: str, model: str, verdicts: StudyVerdicts) -> None:
    st.markdown(f"**{when}: {text.markdown(model)}**")
    sets = verdicts.set_scores or {("held out", "known"): verdicts.known_scores}
    components.chart(histogram(sets, verdicts.threshold, height=260), f"scores-{when}")
    st.caption(f"{verdicts.headline()} {text.markdown(verdicts.method.explanation)}")
