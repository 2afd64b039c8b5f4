"""The parts of Inspect that need the model itself."""

import html
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import streamlit as st

from ood_engine.common import text
from ood_engine.errors import UserError
from ood_engine.figures import inspection as figures
from ood_engine.figures import overlay
from ood_engine.workspace.results.verdicts import StudyVerdicts
from pages.common import components, gallery

if TYPE_CHECKING:
    from ood_engine.workspace.results.inspection import Explanation, Inspection

TINY = 96  # pixels; smaller images are enlarged without smoothing, as in galleries
_OUTLINE = (
    "Outlined: parts that are less like the reference than the worst parts of 19 in 20 good "
    "images. Click to open it at full size."
)


def of(verdicts: StudyVerdicts, row: int) -> "Inspection":
    """Return the inspection of a row. This loads PyTorch, so a page should draw all else first."""
    from ood_engine.workspace.results.inspection import Inspection

    return Inspection(verdicts, row)


def image_panels(
    verdicts: StudyVerdicts, row: int, inspection: "Inspection | None", heat: bool
) -> None:
    """Draw the original, what the model saw and the heat map, as far as they are known yet."""
    picture = f"/lens/picture/{verdicts.analysis.id}/{row}"
    sources = [f"{picture}?size=large", "", ""]
    captions = ["The original", "What the model saw", "Regions least like its nearest known images"]
    tiny = False
    try:
        if inspection:
            height, width, _ = (pixels := inspection.pixels).shape
            sources[1], tiny = overlay.data_url(pixels), max(height, width) <= TINY
            captions[1] += f", {width} × {height} px"
        if inspection and heat and not verdicts.has_heat_maps:
            drawn = overlay.under_heat(inspection.picture, inspection.heat())
            sources[2] = overlay.data_url(drawn)
    except UserError as error:
        captions[2 if sources[1] else 1] = f"Not available: {error}"
    images = [f'<img src="{source}" alt="">' if source else "<div></div>" for source in sources]
    if verdicts.has_heat_maps:
        full = f"{picture}?size=full&amp;heat={verdicts.method.name}"
        images[2] = f'<a href="{full}" target="_blank"><img src="{full}" alt="The heat map"></a>'
        captions[2] = _OUTLINE
    panels(images, captions, tiny=tiny, flaws=verdicts.has_heat_maps)


def panels(images: list[str], captions: list[str], *, tiny: bool, flaws: bool = False) -> None:
    """Show images, given as HTML, side by side. `tiny` ones are enlarged without smoothing."""
    shown = "".join(
        f"<figure>{image}<figcaption>{html.escape(caption)}</figcaption></figure>"
        for image, caption in zip(images, captions, strict=True)
    )
    st.html(f'<div class="lens-panels{" tiny" * tiny}{" flaws" * flaws}">{shown}</div>')


def diagnosis(inspection: "Inspection") -> None:
    try:
        heading, reason = inspection.diagnosis()
    except UserError:  # the panels say why there is no picture
        return
    st.markdown(f"**{heading}.** {reason}")
    with st.popover("Measurements", type="tertiary"):
        rows = [
            (r.measure, f"{r.value:.1f}", f"{r.low:.1f} to {r.high:.1f}", r.flaw or "")
            for r in inspection.readings
        ]
        columns = ["Measure", "This image", "Reference", "Flaw"]
        st.dataframe(pd.DataFrame(rows, columns=columns), hide_index=True, width="content")


def neighbours(inspection: "Inspection") -> None:
    st.subheader("Beside its nearest reference images")
    nearest = inspection.neighbours.items()
    labels = inspection.verdicts.rows.label
    gallery.gallery(
        inspection.verdicts,
        np.array([inspection.row, *inspection.neighbours]),
        "neighbours",
        captions=["This image", *(f"{labels.iat[r]}, similarity {s:.2f}" for r, s in nearest)],
    )


def classifier(inspection: "Explanation") -> None:
    st.subheader("What the classifier says")
    components.chart(figures.top_classes(inspection.top_classes()), "classes")
    st.subheader("Why it is unsure")
    components.chart(figures.uncertainty(inspection.uncertainties()), "uncertainty")
    st.caption(
        "DUL's split, in nats. **Data** uncertainty: the known classes are hard to tell apart. "
        "**Distributional** uncertainty: there is little evidence for any of them."
    )


def methods(inspection: "Inspection") -> None:
    verdicts = inspection.verdicts
    st.subheader("What every method says")
    if not (p_values := inspection.p_values()):
        st.caption("The detector was made from this image, so no method can judge it fairly.")
        return
    methods = verdicts.analysis.methods.values()
    rate = verdicts.false_alarm
    flags = sum(m.scores[inspection.row] > m.calibration.threshold(rate) for m in methods)
    st.caption(f"{flags} of {len(p_values)} would flag it at {text.percent(rate)} false alarms.")
    lowest = verdicts.method.calibration.lowest_rate
    components.chart(figures.p_values_by_method(p_values, rate, lowest), "methods")
