"""What do noise, blur and weather do to accuracy and false alarms?"""

import streamlit as st

from ood_engine.workspace.tasks.robustness import SIZES
from pages.common import state, sweeps, widgets
from pages.views.robustness import damage, dilemma

VIEWS = {"Noise, blur and weather": damage, "The sensitive-robust dilemma": dilemma}

heading = st.container(horizontal=True, vertical_alignment="bottom")
heading.title("Robustness", width="stretch")
verdicts = state.verdicts()
if not verdicts.images.has_pictures:
    state.stop_with("Damage needs pictures, and this study holds precomputed features.")
if not verdicts.known.any():
    state.stop_with("Add a known set: further images of the known classes, to be damaged here.")
if not sweeps.timed(verdicts):
    st.stop()

key, chosen = state.key(f"images-{verdicts.analysis.id}"), state.key("images-a-cell")
images = st.session_state[key] = sweeps.images_a_cell(verdicts)
heading.selectbox(
    "Images a cell",
    SIZES,
    key=key,
    on_change=widgets.on_edit(key, images, lambda count: st.session_state.update({chosen: count})),
    help="At most this many known images, and as many novel ones, for each kind of damage.",
    width=150,
)
for tab, view in zip(
    st.tabs(list(VIEWS), key="view", on_change="rerun"), VIEWS.values(), strict=True
):
    if tab.open:
        with tab:
            view.draw(verdicts, images)
