"""How the reference sets the threshold: by itself, by a sample, or by groups that a user names."""

import streamlit as st

from ood_engine.common import text
from ood_engine.data.roles import Role
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study.sample import take_sample
from ood_engine.workspace.study.study import Study
from pages.common import state, widgets

_FOUND = "Look-alikes, found automatically"


def show_in_force(study: Study) -> None:
    """Draw it before asking for verdicts, so that it can be changed even if they fail."""
    if study.calibration or not study.reference:
        return
    if study.sample:
        images = text.markdown(study.sample.name)
        _in_force(f"**Sample for the threshold:** {images}.", "Drop the sample", "sample", None)
    elif state.current().analysing.status.error_type == "CannotCalibrate" and not study.groups:
        _offer_samples(study)
    if study.groups:
        column = text.markdown(study.groups)
        _in_force(f"**Held out by** {column}.", "Use look-alikes instead", "groups", "")


def offer(verdicts: StudyVerdicts) -> None:
    study = state.study()
    if study.calibration:
        return
    st.subheader("Where the line comes from")
    st.write(
        "Reference images are held out in turn and stand in for new ones. Those that look alike "
        "are held out together, in case new images show new scenes. If they show the same scenes, "
        "that is too cautious. A sample of incoming images tells which it is, and needs no labels."
    )
    if study.with_role(Role.INCOMING):
        _offer_samples(study)
    else:
        st.caption("To use a sample, add recent images as an incoming set on Data and model.")
    options = list(dict.fromkeys(["", *verdicts.analysis.fit.group_columns, study.groups]))
    if len(options) > 1:
        st.selectbox(
            "Hold out together",
            options,
            options.index(study.groups),
            format_func=lambda name: f"Images of the same {name}" if name else _FOUND,
            help="If you know which images share a patient, a clip or a day, say so here.",
            width=360,
            **widgets.bound("groups", study.groups, state.setter("groups")),
        )


def _offer_samples(study: Study) -> None:
    with st.container(horizontal=True):
        for incoming in study.with_role(Role.INCOMING):
            st.button(
                f"Set the threshold with a sample of {text.markdown(incoming.name)}",
                key=f"take-sample-{incoming.id}",
                on_click=state.action(take_sample, study.id, incoming.id),
            )


def _in_force(words: str, button: str, setting: str, default: object) -> None:
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.markdown(words, width="stretch")
        st.button(button, on_click=state.setter(setting, default))
