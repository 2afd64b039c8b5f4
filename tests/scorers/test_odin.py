import numpy as np
import pytest
import torch

from ood_engine import Detector, UserError, evaluate, sweep
from ood_engine.corruptions.catalogue import Condition
from ood_engine.data import content
from ood_engine.data.sources import open_images
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.results.current import Current
from ood_engine.workspace.study import store
from tests import samples


def published_score(model, item, temperature=1000, step=0.0014):
    """As the authors' code has it: descend the loss of the predicted class, in normalised units."""
    preprocessing, network = model.encoder.preprocessing, model.encoder.network
    mean, std = (torch.tensor(v).view(3, 1, 1) for v in (preprocessing.mean, preprocessing.std))
    pixels = torch.tensor(preprocessing.pixels(content.load(item))).permute(2, 0, 1)
    inputs = ((pixels / 255 - mean) / std)[None].requires_grad_()
    logits = model.head(network(inputs)).logits
    torch.nn.functional.cross_entropy(logits / temperature, logits.argmax(dim=1)).backward()
    moved = model.head(network(inputs - step * inputs.grad.sign() / std)).logits.detach()
    return -float((moved.double() / temperature).softmax(dim=1).max())


def test_it_gives_the_published_score_after_saving_and_holds_its_rate(shapes, tmp_path):
    Detector.fit(shapes / "reference", shapes / "tiny.model", "odin").save(tmp_path / "o.detector")
    detector, items = (
        Detector.load(tmp_path / "o.detector"),
        open_images(shapes / "novel").items[:5],
    )
    scores = detector.score(items).score
    np.testing.assert_allclose(
        scores, [published_score(detector.model, i) for i in items], atol=1e-7
    )
    unmoved = [published_score(detector.model, item, step=0) for item in items]
    assert (scores < np.array(unmoved) - 1e-6).all()
    with pytest.raises(UserError, match="backward pass"):
        detector.export(tmp_path / "o.onnx")
    figures = evaluate(detector, shapes / "known", {"novel": shapes / "novel"})
    clean = sweep(detector, shapes / "known", conditions=[Condition("fog", 0), Condition("fog", 1)])
    assert figures["false_alarm_rate"] == clean.table.false_alarm_rate[0] < 0.15


def test_the_app_fits_it_on_request_beside_the_others(shapes):
    def analysis(*asked):
        with store.edit(study.id) as changed:
            changed.costly_methods = list(asked)
        with runner.inline():
            Current(changed).start()
        return Current(changed).verdicts().analysis

    study = samples.shapes_study(shapes)
    assert "odin" in analysis().fit.on_request
    found = analysis("odin", "patches")
    expected = published_score(found.model, found.item(len(found.rows) - 1))
    assert found.methods["odin"].scores[-1] == pytest.approx(expected, abs=1e-7)


def test_precomputed_features_are_refused(tmp_path):
    rows = samples.write_features(tmp_path / "rows.npz", *samples.clusters([30] * 3))
    with pytest.raises(UserError, match="needs images"):
        Detector.fit(rows, method="odin")
