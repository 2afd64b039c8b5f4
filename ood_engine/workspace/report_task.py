"""The report of a study, as a job."""

import numpy as np

from ood_engine.workspace.analysis import Analysis
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.verdicts import Verdicts

FILE = "report.html"


def params(verdicts: Verdicts, title: str, umap: bool, robustness: bool) -> dict[str, object]:
    return {
        "analysis": verdicts.analysis.id,
        "method": verdicts.method.name,
        "version": verdicts.method.version,
        "false_alarm": verdicts.false_alarm,
        "options": {"title": title, "umap": umap, "damaged_images": None if robustness else 0},
    }


def run(job: Job) -> None:
    from ood_engine.report.page import write_report

    job.progress("Loading the detector", 0, 0)
    analysis = Analysis.open(job.params["analysis"])
    verdicts = Verdicts(analysis, analysis.methods[job.params["method"]], job.params["false_alarm"])
    sets = {
        key: map(analysis.item, np.flatnonzero(rows).tolist())
        for key, rows in verdicts.sets.items()
    }
    options = job.params["options"]
    write_report(job.folder / FILE, verdicts.detector(), sets, **options, progress=job.progress)
