"""What each model gains in detection, and what it loses under damage."""

import pandas as pd
import streamlit as st

from ood_engine.common import text
from ood_engine.corruptions.catalogue import COMMON, SEVERITIES, SIGMA, Condition, title
from ood_engine.figures.dilemma import dilemma
from ood_engine.robustness.dilemma import compare, own_method, trades
from ood_engine.robustness.results import DEFAULT_IMAGES
from ood_engine.stats import metrics
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study.demo import DEMO_ID
from ood_engine.workspace.study.study import StudyModel
from ood_engine.workspace.tasks.robustness import Plan
from pages.common import components, state, sweeps

USUAL_NOISE = Condition(SIGMA, 15.0)
_OUTLIER_MODELS = ("plain", "oe", "energy", "doe", "dul")  # ids in the demo


def draw(verdicts: StudyVerdicts, images: int) -> None:
    st.caption(
        "Training on outliers teaches a model to doubt whatever looks unusual, and that may "
        "include a noisy picture of something it knows. The best place is top right."
    )
    if not verdicts.novel.any() or verdicts.accuracy is None:
        state.stop_with("This chart needs a novel set, and a known set with class folders.")
    study = state.study()
    names, related = study.model_names, (study.model_id, study.model.base)
    # Analysing one of a user's own models may take long, so they are added by hand.
    usual = [key for key in names if study.id == DEMO_ID or key in related]
    chosen = st.multiselect(
        "Models", list(names), usual, names.__getitem__, **state.kept(f"dilemma-{study.model_id}")
    )
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        condition = _choose_damage()
        own = st.toggle(
            "Each with the method it was trained for",
            True,
            help="As in the papers, with softmax confidence for a plain classifier. "
            "Turn it off to give every model the sidebar's method, which may well do better.",
            **state.kept("own"),
        )

    if (models := _chart(chosen, own, condition, images)) is not None:
        _in_figures(models)
    if len(chosen) < 2:
        advice = "Choose two or more models to compare. The Train page makes variants of this one."
        st.info(advice, icon=":material/lightbulb:")


def in_brief() -> None:
    """Draw the chart alone, for the demo's models that learnt from outliers."""
    _chart(_outlier_models(), True, USUAL_NOISE, DEFAULT_IMAGES, plainly=True)


def prepare_brief() -> None:
    for model_id in _outlier_models():
        state.current(model_id).start()


def _outlier_models() -> list[str]:
    return [model_id for model_id in _OUTLIER_MODELS if model_id in state.study().model_names]


def _choose_damage() -> Condition:
    name = st.selectbox("Damage", [SIGMA, *COMMON], format_func=title, **state.kept("damage"))
    if name == SIGMA:
        usual = USUAL_NOISE.severity
        level = st.slider("σ, of 255 grey levels", 1.0, 100.0, usual, 0.5, "%g", **state.kept("σ"))
        return Condition(name, level)
    return Condition(name, st.select_slider("Severity", SEVERITIES, 3, **state.kept("level")))


def _measured(model: StudyModel, own: bool, condition: Condition, images: int) -> Plan | None:
    found = sweeps.verdicts_of(model.id, None)
    if found and own:
        found = sweeps.verdicts_of(model.id, own_method(found.analysis.fit.notes))
    if found is None:
        return None
    if not found.novel.any() or found.accuracy is None:
        st.caption(f"{text.markdown(model.name)} has no known and novel images that are new to it.")
        return None
    conditions = [condition._replace(severity=0), condition]
    return sweeps.so_far(Plan(found, conditions, images), model.name)


def _chart(
    model_ids: list[str], own: bool, condition: Condition, images: int, plainly: bool = False
) -> pd.DataFrame | None:
    """Draw the models that are measured so far, and return their figures."""
    study = state.study()
    chosen = list(map(study.find_model, model_ids))
    with st.container():
        plans = {m.name: plan for m in chosen if (plan := _measured(m, own, condition, images))}
    if not plans:
        return None
    tables = {name: plan.sweep.table for name, plan in plans.items()}
    bases = {model.name: study.model_names.get(model.base or "") for model in chosen}
    models = compare(tables, bases, condition)
    models["method"] = [plan.verdicts.method.title for plan in plans.values()]
    models["auto"] = [_automatic_auroc(plan) for plan in plans.values()]
    components.chart(dilemma(models, condition, plainly), "dilemma")
    return models


def _automatic_auroc(plan: Plan) -> float:
    scores = plan.verdicts.analysis.methods["auto"].scores
    return metrics.auroc(scores[plan.known], scores[plan.novel])


def _in_figures(models: pd.DataFrame) -> None:
    st.caption("Arrows start at the model that each was trained from. Bars are 95% intervals.")
    unaided = models[models.index.isin(models.base) & (models.auto > models.clean_auroc_high)]
    sentences = trades(models) + [
        f"With the automatic method, {name} reaches AUROC {auroc:.3f} without further training."
        for name, auroc in unaided.auto.items()
    ]
    st.markdown("\n".join(f"- {text.markdown(sentence)}" for sentence in sentences))
    figures = {
        "Model": models.index,
        "Method": models["method"],
        "AUROC, clean": models.clean_auroc.map("{:.3f}".format),
        "Accuracy, clean": models.clean_accuracy.map(text.percent),
        "Accuracy, damaged": models.accuracy.map(text.percent),
        "False alarms, damaged": models.false_alarm_rate.map(text.percent),
        "Silently wrong, damaged": models.silently_wrong.map(text.percent),
        "Known images": models.known_images,
    }
    st.dataframe(pd.DataFrame(figures), hide_index=True, column_config={"Method": {"width": 160}})
