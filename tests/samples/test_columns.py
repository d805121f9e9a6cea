"""Real against generated: one value stored two ways is one value."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fairteach import audit_samples
from fairteach.data.frames import as_frame
from fairteach.data.spelling import TEXT
from fairteach.samples.columns import pool_groups, pool_samples

N = 60


def table(seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "rate": rng.choice([0.1, 1 / 3, 0.7, np.nan], N),
            "home": rng.choice(["own", "rent", None], N),
            "code": rng.choice(["1.1", "1.10"], N),
            "flag": rng.random(N) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.permutation(N), "D"),
            "wait": pd.to_timedelta(rng.integers(99, size=N), "h"),
        }
    )


def matrix(real, generated):
    return pool_samples(as_frame(real), as_frame(generated)).matrix()


@pytest.mark.parametrize(
    "respell",
    [
        lambda t: t.astype({"rate": "float32", "flag": int, "home": "category"}),
        lambda t: t.assign(rate=t["rate"].astype("float32").astype(float)),
        lambda t: t.assign(home=t["home"].str.upper()).rename(columns=str.title),
        lambda t: t.astype({"day": TEXT, "wait": TEXT, "flag": TEXT, "rate": TEXT}),
        lambda t: t.assign(day=t["day"].dt.date, wait=t["wait"].dt.as_unit("ns")),
        lambda t: pa.table(t.iloc[:, ::-1]),
        lambda t: pytest.importorskip("polars").from_pandas(t),
    ],
)
def test_either_side_may_be_stored_another_way(respell):
    real = table(0)
    generated = table(1)
    expected = matrix(real, generated)
    assert expected.shape[1] == 10  # two codes, two homes, and two marks of a missing value
    np.testing.assert_array_equal(matrix(real, respell(generated)), expected)
    np.testing.assert_array_equal(matrix(respell(real), generated), expected)


@pytest.mark.parametrize("width", [3, 100])
def test_repeats_that_differ_in_the_last_bit_are_one_value(width, rng):
    real = rng.normal(size=(5, width)).astype("float32").repeat(12, axis=0)
    np.testing.assert_array_equal(*np.split(matrix(real, np.nextafter(real, np.inf)), 2))
    assert np.not_equal(*np.split(matrix(real, real + 0.001), 2)).all()


@pytest.mark.parametrize("name", ["bfloat16", "float16"])
def test_half_precision_is_no_difference_unless_it_loses_the_spread(name, rng):
    torch = pytest.importorskip("torch")
    dtype = getattr(torch, name)
    real = torch.tensor(rng.choice([0.1, 0.3, 0.7], (N, 1)))
    exact, halved = np.split(matrix(real, real.to(dtype).requires_grad_()), 2)
    np.testing.assert_array_equal(exact, halved)
    exact, halved = np.split(matrix(4096 + real, (4096 + real).to(dtype)), 2)
    assert np.ptp(halved) == 0 < np.ptp(exact)


@pytest.mark.parametrize(
    ("real", "generated"),
    [([True, False], [0, 1]), (["F", "m"], ["M", "f"]), ([1, 0], ["0.0", "1.0"])],
)
def test_groups_take_their_real_names(real, generated):
    codes, groups = pool_groups(as_frame(real), as_frame(generated))
    assert list(groups[codes]) == real + real[::-1]


@pytest.mark.parametrize(
    ("name", "real", "generated", "left_out"),
    [
        ("row", np.arange(N) + 5000, np.arange(N), True),
        ("row", np.arange(N) ** 3, np.arange(N), True),
        ("customerId", np.arange(N) // 3, np.arange(N) + 100, True),
        ("mail", [f"{i}@a" for i in range(N)], [f"{i}@b" for i in range(N)], True),
        ("income", np.arange(N) ** 3, np.arange(N) ** 2, False),
        ("region_id", np.arange(N) % 3, np.arange(N) % 2, False),
    ],
)
def test_identifiers_are_left_out_by_name(name, real, generated, left_out):
    result = pool_samples(table(0).assign(**{name: real}), table(1).assign(**{name: generated}))
    assert (name not in result.columns) == left_out == (f"`{name}`" in " ".join(result.notes))


@pytest.mark.parametrize(
    ("generated", "message"),
    [
        ({"x": [1, 2], "z": [1, 2]}, "Only one side has: y, z"),
        ({"x": [1, 2], "y": ["u", "v"]}, "`y` has numbers in the real samples and text in the gen"),
        ({"x": [1, 2], "y": [1, np.inf]}, "`y` of the generated samples is infinite in row 2"),
    ],
)
def test_a_fault_is_named(generated, message):
    real = pd.DataFrame({"x": [1, 2], "y": [3, 4]})
    groups = ["a", "b"]
    with pytest.raises(ValueError, match=message):
        audit_samples(real, pd.DataFrame(generated), real_groups=groups, generated_groups=groups)


def test_amounts_and_local_dates_are_read_as_in_a_file():
    spelt = pd.DataFrame({"pay": ["$45,000", "$1,200"], "start": ["31/01/2020", "01/02/2020"]})
    typed = pd.DataFrame({"pay": [45000, 1200], "start": pd.date_range("2020-01-31", periods=2)})
    expected = matrix(typed, typed)
    for sides in [(spelt, spelt), (spelt, typed), (typed, spelt)]:
        np.testing.assert_array_equal(matrix(*sides), expected)


@pytest.mark.parametrize(
    ("real", "generated", "pooled"),
    [
        ([57, 58], ["57", "V57"], ["57", "58", "57", "v57"]),
        (["57", "V57"], [57.0, 58.0], ["57", "v57", "57", "58"]),
        (["1.1", "1.10"], ["1.10", "2.5"], ["1.1", "1.10", "1.10", "2.5"]),
        (pd.Categorical([1.5, 2]), pd.Categorical(["2", "?"]), ["1.5", "2", "2", "?"]),
    ],
)
def test_codes_stay_codes(real, generated, pooled):
    assert list(pool_samples(as_frame(real), as_frame(generated)).columns[0]) == pooled


@pytest.mark.parametrize("values", [["a", "b"], [1.5, 2.5], pd.date_range("2020", periods=2)])
@pytest.mark.parametrize("nothing", [None, np.nan])
def test_one_side_of_a_column_may_be_empty(values, nothing):
    sides = [as_frame(values), as_frame([nothing] * 2)]
    assert list(pool_samples(*sides).columns[0].isna()) == [False, False, True, True]
    assert list(pool_samples(*sides[::-1]).columns[0].isna()) == [True, True, False, False]


@pytest.mark.parametrize("generated", [["?", "NA"], ["NA", "1"], [1, 1]])
def test_no_group_is_taken_for_a_missing_value(generated):
    real = ["NA", "?", "1"]
    codes, groups = pool_groups(as_frame(real), as_frame(generated))
    assert list(groups[codes]) == real + list(map(str, generated))
