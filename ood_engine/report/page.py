"""Puts the report together."""

import datetime
import json
import os

import jinja2
from plotly.offline import get_plotlyjs

from ood_engine import __version__
from ood_engine.advice import advise
from ood_engine.common import text
from ood_engine.common.progress import Progress, silent
from ood_engine.detector import Detector
from ood_engine.errors import UserError
from ood_engine.monitoring.batches import AUTO
from ood_engine.monitoring.follow import timeline
from ood_engine.report import sections
from ood_engine.storage.files import atomic, locate
from ood_engine.verdicts import Verdicts


def write_report(
    path: str | os.PathLike[str],
    detector: Detector,
    verdicts: Verdicts,
    *,
    title: str = "OOD Lens report",
    umap: bool = False,
    damaged_images: int | None = None,
    batch_by: str = AUTO,
    seed: int = 0,
    progress: Progress = silent,
) -> None:
    """Write one HTML file that opens offline.

    Args:
        path: The file to write.
        detector: The detector that the report is about.
        verdicts: Its verdicts, from `judge`.
        title: The heading of the page.
        umap: Whether the map is UMAP rather than linear.
        damaged_images: How many known images the robustness charts use. 0 leaves those out, and
            by default it is as many as take about a minute.
        batch_by: How incoming images fall into batches, as in `timeline`.
        seed: For the choice of examples, and for the damage.
        progress: Called with the stage, the steps done and the steps in all.

    Example:
        >>> write_report("report.html", detector, judge(detector, "known/", {"new": "novel/"}))
    """
    if not verdicts.counted.any():
        raise UserError("A report needs images that were judged: known, novel or incoming ones.")
    if damaged_images is not None and damaged_images < 0:
        raise UserError("The number of images to damage cannot be negative.")
    followed = None
    if verdicts.incoming.any():
        followed = timeline(detector, verdicts, batch_by, progress=progress)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        trim_blocks=True,
    )
    environment.filters |= {
        "percent": text.percent,
        "of_100": text.of_100,
        "count": text.count,
        "some": text.some,
        "plain": lambda figure: json.loads(figure.to_json()),
    }
    page = environment.get_template("template.html").render(
        title=title,
        result=sections.result(verdicts, followed),
        advice=advise(verdicts, looks_for_flaws=detector.scorer.uses_patches),
        errors=sections.errors_by_class(verdicts),
        weights_hash=sections.weights_hash(detector.model),
        batches=followed and sections.batches(followed, detector),
        examples=sections.examples(verdicts, detector, seed),
        scores=sections.score_charts(verdicts),
        map=sections.image_map(verdicts, detector.model, umap, progress),
        clusters=sections.clusters(verdicts, followed, detector, seed),
        robustness=sections.robustness(verdicts, detector, damaged_images, seed, progress),
        detector=detector,
        encoder=detector.model.encoder.describe(),
        seed=seed,
        version=__version__,
        date=datetime.date.today().isoformat(),
        plotly=get_plotlyjs(),
    )
    with atomic(locate(path)) as scratch:
        scratch.write_text(page, encoding="utf-8")
