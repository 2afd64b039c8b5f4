"""Controls that rename or remove a part of the study, bound to its id."""

from collections.abc import Callable

import streamlit as st

from ood_engine.workspace.study.study import Study
from pages.common import state, widgets


def name_field(part_id: str, name: str, label: str = "Name") -> None:
    key, rename = state.key(f"name-{part_id}-{name}"), state.change(Study.rename, part_id)
    st.text_input(label, name, key=key, on_change=widgets.on_edit(key, name, rename))


def remove_button(noun: str, part_id: str, consequence: str, remove: Callable[[], None]) -> None:
    """Ask first, saying what will be lost."""
    with st.popover("Remove", type="tertiary", key=f"remove-{noun}-{part_id}"):
        st.caption(consequence)
        key = state.key(f"confirm-remove-{noun}-{part_id}")
        st.button(f"Remove this {noun}", key, icon=":material/delete:", on_click=remove)
