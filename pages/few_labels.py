"""I have marked a few true anomalies: find the rest."""

import streamlit as st

from pages.views.few_labels import images, losses, table

VIEWS = {
    "Images": images.show,
    "A table": table.show,
    "The losses compared": losses.show,
}

st.title("Few labels")
st.caption(
    "Confirm a handful of anomalies, and a small network learns to find the rest. It is trained "
    "with Overlap loss, which pulls their scores away from everything else's."
)
view = st.segmented_control(
    "Work on",
    list(VIEWS),
    default="Images",
    required=True,
    label_visibility="collapsed",
    key="view",
    bind="query-params",
)
VIEWS[view]()
