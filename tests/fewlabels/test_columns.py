from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_engine import UserError
from ood_engine.fewlabels.columns import read_columns, read_labels
from ood_engine.fewlabels.encoding import RowEncoder


def cells(**columns):
    return pd.DataFrame(columns, dtype="string")


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "0", None],
        ["Yes", "NO", None],
        ["1,0", "0.0", "n/a"],
        [True, False, False],
        [1.0, 0.0, np.nan],
    ],
)
def test_labels_in_any_spelling(labels):
    assert read_labels(pd.Series(labels)).tolist() == [True, False, False]


def test_an_unclear_label_is_not_guessed():
    labels = pd.Series(["1", "-1", "1"], name="y")
    with pytest.raises(UserError, match=r"row 2 has '-1' under 'y'.*--anomaly"):
        read_labels(labels)
    assert read_labels(labels, "-1").tolist() == [False, True, False]
    with pytest.raises(UserError, match="No row of 'y' says 'fraud'"):
        read_labels(labels, "fraud")


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=2, unique=True), st.booleans(), st.booleans()
)
def test_numbers_survive_any_decimal_mark_and_grouping(cents, comma, grouped):
    values = [0.25, *(np.array(cents) / 100)]
    written = [format(value, ",.2f" if grouped else ".2f") for value in values]
    if comma:
        written = [cell.translate(str.maketrans(",.", ".,")) for cell in written]
    assert read_columns(cells(x=written)).numbers.x.tolist() == pytest.approx(values)


def test_an_ambiguous_comma_needs_the_decimal_mark_or_another_column():
    table = cells(x=["1,234", "5", "2,500"])
    with pytest.raises(UserError, match=r"row 1 has '1,234' under 'x'.*--decimal"):
        read_columns(table)
    assert read_columns(table, ".").numbers.x[0] == 1234
    assert read_columns(table, ",").numbers.x[0] == 1.234
    assert read_columns(table.assign(y=["0,5", "1", "7"])).numbers.x[0] == 1.234


@pytest.mark.parametrize("stray", ["about 3", "#DIV/0!", "3,5"])
def test_a_stray_cell_among_numbers_is_named(stray):
    with pytest.raises(UserError, match=f"row 3 has '{stray.lower()}' under 'x'"):
        read_columns(cells(x=["1.5", "2.5", stray, "4"]))


def test_useless_columns_are_left_out_with_their_reason():
    table = cells(id=list("123456"), name=list("abcdef"), same=["7"] * 6, empty=[None] * 6)
    with pytest.raises(UserError, match="No column is left"):
        read_columns(table)
    columns = read_columns(table.assign(x=[1, 5, 2, 2, 9, np.inf], kind=list("aAbbab")))
    assert set(columns.left_out) == {"id", "name", "same", "empty"}
    assert columns.numbers.x.isna().sum() == 1
    assert columns.categories.kind.nunique() == 2
    assert "'id' (a running number)" in columns.summary()


def test_parquets_other_types_are_read_too():
    table = pd.DataFrame({"price": [Decimal("1.5"), Decimal(4)] * 3, "raw": [b"\xff", b"a"] * 3})
    columns = read_columns(table.assign(flag=[True, False] * 3))
    assert columns.numbers.price.tolist() == [1.5, 4] * 3
    assert list(columns.categories) == ["flag", "raw"]


def test_vectors_flag_gaps_spread_categories_and_end_in_isolation():
    x = [*np.linspace(0, 1, 18), np.nan, 500]
    columns = read_columns(pd.DataFrame({"x": x, "kind": ["a", "b"] * 10}))
    vectors = RowEncoder(columns)(columns)
    assert np.isfinite(vectors).all()
    assert vectors[:, 1].nonzero()[0].tolist() == [18]
    assert vectors[:2, 2:4].tolist() == [[1, 0], [0, 1]]
    assert vectors[:, -1].argmax() == 19


def test_negative_numbers_as_accounts_write_them():
    cells = ["(1,200.50)", "3.25-", "7.5", "(2)", "-1e-3", "+.5"]
    found = read_columns(pd.DataFrame({"balance": cells}, dtype="string"))
    assert found.numbers.balance.tolist() == [-1200.5, -3.25, 7.5, -2, -0.001, 0.5]


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (
            ["$5,515.27", "-$3.50", "($1,200.00)", "$ (7.25)", "$ -"],
            [5515.27, -3.5, -1200, -7.25, 0],
        ),
        (["$5,515", "$20", "$-7"], [5515, 20, -7]),
        (["5.515,27\u00a0€", "-3,50 €", "12"], [5515.27, -3.5, 12]),
        (["CHF 1'000.50", "CHF 7"], [1000.5, 7]),
        (["₹12,34,567.50", "₹9"], [1234567.5, 9]),
        (["8%", "-12.5 %", "0.3"], [0.08, -0.125, 0.3]),
        (["8,5%", "100%"], [0.085, 1]),
    ],
)
def test_money_and_percentages_are_numbers(written, values):
    assert read_columns(cells(x=written)).numbers.x.tolist() == pytest.approx(values)


@pytest.mark.parametrize(
    ("written", "cause"),
    [(["$5", "$7", "9 €"], "row 3 has '9 €'.*others are in"), (["1.234 €", "20 €"], "--decimal")],
)
def test_unclear_money_is_named(written, cause):
    with pytest.raises(UserError, match=cause):
        read_columns(cells(x=written))


def test_words_with_a_currency_in_them_stay_categories():
    table = cells(currency=["EUR", "USD"] * 3, place=["europe", "krakow"] * 3, x=list("159375"))
    assert list(read_columns(table).categories) == ["currency", "place"]
