"""The flip test against known counterfactuals, and its speed. Run by `make benchmarks`."""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fairteach import flip_test
from fairteach.data.simulate import simulate
from fairteach.data.storage import describe_machine
from fairteach.data.table import Table
from fairteach.gft.teaching import make_versions
from fairteach.pipeline.data.causal_models import SIMULATIONS

ROWS = 10_000
SEEDS = (100, 101, 102)
COVERAGE_ROWS = (1000, 4000, 10_000)
COVERAGE_SEEDS = range(100, 120)
GROUPS = np.array(["a", "b"])
Rows = Callable[..., pd.DataFrame]


def hiring(n_rows: int, seed: int, move_to: int | None = None) -> pd.DataFrame:
    rows = simulate(n_rows, seed, move_to=move_to).drop(columns="hired")
    return rows.rename(columns={"team": "group"})


def two_groups(
    n_rows: int, seed: int, move_to: int | None
) -> tuple[np.random.Generator, np.ndarray]:
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=n_rows)
    return rng, group if move_to is None else np.full(n_rows, move_to)


def categories(n_rows: int, seed: int, move_to: int | None = None) -> pd.DataFrame:
    """Draw a table with only a few distinct rows."""
    rng, group = two_groups(n_rows, seed, move_to)
    degree = rng.random(n_rows) < 0.4 + 0.2 * group
    owner = rng.random(n_rows) < 0.3 + 0.3 * degree
    columns = {"degree": np.where(degree, "yes", "no"), "home": np.where(owner, "own", "rent")}
    return pd.DataFrame(columns | {"group": GROUPS[group]})


def zip_codes(n_codes: int, n_rows: int, seed: int, move_to: int | None = None) -> pd.DataFrame:
    """Draw codes of which the odd ones are where three quarters of `b` live."""
    rng, group = two_groups(n_rows, seed, move_to)
    is_odd = rng.random(n_rows) < 0.25 + 0.5 * group
    codes = pd.Series(2 * rng.integers(n_codes // 2, size=n_rows) + is_odd).map("Z{:04d}".format)
    income = rng.normal(50, 10, n_rows).round(1)
    return pd.DataFrame({"zip": codes, "income": income, "group": GROUPS[group]})


def one_hot(n_rows: int, seed: int, move_to: int | None = None) -> pd.DataFrame:
    return pd.get_dummies(hiring(n_rows, seed, move_to), columns=["job", "region"], dtype=int)


def payment_codes(n_rows: int, seed: int, move_to: int | None = None) -> pd.DataFrame:
    """Draw six monthly codes that share one hidden cause."""
    rng, group = two_groups(n_rows, seed, move_to)
    lateness = rng.normal(size=n_rows) + 0.13 * group + 0.35 * rng.normal(size=(6, n_rows))
    codes = np.digitize(lateness, [-1.3, -0.6, 0.75, 1.1, 2]) - 2
    return pd.DataFrame(codes.T).add_prefix("pay").assign(group=GROUPS[group])


def is_b(x: pd.DataFrame) -> pd.Series:
    return x["group"] == "b"


def by_zip(x: pd.DataFrame) -> pd.Series:
    return x["zip"].str[-1].isin(list("13579"))


CASES: dict[str, tuple[Rows, Callable]] = {
    "hiring, sees the group": (hiring, lambda x: x["income"] + x["hours"] + 4 * is_b(x) > 92),
    "hiring, sees proxies": (hiring, lambda x: x["income"] + 3 * (x["job"] == "trade") > 53),
    "hiring, fair": (hiring, lambda x: x["income"] - 12 * is_b(x) + x["age"] / 2 > 66),
    **{name: (each.rows, each.decide) for name, each in SIMULATIONS.items()},
}
AWKWARD: dict[str, tuple[Rows, Callable]] = {
    "categories": (categories, lambda x: x["degree"] == "yes"),
    "300 ZIP codes": (partial(zip_codes, 300), by_zip),
    "1,000 ZIP codes": (partial(zip_codes, 1000), by_zip),
    "one-hot": (one_hot, lambda x: x["income"] + 8 * (x["job_trade"] - x["job_care"]) > 53),
    "correlated codes": (payment_codes, lambda x: (x["pay0"] >= 1) | (x["pay1"] >= 2)),
}


def neural_versions(X: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    features = X.drop(columns="group")
    numbers = dict.fromkeys(features.select_dtypes(["number", "bool"]), float)
    rows = Table.of(features.astype(numbers), pd.Series(0, X.index), X["group"])
    versions = make_versions(rows, seed)
    return [each.assign(group=name) for each, name in zip(versions, rows.groups, strict=True)]


def examine(rows: Rows, decide: Callable, seed: int, neural: list[pd.DataFrame]) -> dict:
    X = rows(ROWS, seed)
    result = flip_test(decide, X, group_columns="group")
    groups = sorted(X["group"].unique())
    moves = pd.Index(groups).get_indexer(result.rows["to"]), result.rows["row"]

    def flips(versions: list[pd.DataFrame]) -> np.ndarray:
        return np.array([decide(version) != decide(X) for version in versions])[moves]

    truth = flips([rows(ROWS, seed, group) for group in range(len(groups))])
    examiners = {
        "sequential": result.rows["flipped"].to_numpy(),
        "neural": flips(neural),
        "column only": flips([X.assign(group=name) for name in groups]),
    }
    line = {("truth", "%"): 100 * truth.mean()}
    for name, flipped in examiners.items():
        line[name, "miss"] = 100 * abs(flipped.mean() - truth.mean())
        f1 = 2 * (flipped & truth).sum() / (flipped.sum() + truth.sum()) if truth.any() else np.nan
        line[name, "F1"] = f1
    return line


def accuracy() -> bool:
    lines = {}
    neural = {}
    for name, (rows, decide) in CASES.items():
        for seed in SEEDS:
            if (rows, seed) not in neural:
                neural[rows, seed] = neural_versions(rows(ROWS, seed), seed)
            lines[name, seed] = examine(rows, decide, seed, neural[rows, seed])
    means = pd.DataFrame(lines).T.groupby(level=0, sort=False).mean()
    print(f"Means of {len(SEEDS)} seeds of {ROWS:,} rows. A miss is in points.")
    print(means.round(2).to_string())
    ours = means["sequential"]
    linear = means.index.str.startswith("hiring")
    close = ours["miss"] <= np.where(linear, 1, 3)
    return bool((close & (ours["F1"].fillna(1) >= np.where(linear, 0.9, 0.6))).all())


def true_rate(rows: Rows, decide: Callable) -> float:
    """Give the rate of the whole population, from 400,000 people."""
    X = rows(400_000, 0)
    n_groups = X["group"].nunique()
    flips = [(decide(rows(len(X), 0, group)) != decide(X)).mean() for group in range(n_groups)]
    return sum(flips) / (n_groups - 1)


def coverage() -> bool:
    """A failed test states no rate, so it counts apart."""
    runs = []
    for name, (rows, decide) in (CASES | AWKWARD).items():
        truth = true_rate(rows, decide)
        for n_rows in COVERAGE_ROWS:
            for seed in COVERAGE_SEEDS:
                result = flip_test(decide, rows(n_rows, seed), group_columns="group")
                low, high = result.interval
                measures = {"miss": abs(result.rate - truth), "covered": low <= truth <= high}
                run = {"table": name, "rows": n_rows, "failed": result.failed}
                runs.append(run if result.failed else run | measures | {"width": high - low})
    frame = pd.DataFrame(runs).astype({"covered": float})
    means = 100 * frame.groupby(["table", "rows"], sort=False).mean().unstack(sort=False)
    print(
        f"In per cent and points, over {len(COVERAGE_SEEDS)} seeds.\n{means.round(1).to_string()}"
    )
    print(f"The intervals cover the true rate in {frame['covered'].mean():.1%} of the runs.")
    return frame["covered"].mean() >= 0.9


def speed() -> bool:
    simulation = SIMULATIONS["lending"]
    used = []
    for n_rows in (50_000, 500_000):
        X = simulation.rows(n_rows, 0)
        start = time.process_time()
        flip_test(simulation.decide, X, group_columns="group")
        used.append(time.process_time() - start)
        print(f"flip_test on {n_rows:,} rows of `lending`: {used[-1]:.1f} s")
    return used[0] <= 10 and used[1] <= 12 * used[0]


if __name__ == "__main__":
    print(describe_machine()["processor"])
    with threadpool_limits(1):
        if not all([accuracy(), coverage(), speed()]):
            sys.exit("A target is missed.")
