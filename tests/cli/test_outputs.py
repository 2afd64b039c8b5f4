import argparse
import importlib
import os
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from ood_engine.cli import COMMANDS, main, outputs
from ood_engine.errors import UserError


@pytest.fixture
def folder(detector, shapes, tmp_path, monkeypatch):
    """The working folder, with one input of each kind."""
    monkeypatch.chdir(tmp_path)
    detector.save("d.detector")
    shutil.copy(shapes / "tiny.model", "tiny.model")
    Path("photos").mkdir()
    for number, file in enumerate(sorted((shapes / "known").rglob("*.*"))[:4]):
        shutil.copy(file, f"photos/{number}.png")
    Path("list.csv").write_text("path\nphotos/0.png\nphotos/1.png\n")
    Path("pay.csv").write_text("amount,fraud\n1,0\n900,1\n")
    np.savez("ref.npz", features=np.eye(40))
    shutil.copytree("photos", "labelled")
    Path("labelled/labels.csv").write_text("path,label\n0.png,a\n1.png,b\n2.png,a\n3.png,b\n")
    Path("symbolic.csv").symlink_to("list.csv")
    Path("hard.csv").hardlink_to("list.csv")
    Path("photo.csv").hardlink_to("photos/3.png")
    Path("detector.html").symlink_to("d.detector")
    Path("here").symlink_to(".")
    os.mkfifo("pipe.csv")
    return tmp_path


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit ref.npz --out ref.npz", "replace the input"),
        ("fit photos --calibration ref.npz --out ./ref.npz", "replace the input"),
        ("fit photos --model tiny.model --out tiny.model", "replace the input"),
        ("fit photos --out photos/2.png", "replace the input"),
        ("fit list.csv --out photos/1.png", "replace the input"),
        ("train photos --novel labelled --novel ref.npz --out ref.npz", "replace the input"),
        ("score d.detector list.csv --out list.csv", "replace the input"),
        ("score d.detector photos list.csv --out symbolic.csv", "replace the input"),
        ("score d.detector symbolic.csv --out here/list.csv", "replace the input"),
        ("score d.detector list.csv --out new/../list.csv", "replace the input"),
        ("score d.detector list.csv --out hard.csv", "replace the input"),
        ("score d.detector photos --out photo.csv", "replace the input"),
        ("audit labelled --out labelled/labels.csv", "replace the input"),
        ("table pay.csv --label fraud --out pay.csv", "replace the input"),
        ("robustness d.detector --known list.csv --out list.csv", "replace the input"),
        ("report d.detector --known photos --novel photos --out detector.html", "the input"),
        ("report d.detector --known photos --novel photos --out d.detector", "end in .html"),
        ("audit photos --out rows.xlsx", "end in .csv or .parquet"),
        ("fit photos --out photos", "is a folder"),
        ("fit photos --out new/", "is a folder"),
        ("fit photos --out pay.csv/d.detector", "Not a directory"),
        (f"fit photos --out {'x' * 300}", "name too long"),
        ("audit photos --out pipe.csv", "not a regular file"),
    ],
)
def test_a_bad_output_is_refused_before_the_work(folder, line, cause, capfd):
    before = contents(folder)
    with mock.patch(f"ood_engine.cli.{line.split()[0]}.run") as work:
        assert main(line.split()) == 2
    assert cause in capfd.readouterr().err
    assert not work.called
    assert contents(folder) == before


def test_a_place_without_permission_is_refused(folder, capfd):
    denied = PermissionError(13, "Permission denied")  # stood in for, as root may write anywhere
    with mock.patch.object(Path, "touch", side_effect=denied):
        assert main(["fit", "photos", "--out", "new/d.detector"]) == 2
    assert "Cannot write --out new/d.detector: Permission denied." in capfd.readouterr().err


@pytest.mark.parametrize("name", ["photos/scores.csv", "labelled/a.csv", "photos/scores.parquet"])
def test_scores_can_be_written_into_the_scored_folder_again(folder, name):
    line = ["score", "d.detector", os.path.dirname(name), "--out", name]
    assert main(line) == 0
    first = Path(name).read_bytes()
    assert main(line) == 0
    assert Path(name).read_bytes() == first


def test_an_output_may_be_called_as_the_method_is(folder):
    Path("knn").touch()
    with mock.patch("ood_engine.cli.fit.run", return_value=None) as work:
        assert main(["fit", "photos", "--method", "knn", "--out", "knn"]) == 0
    assert work.called


def test_a_new_command_gets_the_check(folder):
    parser = argparse.ArgumentParser()
    parser.add_argument("--source")
    parser.add_argument("--table", type=outputs.OutputFile())
    parser.add_argument("--chart", type=outputs.OutputFile())
    for line, cause in [
        ("--source list.csv --chart photos/0.png", "replace the input"),
        ("--table a --chart here/a", "the same file"),
    ]:
        with pytest.raises(UserError, match=cause):
            outputs.check(parser, parser.parse_args(line.split()))


@pytest.mark.parametrize("command", COMMANDS)
def test_every_out_option_is_declared_as_an_output(command):
    parser = argparse.ArgumentParser()
    importlib.import_module(f"ood_engine.cli.{command}").configure(parser)
    for action in parser._actions:
        assert "out" not in action.dest.split("_") or isinstance(action.type, outputs.OutputFile)


def test_names_that_start_with_a_tilde_are_plain_names(folder):
    shutil.copy("d.detector", "~draft.detector")
    assert main(["score", "~draft.detector", "photos", "--out", "~draft.csv"]) == 0
    assert Path("~draft.csv").exists()
