"""The examples with colour photos, one click each."""

import streamlit as st

from ood_engine.common import text
from ood_engine.data import catalogue
from ood_engine.workspace.study import store
from ood_engine.workspace.study.examples import EXAMPLES
from ood_engine.workspace.tasks.catalogue import open_example
from pages.common import state


def offer() -> None:
    studies = store.list_studies()
    with st.container(width=440, gap="xsmall"):
        for study_id, example in EXAMPLES.items():
            if st.button(example.name, icon=":material/arrow_forward:"):
                state.open_study(open_example(study_id).id)
                st.rerun()
            cost = f"About {text.duration(example.seconds)} to read on two cores."
            if not catalogue.is_downloaded(example.data_set):
                megabytes = catalogue.CATALOGUE[example.data_set].megabytes
                cost = f"Downloads {megabytes} MB ({example.data_set}). {cost}"
            elif study_id in studies:
                cost = "It is among your studies."
            st.caption(f"{example.story} **{cost}**")
        st.caption("The first one also downloads the model, DINOv2-S (88 MB).")
