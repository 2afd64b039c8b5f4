"""The reference's images, ranked by how little they fit the rest."""

import numpy as np
import streamlit as st

from ood_engine.workspace import runner
from ood_engine.workspace.verdicts import Verdicts
from pages.common import gallery, state, waiting


def show(verdicts: Verdicts) -> None:
    st.subheader("The reference images that fit least")
    st.caption("Worst first. Strays in the reference teach the detector to let their like pass.")
    params = {"analysis": verdicts.analysis.id}
    job = runner.submit(state.study().folder, "workspace.analyse:audit", params)
    if waiting.watch(job, "Auditing"):
        with np.load(job.folder / "misfit.npz") as saved:
            gallery.gallery(verdicts, np.argsort(-saved["scores"]), key="audit")
