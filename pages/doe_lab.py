"""How does it fare against outliers worse than those it saw?"""

from functools import partial

import streamlit as st

from ood_engine.common import text
from ood_engine.workspace import lab, runner, trainings
from pages.common import lab_view, state, waiting

GENERATED = "generated from the reference"

st.title("DOE lab")
study = state.study()
if not study.with_role("reference"):
    state.stop_with("This study has no reference yet. Add the images that count as known.")
st.write(
    "Nudging a network's weights has the same effect as changing its input. Nudged the worst "
    "way, ordinary outliers act like harder ones that nobody has collected."
)

usual = lab.side_by_side(study, trainings.notes_by_model(study))
sources = [spec.name for role in ("outliers", "novel") for spec in study.with_role(role)]
with st.container(horizontal=True):
    models = st.multiselect("Models", list(study.models), usual, max_selections=4, width=420)
    source = st.selectbox("Outliers", [*sources, GENERATED], width=240)
    layers = st.selectbox(
        "Layers to perturb",
        list(lab.LAYERS),
        format_func=lab.LAYERS.__getitem__,
        help="Automatic is all layers, or the head if a large network has to run on a CPU.",
        width=240,
    )
if not models:
    st.info("Choose a model to perturb.", icon=":material/lightbulb:")
    st.stop()

method = study.method if study.method in lab.LOGIT_METHODS else lab.LOGIT_METHODS[0]
request = partial(lab.request, study, source=source, since=st.session_state.get("scanned", 0))
# What may take minutes must not hold up the other pages.
lane: runner.Lane = "main" if layers in ("auto", "head") else "long"
job = request("sweep", models, lane=lane, layers=layers, method=method)
waiting.require(job, "Perturbing the weights")
facts, responses = lab.facts(job), dict(zip(models, lab.responses(job), strict=True))

if strengths := lab_view.draw(responses, study.false_alarm, job.id):
    st.session_state.lab_choice = strengths
    state.update(model=models[0])
    st.switch_page("pages/train.py")

has_known = study.with_role("known") or study.with_role("calibration")
st.caption(
    f"{lab.LAYERS[facts['layers']]} perturbed, on {text.count(len(facts['names']), 'outlier')}. "
    "Known images keep the unperturbed model"
    + ("" if has_known else ", and come from the reference, which flatters it: add a known set")
    + ". The score is the sidebar's method if that reads only logits, and else MaxLogit, as in "
    "DOE. FPR95: outliers that pass when 95% of known images do. Regret: how far the model is from "
    "favouring no class on the outliers."
)

st.subheader("What the perturbation stands for")
if not facts["pictures"]:
    st.caption("Precomputed features have no pictures to show.")
    st.stop()
st.write(
    "Each image makes the unchanged network answer as the perturbed network answers the outlier. "
    "Beneath it is what changed, magnified."
)
with st.container(horizontal=True, vertical_alignment="bottom"):
    pictured = st.selectbox("Under the model", models, len(models) - 1, width=240)
    names = [name[-40:] for name in facts["names"]]
    outlier = st.selectbox(
        "Outlier", range(len(names)), facts["boldest"], format_func=names.__getitem__, width=320
    )
    is_quick = layers == "auto" and facts["layers"] == "all"
    wanted = is_quick or st.toggle("Find the images (minutes, for a large network on a CPU)")
if wanted:
    lane = "main" if is_quick else "long"
    search = request("transform", [pictured], lane=lane, layers=facts["layers"], outlier=outlier)
    if waiting.watch(search, "Finding the equivalent images"):
        lab_view.draw_equivalents(lab.equivalents(search))
