"""One model, and any others beside it, under rising damage."""

import streamlit as st

from ood_engine.common import text
from ood_engine.corruptions.catalogue import COMMON, SEVERITIES, SIGMA, Condition, grid, title
from ood_engine.figures import robustness as figures
from ood_engine.robustness.results import MEASURES
from ood_engine.robustness.summary import findings
from ood_engine.workspace.results import exports
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.tasks.robustness import Plan
from pages.common import components, state, sweeps
from pages.views.robustness import pictures

_CURVES = {
    "accuracy": "known images that are classified right",
    "false_alarm_rate": "known images that are flagged",
    "silently_wrong": "misclassified, and not flagged",
    "auroc": "telling damaged novel images from damaged known ones",
}
_FIRST_LOOK_FROM = 10  # seconds
_UNCERTAINTIES = {
    "data": "the classes are hard to tell apart",
    "distributional": "there is little evidence for any class",
}


def draw(verdicts: StudyVerdicts, images: int) -> None:
    summary = st.container()
    with st.container(horizontal=True):
        stops = _choose_stops()
        series = _choose_series(verdicts)
    whole = Plan(verdicts, grid(), images)
    corruption, at = stops[0].corruption, st.session_state.get("severity", 3)
    progress = st.container()
    with progress:
        covered = whole.job.done and corruption in COMMON
        own = whole if covered else sweeps.so_far(Plan(verdicts, stops, images), title(corruption))
    if own is None:
        return
    pictures.strip(own, stops, at, lambda stop: st.session_state.update(severity=stop))
    with progress:
        plans = {_name(state.study().model_id, verdicts): own} | _others(series, stops, images)
    _curves(plans, corruption)

    st.subheader("Every corruption")
    with st.container():
        # Where even a quick sample of every cell takes a while, one severity comes first.
        is_slow = whole.quick().seconds > _FIRST_LOOK_FROM and not whole.quick().job.done
        first = sweeps.so_far(whole.first_look(), "A first look at all") if is_slow else None
        everything = sweeps.so_far(whole, "All corruptions")
    overview = everything or first
    with summary:
        _summary(overview or own)
    left, right = st.columns(2, gap="large") if overview else (st.empty(), st.container())
    if overview:
        with left:
            _heat_map(overview, stops[at])
    shown = everything if everything and corruption in COMMON else own
    with right:
        st.markdown(f"**Under {stops[at]}**")
        pictures.cell(shown, stops[at])
    if len(verdicts.analysis.classes) > 1:
        _uncertainty(own, stops[at])


def _choose_stops() -> list[Condition]:
    kept = state.kept("corruption")
    corruption = st.selectbox("Corruption", [*COMMON, SIGMA], format_func=title, **kept)
    if corruption != SIGMA:
        return grid([corruption])
    most = st.number_input("Largest σ", 1.0, 255.0, 25.0, 5.0, "%g", **state.kept("largest"))
    return grid([], [round(most * step / SEVERITIES[-1], 2) for step in SEVERITIES])


def _choose_series(verdicts: StudyVerdicts) -> list[tuple[str, str]]:
    """Return each (model id, method) to draw beside the sidebar's."""
    study, methods = state.study(), verdicts.analysis.methods
    models = st.multiselect(
        "Also these models",
        list(study.model_names),
        format_func=study.model_names.__getitem__,
        **state.kept("models"),
    )
    also = st.multiselect(
        "Also these methods",
        list(methods),
        format_func=lambda name: methods[name].title,
        **state.kept("methods"),
    )
    pairs = [(a, b) for a in (study.model_id, *models) for b in (verdicts.method.name, *also)]
    return list(dict.fromkeys(pairs))[1:]


def _others(series: list[tuple[str, str]], stops: list[Condition], images: int) -> dict[str, Plan]:
    plans = {}
    for model in dict.fromkeys(model for model, _ in series):
        for method in (method for other, method in series if other == model):
            found = sweeps.verdicts_of(model, method)
            if found is None or not found.known.any() or not sweeps.timed(found):
                break
            if found.method.name != method:
                st.caption(
                    text.markdown(f"The method {method} does not suit {_model_name(model)}.")
                )
            elif plan := sweeps.so_far(Plan(found, stops, images), _name(model, found)):
                plans[_name(model, found)] = plan
    return plans


def _model_name(model_id: str) -> str:
    return state.study().find_model(model_id).name


def _name(model_id: str, verdicts: StudyVerdicts) -> str:
    return f"{_model_name(model_id)} · {verdicts.method.title}"


def _summary(plan: Plan) -> None:
    first, *rest = findings(plan.sweep.table, plan.verdicts.false_alarm)
    st.subheader(first)
    st.markdown("\n".join(f"- {sentence}" for sentence in rest))
    damaged = [condition for condition in plan.conditions if condition.severity]
    if len({corruption for corruption, _ in damaged}) == 1:
        st.caption("This is the only corruption measured so far.")
    elif len(severities := {severity for _, severity in damaged}) == 1:
        where = f"all {len(damaged)} corruptions, at severity {min(severities):g}"
        st.caption(f"A first look at {where}. {_sample(plan)}")


def _curves(plans: dict[str, Plan], corruption: str) -> None:
    tables = {name: plan.sweep.table for name, plan in plans.items()}
    own = next(iter(plans.values()))
    measures = [measure for measure in _CURVES if own.sweep.table[measure].notna().any()]
    for start in range(0, len(measures), 2):
        for column, measure in zip(st.columns(2, gap="large"), measures[start:], strict=False):
            with column:
                st.markdown(f"**{MEASURES[measure]}** :gray[{_CURVES[measure]}]")
                components.chart(figures.by_severity(tables, corruption, measure), measure)
    st.caption(
        f"{_sample(own)} Bands are 95% intervals. Known and novel images are damaged alike, and "
        "the threshold stays the one set on clean images."
    )


def _heat_map(plan: Plan, chosen: Condition) -> None:
    def choose(cell: str) -> None:
        corruption, severity = cell.split()
        st.session_state[state.kept("corruption")["key"]] = corruption
        st.session_state.severity = int(severity)

    table = plan.sweep.table
    offered = [measure for measure in MEASURES if table[measure].notna().any()]
    measure = st.selectbox(
        "Colour by",
        offered,
        offered.index("false_alarm_rate"),
        MEASURES.__getitem__,
        label_visibility="collapsed",
        **state.kept("measure"),
    )
    components.chart(figures.heat_map(table, measure, chosen), "heat", choose)
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(f"{_sample(plan)} Click a cell to see its images.", width="stretch")
        st.download_button(
            "Table",
            lambda: exports.csv(table),
            "robustness.csv",
            "text/csv",
            on_click="ignore",
            icon=":material/download:",
        )


def _uncertainty(plan: Plan, condition: Condition) -> None:
    st.subheader("Unsure, or lost?")
    st.caption(
        f"Under {condition}. Ideally damage raises only the first kind of uncertainty, and novelty "
        "the second. Both read the logits as evidence, which only DUL trains a model for."
    )
    for column, kind in zip(st.columns(2, gap="large"), _UNCERTAINTIES, strict=True):
        with column:
            st.markdown(f"**{kind.capitalize()} uncertainty** :gray[{_UNCERTAINTIES[kind]}]")
            components.chart(figures.uncertainty(plan.sweep, condition, kind), kind)


def _sample(plan: Plan) -> str:
    return f"On {len(plan.known):,} known and {text.count(len(plan.novel), 'novel image')}."
