"""Work that starts once a page has drawn, so that the first click on Map or Inspect is quick."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ood_engine.workspace.jobs import runner
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.tasks.map import LinearMap, Umap
from pages.common import state

_PAGE_LOADS_IN = 2  # seconds
_background = ThreadPoolExecutor(1, "warm-up")
_prepared: set[str] = set()  # ids of analyses


def start() -> None:
    if os.environ.get("OOD_LENS_WARM_UP") == "0" or not (verdicts := state.ready_verdicts()):
        return
    analysis = verdicts.analysis
    for task in LinearMap(analysis.id), Umap.default(analysis):
        runner.start(Job(state.study_id(), task))
    if analysis.id not in _prepared:
        _prepared.add(analysis.id)
        _background.submit(_inspect_one, verdicts)  # if it fails, so will Inspect, which says why


def _inspect_one(verdicts: StudyVerdicts) -> None:
    """Load PyTorch and the model into the server, by explaining the most unusual image."""
    time.sleep(_PAGE_LOADS_IN)  # the import holds the interpreter, and so the page's pictures
    from ood_engine.workspace.results.inspection import Inspection

    Inspection(verdicts, int(np.nanargmax(verdicts.scores))).heat()
