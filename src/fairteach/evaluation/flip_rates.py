"""Each method's share of flips over the seeds, beside its error and gap."""

import numpy as np
import pandas as pd

from fairteach.metrics.uncertainty import mean_over_seeds, mean_over_splits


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
