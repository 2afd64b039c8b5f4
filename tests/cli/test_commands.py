import io
import json
import shutil

import pandas as pd
import pytest

from ood_engine import Detector
from ood_engine.cli import COMMANDS, main


@pytest.fixture
def run(capfd):
    """Run `ood-lens`; returns (exit code, stdout, stderr)."""
    return lambda *arguments: (main(list(map(str, arguments))), *capfd.readouterr())


@pytest.fixture
def saved(detector, tmp_path):
    detector.save(tmp_path / "shapes.detector")
    return tmp_path / "shapes.detector"


def test_fit_takes_its_options_and_keeps_stdout_clean(run, shapes, tmp_path):
    code, out, err = run(
        *("fit", shapes / "reference", "--out", tmp_path / "d", "--model", shapes / "tiny.model"),
        *("--method", "energy", "--option", "temperature=2", "--false-alarm", 0.1),
        *("--calibration", shapes / "known"),
    )
    fitted = Detector.load(tmp_path / "d")
    assert (code, out) == (0, "")
    assert "120 images in 3 classes" in err
    assert (fitted.scorer.settings, fitted.false_alarm) == ({"temperature": 2}, 0.1)
    assert len(fitted.calibration.scores) == 60


def test_score_writes_the_same_rows_everywhere(run, saved, detector, shapes, tmp_path):
    (tmp_path / "empty.jpg").touch()
    inputs = [shapes / "novel", tmp_path / "empty.jpg"]
    code, out, err = run("score", saved, *inputs)
    run("score", saved, *inputs, "--out", tmp_path / "rows.csv")
    run("score", saved, *inputs, "--out", tmp_path / "rows.parquet")
    assert code == 0
    assert "Flagged 30 of 30 images" in err
    assert (tmp_path / "rows.csv").read_text() == out
    assert pd.read_csv(io.StringIO(out)).error.iloc[-1] == "empty file"
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "rows.parquet"), detector.score(inputs)
    )


def test_evaluate_reports_each_novel_set(run, saved, shapes, tmp_path):
    twin = shutil.copytree(shapes / "known", tmp_path / "twin")
    sets = ("--known", shapes / "known", "--novel", shapes / "novel", "--novel", twin)
    result = json.loads(run("evaluate", saved, *sets, "--json")[1])
    assert result["accuracy"] == 1
    assert (result["novel"]["novel"]["auroc"], result["novel"]["novel"]["fpr95"]) == (1, 0)
    assert result["novel"]["twin"]["auroc"] == pytest.approx(0.5)
    assert result["novel"]["twin"]["detection_rate"] == result["false_alarm_rate"]
    assert "with known as positive" in run("evaluate", saved, *sets)[1]


def test_a_report_tells_apart_folders_of_one_name_in_different_roles(run, saved, shapes, tmp_path):
    incoming = shutil.copytree(shapes / "known", tmp_path / "camera" / "novel")
    report = tmp_path / "report.html"
    sets = ("--novel", shapes / "novel", "--incoming", incoming)
    assert run("report", saved, *sets, "--out", report)[0] == 0
    assert str(incoming) in report.read_text("utf-8")
    assert str(shapes / "novel") in report.read_text("utf-8")


def test_audit_ranks_every_image(run, shapes):
    out = run("audit", shapes / "known", "--model", shapes / "tiny.model")[1]
    table = pd.read_csv(io.StringIO(out))
    assert len(table) == 60
    assert table.score.is_monotonic_decreasing


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit nowhere --out {tmp}/d", "no file or folder"),
        ("fit {tmp}/void --out {tmp}/d", "no images"),
        ("fit {shapes}/known --out {tmp}/d --method nope", "no method"),
        ("fit {shapes}/known --out {tmp}/d --false-alarm 5", "between 0 and 1"),
        ("fit {shapes}/known --out {tmp}", "is a folder"),
        ("fit {shapes}/known", "--out"),
        ("score nowhere {shapes}/known", "no detector file"),
        ("score {shapes}/tiny.model {shapes}/known", "not an OOD Lens detector"),
        ("score {saved} nowhere", "no file or folder"),
        ("score {saved} {shapes}/known --out {tmp}/rows.xlsx", ".csv or .parquet"),
        ("evaluate {saved} --known {shapes}/reference --novel {shapes}/novel", "used to fit"),
        ("sore", "unrecognized"),
    ],
)
def test_a_mistake_exits_2_with_one_line(run, line, cause, saved, shapes, tmp_path):
    (tmp_path / "void").mkdir()
    code, out, err = run(*line.format(tmp=tmp_path, shapes=shapes, saved=saved).split())
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        main([command, "--help"])
    assert stopped.value.code == 0
    assert f"usage: ood-lens {command}" in capsys.readouterr().out
