"""Buttons that mark images, add them to the reference, and take either back."""

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.workspace import review
from ood_engine.workspace.verdicts import Verdicts
from pages.common import state

# By mark: label, icon and key.
_BUTTONS: dict[review.Mark, tuple[str, str, str]] = {
    "novel": ("Truly novel", ":material/new_releases:", "N"),
    "fine": ("Fine", ":material/thumb_up:", "F"),
}


def buttons(verdicts: Verdicts, rows: np.ndarray, key: str, *, shortcuts: bool = False) -> None:
    """Review all of `rows`. A button is lit if they all have its mark, and then clears it."""
    study, digests = state.study(), verdicts.rows.digest.iloc[rows].tolist()
    marks = {study.marks.get(digest) for digest in digests}
    with st.container(horizontal=True, width="content", gap="xsmall"):
        for mark, (label, icon, shortcut) in _BUTTONS.items():
            lit = marks == {mark}
            st.button(
                label,
                key=f"{key}-{mark}",
                icon=icon,
                type="primary" if lit else "secondary",
                shortcut=shortcut if shortcuts else None,
                on_click=review.mark,
                args=(study.id, digests, None if lit else mark),
            )
        if verdicts.judged[rows].any():
            with st.popover("Add to reference", icon=":material/library_add:", key=f"{key}-add"):
                _add_form(verdicts, rows[verdicts.judged[rows]], key)


def undo_button(key: str = "undo", *, shortcuts: bool = False) -> None:
    """Draw it before asking for verdicts, so that it stays in reach while they are refitted."""
    study = state.study()
    step = review.last_step(study)
    st.button(
        f"Undo {step}" if step else "Undo",
        key=key,
        icon=":material/undo:",
        disabled=step is None,
        shortcut="U" if shortcuts else None,
        on_click=review.undo,
        args=(study.id,),
    )


def _add_form(verdicts: Verdicts, rows: np.ndarray, key: str) -> None:
    analysis, label = verdicts.analysis, None
    classes = review.reference_classes(analysis)
    st.caption("They will count as known. No file is moved, and no image is encoded again.")
    if classes is not None:
        label = st.selectbox(
            "Under which class?",
            classes,
            index=0 if len(classes) == 1 else None,
            placeholder="Choose one, or type a new name",
            accept_new_options=True,
            key=f"{key}-class",
        )
        if label and label not in analysis.classes and analysis.summary["own_head"]:
            st.caption(
                "This classifier cannot name a new class until it is retrained. Methods that "
                "measure distance to the reference, such as kNN, accept the class at once."
            )
    confirm = f"Add {text.count(len(rows), 'image')} and refit"
    if st.button(confirm, key=f"{key}-refit", type="primary", disabled=bool(classes) and not label):
        if review.add_to_reference(state.study_id(), analysis, rows, label):
            st.rerun()
        st.info("Already in the reference.")
