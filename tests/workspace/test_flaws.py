import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from ood_engine import Detector
from ood_engine.corruptions.catalogue import Condition
from ood_engine.report.page import write_report
from ood_engine.workspace.study import store
from ood_engine.workspace.tasks.robustness import RunSweep
from tests.workspace.helpers import analysed, result


@pytest.fixture
def study(plates):
    with store.edit(store.create("Plates").id) as made:
        made.models = []
        made.model_id = made.add_model("plates", {"source": str(plates / "plates.model")}).id
        for role, part in {"reference": "good", "known": "known", "novel": "cracked"}.items():
            made.add_source(role, str(plates / part))
    return made


def test_the_app_judges_flaws_as_python_does_and_its_report_outlines_them(study, plates, tmp_path):
    verdicts = analysed(study)
    expected = Detector.fit(plates / "good", plates / "plates.model").score(plates / "cracked")
    assert verdicts.method.name == "patches"
    assert verdicts.scores[verdicts.novel] == pytest.approx(expected.score.tolist(), rel=1e-3)

    rows = np.flatnonzero(verdicts.known).tolist()
    task = RunSweep(verdicts.method.id, [("fog", 0.0)], rows, [], "", True)
    sweep = result(study, task).at(verdicts.threshold)
    clean = sweep.outcomes[sweep.key(Condition("fog", 0))]["score"]
    assert clean == pytest.approx(verdicts.scores[rows], abs=1e-3)

    write_report(tmp_path / "report.html", verdicts.detector(), verdicts, damaged_images=0)
    first = re.search(r'jpeg;base64,([^"]+)', (tmp_path / "report.html").read_text("utf-8"))[1]
    picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(first))))
    assert picture.shape[1] / picture.shape[0] == pytest.approx(160 / 120)
    assert np.ptp(picture, axis=2).max() > 80  # the plates themselves are grey


def test_a_study_of_kinds_fits_patches_only_on_request(study):
    with store.edit(study.id) as stored:
        stored.look_for("kinds")
    verdicts = analysed(study)
    assert (verdicts.method.name, list(verdicts.analysis.fit.on_request)) == ("auto", ["patches"])
    with store.edit(study.id) as stored:
        stored.costly_methods.append("patches")
    verdicts = analysed(study)
    assert verdicts.method.name == "auto"
    assert {"patches", "both"} <= verdicts.analysis.methods.keys()


@pytest.mark.parametrize("has_calibration_set", [False, True])
def test_learning_from_marks_goes_on_finding_flaws(study, plates, tmp_path, has_calibration_set):
    with store.edit(study.id) as stored:
        if has_calibration_set:
            stored.sets = stored.with_role("reference", "novel")
            stored.add_source("calibration", str(plates / "known"))
    before = analysed(study)
    novel = np.flatnonzero(before.novel)
    with store.edit(study.id) as stored:
        stored.overlap_marks = dict.fromkeys(before.rows.digest[novel[:2]], "novel")
        stored.method = "overlap"
    after = analysed(study)
    assert (after.method.name, after.has_heat_maps) == ("overlap", True)
    assert after.flagged[novel].mean() >= before.flagged[novel].mean() - 0.1 > 0.7

    after.detector().save(tmp_path / "saved")
    loaded, image = Detector.load(tmp_path / "saved"), next((plates / "cracked").iterdir())
    scores = loaded.score(plates / "cracked").score.tolist()
    assert scores == pytest.approx(after.scores[novel], rel=1e-3)
    assert loaded.heat_map(image) == pytest.approx(before.detector().heat_map(image))
    if has_calibration_set:
        loaded.export(tmp_path / "check.onnx")  # which fails if the file judges otherwise
