import argparse
import collections
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from torch import nn

from ood_engine import UserError
from ood_engine.models import checkpoint
from ood_engine.models.state_dicts import without_prefix
from tests.inputs import damaged

WEIGHTS = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)).state_dict()
OPTIMISER = {"state": {0: {"exp_avg": torch.ones(2)}}, "param_groups": [{"lr": 0.1}]}


class Config(dict):
    """As Lightning's AttributeDict and yacs' CfgNode. Reading a checkpoint must not make one."""

    def __setstate__(self, state):
        raise AssertionError("code from the file ran")


CONFIG = Config(lr=0.1, cache=collections.defaultdict(list, a=[1]), out=Path("runs"), kind=int)
CONFIG.frozen = True
EXTRAS = {"confusion": np.eye(3), "history": pd.DataFrame({"loss": [1.0]}), "cfg": CONFIG}


def read_weights(path):
    return checkpoint.read(path).weights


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
        {"model_state_dict": WEIGHTS, **EXTRAS},
        {"model_ema": prefixed("x"), "classifier": WEIGHTS},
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


class RemovesAFolder(MakesAFolder):
    def __reduce__(self):
        return shutil.rmtree, (self.path,)


def test_a_call_beside_the_weights_is_passed_over_and_not_run(tmp_path):
    torch.save({"model": WEIGHTS, "hook": RemovesAFolder(str(tmp_path))}, tmp_path / "a.pt")
    torch.testing.assert_close(read_weights(tmp_path / "a.pt"), dict(WEIGHTS))
    assert tmp_path.exists() and not torch.serialization.get_safe_globals().count(shutil.rmtree)


def test_averaged_weights_are_mentioned_and_can_be_chosen(tmp_path):
    torch.save({"state_dict": WEIGHTS, "state_dict_ema": prefixed("x")}, tmp_path / "a.pt")
    assert "state_dict_ema" in checkpoint.read(tmp_path / "a.pt").notes[0]
    assert (
        checkpoint.read(tmp_path / "a.pt", "state_dict_ema").weights.keys() == prefixed("x").keys()
    )
    with pytest.raises(UserError, match="It has state_dict, state_dict_ema"):
        checkpoint.read(tmp_path / "a.pt", "ema")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "form", ["module.pt", "nested.pt", "hooked.pt", "script.pt", "program.pt2"]
)
def test_the_line_in_a_refusal_converts_the_file(tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    module = nn.Linear(2, 3)
    if form == "module.pt":
        torch.save(module, form)
    elif form == "nested.pt":
        torch.save({"epoch": 3, "net": module}, form)
    elif form == "hooked.pt":
        torch.save({"hook": MakesAFolder("made"), "model_state_dict": module.state_dict()}, form)
    elif form == "script.pt":
        torch.jit.trace(module, torch.ones(1, 2)).save(form)
    else:
        torch.export.save(torch.export.export(module, (torch.ones(1, 2),)), form)
    with pytest.raises(UserError, match="could run code") as refusal:
        read_weights(tmp_path / form)
    exec(str(refusal.value).partition("convert it: ")[2], {"torch": torch})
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
