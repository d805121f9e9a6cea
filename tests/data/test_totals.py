import numpy as np
import pandas as pd
import pytest

from fairteach.data.delimited import with_distinct_names
from fairteach.data.spelling import TEXT
from fairteach.data.totals import totals_rows

ROWS = pd.DataFrame(
    {
        "team": list("aaaabbbb"),
        "pay": [1.5, 2.25, 3, 4, 5, 6, 7, 8],
        "sales": [3, 1, 4, 1, 5, 9, 2, 6],
        "senior": [True, False] * 4,
        "start": pd.date_range("2020-01-01", periods=8),
    }
).to_dict("records")
TYPES = {"pay": float, "sales": "Int64", "senior": "boolean", "start": "datetime64[ns]"}


def as_text(cells):
    return cells.astype(TEXT).fillna("")


@pytest.mark.parametrize("team_type", [TEXT, "category"])
@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (ROWS, []),
        ([*ROWS, {"team": "Total", "pay": 36.75}], [8]),
        ([*ROWS, {"pay": 36.75, "sales": 31}], [8]),
        ([*ROWS, {"team": "Total", "sales": 31}, {"team": "Average", "pay": 4.6}], [8, 9]),
        ([*ROWS, ROWS[0] | {"team": "Total"}], []),
        ([*ROWS, {"team": "Average", "pay": 2.0, "senior": True}], []),
        (
            [*ROWS[:4], {"team": "a total", "sales": 9}, *ROWS[4:], {"team": "Sum", "sales": 22}],
            [4, 9],
        ),
    ],
    ids=["none", "labelled", "bare sums", "two", "a category", "a rating", "subtotals"],
)
def test_typed_cells_have_the_totals_that_their_text_has(rows, expected, team_type):
    cells = pd.DataFrame(rows).astype(TYPES).astype({"team": team_type})
    if team_type is TEXT:
        cells["team"] = cells["team"].fillna("")
    assert totals_rows(cells) == expected
    assert totals_rows(as_text(cells)) == expected


def test_a_table_of_nothing_but_numbers():
    numbers = np.random.default_rng(0).random((50, 300))
    assert totals_rows(pd.DataFrame(numbers)) == []
    assert totals_rows(pd.DataFrame([*numbers, numbers.sum(axis=0)])) == [50]


def test_a_column_repeats_another_if_it_reads_the_same():
    numbers = pd.Series([1, None], dtype="Int64", name="id")
    cells = pd.concat([numbers, as_text(numbers)], axis=1)
    assert list(with_distinct_names(cells, [])) == ["id"]
    assert list(with_distinct_names(pd.concat([numbers, numbers + 1], axis=1), [])) == [
        "id.1",
        "id.2",
    ]
