import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from ood_engine import Detector
from ood_engine.cli import main
from tests.monitoring import weeks


@pytest.fixture
def score(detector, tmp_path, capsys):
    detector.save(tmp_path / "saved")

    def run(*arguments):
        status = main(["score", str(tmp_path / "saved"), *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def days(tmp_path):
    (weeks.write_week(tmp_path / "days") / "2027-03-02/broken.png").write_bytes(b"nonsense")
    return tmp_path / "days"


def test_the_gate_fails_only_above_its_share(score, detector, days):
    share = detector.score(days).flagged.mean()
    status, out, err = score(days, "--fail-above", share)
    assert status == 0 and weeks.HEADLINE in err
    assert list(pd.read_csv(io.StringIO(out))) == list(Detector.COLUMNS)
    status, failed_out, err = score(days, "--fail-above", share - 0.001)
    assert (status, failed_out) == (1, out) and "Failed" in err
    assert score(days, "--fail-above", 20)[0] == 2
    assert score(days / "2027-03-02/broken.png", "--fail-above", 0.2, "--all-columns")[0] == 2


def test_the_rate_changes_without_a_refit_and_the_summary_follows(score, days, tmp_path):
    summary = tmp_path / "summary.json"
    status, out, _ = score(days, "--false-alarm", 0.3, "--fail-above", 0, "--summary", summary)
    table, found = (
        pd.read_csv(io.StringIO(out)).dropna(subset="score"),
        json.loads(summary.read_text()),
    )
    assert table.flagged.tolist() == (table.p_value <= 0.3).tolist()
    assert (status, found["failed"], found["unreadable"]) == (1, True, 1)
    assert (found["flagged"], found["headline"]) == (table.flagged.sum(), weeks.HEADLINE)
    assert "needs at least" in score(days, "--false-alarm", 0.0001)[2]


def test_all_columns_keep_to_their_rows_beside_an_unreadable_file(score, detector, days, tmp_path):
    assert score(days, "--all-columns", "--out", tmp_path / "all.parquet")[0] == 0
    table = pd.read_parquet(tmp_path / "all.parquet")
    pd.testing.assert_frame_equal(table[list(Detector.COLUMNS)], detector.score(days))
    assert table[table.error.notna()].iloc[0, 6:].isna().all()
    read = table[table.error.isna()]
    assert (read.quality == "dark").tolist() == read.path.str.contains("dark_").tolist()
    assert (read.kind == "new kind 1").sum() == read.path.str.contains("new_").sum()
    assert np.stack(read.embedding) == pytest.approx(detector.embed(list(read.path)), abs=1e-5)
    assert np.isfinite(read[["projection_x", "projection_y", "confidence"]]).all(axis=None)
    assert list(pd.read_csv(io.StringIO(score(days, "--all-columns")[1]))) == list(table)[:-1]


def test_the_best_go_out_and_a_report_is_made_without_labels(score, days, tmp_path):
    sent, tasks, report = (tmp_path / name for name in ("sent.zip", "tasks.zip", "report.html"))
    assert score(days, "--best", 7, "--for-labelling", sent, "--label-studio", tasks)[0] == 0
    assert len(pd.read_csv(io.BytesIO(zipfile.ZipFile(sent).read("manifest.csv")))) == 7
    assert len(json.loads(zipfile.ZipFile(tasks).read("tasks.json"))) == 7
    arguments = ["report", str(tmp_path / "saved"), "--out", str(report)]
    assert main(arguments) == 2
    assert main([*arguments, "--incoming", str(days)]) == 0
    assert weeks.HEADLINE in report.read_text("utf-8")
