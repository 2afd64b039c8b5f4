import io

import pandas as pd
import pytest

from ood_engine.cli import main
from ood_engine.corruptions.catalogue import grid
from ood_engine.robustness.sweep import sweep


@pytest.fixture
def robustness(detector, shapes, tmp_path, capfd):
    """Run the command on the known shapes; returns (exit code, stdout, stderr)."""
    detector.save(tmp_path / "d")
    start = ["robustness", tmp_path / "d", "--known", shapes / "known"]
    return lambda *more: (main(list(map(str, [*start, *more]))), *capfd.readouterr())


def test_it_writes_the_table_of_the_sweep(robustness, detector, shapes):
    code, out, err = robustness(
        *("--novel", shapes / "novel", "--corruptions", "snow", "--sigma", 7.5, "--images", 20)
    )
    expected = sweep(detector, shapes / "known", [shapes / "novel"], grid(["snow"], [7.5]), 20)
    assert code == 0
    assert out.startswith("corruption,severity,accuracy,false_alarm_rate,")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(out)), expected.table)
    assert "20 known and 20 novel images in 6 ways: about" in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--corruptions", "rain"], "rain"),
        (["--corruptions"], "at least one"),
        (["--sigma", "300"], "between 0 and 255"),
        (["--images", "0"], "at least one image"),
        (["--out", "table.xlsx"], ".csv or .parquet"),
    ],
)
def test_a_mistake_is_named_before_any_work(robustness, arguments, cause):
    code, out, err = robustness(*arguments)
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert cause in err
