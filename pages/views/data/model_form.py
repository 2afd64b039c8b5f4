"""A study's models, and adding one: pretrained, or from a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import streamlit as st

from ood_engine.common import text
from ood_engine.serving.access import model_source, server_path
from ood_engine.storage.files import SAVED_SUFFIXES
from ood_engine.workspace.study import adding, store
from ood_engine.workspace.study.study import Study, StudyModel
from ood_engine.workspace.study.uploads import store_file
from pages.common import dialogs, editing, errors, staging, state
from pages.views.data import checkpoint_form

_PRETRAINED = {
    "dinov2-small": "the best for photos; 88 MB",
    "resnet18": "four times as fast; 47 MB",
    "resnet50": "103 MB",
    "mobilenetv3": "the fastest; 10 MB",
}
_PUBLISHED, _UPLOAD, _SERVER = _WAYS = ["Pretrained", "Your file", "Server"]


def list_models(study: Study) -> None:
    with st.container(border=True, gap=None, key="models"):
        for model in study.models:
            with st.container(horizontal=True, vertical_alignment="center", gap="small"):
                _line(study, model)


def _line(study: Study, model: StudyModel) -> None:
    badge = " :blue-badge[in use]" if model.id == study.model_id else ""
    st.markdown(f"**{text.markdown(model.name)}**{badge}", width="stretch")
    if model.id != study.model_id:
        use = state.change(Study.use_model, model.id)
        st.button("Use", state.key(f"use-model-{model.id}"), type="tertiary", on_click=use)
    pressed = st.button("Edit", key := state.key(f"edit-model-{model.id}"), type="tertiary")
    dialogs.offer(key, "Edit the model", pressed, _edit, study.id, model)
    if len(study.models) > 1:
        consequence = "If it was uploaded or trained here, its file is deleted for good."
        remove = state.change(Study.remove_model, model.id)
        editing.remove_button("model", model.id, consequence, remove)


def add(study: Study) -> None:
    turn = staging.turn(study, "model")
    way = st.segmented_control("From", _WAYS, default=_PUBLISHED, required=True, key="model-way")
    with errors.shown("model"):
        if way != _UPLOAD:
            staging.staged(study, "model")
        if way == _PUBLISHED:
            _pretrained(turn)
        elif path := _uploaded(study, turn) if way == _UPLOAD else _typed(turn):
            _from_file(path, turn)


def _pretrained(turn: str) -> None:
    name = st.selectbox(
        "Name",
        list(_PRETRAINED),
        index=None,
        format_func=lambda name: f"{name} ({_PRETRAINED[name]})" if name in _PRETRAINED else name,
        accept_new_options=True,
        placeholder="Choose, or type a timm, torchvision or Hugging Face name",
        key=f"name-{turn}",
    )
    with st.expander("Preprocessing", icon=":material/tune:"):
        typed = checkpoint_form.ask_preprocessing({}, f"named-{turn}", "usual")
    if st.button("Use this model", disabled=not name) and name:
        _add(name, checkpoint_form.parsed(typed, {"source": _checked(model_source(name))}))


def _uploaded(study: Study, turn: str) -> Path | None:
    file = st.file_uploader("A checkpoint, or a saved .detector or .model", key=f"file-{turn}")
    paths = staging.staged(
        study, "model", [file] if file else [], lambda s, files: [store_file(s, f) for f in files]
    )
    return paths[0] if paths else None


def _typed(turn: str) -> Path | None:
    label = "Path of a checkpoint, a model's folder, a .detector or a .model"
    typed = st.text_input(label, key=f"path-{turn}")
    return server_path(typed) if typed.strip() else None


def _from_file(path: Path, turn: str) -> None:
    with st.form(f"checkpoint-{turn}", border=False, enter_to_submit=False):
        typed = None if path.suffix in SAVED_SUFFIXES else checkpoint_form.ask({}, turn)
        if st.form_submit_button("Use this model", type="primary"):
            spec = {"source": str(path)}
            _add(path.stem, checkpoint_form.parsed(typed, spec) if typed else spec)


def _checked(source: str) -> str:
    """Refuse a mistyped name here, before it could become the study's model."""
    is_on_the_hub = "/" in source and not source.startswith(("timm/", "torchvision/"))
    if source not in _PRETRAINED and not is_on_the_hub and not Path(source).exists():
        with st.spinner("Looking the name up"):
            from ood_engine.models import architectures  # loads PyTorch

            architectures.find(source)
    return source


def _add(name: str, spec: dict[str, Any]) -> None:
    with store.edit(state.study_id()) as study:
        adding.use_model(study, name, spec)
    staging.clear("model")
    st.rerun()


def _edit(study_id: str, model: StudyModel) -> None:
    with st.form("edit-model", border=False, enter_to_submit=False):
        name = st.text_input("Name", model.name)
        source, key, typed = Path(model.spec["source"]), f"edit-{model.id}", None
        if source.suffix not in SAVED_SUFFIXES and source.is_absolute():
            typed = checkpoint_form.ask(model.spec, key)
        elif source.suffix not in SAVED_SUFFIXES:
            typed = checkpoint_form.ask_preprocessing(model.spec, key, "usual")
        if st.form_submit_button("Save", type="primary"):
            with store.edit(study_id) as study:
                study.rename(model.id, name)
                stored = study.find_model(model.id)
                stored.spec = checkpoint_form.parsed(typed, stored.spec) if typed else stored.spec
            dialogs.finish()


def vouch_unseen(model_id: str) -> Callable[[], None]:
    """Return a callback that records that a model has not seen the reference."""
    return state.change(lambda study: study.find_model(model_id).spec.update(unseen_reference=True))
