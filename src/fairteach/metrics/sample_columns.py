"""What only tables can show: the columns in which a group's generated rows differ."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency, ks_2samp

LEVEL = 0.01  # of false alarms, for all columns and groups together
RARE = 10  # categories with fewer rows on both sides together are tested as one
FIELDS = ["group", "column", "distance", "p_value", "statistic", "real", "generated"]


def differing_columns(
    columns: dict[Hashable, pd.Series], rows: dict[str, list[np.ndarray]]
) -> pd.DataFrame:
    """Largest first. `rows` has each group's real and generated rows."""
    lines, tests = [], len(columns) * len(rows)
    for group, sides in rows.items():
        for name, values in columns.items():
            real, generated = (values.iloc[side] for side in sides)
            distance, p_value = column_distance(real, generated)
            if p_value * tests < LEVEL:
                lines.append(
                    [group, name, distance, p_value * tests, *_most_changed(real, generated)]
                )
    found = pd.DataFrame(lines, columns=FIELDS)
    return found.sort_values("distance", ascending=False, kind="stable", ignore_index=True)


def column_distance(real: pd.Series, generated: pd.Series) -> tuple[float, float]:
    """From 0 to 1, and its p: Kolmogorov and Smirnov's, or total variation for categories."""
    if real.dtype == float:
        test = ks_2samp(real.fillna(-np.inf), generated.fillna(-np.inf), method="asymp")
        return float(test.statistic), float(test.pvalue)
    counts = _counts(real, generated).to_numpy()
    distance = np.abs(np.diff(counts / counts.sum(0))).sum() / 2
    rare = counts.sum(1) < RARE
    merged = np.vstack([counts[~rare], counts[rare].sum(0)])
    return float(distance), float(chi2_contingency(merged[merged.any(1)]).pvalue)


def _counts(real: pd.Series, generated: pd.Series) -> pd.DataFrame:
    sides = [side.value_counts(dropna=False) for side in (real, generated)]
    return pd.concat(sides, axis=1, keys=["real", "generated"]).fillna(0)


def _most_changed(real: pd.Series, generated: pd.Series) -> tuple[str, float, float]:
    """A statistic that shows the difference, and its value on each side."""
    if real.dtype != float:
        shares = _counts(real, generated) / [len(real), len(generated)]
        ours, theirs = row = shares.iloc[(shares["real"] - shares["generated"]).abs().argmax()]
        return "share missing" if pd.isna(row.name) else f"share of `{row.name}`", ours, theirs
    spread = pd.concat([real, generated]).std() or 1.0
    candidates = [
        ("share missing", real.isna().mean(), generated.isna().mean(), 0.5),
        ("mean", real.mean(), generated.mean(), spread),
        ("standard deviation", real.std(), generated.std(), spread),
        ("share of whole numbers", (real % 1 == 0).mean(), (generated % 1 == 0).mean(), 2),
    ]
    return max(candidates, key=lambda each: np.nan_to_num(abs(each[1] - each[2]) / each[3]))[:3]
