"""A verdict on one dropped image, which is not stored."""

import streamlit as st
from PIL import ImageOps

from ood_engine.common import text
from ood_engine.data.decode import decode
from ood_engine.data.items import Item
from ood_engine.figures.overlay import with_flaws
from ood_engine.verdicts import rarity
from ood_engine.workspace.results.verdicts import StudyVerdicts

_SIDE = 120  # pixels


def show(verdicts: StudyVerdicts) -> None:
    if not verdicts.images.has_pictures:
        st.caption("This study holds precomputed features, so it cannot look at an image.")
        return
    upload = st.file_uploader("**Try it:** drop an image here", key="dropped")
    if upload is None:
        return
    with st.spinner("Looking at it"):
        detector, item = (
            verdicts.detector(),
            Item(upload.name, kind="memory", data=upload.getvalue()),
        )
        row = detector.score([item], cached=False).iloc[0]
    if isinstance(row.error, str):
        st.error(text.markdown(f"{upload.name}: {row.error}."))
        return
    preview = decode(upload.getvalue(), 256, verdicts.analysis.fit.white)
    preview.thumbnail((400, 400))
    if verdicts.has_heat_maps:
        preview = with_flaws(preview, detector, item, cached=False)
    with st.container(horizontal=True, key="verdict"):
        st.image(ImageOps.contain(preview, (_SIDE, _SIDE)))
        with st.container(gap="xsmall"):
            badge(row.flagged)
            st.write(rarity(row.p_value))
            if isinstance(row.prediction, str):
                st.caption(f"The classifier says {text.markdown(row.prediction)}.")


def badge(flagged: bool) -> None:
    if flagged:
        st.badge("Flagged as unfamiliar", icon=":material/flag:", color="red")
    else:
        st.badge("Looks familiar", icon=":material/check:", color="blue")
