"""A saved detector loaded back: judge images with it as saved, or adopt it in the study."""

import io
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import streamlit as st

from ood_engine.common import text
from ood_engine.data.sources import require_images
from ood_engine.errors import UserError
from ood_engine.workspace.results import exports
from ood_engine.workspace.study import adding
from ood_engine.workspace.study.uploads import Upload
from pages.common import staging, state

if TYPE_CHECKING:
    from ood_engine.detector import Detector


def show() -> None:
    upload = st.file_uploader("A detector file, from this app or from `ood-lens fit`")
    if upload is None:
        return
    try:
        detector = _load(upload.file_id, upload.getvalue())
    except UserError as error:
        st.error(text.for_app(error))
        return
    st.success(
        text.markdown(
            f"{detector.model.name} with {detector.scorer.title}, set for "
            f"{text.percent(detector.false_alarm)} false alarms."
        )
    )
    study = state.study()
    if study.reference and st.button(
        "Use its model, method and rate in this study",
        help="They are then fitted to this study's reference, and every page works with them.",
    ):
        adding.adopt(study.id, detector, Upload(upload.name, io.BytesIO(upload.getvalue())))
        st.switch_page("pages/overview.py")
    files = st.file_uploader(
        "Images or zips to judge with it, exactly as saved", accept_multiple_files=True
    )
    if paths := staging.staged(study, "judged", files):
        _judge(detector, paths)
    if not study.reference:
        st.caption(
            "A detector holds no pictures. To explore with it on the other pages, first add its "
            "reference images on Data and model."
        )


def _judge(detector: "Detector", paths: list[Path]) -> None:
    try:
        with st.spinner("Scoring"):
            images = require_images(paths, "these files")
            table = detector.score(images)
    except UserError as error:
        st.error(text.for_app(error), icon=":material/error:")
        return
    if table.score.notna().any():
        scores = table.score.dropna().to_numpy()
        st.write(detector.calibration.batch_summary(scores, detector.false_alarm))
    if unread := int(table.score.isna().sum()) + len(images.skipped):
        st.warning(f"{text.count(unread, 'file')} could not be read as an image.")
    st.dataframe(table, hide_index=True)
    st.download_button("Download (CSV)", exports.csv(table), "scores.csv", on_click="ignore")


@st.cache_resource(max_entries=2, show_spinner="Loading the detector")
def _load(file_id: str, _content: bytes) -> "Detector":
    from ood_engine.detector import Detector

    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "This").write_bytes(_content)
        return Detector.load(file)
