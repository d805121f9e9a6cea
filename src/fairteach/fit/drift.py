"""Whether the differences between the groups move over time.

Rows that are held out at random judge the average over the file's whole time. If the differences
move, that average says little about the rows that come next.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairteach.fit.terms import Terms
from fairteach.metrics.gaps import GroupRates
from fairteach.metrics.intervals import Interval

N_PERIODS = 4  # with equally many rows, as far as ties allow
FALSE_ALARMS = 0.01
LEAST_CHANGE = 0.01  # a smaller one is no drift, however sure
FEWEST_ROWS = 10  # behind a rate, in every period


@dataclass(frozen=True)
class Period:
    """The gap among the held-out rows from one time on, up to the next period."""

    start: str
    n_rows: int
    gap: Interval


@dataclass(frozen=True)
class Drift:
    """The gap in each period of a column of times, from the earliest."""

    column: str
    periods: list[Period]


def find_drift(rows: pd.DataFrame, time: pd.Series, terms: Terms, *, dated: bool) -> Drift | None:
    """Test each limited difference for a trend, and for a change in the latest period.

    `dated` says whether the times are days since 1970.
    """
    names = list(terms.compared) if terms.goal.limits_gap else []
    if terms.goal.min_ratio and "positive_rate" not in names:
        names.append("positive_rate")
    time = time[rows.index].dropna()
    period = ((time.rank() - 1) * N_PERIODS // len(time)).to_numpy()
    starts = time.groupby(period).min()
    if not names or len(starts) < 2:
        return None
    terms = terms.cut_for(rows, rows["prediction"])
    parts = [rows.loc[time.index[period == each]] for each in starts.index]
    tallies = [terms.tally(part, part["prediction"]) for part in parts]
    if not _differences_move([terms.rates(tally, names=names, whole=True) for tally in tallies]):
        return None
    periods = [
        Period(_spelt(start, dated), len(part), terms.gap(tally))
        for start, part, tally in zip(starts, parts, tallies, strict=True)
    ]
    return Drift(str(time.name), periods)


def _differences_move(by_period: list[GroupRates]) -> bool:
    value = np.nan_to_num([rates.value for rates in by_period])  # [period, group, rate]
    size = np.nan_to_num([rates.size for rates in by_period])
    pooled = ((value * size).sum(0) + 1) / (size.sum(0) + 2)
    variance = pooled * (1 - pooled) / size.clip(1)

    # Each contrast estimates a change: from the first period to the last, or from the others to it.
    steps = np.linspace(-0.5, 0.5, len(value))
    trend = steps / (steps @ steps)
    latest = np.append(np.full(len(value) - 1, -1 / (len(value) - 1)), 1)
    contrasts = np.array([trend, latest])
    change = np.tensordot(contrasts, value, 1)  # [contrast, group, rate]
    change_variance = np.tensordot(contrasts**2, variance, 1)

    a, b = np.triu_indices(value.shape[1], 1)
    has_rows = size.min(0) >= FEWEST_ROWS
    tested = has_rows[a] & has_rows[b]
    if not tested.any():
        return False
    difference = np.abs(change[:, a] - change[:, b])[:, tested]
    standard_error = np.sqrt(change_variance[:, a] + change_variance[:, b])[:, tested]
    z = -ndtri(FALSE_ALARMS / 2 / difference.size)
    return bool((difference > np.maximum(z * standard_error, LEAST_CHANGE)).any())


def _spelt(time: float | str, dated: bool) -> str:
    if isinstance(time, str):
        return time
    return str(np.datetime64(int(np.floor(time)), "D")) if dated else f"{time:.15g}"
