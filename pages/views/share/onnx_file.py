"""The detector as one ONNX file, for machines without PyTorch."""

import streamlit as st

from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.tasks.share import Export
from pages.common import waiting

USAGE = """import os
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np, onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession("{file}")
side = int(session.get_modelmeta().custom_metadata_map["draft_size"])
photo = Image.open("photo.jpg")
photo.draft("RGB", (side, side))  # decodes a large JPEG as the detector does
image = ImageOps.exif_transpose(photo).convert("RGB")
p_value, flagged = session.run(["p_value", "flagged"], {{"image": np.asarray(image)}})"""


def show(study_id: str, verdicts: StudyVerdicts, file: str) -> None:
    st.subheader("Without PyTorch")
    st.write("The same detector as one ONNX file, resizing included. It needs only onnxruntime.")
    job = Job(study_id, Export(verdicts.method.id, verdicts.false_alarm))
    is_wanted = job.exists or st.button("Export to ONNX")
    if not (is_wanted and waiting.watch(job, "Export")):
        return
    exported = job.result()
    st.download_button(
        "Download the ONNX file",
        exported.file.read_bytes,
        file,
        on_click="ignore",
        type="primary",
        icon=":material/download:",
    )
    if exported.gap is not None:
        st.caption(
            "Checked on this study's images: its p-values differ from the detector's by "
            f"{exported.gap:.4f} on average."
        )
    st.code(USAGE.format(file=file), "python", wrap_lines=True)
