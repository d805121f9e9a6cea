"""How many of each method's test decisions would change in another group."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fairteach.data.table import Table
from fairteach.metrics.uncertainty import mean_over_seeds, mean_over_splits

FLIPS = ["flipped", "column_only"]
Decide = Callable[[pd.DataFrame, np.ndarray], np.ndarray]
"""From features and groups to decisions."""


def flip_shares(decide: Decide, rows: Table, versions: list[pd.DataFrame]) -> dict[str, np.ndarray]:
    """For each row, the share of the other groups in which its decision differs.

    Each call has the rows in their own order, so a random method draws the same for each version.
    """
    before, stacked = decide(rows.features, rows.group), pd.concat(versions)
    flipped, column_only = [], []
    for shift in range(1, rows.n_groups):
        to = (rows.group + shift) % rows.n_groups
        flipped.append(decide(stacked.iloc[to * len(rows) + np.arange(len(rows))], to) != before)
        column_only.append(decide(rows.features, to) != before)
    return {"flipped": np.mean(flipped, 0), "column_only": np.mean(column_only, 0)}


def summarise_flips(
    predictions: pd.DataFrame, summary: pd.DataFrame, test_share: float, one_split: bool
) -> pd.DataFrame:
    """One line for each method of the `summary` that was examined."""
    by_method, lines = predictions.groupby("method"), []
    for line in summary[["method", "error", "gap"]].to_dict("records"):
        rows = by_method.get_group(line["method"])
        if rows["flipped"].isna().any():
            continue
        by_seed = rows.groupby("seed")
        rates = by_seed["flipped"].mean().to_numpy()
        if one_split:
            by_row = rows.groupby("row")["flipped"].mean().to_numpy()
            resampled = np.random.default_rng(0).choice(by_row, (200, len(by_row))).mean(1)
            found = mean_over_seeds(rates, resampled)
        else:
            found = mean_over_splits(rates, test_share)
        line |= dict(zip(["flips", "flips_low", "flips_high"], found.within(0, 1), strict=True))
        line["column_only"] = by_seed["column_only"].mean().mean()
        lines.append(line | {"floor": np.mean([_floor(seed) for _, seed in by_seed])})
    return pd.DataFrame(lines)


def _floor(rows: pd.DataFrame) -> float:
    groups = rows.groupby("group")["prediction"]
    positive, sizes = groups.mean().to_numpy(), groups.size().to_numpy()
    differences = np.abs(positive[:, None] - positive).sum(1) / max(len(sizes) - 1, 1)
    return float(np.average(differences, weights=sizes))
