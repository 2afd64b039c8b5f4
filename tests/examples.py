"""Runs the examples of a manual, in a folder that holds everything they name."""

import re
import shlex
import shutil

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import torch
from torch import nn

from ood_engine.cli import main
from ood_engine.models import architectures
from tests import samples


class Network(nn.Module):
    """A user's own classifier, with its last layer under both names that the manual uses."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.features = nn.Sequential(nn.Conv2d(3, 8, 5, 4), nn.ReLU(), nn.AdaptiveAvgPool2d(1))
        self.fc = nn.Linear(8, 2)

    def forward(self, images):
        return self.fc(self.features(images).flatten(1))


class MyNetwork(Network):
    def __init__(self):
        super().__init__()
        del self.fc
        self.classifier = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3))

    def forward(self, images):
        return self.classifier(self.features(images).flatten(1))


def blocks(manual, *languages):
    return re.findall(rf"```(?:{'|'.join(languages)})\n(.*?)```", manual, re.DOTALL)


def commands(manual):
    """The arguments of each `ood-lens` line, up to any redirection."""
    lines = "".join(blocks(manual, "bash", "sh", "console")).splitlines()
    words = [shlex.split(line.removeprefix("$ ").split(" > ")[0], comments=True) for line in lines]
    return [line[1:] for line in words if line[:1] == ["ood-lens"] and len(line) > 1]


def furnish(folder, shapes, monkeypatch):
    """The files that the manual names, and tiny networks in place of the downloads."""
    shutil.copytree(shapes, folder, dirs_exist_ok=True)
    for name in ("incoming", "others"):
        shutil.copytree(shapes / "novel", folder / name)
    samples.write_classes(folder / "others", {"grey": (120, 120, 120)}, 20, seed=4)
    samples.write_classes(folder / "validation", samples.KNOWN, 10, seed=5)
    shutil.copytree(folder / "validation", folder / "unseen")
    samples.write_classes(folder / "cifar", samples.KNOWN, 20, seed=6)
    shutil.make_archive(folder / "huge", "zip", shapes / "novel")
    rng = np.random.default_rng(0)
    payments = {"customer": range(200), "amount": rng.normal(50, 5, 200), "fraud": 0}
    payments = pd.DataFrame(payments)
    payments.loc[:5, ["amount", "fraud"]] = (90.0, 1)
    payments.to_csv(folder / "payments.csv", index=False)

    monkeypatch.chdir(folder)
    monkeypatch.setattr(go.Figure, "show", go.Figure.to_json)
    for name in ("dinov2-small", "resnet50"):
        monkeypatch.setitem(architectures.ALIASES, name, "test_resnet")
    build = architectures.Architecture.build
    monkeypatch.setattr(
        architectures.Architecture, "build", lambda self, pretrained=False, **o: build(self, **o)
    )
    assert main(["fit", "reference", "--model", "tiny.model", "--out", "fruit.detector"]) == 0
