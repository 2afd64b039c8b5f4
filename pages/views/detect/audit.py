"""The reference's images, ranked by how little they fit the rest."""

import numpy as np
import streamlit as st

from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.tasks.detect import Audit
from pages.common import gallery, state, waiting


def show(verdicts: StudyVerdicts) -> None:
    st.subheader("The reference images that fit least")
    st.caption("Worst first. Strays in the reference teach the detector to let their like pass.")
    job = Job(state.study_id(), Audit(verdicts.analysis.id))
    if waiting.watch(job, "Auditing"):
        gallery.gallery(verdicts, np.argsort(-job.result().scores), key="audit")
