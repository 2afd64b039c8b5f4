"""Puts the report together."""

import datetime
import json
from collections.abc import Mapping
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from ood_engine import __version__
from ood_engine.common import text
from ood_engine.common.progress import Progress, silent
from ood_engine.data.sources import Source
from ood_engine.detector import Detector
from ood_engine.errors import UserError
from ood_engine.report import sections
from ood_engine.report.evidence import Evidence
from ood_engine.storage.files import atomic


def write_report(
    path: Path,
    detector: Detector,
    sets: Mapping[tuple[str, str], Source],
    *,
    title: str = "OOD Lens report",
    umap: bool = False,
    damaged_images: int | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> None:
    """`sets` are by (name, role): known, which is needed, novel or incoming."""
    if "known" not in (role for _, role in sets):
        raise UserError("A report needs a known set, to measure false alarms on.")
    if damaged_images is not None and damaged_images < 0:
        raise UserError("The number of images to damage cannot be negative.")
    evidence = Evidence.gather(detector, sets, progress)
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
        verbs=text.FLAGGED_AS,
        result=sections.result(evidence),
        examples=sections.examples(evidence, seed),
        scores=sections.score_charts(evidence),
        map=sections.image_map(evidence, umap, progress),
        clusters=sections.clusters(evidence, seed),
        robustness=sections.robustness(evidence, damaged_images, seed, progress),
        detector=detector,
        encoder=detector.model.encoder.describe(),
        seed=seed,
        version=__version__,
        date=datetime.date.today().isoformat(),
        plotly=get_plotlyjs(),
    )
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
