"""Uploads that are stored, but wait for the click that adds them to the study."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from ood_engine.workspace.study import store, uploads
from ood_engine.workspace.study.study import Study
from ood_engine.workspace.study.uploads import Upload


def staged(
    study: Study,
    form: str,
    files: Sequence[UploadedFile] = (),
    save: Callable[[Study, list[Upload]], list[Path]] = uploads.store_images,
) -> list[Path]:
    """Store `files`, and return their paths. The form's earlier ones go, unless they were added."""
    key, identity = f"staged-{form}-{study.id}", [file.file_id for file in files]
    held, paths = st.session_state.get(key, ([], []))
    if held != identity or not all(path.exists() for path in paths):
        store.discard(store.load(study.id), paths)
        paths = save(study, [Upload(file.name, io.BytesIO(file.getvalue())) for file in files])
        uploads.stage(paths)
        st.session_state[key] = (identity, paths)
    return paths


def turn(study: Study, form: str) -> str:
    """Return a part for the keys of a form's widgets. `clear` changes it, which empties them."""
    return f"{form}-{study.id}-{st.session_state.get(f'turn-{form}', 0)}"


def clear(form: str) -> None:
    st.session_state[f"turn-{form}"] = st.session_state.get(f"turn-{form}", 0) + 1
