import json

import numpy as np
import pytest

from ood_engine import Detector
from ood_engine.cli import main
from tests import samples


@pytest.fixture
def arguments(tmp_path):
    """A detector of three classes, and a novel set of which one class is plain to see."""
    names = np.array(["a", "b", "c"])
    for name, seed in (("reference", 0), ("known", 1)):
        features, labels = samples.clusters([100] * 3, seed=seed)
        samples.write_features(tmp_path / f"{name}.npz", features, names[labels])
    features, _ = samples.clusters([100], seed=2)
    features[:50] = features[:50, ::-1]
    samples.write_features(tmp_path / "novel.npz", features, np.repeat(["far", "twin"], 50))
    Detector.fit(tmp_path / "reference.npz", method="knn").save(tmp_path / "it.detector")
    sets = ["--known", str(tmp_path / "known.npz"), "--novel", str(tmp_path / "novel.npz")]
    return ["evaluate", str(tmp_path / "it.detector"), *sets]


def test_misses_are_broken_down_by_class(arguments, capsys):
    passed = ~Detector.load(arguments[1]).score(arguments[-1]).flagged
    assert passed[:50].sum() == 0 and passed[50:].sum() > 40
    assert main([*arguments, "--json"]) == 0
    twin, far = json.loads(capsys.readouterr().out)["novel"]["novel"]["misses_by_class"]
    assert (twin["class"], twin["errors"], twin["passed_as"]) == ("twin", passed.sum(), "a")
    assert (far["class"], far["errors"], far["passed_as"]) == ("far", 0, None)
    assert main(arguments) == 0
    assert f"twin: {passed.sum()} of 50, most as a" in capsys.readouterr().out


def test_the_line_can_be_set_by_the_catch(arguments, tmp_path):
    assert main([*arguments, "--catch", "0.8", "--save", str(tmp_path / "keen.detector")]) == 0
    keen = Detector.load(tmp_path / "keen.detector")
    scored = keen.score(arguments[-1])
    assert scored.flagged.mean() >= 0.8
    assert (scored.p_value < keen.false_alarm).mean() < 0.8  # no stricter line would do
    assert main([*arguments, "--catch", "95"]) == 2
