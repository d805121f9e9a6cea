"""Real against generated: one value stored two ways is one value."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

from fairteach import audit_samples
from fairteach.data.frames import as_frame
from fairteach.report.samples_summary import summary
from fairteach.samples import divergences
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
        lambda t: t.astype({"day": "str", "wait": "str", "flag": "str", "rate": "str"}),
        lambda t: t.assign(day=t["day"].dt.date, wait=t["wait"].dt.as_unit("ns")),
        lambda t: pa.table(t.iloc[:, ::-1]),
        pl.from_pandas,
    ],
)
def test_either_side_may_be_stored_another_way(respell):
    real, generated = table(0), table(1)
    expected = matrix(real, generated)
    assert expected.shape[1] == 10  # two codes, two homes, and two marks of a missing value
    np.testing.assert_array_equal(matrix(real, respell(generated)), expected)
    np.testing.assert_array_equal(matrix(respell(real), generated), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_no_difference_unless_it_loses_the_spread(dtype, rng):
    real = torch.tensor(rng.choice([0.1, 0.3, 0.7], (N, 1)))
    ours, theirs = np.split(matrix(real, real.to(dtype).requires_grad_()), 2)
    np.testing.assert_array_equal(ours, theirs)
    ours, theirs = np.split(matrix(4096 + real, (4096 + real).to(dtype)), 2)
    assert np.ptp(theirs) == 0 < np.ptp(ours)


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
    found = pool_samples(table(0).assign(**{name: real}), table(1).assign(**{name: generated}))
    assert (name not in found.columns) == left_out == (f"`{name}`" in " ".join(found.notes))


def test_a_column_that_gives_the_side_away_is_named(rng):
    real, generated = (pd.DataFrame({"u": rng.normal(size=N), "source": s}) for s in "rg")
    groups = ["a", "b"] * (N // 2)
    found = audit_samples(real, generated, real_groups=groups, generated_groups=groups)
    assert "These columns do that alone: `source`." in found.notes[-1]
    assert found.gaps["high"]["js"] <= np.log(2)
    assert (found.gaps["high"][["tv", "precision", "recall"]] <= 1).all()


@pytest.mark.parametrize(("lost", "sure"), [(1, False), (40, True)])
def test_a_group_never_generated_is_a_finding_unless_it_is_rare(lost, sure, rng, monkeypatch):
    monkeypatch.setattr(divergences, "_log_ratio", lambda x, seed: np.zeros(len(x)))  # for speed
    found = audit_samples(
        rng.normal(size=100 + lost),
        rng.normal(size=100),
        real_groups=["a"] * 100 + ["b"] * lost,
        generated_groups=["a"] * 100,
    )
    assert ("js" in found.unequal) == found.shares_differ == sure
    assert found.by_group["js_high"]["a"] > 0
    sentences = " ".join(summary(found))
    assert "Never generated: `b`" in sentences
    assert ("Treatment is unequal" in sentences) == sure
