import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

from fairteach.data.frames import as_column, as_frame, binary_labels, canonical, kind_of
from fairteach.errors import InputError

TABLE = {"u": [0.5, 2.0, None], "c": ["a", None, "b"], "v": [[1, 2], [3, 4], [5, 6]]}
DAYS = pd.Series(pd.to_datetime(["1970-01-03", None, "1970-01-11"]))


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        pa.record_batch,
        lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
        lambda table: pd.DataFrame(table).to_dict("records"),
        lambda table: table | {"v": torch.tensor(table["v"])},
        lambda table: pd.DataFrame(table | {"v": list(torch.tensor(table["v"]))}),
    ],
)
def test_every_table_gives_one_frame(make):
    expected = pd.DataFrame(
        {"u": TABLE["u"], "c": TABLE["c"], "v[0]": [1.0, 3, 5], "v[1]": [2.0, 4, 6]}
    )
    pd.testing.assert_frame_equal(as_frame(make(TABLE)).apply(canonical), expected)


@pytest.mark.parametrize(
    "make",
    [
        list,
        iter,
        np.array,
        pd.Index,
        pl.Series,
        pa.array,
        lambda values: pa.chunked_array([values]),
        lambda values: np.array(values, bool)[:, None],
        lambda values: pd.array(values, "boolean"),
        lambda values: [str(bool(value)) for value in values],
        lambda values: [Decimal(value) for value in values],
        lambda values: torch.tensor(values).bfloat16().requires_grad_(),
        lambda values: list(torch.tensor(values)),
        lambda values: list(torch.tensor(values)[:, None]),
    ],
)
def test_every_column_gives_one_series(make):
    assert canonical(as_column(make([1, 0, 1]))).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (DAYS.dt.as_unit("s"), "date"),
        (DAYS.dt.as_unit("ns").dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), "date"),
        (DAYS.dt.date, "date"),
        (DAYS.dt.to_period("D"), "date"),
        (["1970-01-03", None, "1970-01-11T01:00:00+01:00"], "date"),
        (pd.to_timedelta([48, None, 240], "h").as_unit("s"), "duration"),
        ([dt.timedelta(2), None, dt.timedelta(10)], "duration"),
        (["2 days", None, "10 days 00:00:00"], "duration"),
        (pd.array([2, None, 10], "Int8"), "number"),
        ([2, pd.NA, 10], "number"),
    ],
)
def test_dates_and_durations_are_days(column, kind):
    assert kind_of(as_column(column)) == kind
    np.testing.assert_array_equal(canonical(as_column(column)), [2, np.nan, 10])


def test_a_column_takes_the_kind_of_another():
    assert canonical(pd.Series([0.1, 0.7], dtype="float32")).tolist() == [0.1, 0.7]
    assert canonical(pd.Series(["1.1", "1.10"])).tolist() == ["1.1", "1.10"]
    assert canonical(pd.Series(["1.5", "2"], dtype="category"), "number").tolist() == [1.5, 2]
    assert canonical(pd.Series([2.0, 0.5]), "text").tolist() == ["2", "0.5"]
    assert canonical(pd.Series([True, False], dtype="category")).tolist() == ["1", "0"]
    with pytest.raises(InputError, match="`u` must hold numbers, but row 2 has `x`"):
        canonical(pd.Series(["1", "x"], name="u"), "number")
    with pytest.raises(InputError, match="must hold numbers, and holds dates"):
        canonical(DAYS, "number")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("sex", "a value for each row"),
        ([torch.zeros(3), torch.zeros(2)], "concatenate"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        ({"a": pd.Series([1, 2]), "b": pd.Series([1, 2], [1, 0])}, "indexes"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "called `a`"),
        (pd.DataFrame({"v": [[1], [1, 2]]}), "vectors in column `v`"),
    ],
)
def test_what_is_no_table_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        as_frame(values)


@pytest.mark.parametrize(
    ("values", "pos_label", "expected", "guessed"),
    [
        ([-1, 1], None, [0, 1], False),
        ([0.0, 0.0], None, [0, 0], False),
        (["Yes", "no", "yes"], None, [1, 0, 1], False),
        ([True, False], 0, [0, 1], False),
        (["approved", "denied"], "approved", [1, 0], False),
        (["denied", "denied"], "approved", [0, 0], False),
        (["approved", "denied"], None, [0, 1], True),
        ([10, 9], None, [1, 0], True),
    ],
)
def test_the_positive_label(values, pos_label, expected, guessed):
    labels = binary_labels({"y": as_column(values)}, pos_label)
    assert (labels.encode(as_column(values)).tolist(), labels.guessed) == (expected, guessed)


def test_labels_that_are_not_two_are_refused():
    with pytest.raises(InputError, match="p must be 0 or 1, but row 2 has -1"):
        binary_labels({"y": pd.Series([0, 1]), "p": pd.Series([1, -1])})
    with pytest.raises(InputError, match="pos_label is `c`"):
        binary_labels({"y": pd.Series(["a", "b"])}, "c")
