"""A study's models, and adding one: pretrained, or from a file."""

from pathlib import Path
from typing import Any

import streamlit as st

from ood_engine.common import text
from ood_engine.errors import UserError, one_line
from ood_engine.serving.access import model_source, server_path
from ood_engine.workspace.study import Study
from ood_engine.workspace.uploads import store_file
from pages.common import changes, checkpoint_form, dialogs, staging

_PRETRAINED = {
    "dinov2-small": "the best for photos; 88 MB",
    "resnet18": "four times as fast; 47 MB",
    "resnet50": "103 MB",
    "mobilenetv3": "the fastest; 10 MB",
}
_PUBLISHED, _UPLOAD, _SERVER = _WAYS = ["Pretrained", "Your file", "Server"]
_SAVED = (".model", ".detector")  # these carry their own particulars


def list_models(study: Study) -> None:
    with st.container(border=True, gap=None, key="models"):
        for name, spec in study.models.items():
            with st.container(horizontal=True, vertical_alignment="center", gap="small"):
                badge = " :blue-badge[in use]" if name == study.model else ""
                st.markdown(f"**{text.markdown(name)}**{badge}", width="stretch")
                if name != study.model:
                    st.button(
                        "Use", f"use-model-{name}", type="tertiary", on_click=_use, args=[name]
                    )
                if "architecture" in spec:
                    pressed = st.button("Edit", key := f"edit-model-{name}", type="tertiary")
                    dialogs.offer(key, "The checkpoint's particulars", pressed, _edit, name, spec)
                if len(study.models) > 1:
                    with st.popover("Remove", type="tertiary", key=f"remove-model-{name}"):
                        st.caption("If it was uploaded or trained here, its file is deleted.")
                        st.button(
                            "Remove this model", f"drop-model-{name}", on_click=_remove, args=[name]
                        )


def add(study: Study) -> None:
    turn = staging.turn(study, "model")
    way = st.segmented_control("From", _WAYS, default=_PUBLISHED, required=True, key="model-way")
    try:
        if way != _UPLOAD:
            staging.staged(study, "model")
        if way == _PUBLISHED:
            _pretrained(turn)
        elif path := _uploaded(study, turn) if way == _UPLOAD else _typed(turn):
            _from_file(path, turn)
    except (UserError, OSError) as error:
        st.error(text.markdown(one_line(error)), icon=":material/error:")


def _pretrained(turn: str) -> None:
    name = st.selectbox(
        "Name",
        list(_PRETRAINED),
        index=None,
        format_func=lambda name: f"{name} ({_PRETRAINED[name]})" if name in _PRETRAINED else name,
        accept_new_options=True,
        placeholder="Choose, or type a timm or torchvision name",
        key=f"name-{turn}",
    )
    if st.button("Use this model", disabled=not name) and name:
        _add(name, {"source": model_source(name)})


def _uploaded(study: Study, turn: str) -> Path | None:
    file = st.file_uploader("A checkpoint, or a saved .detector or .model", key=f"file-{turn}")
    paths = staging.staged(
        study, "model", [file] if file else [], lambda s, files: [store_file(s, f) for f in files]
    )
    return paths[0] if paths else None


def _typed(turn: str) -> Path | None:
    typed = st.text_input("Path of a checkpoint, .detector or .model", key=f"path-{turn}")
    if typed.strip() and server_path(typed).is_dir():
        raise UserError("That is a folder. Name the file of the weights.")
    return server_path(typed) if typed.strip() else None


def _from_file(path: Path, turn: str) -> None:
    with st.form(f"checkpoint-{turn}", border=False, enter_to_submit=False):
        typed = None if path.suffix in _SAVED else checkpoint_form.ask({}, turn)
        if st.form_submit_button("Use this model", type="primary"):
            _add(
                path.stem, {"source": str(path)} | (checkpoint_form.parsed(typed) if typed else {})
            )


def _add(name: str, spec: dict[str, Any]) -> None:
    with changes.edit() as study:
        study.model = name if study.models.get(name) == spec else study.add_model(name, spec)
    staging.clear("model")
    st.rerun()


def _edit(name: str, spec: dict[str, Any]) -> None:
    with st.form("edit-checkpoint", border=False, enter_to_submit=False):
        typed = checkpoint_form.ask(spec, f"edit-{name}")
        if st.form_submit_button("Save", type="primary"):
            fields = checkpoint_form.parsed(typed)
            with changes.edit() as study:
                study.models[name] = {"source": spec["source"]} | fields
            dialogs.finish()


def vouch_unseen() -> None:
    with changes.edit() as study:
        study.models[study.model]["unseen_reference"] = True


def _use(name: str) -> None:
    with changes.edit() as study:
        study.model = name if name in study.models else study.model


def _remove(name: str) -> None:
    with changes.edit() as study:
        study.remove_model(name)
