"""The short cut for one row, against the reader."""

import warnings
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairteach
from fairteach.data.settings import Dialect
from fairteach.data.simulate import simulate
from fairteach.fit.one_row import RowEncoder

PROMISES = Path(__file__).parents[1] / "promises"
CELLS = [
    None, np.nan, pd.NA, "", " ", "NA", "unknown", "never", "-999", -999, 0, 1, 2, 2.0, 41, 0.5,
    1e12, np.inf, True, "true", "False", "2", "2.0", "02", " 41 ", "41.50", "1,234", "1.234",
    "50%", "$5", "F", "f", "X", "North", " south ", "2020-02-29", "2021-02-29", "01/02/2020",
    pd.Timestamp("2020-03-01 12:00"), date(2020, 3, 1), np.float32(40.1), np.int64(30),
]  # fmt: skip


def people(seed, n_rows=500):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "age": rng.integers(18, 70, n_rows),
            "pay": np.where(rng.random(n_rows) < 0.8, np.nan, rng.normal(40, 9, n_rows)),
            "risk": rng.random(n_rows),
            "since": pd.Timestamp("2018") + pd.to_timedelta(rng.integers(1500, size=n_rows), "D"),
            "owner": rng.random(n_rows) < 0.4,
            "area": rng.choice(["north", "south", "2", None], n_rows),
            "band": rng.integers(1, 3, n_rows),
            "sex": rng.choice(["F", "M"], n_rows),
        }
    )
    return rows.assign(y=rng.random(n_rows) < rows["risk"])


def assert_as_the_reader(model, row):
    """Say whether the short cut took the row. If so, the reader gives the same, and is silent."""
    matrix = RowEncoder(model).encode(row)
    if matrix is not None:
        scored = model.score_rows(row, Dialect())
        np.testing.assert_allclose(matrix, scored.matrix, rtol=0, atol=1e-12, err_msg=str(row))
        assert scored.notes == [], row
    return matrix is not None


@pytest.mark.parametrize(
    "options",
    [
        {"group": "sex", "na": ["-999"]},
        {"group": ["owner", "band"]},
        {"group": ["sex=F", "age>=40"]},
        {"group": "area", "score": "risk"},
    ],
    ids=["text", "intersection", "comparisons", "score"],
)
def test_any_cell_is_read_as_the_reader_does_or_is_left_to_it(options, rng):
    model = fairteach.teach(people(0), label="y", max_gap=1, **options).model
    rows = people(1, 20).drop(columns="y")
    taken = [assert_as_the_reader(model, rows.iloc[[row]]) for row in range(8)]
    assert all(taken)
    records = rows.to_dict("records")
    n_taken = 0
    for position in rng.permutation(len(CELLS) * rows.shape[1])[:60]:
        column, cell = divmod(position, len(CELLS))
        record = records[position % len(records)] | {rows.columns[column]: CELLS[cell]}
        n_taken += assert_as_the_reader(model, pd.DataFrame([record]) if cell % 2 else [record])
    assert n_taken >= 5


@pytest.mark.parametrize("student", ["logistic", "boosted_trees"])
def test_a_row_alone_scores_as_in_a_batch_and_an_odd_one_still_warns(student):
    model = fairteach.load(PROMISES / "025b118/teach" / student)
    rows = simulate(20, 1)
    alone = [model.decision_function(rows.iloc[[row]])[0] for row in range(len(rows))]
    np.testing.assert_allclose(alone, model.decision_function(rows), rtol=0, atol=1e-12)
    assert RowEncoder(model).encode(rows[:1]) is not None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.predict(rows[:1].assign(job="astronaut"))
    assert "`job` is unknown" in str(caught[0].message)


def test_a_cell_that_training_had_now_and_then_is_not_odd_in_a_row_alone():
    rows = simulate(1000, 0)
    rows.loc[::50, "hours"] = np.nan
    model = fairteach.teach(rows, label="hired", group="team", max_gap=1).model
    row = rows[:1]
    for table in (row, row.to_dict("list"), row.to_dict("records"), pa.Table.from_pandas(row)):
        assert assert_as_the_reader(model, table)
    with pytest.warns(UserWarning, match="`age` is missing"):
        model.predict(row.assign(age=np.nan))
