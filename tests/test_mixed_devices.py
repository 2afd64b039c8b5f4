"""Each kind of work runs on a pretended GPU, which refuses tensors on mixed devices."""

import numpy as np
import pandas as pd
import pytest
import torch

from ood_engine import Detector
from ood_engine.cli import main
from ood_engine.data.sources import open_images
from ood_engine.explain.explainer import Explainer
from ood_engine.models.extract import encode
from ood_engine.scorers import SCORERS
from ood_engine.training.recipes import RECIPES
from ood_engine.training.run import Run
from ood_engine.training.settings import Settings
from tests import samples
from tests.fake_gpu import GPU, MixedDevices, fake_gpu
from tests.training import setups


@pytest.fixture(autouse=True)
def on_the_fake_gpu():
    with fake_gpu(is_apple=True):  # the stricter kind
        yield


def test_the_stand_in_has_the_rules_of_a_gpu():
    there, here = torch.ones(3, device=GPU), torch.ones(3)
    rows = torch.tensor([0, 2])
    layer = torch.nn.Linear(3, 3).to(GPU)
    layer(there).sum().backward()
    for allowed in (there[rows], there * here.sum(), here.to(there), layer.weight.grad):
        assert allowed.device == GPU
    assert here.device == there.cpu().device == torch.device("cpu")
    for refused in (
        lambda: there + here,
        lambda: torch.cat([there, here]),
        lambda: layer(here),
        there.double,
        lambda: here[rows.to(GPU)],
        lambda: there.__setitem__(rows, here[:2]),
        lambda: np.asarray(there),
        lambda: torch.rand(1, device=GPU, generator=torch.Generator()),
    ):
        with pytest.raises(MixedDevices):
            refused()


@pytest.mark.parametrize(
    "method", [n for n, kind in SCORERS.items() if kind.candidate or n == "auto"]
)
def test_fitting_saving_and_scoring(method, tmp_path):
    reference = samples.write_features(tmp_path / "rows.npz", *samples.clusters([40] * 3))
    fitted = Detector.fit(reference, method=method)
    fitted.save(tmp_path / "saved")
    assert fitted.model.encoder.device == GPU
    assert Detector.load(tmp_path / "saved").score(reference).equals(fitted.score(reference))


@pytest.mark.parametrize("depth", ["head", "full"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_training(recipe, depth):
    model, examples = setups.on_features() if depth == "head" else setups.on_pixels(each=4)
    trained = Run(model, examples, Settings(recipe, depth, epochs=2, batch=12)).finish()
    assert {parameter.device for parameter in trained.head.parameters()} == {GPU}


@pytest.mark.parametrize(
    "line",
    [
        "score {saved} {shapes}/novel --out {out}.csv",
        "audit {shapes}/known --model {shapes}/tiny.model --out {out}.csv",
        "robustness {saved} --known {shapes}/known --images 30 --out {out}.csv",
        "report {saved} --known {shapes}/known --novel {shapes}/novel --damaged-images 0 "
        "--out {out}.html",
        "train {shapes}/reference --model {shapes}/tiny.model --depth blocks --epochs 1 "
        "--out {out}",
        "table {table} --label fraud --out {out}.csv",
    ],
    ids=lambda line: line.split()[0],
)
def test_commands(line, shapes, tmp_path):
    names = {name: tmp_path / name for name in ("saved", "out")} | {"table": tmp_path / "t.csv"}
    if "{saved}" in line:
        Detector.fit(shapes / "reference", shapes / "tiny.model").save(names["saved"])
    features, labels = samples.clusters([60, 6], width=3)
    pd.DataFrame(features).add_prefix("x").assign(fraud=labels).to_csv(names["table"], index=False)
    assert main(line.format(shapes=shapes, **names).split()) == 0


def test_explaining_an_image(shapes):
    model = Detector.fit(shapes / "reference", shapes / "tiny.model", "knn").model
    reference = encode(model.encoder, open_images(shapes / "reference").items)
    explainer = Explainer(model, reference.features, reference.items.__getitem__)
    neighbours = explainer.neighbours(reference.features[0], 3)
    assert next(iter(neighbours)) == 0
    heat = explainer.heat(reference.items[0], list(neighbours), (48, 32))
    assert heat.shape == (32, 48)


def test_vim_with_fewer_images_than_features(tmp_path):
    reference = samples.write_features(tmp_path / "rows.npz", *samples.clusters([15] * 3, 200))
    assert Detector.fit(reference, method="vim").score(reference).score.notna().all()
