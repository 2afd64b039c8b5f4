"""The versions and device in use, and whether that device computes correctly."""

import streamlit as st

from ood_engine.common import text
from ood_engine.doctor.diagnosis import Diagnosis, versions
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.tasks.doctor import Diagnose
from pages.common import state, waiting


def show() -> None:
    panel = st.expander(
        "Check this computer", key="computer", icon=":material/memory:", on_change="rerun"
    )
    if panel.open:
        with panel:
            job = Job(state.study_id(), Diagnose())
            if waiting.watch(job, "Checking"):
                _show_diagnosis(job.result())
            lines = (f"{name}: {version}" for name, version in versions().items())
            st.code("\n".join(lines), language=None, wrap_lines=True)


def _show_diagnosis(diagnosis: Diagnosis) -> None:
    (st.success if diagnosis.passed else st.error)(text.markdown(diagnosis.verdict))
    device, reason = text.markdown(diagnosis.device), text.markdown(diagnosis.reason)
    st.markdown(f"Computing on **{device}**. {reason}")
    for check in diagnosis.checks:
        mark = ":material/check:" if check.passed else ":material/close: **Failed.**"
        st.caption(f"{mark} {check.title}: {text.markdown(check.detail)}")
