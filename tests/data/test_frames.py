import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fairteach.data.frames import as_column, as_frame
from fairteach.data.spelling import TEXT
from fairteach.data.typer import RawTable
from fairteach.errors import InputError

TABLE = {"u": [0.5, 2.0, None], "c": ["a", None, "b"], "v": [[1, 2], [3, 4], [5, 6]]}
DAYS = pd.Series(pd.to_datetime(["1970-01-03", None, "1970-01-11"]))


def tensor(values):
    return pytest.importorskip("torch").tensor(values)


def read(column, as_type_of=None):
    raw = RawTable.of_frame(as_column(column).to_frame("u"))
    if as_type_of is not None:
        raw.types["u"] = RawTable.of_frame(pd.DataFrame({"u": as_type_of})).type_of("u")
    return raw.column("u")


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        pl.LazyFrame,
        pa.table,
        lambda table: pa.table(table).to_batches()[0],
        lambda table: pa.table(table).to_pandas(types_mapper=pd.ArrowDtype),
        lambda table: pd.DataFrame(table).to_dict("records"),
        lambda table: table | {"v": tensor(table["v"])},
        lambda table: pd.DataFrame(table | {"v": list(tensor(table["v"]))}),
    ],
)
def test_every_table_gives_one_frame(make):
    expected = pd.DataFrame(
        {"u": TABLE["u"], "c": TABLE["c"], "v[0]": [1.0, 3, 5], "v[1]": [2.0, 4, 6]}
    )
    raw = RawTable.of_frame(as_frame(make(TABLE)))
    expected = expected.astype({"c": TEXT}).rename_axis("row")
    pd.testing.assert_frame_equal(raw.features(raw.cells), expected)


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
        lambda values: tensor(values).bfloat16().requires_grad_(),
        lambda values: list(tensor(values)),
        lambda values: list(tensor(values)[:, None]),
    ],
)
def test_every_column_gives_one_series(make):
    assert read(make([1, 0, 1])).tolist() == [1, 0, 1]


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
    assert RawTable.of_frame(as_column(column).to_frame("u")).kinds("u") == {"u": kind}
    np.testing.assert_array_equal(read(column), [2, np.nan, 10])


def test_typed_values_are_what_they_print_as():
    assert read(pd.Series([0.1, 0.7], dtype="float32")).tolist() == [0.1, 0.7]
    assert read([dt.date(1970, 1, 2), dt.date(9999, 12, 31)]).tolist() == [1, 2_932_896]
    assert read(["1.1", "1.10"]).tolist() == ["1.1", "1.10"]
    assert read(pd.Series([1, 2], dtype="category")).tolist() == ["1", "2"]


def test_a_column_takes_the_type_of_another():
    assert read(pd.Series(["1.5", "2"], dtype="category"), [0.5]).tolist() == [1.5, 2]
    assert read([2, 5], ["a"]).tolist() == ["2", "5"]
    with pytest.raises(InputError, match="`u` should hold numbers, but data row 2 has `x`"):
        read(["1", "x"], [0.5])
    with pytest.raises(InputError, match="must hold numbers, and holds dates"):
        read(DAYS, [0.5])


def test_text_in_a_frame_is_read_as_it_is_in_a_file():
    assert read(["$45,000", "$1,200", None]).tolist()[:2] == [45_000, 1_200]
    assert read(["31/01/1970", "01/02/1970"]).tolist() == [30, 31]
    np.testing.assert_array_equal(read(["12", "?", "7"]), [12, np.nan, 7])


def test_a_source_with_types_means_its_text():
    """It could have stored numbers and nulls, so digits are codes and NA is North America."""
    frame = pd.DataFrame({"n": [1, 2, 3], "zip": ["90210", "10001", None], "in": ["NA", "EU", "?"]})
    features = RawTable.of_frame(frame).features(["zip", "in"]).fillna("missing")
    assert features["zip"].tolist() == ["90210", "10001", "missing"]
    assert features["in"].tolist() == ["NA", "EU", "missing"]
    assert RawTable.of_frame(frame.astype(TEXT)).column("n").tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ("sex", "a value for each row"),
        ([np.zeros(3), np.zeros(2)], "concatenate"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        ({"a": pd.Series([1, 2]), "b": pd.Series([1, 2], [1, 0])}, "indexes"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "called `a`"),
        (pd.DataFrame({"v": [[1], [1, 2]]}), "vectors in column `v`"),
    ],
)
def test_what_is_no_table_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        as_frame(values)
