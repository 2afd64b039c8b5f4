import io

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from ood_engine.cli import main, table
from ood_engine.fewlabels import example
from ood_engine.models.overlap.settings import Settings


@pytest.fixture
def rank(capfd, tmp_path):
    """Save a table with `to_csv` options and rank it; returns (exit code, rows, stderr)."""

    def run(rows, *arguments, above="", label="label", **saved_as):
        content = above + rows.to_csv(index=False, **saved_as)
        (tmp_path / "t.csv").write_text(content, encoding="utf-8")
        code = main(["table", str(tmp_path / "t.csv"), "--label", label, *arguments])
        out, err = capfd.readouterr()
        return code, pd.read_csv(io.StringIO(out)) if out else None, err

    return run


@pytest.fixture
def short_runs(monkeypatch):
    monkeypatch.setattr(table, "recommended", lambda *_: Settings(epochs=1, steps=12))


def small(labels=2):
    """30 rows, of which the first four are odd."""
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)).round(4), columns=["x", "y"])
    rows[:4] += 6
    return rows.assign(kind=["a", "b"] * 15, label=np.where(rows.index < labels, 1, np.nan))


def test_the_examples_hidden_faults_rise_to_the_top(rank):
    rows, truth = example.pumps()
    code, ranked, err = rank(rows, label=example.LABEL)
    assert code == 0
    assert list(ranked) == ["row", "score", *rows]
    assert ranked.score.is_monotonic_decreasing
    assert ranked.reading.tolist() == rows.reading[ranked.row].tolist()
    hidden = ranked[ranked[example.LABEL].isna()]
    assert average_precision_score(truth[hidden.row], hidden.score) > 0.6  # guessing: 0.05
    assert "15 labelled anomalies" in err


def test_a_spreadsheets_table_gives_the_same_result_as_a_clean_one(rank, short_runs):
    _, clean, _ = rank(small())
    saved = small().assign(label=["Yes"] * 2 + ["no"] * 28).reindex([*range(9), 99, *range(9, 30)])
    _, untidy, _ = rank(saved, above="\ufeffReadings;;;\n\n", sep=";", decimal=",")
    pd.testing.assert_frame_equal(clean[["row", "score", "kind"]], untidy[["row", "score", "kind"]])
    assert untidy.x.tolist() == [str(x).replace(".", ",") for x in clean.x]


def test_each_cell_comes_back_as_it_came(rank, short_runs, tmp_path):
    rows = small().assign(
        version=["1.10", "1.20", "-2.50"] * 10,
        amount=["$5,515.27", "-$3.00"] * 15,
        tax=["8%", "-1%"] * 15,
    )
    _, _, said = rank(rows, "--out", str(tmp_path / "out.csv"))
    ranked = pd.read_csv(tmp_path / "out.csv", dtype=str).sort_values("row", key=pd.to_numeric)
    assert "Using 5 columns of numbers" in said
    for name in ("version", "amount", "tax"):
        assert ranked[name].tolist() == rows[name].tolist()


@pytest.mark.parametrize(("labels", "said"), [(1, "1 labelled anomaly"), (0, "none is labelled")])
def test_thirty_rows_with_one_label_or_none(labels, said, rank, short_runs):
    code, ranked, err = rank(small(labels).assign(constant=3))
    assert (code, set(ranked.row[:4])) == (0, {0, 1, 2, 3})
    assert said in err
    assert "'constant' (the same in every row)" in err


def test_ignored_columns_are_kept_but_change_no_score(rank, short_runs, tmp_path):
    _, plain, _ = rank(small())
    leaky = small().assign(score=np.arange(30) ** 2)
    rank(leaky, "--ignore", "SCORE", "--out", str(tmp_path / "out.parquet"))
    ranked = pd.read_parquet(tmp_path / "out.parquet")
    assert ranked.score.tolist() == pytest.approx(plain.score.tolist())
    assert ranked["score (input)"].astype(int).tolist() == (plain.row**2).tolist()


def test_identical_rows_get_one_score(rank, short_runs):
    _, ranked, _ = rank(small().iloc[[*range(30), *[10] * 8]])
    assert ranked.score[(ranked.row == 10) | (ranked.row >= 30)].nunique() == 1


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (small().rename(columns={"label": "y2"}), "no column 'label'"),
        (small().assign(x=1, y=2, kind="a"), "No column is left"),
        (small(30), "at least 6 rows that are not labelled"),
        (small().assign(label="maybe"), "'maybe' under 'label'"),
    ],
)
def test_a_mistake_exits_2_with_one_line(rows, cause, rank):
    code, ranked, err = rank(rows)
    assert (code, ranked, err.count("\n")) == (2, None, 1)
    assert cause in err
