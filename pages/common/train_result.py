"""A trained model beside the one that it started from."""

from typing import Any

import streamlit as st

from ood_engine.common import text
from ood_engine.figures.scores import histogram
from ood_engine.figures.training import losses
from ood_engine.stats import before_after
from ood_engine.workspace.verdicts import Verdicts
from pages.common import components, state


def draw(name: str, notes: dict[str, Any]) -> None:
    base = notes.get("base")
    pair = {n: state.verdicts(n) for n in (base, name) if n in state.study().models}
    changes = before_after.accuracy_changes(notes)
    if len(pair) == 2:
        changes += before_after.detection_changes(*map(_evaluation, pair.values()))

    words, is_worse = before_after.verdict(changes)
    (st.warning if is_worse else st.success)(text.markdown(words))
    st.caption(before_after.provenance(notes))
    if not pair[name].novel.any():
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
    for column, (model, verdicts) in zip(st.columns(len(pair)), pair.items(), strict=True):
        with column:
            _scores("After" if model == name else "Before", str(model), verdicts)
    with st.expander("How it was trained"):
        components.chart(losses(notes["history"], len(notes["history"])), "losses")
        st.json(notes["settings"], expanded=2)


def _evaluation(verdicts: Verdicts) -> before_after.Evaluation:
    sizes = {name: int(mask.sum()) for (name, _), mask in verdicts.sets.items()}
    return {
        "images": int(verdicts.known.sum()),
        "false_alarm_rate": verdicts.share_flagged(verdicts.known),
        "novel": {
            name: {"auroc": found.auroc, "fpr95": found.fpr95, "images": sizes[name]}
            for name, found in verdicts.separations().items()
        },
    }


def _scores(when: str, model: str, verdicts: Verdicts) -> None:
    st.markdown(f"**{when}: {text.markdown(model)}**")
    sets = verdicts.set_scores or {("held out", "known"): verdicts.known_scores}
    components.chart(histogram(sets, verdicts.threshold, height=260), f"scores-{when}")
    st.caption(f"{verdicts.headline()} {text.markdown(verdicts.method.explanation)}")
