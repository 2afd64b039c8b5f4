"""How does it fare against outliers worse than those it saw?"""

import streamlit as st

from ood_engine.common import text
from ood_engine.data.roles import Role
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.tasks.analysis.request import ModelFiles
from ood_engine.workspace.tasks.doe_lab import request as lab
from ood_engine.workspace.tasks.train import trained_models
from pages.common import state, waiting
from pages.views.doe_lab import linked_view

GENERATED = "generated from the reference"

st.title("DOE lab")
study = state.study()
state.require_reference()
st.write(
    "Nudging a network's weights has the same effect as changing its input. Nudged the worst "
    "way, ordinary outliers act like harder ones that nobody has collected."
)

model_names = study.model_names
usual = lab.side_by_side(study, trained_models(study))
sources = {each.id: each.name for r in (Role.OUTLIERS, Role.NOVEL) for each in study.with_role(r)}
with st.container(horizontal=True):
    models = st.multiselect(
        "Models", list(model_names), usual, model_names.__getitem__, max_selections=4, width=420
    )
    source = st.selectbox(
        "Outliers", [*sources, ""], format_func=lambda key: sources.get(key, GENERATED), width=240
    )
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
sets = lab.lab_sets(study, source, state.scanned())
files = {key: ModelFiles.as_of(study.find_model(key).spec, state.scanned()) for key in models}
job = Job(study.id, lab.Perturb(sets, list(files.values()), layers, method))
found = waiting.require(job, "Perturbing the weights")
responses = dict(zip(map(model_names.__getitem__, models), found.by_model, strict=True))

pictures = None
# This container is always there, so that the slider below keeps its place and its value.
with st.container(horizontal=True, vertical_alignment="bottom"):
    if found.has_pictures:
        pictured = st.selectbox(
            "Pictures for the model", models, len(models) - 1, model_names.__getitem__, width=240
        )
        names = [name[-40:] for name in found.names]
        outlier = st.selectbox(
            "Outlier", range(len(names)), found.boldest, format_func=names.__getitem__, width=320
        )
        is_quick = layers == "auto" and found.layers == "all"
        wanted = is_quick or st.toggle("Find the pictures (minutes, for a large network on a CPU)")
        task = lab.FindEquivalents(sets, files[pictured], found.layers, outlier, is_quick)
        search = Job(study.id, task)
        if wanted and waiting.watch(search, "Finding the pictures"):
            pictures = search.result()

sent = linked_view.draw(responses, study.false_alarm, job.id, pictures)
if sent.train:
    st.session_state[state.key("lab-choice")] = (models[0], [float(stop) for stop in sent.train])
    st.switch_page("pages/train.py")
if sent.open and pictures:
    link = {"study": study.id, "lab": search.id, "model": pictured} | sent.open
    st.switch_page("pages/inspect_image.py", query_params=link)

has_known = study.with_role(Role.KNOWN) or study.with_role(Role.CALIBRATION)
st.caption(
    f"{lab.LAYERS[found.layers]} perturbed, on {text.count(len(found.names), 'outlier')}. "
    "Known images keep the unperturbed model"
    + ("" if has_known else ", and come from the reference, which flatters it: add a known set")
    + ". The score is the sidebar's method if that reads only logits, and else MaxLogit, as in "
    "DOE. FPR95: outliers that pass when 95% of known images do. Regret: how far the model is from "
    "favouring no class on the outliers. The middle picture makes the unchanged network answer as "
    "the perturbed network answers the outlier."
)
