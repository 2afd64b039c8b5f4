import argparse
import os
import pickle

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from ood_engine import UserError
from ood_engine.models.checkpoint import read_weights, without_prefix
from tests.inputs import damaged

WEIGHTS = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)).state_dict()
OPTIMISER = {"state": {0: {"exp_avg": torch.ones(2)}}, "param_groups": [{"lr": 0.1}]}


def prefixed(prefix):
    return {prefix + key: tensor for key, tensor in WEIGHTS.items()}


@pytest.mark.parametrize(
    "content",
    [
        WEIGHTS,
        prefixed("module."),
        prefixed("_orig_mod.model."),
        {**WEIGHTS, "epoch": 3},
        {"state_dict": prefixed("model.") | {"criterion.weight": torch.ones(3)}, "epoch": 3},
        {"model": WEIGHTS, "ema": prefixed("x"), "loss": torch.tensor(0.1)},
        {"classifier": WEIGHTS, "optimizer": OPTIMISER},
        {"net": WEIGHTS, "args": argparse.Namespace(lr=0.1), "best": np.float64(0.9)},
    ],
)
@pytest.mark.parametrize("zipped", [True, False])
def test_weights_are_found_however_they_were_saved(tmp_path, content, zipped):
    torch.save(content, tmp_path / "a.safetensors", _use_new_zipfile_serialization=zipped)
    found = without_prefix(read_weights(tmp_path / "a.safetensors"), set(WEIGHTS))
    torch.testing.assert_close(found, dict(WEIGHTS))


def test_safetensors_under_any_name(tmp_path):
    safetensors.torch.save_file(WEIGHTS, tmp_path / "a.bin")
    torch.testing.assert_close(read_weights(tmp_path / "a.bin"), dict(WEIGHTS))


class MakesAFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("save", [torch.save, lambda x, path: path.write_bytes(pickle.dumps(x))])
def test_pickled_code_is_refused_and_not_run(tmp_path, save):
    save({"state_dict": WEIGHTS, "hook": MakesAFolder(str(tmp_path / "ran"))}, tmp_path / "a.pt")
    with pytest.raises(UserError, match="could run code"):
        read_weights(tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["module.pt", "script.pt", "program.pt2"])
def test_the_line_in_a_refusal_converts_the_file(tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    module = nn.Linear(2, 3)
    if form == "module.pt":
        torch.save(module, form)
    elif form == "script.pt":
        torch.jit.trace(module, torch.ones(1, 2)).save(form)
    else:
        torch.export.save(torch.export.export(module, (torch.ones(1, 2),)), form)
    with pytest.raises(UserError, match="could run code") as refusal:
        read_weights(tmp_path / form)
    exec(str(refusal.value).partition("convert it: ")[2].partition(" (for a")[0], {"torch": torch})
    torch.testing.assert_close(read_weights(tmp_path / "weights.pt"), dict(module.state_dict()))


@pytest.mark.parametrize("content", [{"student": WEIGHTS, "teacher": WEIGHTS}, [1, 2], {}])
def test_no_guess_among_several_networks(tmp_path, content):
    torch.save(content, tmp_path / "a.pt")
    with pytest.raises(UserError, match="exactly one state dict"):
        read_weights(tmp_path / "a.pt")


def test_other_and_damaged_files_give_user_errors_only(tmp_path):
    file, rng = tmp_path / "a.pt", np.random.default_rng(0)
    torch.save(WEIGHTS, file)
    wholes = [file.read_bytes(), safetensors.torch.save(WEIGHTS)]
    for content in (b"", b"version https://git-lfs", *(whole[:100] for whole in wholes)):
        file.write_bytes(content)
        with pytest.raises(UserError, match="not a safetensors or PyTorch checkpoint"):
            read_weights(file)
    for number, whole in enumerate(wholes * 40):
        (tmp_path / f"{number}.pt").write_bytes(damaged(whole, rng))
        try:
            assert read_weights(tmp_path / f"{number}.pt")
        except UserError as error:
            assert "\n" not in str(error)
