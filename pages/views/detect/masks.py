"""How well the heat maps point at the flaws, where a novel set comes with masks."""

import streamlit as st

from ood_engine.common import text
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.tasks.detect import CompareWithMasks
from pages.common import waiting


def show(verdicts: StudyVerdicts) -> None:
    if not verdicts.has_heat_maps:
        return
    job = Job(verdicts.analysis.study_id, CompareWithMasks(verdicts.method.id))
    if not waiting.watch(job, "Looking for masks"):
        return
    for key in verdicts.sets:
        if found := job.result().by_set.get(key.id):
            masks, hits, auroc = found
            st.write(
                f"In {text.markdown(key.name)}, the heat map peaks on or beside the flaw in "
                f"**{text.percent(hits)}** of {text.count(masks, 'image')} with a mask. Pixel "
                f"AUROC: {auroc:.3f}."
            )
