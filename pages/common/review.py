"""Buttons that mark images, add them to the reference, and take either back."""

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.data.roles import Role
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study import review
from ood_engine.workspace.study.history import Step
from pages.common import state

# By mark: label, icon and key.
_BUTTONS: dict[review.Mark, tuple[str, str, str]] = {
    "novel": ("Truly novel", ":material/new_releases:", "N"),
    "fine": ("Fine", ":material/thumb_up:", "F"),
}


def buttons(
    verdicts: StudyVerdicts, rows: np.ndarray, key: str, *, shortcuts: bool = False
) -> None:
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
                on_click=state.action(
                    review.mark, study.id, verdicts.analysis, rows, None if lit else mark
                ),
            )
        if verdicts.judged[rows].any():
            with st.popover("Add to reference", icon=":material/library_add:", key=f"{key}-add"):
                _add_form(verdicts, rows[verdicts.judged[rows]], key)


def undo_button(key: str = "undo", *, shortcuts: bool = False) -> None:
    """Draw it before asking for verdicts, so that it stays in reach while they are refitted."""
    study = state.study()
    step = review.last_step(study)
    st.button(
        f"Undo {text.markdown(step.words)}" if step else "Undo",
        key=key,
        icon=":material/undo:",
        disabled=step is None,
        shortcut="U" if shortcuts else None,
        on_click=state.action(_undo, study.id, step),
    )


def just_unmarked() -> str | None:
    """Return, once, the digest of the single image whose mark the last undo changed."""
    return st.session_state.pop("undone", None)


def _undo(study_id: str, step: Step) -> None:
    review.undo(study_id, step.id)
    st.toast(text.markdown(f"Undid {step.words}."), icon=":material/undo:")
    st.session_state.undone = next(iter(step.marks)) if len(step.marks) == 1 else None


def _add_form(verdicts: StudyVerdicts, rows: np.ndarray, key: str) -> None:
    analysis, label = verdicts.analysis, None
    classes = analysis.joinable_classes
    st.caption("They will count as known. The study keeps copies, and no file is moved.")
    if classes is not None:
        label = st.selectbox(
            "Under which class?",
            classes,
            index=0 if len(classes) == 1 else None,
            placeholder="Choose one, or type a new name",
            accept_new_options=True,
            key=f"{key}-class",
        )
        if label and label not in analysis.classes and analysis.fit.has_own_head:
            st.caption(
                "This classifier cannot name a new class until it is retrained. Methods that "
                "measure distance to the reference, such as kNN, accept the class at once."
            )
    is_known = analysis.in_role(Role.KNOWN)[rows] & (analysis.class_of_rows[rows] != label)
    if classes and (known := int(is_known.sum())):
        images = text.count(known, "image")
        if not st.checkbox(f"Also the {images} of other known classes", key=f"{key}-known"):
            rows = rows[~is_known]
    is_unnamed = bool(classes) and not label
    confirm = f"Add {text.count(len(rows), 'image')} and refit"
    if st.button(confirm, key=f"{key}-refit", type="primary", disabled=is_unnamed or not len(rows)):
        if review.add_to_reference(analysis.study_id, analysis, rows, label):
            st.rerun()
        st.info("Already in the reference.")
