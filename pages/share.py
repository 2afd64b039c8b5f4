"""How do I show this to others, and ship the check?"""

import numpy as np
import streamlit as st

from ood_engine.workspace import exports, runner
from ood_engine.workspace import report_task as task
from ood_engine.workspace.jobs import Job
from pages.common import saved_detector, selection, state, waiting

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
        if verdicts.known.any():
            damage = st.checkbox("With robustness charts (a minute or two)", True)
            umap = st.checkbox("With UMAP in place of the linear map")
            params = task.params(verdicts, study.name, umap, damage)
            job = Job.of(study.folder, "workspace.report_task:run", params)
            if job.exists or st.button("Make the report", type="primary"):
                lane: runner.Lane = "map" if umap else "long"
                runner.submit(study.folder, "workspace.report_task:run", params, lane=lane)
                if waiting.watch(job, "Report"):
                    st.download_button(
                        "Download the report",
                        (job.folder / task.FILE).read_bytes,
                        f"{stem}.html",
                        on_click="ignore",
                        type="primary",
                        icon=":material/download:",
                    )
        else:
            st.info("A report needs a known set to measure false alarms on. Add one first.")

        if verdicts.judged.any():
            st.subheader(f"Flagged images ({verdicts.flagged.sum():,})")
            selection.downloads(verdicts, verdicts.most_unusual_first(verdicts.flagged), "flagged")
            st.subheader(f"All judged images ({verdicts.judged.sum():,})")
            selection.downloads(verdicts, np.flatnonzero(verdicts.judged), "all")
            st.caption("The tables include your review marks.")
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
