"""Starting a study from a public data set."""

import streamlit as st

from ood_engine.data import catalogue
from ood_engine.workspace.study import store
from ood_engine.workspace.study.study import Study
from ood_engine.workspace.tasks import catalogue as fetching
from pages.common import state

_PER_CLASS = {"30": 30, "100": 100, "1,000": 1000, "all": None}


def show(study: Study) -> None:
    name = st.selectbox("Data set", list(catalogue.CATALOGUE), format_func=_described)
    most = st.segmented_control("Images of each class", _PER_CLASS, default="100", required=True)
    st.caption(
        "Every third class is set apart as novel. The others make the reference and, from the "
        "test split, the known set." + (" It opens as a new study." if study.sets else "")
    )
    size = f"Download {catalogue.CATALOGUE[name].megabytes} MB and open"
    if st.button("Open" if catalogue.is_downloaded(name) else size, type="primary"):
        target = store.create(name) if study.sets else study
        fetching.start(target, name, _PER_CLASS[most])
        state.open_study(target.id)
        st.rerun()


def _described(name: str) -> str:
    return f"{name}: {catalogue.CATALOGUE[name].about} ({catalogue.CATALOGUE[name].megabytes} MB)"
