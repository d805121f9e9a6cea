"""From stored predictions to each method's error, gap and rates."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from fairteach.methods import TITLES
from fairteach.metrics.classification import Criterion, confusion, error_rate, gap, positive_rates
from fairteach.metrics.uncertainty import fair_gaps, mean_over_splits

Paper = Mapping[str, Sequence[float]]
"""The paper's error, in per cent, and gap for some methods."""


def score_seeds(
    predictions: pd.DataFrame, criterion: Criterion
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One line per method and seed; and one per method, seed and group."""
    codes, groups = pd.factorize(predictions["group"], sort=True)
    by_run = predictions.assign(group=codes).groupby(["method", "seed"])
    scores, rates = [], []
    for method in TITLES:
        for seed in predictions["seed"].unique():
            rows = by_run.get_group((method, seed))
            label, prediction, group = rows[["label", "prediction", "group"]].to_numpy().T
            counts = confusion(label, prediction, group, len(groups))
            chance = fair_gaps(counts, criterion, np.random.default_rng(seed))
            run = {"method": method, "seed": seed}
            scores.append(
                {
                    **run,
                    "error": error_rate(counts),
                    "gap": gap(counts, criterion),
                    "noise_floor": chance.mean(),
                    "noise_floor_95": np.quantile(chance, 0.95),
                }
            )
            fpr, tpr = positive_rates(counts, "equalized_odds").T
            flagged = positive_rates(counts, "demographic_parity")[:, 0]
            measures = {
                "rows": counts.sum((1, 2)),
                "tpr": tpr,
                "fpr": fpr,
                "positive_rate": flagged,
            }
            rates.append(pd.DataFrame({**run, "group": groups, **measures}))
    return pd.DataFrame(scores), pd.concat(rates)


def summarise(scores: pd.DataFrame, test_share: float, paper: Paper) -> pd.DataFrame:
    """One line per method. A value that is undefined for one seed is undefined on average."""
    lines = []
    for method, runs in scores.groupby("method", sort=False):
        error = mean_over_splits(runs["error"].to_numpy(), test_share)
        gaps = mean_over_splits(runs["gap"].to_numpy(), test_share)
        paper_error, paper_gap = paper.get(str(method), (np.nan, np.nan))
        lines.append(
            {
                "method": method,
                "error": error.mean,
                "gap": gaps.mean,
                "error_low": error.low,
                "error_high": error.high,
                "gap_low": gaps.low,
                "gap_high": gaps.high,
                "noise_floor": runs["noise_floor"].mean(skipna=False),
                "noise_floor_95": runs["noise_floor_95"].mean(skipna=False),
                "paper_error": paper_error / 100,
                "paper_gap": paper_gap,
                "seeds": len(runs),
            }
        )
    return pd.DataFrame(lines)


def mean_rates(rates: pd.DataFrame) -> pd.DataFrame:
    by_group = rates.drop(columns="seed").groupby(["method", "group"], sort=False)
    return by_group.mean(skipna=False).reset_index()
