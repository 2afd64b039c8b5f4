"""Inspect for a picture that is in no set: a damaged copy, or one that the DOE lab has made."""

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.corruptions.catalogue import Condition
from ood_engine.errors import UserError
from ood_engine.figures import overlay
from ood_engine.figures.scores import histogram
from ood_engine.verdicts import rarity
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.tasks.doe_lab.request import DIRECTIONS, STRENGTHS
from pages.common import components, gallery, state
from pages.views.inspect import evidence
from pages.views.overview import dropped


def damaged(verdicts: StudyVerdicts, row: int) -> None:
    """Show the image of `row` under the damage that the link names."""
    from ood_engine.workspace.results.damaged import damaged_pixels

    corruption, _, severity = st.query_params["damage"].partition(":")
    st.button("Show the clean original", on_click=_forget_damage)
    try:
        condition = Condition(corruption, float(severity)).checked()
        clean, pixels = (
            damaged_pixels(verdicts.analysis, row, each)
            for each in (condition._replace(severity=0), condition)
        )
    except (ValueError, KeyError, UserError) as error:
        st.info(text.markdown(f"That damage cannot be shown: {error}"))
        return
    image = verdicts.rows.iloc[row]
    was = "flagged too" if verdicts.flagged[row] else "not flagged"
    about = f"{image['name']}, in {image.set}, under {condition}. The clean image is {was}."
    _show(verdicts, {f"Under {condition}": pixels, "Clean": clean}, about)


def _forget_damage() -> None:
    st.query_params.pop("damage", None)


def from_lab() -> None:
    """Show the picture of the DOE lab that the link names, as that model judges it."""
    link = st.query_params
    try:
        images = Job.by_id(link["lab"]).result().images
        direction, stop = int(link["direction"]), int(link["stop"])
        pixels, model = images[direction, stop], state.study().find_model(link["model"])
    except (UserError, OSError, LookupError, ValueError, AttributeError):
        st.info("That picture is no longer there. Open it again from the DOE lab.")
        st.page_link("pages/doe_lab.py", label="Go to the DOE lab")
        return
    title = f"At strength {STRENGTHS[stop]:g}, {DIRECTIONS[direction]} direction"
    pictures = ({title: pixels} if stop else {}) | {"The outlier": images[0, 0]}
    if verdicts := state.watch_verdicts(model.id):
        _show(verdicts, pictures, f"From the DOE lab, as {model.name} judges it.")


def _show(verdicts: StudyVerdicts, pictures: dict[str, np.ndarray], about: str) -> None:
    """Judge and explain the first of `pictures`, which are given by their captions."""
    from ood_engine.workspace.results.inspection import AlteredInspection

    pixels = next(iter(pictures.values()))
    left, right = st.columns([3, 2], gap="medium")
    with left:
        urls = [overlay.data_url(each) for each in pictures.values()]
        images = [f'<img src="{url}" alt="">' for url in urls]
        evidence.panels(images, list(pictures), tiny=max(pixels.shape) <= evidence.TINY)
    inspection = AlteredInspection(verdicts, pixels)
    with right:
        dropped.badge(inspection.score > verdicts.threshold)
        p_value = float(verdicts.calibration.p_values(inspection.score))
        st.markdown(f"**{rarity(p_value)}** (p&nbsp;=&nbsp;{p_value:.2g})")
        st.caption(text.markdown(about))

    st.subheader("Its nearest reference images")
    labels, nearest = verdicts.rows.label, inspection.neighbours
    captions = [f"{labels.iat[row]}, similarity {alike:.2f}" for row, alike in nearest.items()]
    gallery.gallery(verdicts, np.array(list(nearest)), "neighbours", captions=captions)
    left, right = st.columns(2, gap="large")
    with left:
        st.subheader("Among the scores of the study's images")
        sets = verdicts.charted_scores
        components.chart(histogram(sets, verdicts.threshold, marker=inspection.score), key="where")
    if len(verdicts.analysis.classes) > 1:
        with right:
            evidence.classifier(inspection)
