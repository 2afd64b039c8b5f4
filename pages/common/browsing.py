"""Which image Inspect shows: the one in its link, with steps to the previous and the next."""

import streamlit as st

from ood_engine.workspace import study as studies
from ood_engine.workspace.verdicts import Verdicts
from pages.common import state


def open_linked_study() -> None:
    """A link opens its study once; after that the sidebar decides."""
    linked = st.query_params.get("study")
    if "link_followed" not in st.session_state:
        st.session_state.link_followed = True
        if linked != state.study_id() and linked in studies.list_studies():
            state.open_study(str(linked))
            st.rerun()


def current(verdicts: Verdicts) -> int:
    """The row in the link, or else the most unusual image, which the link then names."""
    linked = st.query_params.get("image")
    row = verdicts.analysis.row_of(linked or "")
    if row is None:
        if not verdicts.judged.any():
            state.stop_with("There is nothing to inspect yet. Add images to be judged.")
        if linked:
            st.info("That image is not in this study. Here is the most unusual one that is.")
        row = int(verdicts.most_unusual_first(verdicts.judged)[0])
    link = {"image": verdicts.rows.id.iat[row], "study": state.study_id()}
    if st.query_params.to_dict() != link:
        st.query_params.from_dict(link)
    return row


def steps(verdicts: Verdicts, row: int) -> None:
    """Through the gallery that the image came from, or else from most to least unusual."""
    ids = verdicts.rows.id
    order = st.session_state.get("browsing", ids[:0])
    if len(order) and not ids.reindex(order.index).equals(order):  # from an earlier analysis
        order = order[order.astype(object).isin(ids.astype(object))]
    if not (order == ids.iat[row]).any():
        order = ids.iloc[verdicts.most_unusual_first(verdicts.judged == verdicts.judged[row])]
    at = int((order == ids.iat[row]).argmax())

    def step(label: str, shortcut: str, to: int) -> None:
        possible = 0 <= to < len(order)
        st.button(
            label,
            shortcut=shortcut,
            disabled=not possible,
            on_click=st.query_params.update,
            args=({"image": order.iat[to if possible else at]},),
        )

    with st.container(horizontal=True, vertical_alignment="center", width="content"):
        step("Previous", "Left", at - 1)
        st.markdown(f"{at + 1:,} of {len(order):,}", width="content")
        step("Next", "Right", at + 1)
