import pandas as pd
import pytest

from ood_engine import UserError
from ood_engine.data.tables import find_column, read_table, require_column

CLEAN = 'city,note,label\nZürich,"a, b",1\nOslo,007,\nOslo,#2,0\n'
CELLS = [["Zürich", "a, b", "1"], ["Oslo", "007", ""], ["Oslo", "#2", "0"]]
SEMICOLONS = "city;note;label\nZürich;a, b;1\nOslo;007;\nOslo;#2;0\n"
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "unicode text": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "western": SEMICOLONS.encode("cp1252"),
    "line ends": CLEAN.replace("\n", "\r\n", 2).encode(),
    "title": f"Report, 2024\n\n{SEMICOLONS}".encode(),
    "padded title": f"Report;;\n;;\n{SEMICOLONS};;\n".encode(),
    "empty rows": CLEAN.replace("\nOslo", "\n\n  \n,,\nOslo").encode(),
    "trailing separator": CLEAN.replace("\n", ",\n").encode(),
    "spaces": SEMICOLONS.replace(";", " ; ").encode(),
    "short row": CLEAN.replace("007,", "007").encode(),
}


@pytest.mark.parametrize("naming", [(), ["LABEL"]])
@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_cells(form, naming, tmp_path):
    (tmp_path / "t [1].CSV").write_bytes(SAVED[form])
    table = read_table(tmp_path / "t [1].CSV", naming)
    assert list(table) == ["city", "note", "label"]
    assert table.fillna("").to_numpy().tolist() == CELLS


def test_decimal_commas_are_not_taken_for_separators(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\n" + "1,5;0,0\n" * 9)
    assert read_table(tmp_path / "t.csv").iloc[0].to_dict() == {"a": "1,5", "b": "0,0"}


def test_a_named_column_finds_the_header_under_a_row_of_group_names(tmp_path):
    (tmp_path / "t.csv").write_text(f"Place,Text,Review\n{CLEAN}", encoding="utf-8")
    assert read_table(tmp_path / "t.csv", ["label"]).shape == (3, 3)


def test_parquet_keeps_its_types_and_a_named_index(tmp_path):
    pd.DataFrame({"x": [1.5, 2.5]}, pd.Index([7, 3], name="id")).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").to_dict() == {
        "id": {0: 7, 1: 3},
        "x": {0: 1.5, 1: 2.5},
    }


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "no rows"),
        ("t.csv", b"a,b\n", "no rows"),
        ("t.csv", b"a,a\n1,2\n", "several columns called 'a'"),
        ("t.csv", b"a,b\n1,2\n3,4\n5,6,7\n", "starts with 5, 6, 7 has more cells"),
        ("t.csv", b'a,b\n1,"x\n2,y\n', "quotation mark"),
        ("t.csv", bytes(range(256)), "CSV UTF-8"),
        ("t.parquet", b"a,b\n1,2\n", "as Parquet"),
        ("t.xlsx", b"PK", "as an Excel workbook"),
        ("t.doc", b"", "Save it as CSV, .xlsx or Parquet"),
    ],
)
def test_a_bad_file_gets_its_cause_named(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=cause):
        read_table(tmp_path / name)


def test_columns_are_found_in_any_case_but_an_exact_match_wins():
    table = pd.DataFrame(columns=["label", "Label", "Path"])
    assert find_column(table, ["file", "path"]) == "Path"
    assert [require_column(table, name) for name in ("label", "Label")] == ["label", "Label"]
    with pytest.raises(
        UserError, match=r"no column 'y'\. Its columns are 'label', 'Label', 'Path'"
    ):
        require_column(table, "y")
