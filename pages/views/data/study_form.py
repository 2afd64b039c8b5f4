"""Creating, renaming and deleting a study."""

import streamlit as st

from ood_engine.common import text
from ood_engine.workspace.jobs.job import forget_results
from ood_engine.workspace.results.analysis import forget_analyses
from ood_engine.workspace.study import store
from ood_engine.workspace.study.demo import DEMO_ID, create_demo
from ood_engine.workspace.study.study import Study
from pages.common import dialogs, state


def show(study: Study) -> None:
    with st.container(horizontal=True, width="content"):
        pressed = st.button("New study", icon=":material/add:", type="primary")
        dialogs.offer("create", "New study", pressed, _create)
        pressed = st.button("Rename", icon=":material/edit:")
        dialogs.offer(f"rename-{study.id}", "Rename the study", pressed, _rename, study)
        pressed = st.button("Delete", icon=":material/delete:")
        dialogs.offer(f"delete-{study.id}", "Delete this study?", pressed, _delete, study)
        if DEMO_ID not in store.list_studies():
            st.button("Bring back the demo", on_click=lambda: state.open_study(create_demo().id))


def _create() -> None:
    with st.form("new-study", border=False):
        name = st.text_input("Name", max_chars=80, placeholder="My images")
        if st.form_submit_button("Create", type="primary"):
            state.open_study(store.create(name or "My images").id)
            dialogs.finish()


def _rename(study: Study) -> None:
    with st.form("rename-study", border=False):
        name = st.text_input("Name", study.name, max_chars=80)
        if st.form_submit_button("Save", type="primary"):
            store.rename(study.id, name)
            dialogs.finish()


def _delete(study: Study) -> None:
    st.write(
        f"**{text.markdown(study.name)}** goes for good, with its uploads, additions, "
        "trained models and review marks. Folders on the server are left alone."
    )
    if st.button("Delete for good", type="primary"):
        forget_analyses()
        forget_results()
        store.delete(study.id)
        state.open_study()
        dialogs.finish()
