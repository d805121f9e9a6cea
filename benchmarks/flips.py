"""The flip test against known counterfactuals, and its speed. Run by `make benchmarks`."""

import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from fairteach import flip_test
from fairteach.data.simulate import simulate
from fairteach.data.storage import describe_machine
from fairteach.data.table import Table
from fairteach.gft.teaching import make_versions
from fairteach.pipeline.data.causal_models import SIMULATIONS

ROWS, SEEDS = 10_000, (100, 101, 102)
Rows = Callable[..., pd.DataFrame]


def hiring(n_rows: int, seed: int, move_to: int | None = None) -> pd.DataFrame:
    rows = simulate(n_rows, seed, move_to=move_to).drop(columns="hired")
    return rows.rename(columns={"team": "group"})


def is_b(x: pd.DataFrame) -> pd.Series:
    return x["group"] == "b"


CASES: dict[str, tuple[Rows, Callable]] = {
    "hiring, sees the group": (hiring, lambda x: x["income"] + x["hours"] + 4 * is_b(x) > 92),
    "hiring, sees proxies": (hiring, lambda x: x["income"] + 3 * (x["job"] == "trade") > 53),
    "hiring, fair": (hiring, lambda x: x["income"] - 12 * is_b(x) + x["age"] / 2 > 66),
    **{name: (each.rows, each.decide) for name, each in SIMULATIONS.items()},
}


def neural_versions(X: pd.DataFrame, seed: int) -> list[pd.DataFrame]:
    features = X.drop(columns="group")
    numbers = dict.fromkeys(features.select_dtypes(["number", "bool"]), float)
    rows = Table.of(features.astype(numbers), pd.Series(0, X.index), X["group"])
    versions = make_versions(rows, seed)
    return [each.assign(group=name) for each, name in zip(versions, rows.groups, strict=True)]


def examine(rows: Rows, decide: Callable, seed: int, neural: list[pd.DataFrame]) -> dict:
    X = rows(ROWS, seed)
    found, groups = flip_test(decide, X, group_columns="group"), sorted(X["group"].unique())
    moves = pd.Index(groups).get_indexer(found.rows["to"]), found.rows["row"]

    def flips(versions: list[pd.DataFrame]) -> np.ndarray:
        return np.array([decide(version) != decide(X) for version in versions])[moves]

    truth = flips([rows(ROWS, seed, group) for group in range(len(groups))])
    examiners = {
        "sequential": found.rows["flipped"].to_numpy(),
        "neural": flips(neural),
        "column only": flips([X.assign(group=name) for name in groups]),
    }
    line = {("truth", "%"): 100 * truth.mean()}
    for name, said in examiners.items():
        line[name, "miss"] = 100 * abs(said.mean() - truth.mean())
        line[name, "F1"] = (
            2 * (said & truth).sum() / (said.sum() + truth.sum()) if truth.any() else np.nan
        )
    return line


def accuracy() -> bool:
    lines, neural = {}, {}
    for name, (rows, decide) in CASES.items():
        for seed in SEEDS:
            if (rows, seed) not in neural:
                neural[rows, seed] = neural_versions(rows(ROWS, seed), seed)
            lines[name, seed] = examine(rows, decide, seed, neural[rows, seed])
    means = pd.DataFrame(lines).T.groupby(level=0, sort=False).mean()
    print(f"Means of {len(SEEDS)} seeds of {ROWS:,} rows. A miss is in points.\n{means.round(2)}")
    ours, linear = means["sequential"], means.index.str.startswith("hiring")
    close = ours["miss"] <= np.where(linear, 1, 3)
    return bool((close & (ours["F1"].fillna(1) >= np.where(linear, 0.9, 0.6))).all())


def speed() -> bool:
    simulation, used = SIMULATIONS["lending"], []
    for n_rows in (50_000, 500_000):
        X, start = simulation.rows(n_rows, 0), time.process_time()
        flip_test(simulation.decide, X, group_columns="group")
        used.append(time.process_time() - start)
        print(f"flip_test on {n_rows:,} rows of `lending`: {used[-1]:.1f} s")
    return used[0] <= 10 and used[1] <= 12 * used[0]


if __name__ == "__main__":
    print(describe_machine()["processor"])
    with threadpool_limits(1):
        if not all([accuracy(), speed()]):
            sys.exit("A target is missed.")
