"""How do I show this to others, and ship the check?"""

import numpy as np
import streamlit as st

from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.results import exports
from ood_engine.workspace.results.timeline import StudyTimeline
from ood_engine.workspace.tasks.share import MakeReport
from pages.common import selection, state, waiting
from pages.views.share import onnx_file, saved_detector

USAGE = """from ood_engine import Detector

detector = Detector.load("{file}")
table = detector.score("incoming/")
print(table[table.flagged])"""
COMMANDS = """ood-lens score {file} incoming/ --out scores.csv
ood-lens serve {file}
curl -F files=@photo.jpg http://127.0.0.1:8000/score"""

st.title("Share")
exporting, loading = st.tabs(["Export", "Load a detector"])
with loading:
    saved_detector.show()

with exporting:
    study, verdicts = state.study(), state.verdicts()
    stem = exports.plain_name(study.name)
    left, right = st.columns(2, gap="large")
    with left:
        st.subheader("Report")
        st.write(
            "One HTML file with the result, examples and charts. It opens offline, and prints."
        )
        if verdicts.counted.any():
            damage = bool(verdicts.known.any()) and st.checkbox(
                "With robustness charts (a minute or two)", True
            )
            umap = st.checkbox("With UMAP in place of the linear map")
            batch_by = StudyTimeline(study, verdicts).batch_by
            job = Job(study.id, MakeReport.of(verdicts, study.name, umap, damage, batch_by))
            is_wanted = job.exists or st.button("Make the report", type="primary")
            if is_wanted and waiting.watch(job, "Report"):
                st.download_button(
                    "Download the report",
                    job.result().file.read_bytes,
                    f"{stem}.html",
                    on_click="ignore",
                    type="primary",
                    icon=":material/download:",
                )
        else:
            st.info("A report needs images to judge. Add an incoming, known or novel set first.")

        if verdicts.judged.any():
            flagged, counted = verdicts.count(verdicts.counted)
            st.subheader(f"Flagged images ({flagged:,} of {counted:,})")
            rows = verdicts.most_unusual_first(verdicts.flagged & verdicts.counted)
            selection.downloads(verdicts, rows, "flagged")
            st.subheader(f"All judged images ({verdicts.judged.sum():,})")
            selection.downloads(verdicts, np.flatnonzero(verdicts.judged), "all")
            st.caption(
                "The tables include your review marks. Images that the figures leave out say why "
                "in the column `left_out`."
            )
    with right:
        st.subheader("Detector")
        st.write("The model, method and threshold in the sidebar, as one self-contained file.")
        file = f"{stem}.detector"
        st.download_button(
            "Download the detector",
            lambda: exports.detector_file(verdicts.detector()),
            file,
            on_click="ignore",
            type="primary",
            icon=":material/download:",
        )
        st.code(USAGE.format(file=file), "python", wrap_lines=True)
        st.code(COMMANDS.format(file=file), "bash", wrap_lines=True)
        onnx_file.show(study.id, verdicts, f"{stem}.onnx")
