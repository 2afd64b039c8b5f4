"""A program that follows the manual of a release keeps working."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from ood_engine import Detector, ModelSpec, cli
from ood_engine.models.heads import Outputs
from ood_engine.scorers import Reference, Scorer
from ood_engine.training.recipes import base as recipe_parts
from tests import examples, samples

MANUAL = (Path(__file__).parent / "stored/1/manual.md").read_text("utf-8")
PAGES = dict(re.findall(r"^## (\S+)\n(.*?)(?=^## |\Z)", MANUAL, re.DOTALL | re.MULTILINE))
# Other tests start a server and a cluster. Here their arguments need only be accepted.
STARTED_ELSEWHERE = {"serve", "--ray"}
# Each line of the table of commands, with all of its options filled in.
SYNOPSES = [
    "fit reference --out a.detector --model tiny.model --method knn --option k=2 "
    "--false-alarm 0.1 --calibration validation",
    "score fruit.detector known novel --out scores.parquet",
    "evaluate fruit.detector --known known --novel novel --novel others --json",
    "audit reference --model tiny.model",
    "report fruit.detector --known known --novel novel --out a.html --damaged-images 2",
]


@pytest.fixture
def folder(shapes, tmp_path, monkeypatch):
    examples.furnish(tmp_path, shapes, monkeypatch)
    return tmp_path


def run(page, block=0, **names):
    exec(examples.blocks(PAGES[page], "python")[block], names)
    return names


@pytest.mark.parametrize(
    "arguments", [*examples.commands(MANUAL), *map(str.split, SYNOPSES)], ids=" ".join
)
def test_a_command_runs(arguments, folder, monkeypatch):
    if STARTED_ELSEWHERE & set(arguments):
        monkeypatch.setattr(f"ood_engine.cli.{arguments[0]}.run", lambda args: None)
    shortened = {"train": ["--epochs", "1"], "robustness": ["--images", "2"]}
    assert cli.main(arguments + shortened.get(arguments[0], [])) == 0
    if "--out" in arguments and "--ray" not in arguments:
        assert (folder / arguments[arguments.index("--out") + 1]).stat().st_size


def test_every_option_in_the_table_of_commands_exists(capsys):
    for line in re.findall(r"^\| `ood-lens ([^`]*)`", MANUAL, re.MULTILINE):
        with pytest.raises(SystemExit):
            cli.main([*re.findall(r"^[a-z]+", line), "--help"])
        described = capsys.readouterr().out
        assert all(option in described for option in re.findall(r"--[a-z-]+", line))


def test_the_readme(folder):
    table = run("README.md")["table"]
    assert list(table) == ["path", "prediction", "score", "p_value", "flagged", "error"]
    assert len(table) == 30


def test_the_python_page(folder):
    for colour, pet in ("blue", "cat"), ("green", "dog"):  # what its classifier knows
        (folder / "reference" / colour).rename(folder / "reference" / pet)
    names = run("cli-and-python.md", network=examples.Network(), Network=examples.Network)
    assert len(names["chunk"]) == 30
    assert {"accuracy", "false_alarm_rate", "false_alarm_interval"} <= names["figures"].keys()
    measures = {"auroc", "aupr", "aupr_base_rate", "fpr95", "fpr95_novel_positive"}
    counts = {"detection_rate", "images", "unreadable", "overlap"}
    assert measures | counts <= names["figures"]["novel"]["other fruit"].keys()


def test_the_inputs_page(folder):
    features, labels = samples.clusters([30, 30])
    arrays = {"features": features, "logits": features[:, :2], "labels": labels}
    images = np.random.default_rng(0).integers(0, 255, (60, 16, 16, 3), np.uint8)
    run("inputs.md", np=np, images=images, file_names=list(map(str, range(60))), **arrays)
    assert Detector.fit("photos.npz", "tiny.model").model.classes == ("cat", "dog")
    rows = Detector.fit("rows.npz", ModelSpec(unseen_reference=True)).score("rows.npz")
    assert rows.path[59] == "59"

    own = {"network": examples.MyNetwork(), "MyNetwork": examples.MyNetwork}
    spec = ModelSpec(own["network"], "classifier.3", size=32, unseen_reference=True)
    Detector.fit("reference", spec).save("my.detector")
    names = run("inputs.md", 1, ModelSpec=ModelSpec, Detector=Detector, **own)
    assert len(names["detector"].score("novel")) == 30


def test_the_explaining_page(folder):
    features, numbers = samples.clusters([30, 30, 30])
    detector = Detector.fit(samples.write_features(folder / "a.npz", features[:60], numbers[:60]))
    rest = np.arange(90) >= 60
    given = {"features": features, "labels": list(map(str, numbers[:60]))}
    names = run("explaining.md", detector=detector, judged=rest, flagged=rest, **given)
    assert names["layout"].xy.shape == (90, 2)
    assert sum(len(cluster.members) for cluster in names["clusters"]) > 20


def test_the_robustness_page(folder):
    table = run("robustness.md", detector=Detector.load("fruit.detector"))["table"]
    assert isinstance(table, pd.DataFrame) and table.corruption.nunique() == 15
    pixels = torch.full((2, 3, 32, 32), 60, dtype=torch.uint8)
    assert not run("robustness.md", 1, pixels=pixels)["foggy"].equal(pixels)


def test_the_training_page(folder):
    run("training.md")
    assert Detector.load("doe.detector").model.notes["recipe"] == "doe"


def test_the_scorer_and_the_recipe_of_the_architecture_page(folder, own_registries):
    types = {"Reference": Reference, "Outputs": Outputs, "Tensor": torch.Tensor, "Tensors": dict}
    run("architecture.md", Scorer=Scorer, **types)
    run("architecture.md", 1, **vars(recipe_parts))
    detector = Detector.fit("reference", "tiny.model", "mean")
    assert detector.score("novel").score.median() > detector.score("known").score.median()
    training = "train reference --model tiny.model --recipe push --epochs 1 --out push.detector"
    assert cli.main(training.split()) == 0
