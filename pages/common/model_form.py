"""Adding a model to a study."""

import streamlit as st

from ood_engine import text
from ood_engine.workspace.study import Study
from pages.common import state

_PRETRAINED = {
    "dinov2-small": "the best for photos; 88 MB",
    "resnet18": "four times as fast; 47 MB",
    "resnet50": "103 MB",
    "mobilenetv3": "the fastest; 10 MB",
}


def show(study: Study) -> None:
    st.markdown(f"In use: **{text.markdown(study.model)}**. Switch in the sidebar.")
    name = st.selectbox(
        "Add a pretrained model",
        list(_PRETRAINED),
        index=None,
        format_func=lambda name: f"{name} ({_PRETRAINED[name]})" if name in _PRETRAINED else name,
        accept_new_options=True,
        placeholder="Choose, or type a timm or torchvision name",
    )
    if st.button("Use this model", disabled=not name) and name:
        with state.edit() as changed:
            is_there = name in changed.models
            changed.model = name if is_there else changed.add_model(name, {"source": name})
        st.rerun()
