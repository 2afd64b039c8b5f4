import csv
import html
import io

import pandas as pd
import pytest

from ood_engine import UserError
from ood_engine.common import text
from ood_engine.data.tables import parse
from ood_engine.storage import tables

NAMES = [
    "![x](a.png)",
    "<b>bold</b> & co",
    "$x$ *y* `z`",
    ":red[x] :smile:",
    "www.a.example",
    "%{x}",
]
FORMULAS = ["=1+1", "+SUM(A1)", "-A1", "@A1", "\t=1", "a\r=1+1"]


@pytest.mark.parametrize("name", NAMES)
def test_names_keep_their_letters_and_lose_their_markup(name):
    escaped = text.markdown(name)
    assert escaped.replace("\\", "").replace("\u2060", "") == name
    assert all(escaped[at - 1] == "\\" for at, c in enumerate(escaped) if c in "![<$*`:")
    assert html.unescape(text.plotly(name)) == name
    assert "<" not in text.plotly(name) and "%{" not in text.plotly(name)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_no_cell_of_an_export_is_a_formula(dtype):
    table = pd.DataFrame({"=name": pd.Series([*FORMULAS, "-1", None], dtype=dtype), "score": -0.5})
    rows = list(csv.reader(io.StringIO(tables.to_csv(table).decode(), newline="")))
    assert [row[0] for row in rows] == [
        *("'=name", "'=1+1", "'+SUM(A1)", "'-A1", "'@A1", "'\t=1", "a\n=1+1", "-1", "")
    ]
    assert {row[1] for row in rows[1:]} == {"-0.5"}


@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)])
def test_an_export_is_whole_or_absent(tmp_path, name, read):
    def failing():
        yield pd.DataFrame({"path": ["c"]})
        raise UserError("cut off")

    tables.write_table([pd.DataFrame({"path": [cell]}) for cell in "ab"], tmp_path / name)
    with pytest.raises(UserError):
        tables.write_table(failing(), tmp_path / name)
    assert read(tmp_path / name).path.tolist() == ["a", "b"]


def test_figures_in_words():
    assert [text.percent(share) for share in (0.05, 0.0025, 0.9991)] == ["5%", "0.25%", "99.91%"]
    assert [text.of_100(share) for share in (0.91, 0.0001)] == ["91 of 100", "1 of 1,000"]
    assert text.some("abcde") == "a, b, c and 2 more"


def test_the_app_shows_a_message_without_its_command_line_flags():
    error = UserError("Give a calibration set (--calibration) for *x*")
    assert text.for_app(error) == r"Give a calibration set for \*x\*"


@pytest.mark.parametrize("dtype", [object, "string", "category", "large_string[pyarrow]"])
def test_a_csv_guards_every_kind_of_text_column_and_reads_back_as_it_was(dtype):
    cells = ["=1+1", "-a.png", "@b", "-5", "'-5", "'tis"]
    written = tables.to_csv(pd.DataFrame({"-name": pd.Series(cells, dtype=dtype), "n": 1}))
    assert written.splitlines()[:3] == [b"'-name,n", b"'=1+1,1", b"'-a.png,1"]
    assert parse("saved.csv", written)["-name"].tolist() == cells
