"""The lower sections of Compare."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from ood_engine.common import text
from ood_engine.figures.comparison import REAL_BELOW
from ood_engine.figures.scores import histogram
from ood_engine.workspace.results import exports
from ood_engine.workspace.results.comparison import Comparison, Contender
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study.study import Study
from pages.common import components, gallery, state, widgets


def other_models(study: Study) -> list[str]:
    """Return the ids of the models to compare with the chosen one. The address holds them."""
    names = {key: name for key, name in study.model_names.items() if key != study.model_id}
    if not names:
        return []
    key = state.key(f"compared-{study.model_id}")
    linked = [each for each in st.query_params.get_all("models") if each in names]
    st.session_state[key] = linked
    return st.pills(
        f"Compare {text.markdown(study.model.name)} with",
        list(names),
        format_func=lambda model_id: text.markdown(names[model_id]),
        selection_mode="multi",
        key=key,
        on_change=widgets.on_edit(key, linked, lambda ids: st.query_params.update(models=ids)),
    )


def full_table(compared: Comparison, ranking: pd.DataFrame, adopt: Callable[[int], None]) -> None:
    table = pd.DataFrame({"Model": ranking.model, "Method": ranking.method})
    for name, rows in compared.table.groupby("set", sort=False):
        cells = {
            r.contender: f"{r.auroc:.3f} ({r.low:.3f}–{r.high:.3f})" for r in rows.itertuples()
        }
        table[f"AUROC, {name}"] = [cells[contender] for contender in ranking.contender]
    table["Against the leader"] = [_standing(p) for p in ranking.p]
    table["Caught"] = ranking.caught.map(text.percent)
    table["Wrongly flagged"] = ranking.false_alarms.map(text.percent)
    table["FPR95, known positive"] = ranking.fpr95.map(text.percent)

    def adopt_selected(chosen: dict[str, Any]) -> None:
        for row in chosen["selection"]["rows"]:
            adopt(row)

    key = "ranking-table"
    with st.expander(f"All {len(table)} rows, on every novel set"):
        st.dataframe(
            table,
            hide_index=True,
            key=key,
            on_select=widgets.on_edit(key, st.session_state.get(key), adopt_selected),
            selection_mode="single-row",
        )
        st.caption(
            "Intervals resample whole groups of look-alike images. The test is paired, and allows "
            "for the number of rivals (Holm). Picking the leader here flatters it a little."
        )
        st.download_button(
            "Download (CSV)", lambda: exports.csv(table), "comparison.csv", on_click="ignore"
        )


def _standing(p: float) -> str:
    if np.isnan(p):
        return "the leader"
    size = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
    return f"{'behind' if p < REAL_BELOW else 'not clearly behind'} ({size})"


def softmax_against_energy(verdicts: StudyVerdicts) -> None:
    methods = verdicts.analysis.methods
    if "energy" not in methods:
        return
    st.subheader("Confidence against energy")
    st.caption(
        "Softmax squeezes familiar and unfamiliar images alike towards 100%. Energy keeps how much "
        "evidence there was, which often parts them better."
    )
    titles = {"msp": "Softmax confidence: surer →", "energy": "Negative energy: more evidence →"}
    for column, (name, title) in zip(st.columns(2), titles.items(), strict=True):
        sets = {key: -scores for key, scores in verdicts.with_method(name).set_scores.items()}
        with column:
            components.chart(histogram(sets, title=title, height=250), f"histogram-{name}")


def disagreements(
    verdicts: StudyVerdicts, compared: Comparison, names: dict[Contender, str]
) -> None:
    st.subheader("Where two methods disagree")
    ranked, columns = list(names), st.columns(2, gap="large")
    in_use = Contender(state.study().model_id, verdicts.method.name)
    starts = (ranked.index(in_use), len(ranked) - 1 if ranked[0] == in_use else 0)
    chosen = [
        column.selectbox(label, ranked, start, format_func=names.__getitem__)
        for column, label, start in zip(columns, ("One", "The other"), starts, strict=True)
    ]
    flags = [compared.flagged(contender, verdicts.false_alarm) for contender in chosen]
    for side, column in enumerate(columns):
        rows = np.flatnonzero(flags[side] & ~flags[1 - side] & verdicts.counted)
        rows = rows[np.argsort(-compared.scores[chosen[side]][rows])]
        with column:
            st.markdown(
                f"Only this one flags **{text.count(len(rows), 'image')}**: "
                f"{verdicts.novel[rows].sum():,} novel, {verdicts.known[rows].sum():,} known."
            )
            gallery.gallery(
                verdicts, rows, f"only-{side}", page_size=8, width=110, flagged=flags[side]
            )
