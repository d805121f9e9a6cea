"""An audit over time: the period of each row, and what changes between the periods."""

import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairteach.data.selection import complete
from fairteach.data.spelling import as_text
from fairteach.data.typer import RawTable
from fairteach.errors import InputError
from fairteach.metrics.criteria import MEANS, rate_of
from fairteach.metrics.gaps import ROUNDING, GroupRates
from fairteach.metrics.intervals import critical_value

UNITS = {
    "h": "%Y-%m-%d %H:00",
    "D": "%Y-%m-%d",
    "W": "week to %Y-%m-%d",
    "M": "%Y-%m",
    "Q": "%Y-Q%q",
    "Y": "%Y",
}
"""What dates may be cut into, from the shortest, and how such a period is named."""
MAX_CHOSEN_PERIODS = 36
ROWS_PER_PERIOD = 200
MAX_PERIODS = 100
MONTH = re.compile(
    r"(?<![a-z])(?:(jan(?:uary)?)|(feb(?:ruary)?)|(mar(?:ch)?)|(apr(?:il)?)|(may)|(june?)|(july?)"
    r"|(aug(?:ust)?)|(sep(?:t|tember)?)|(oct(?:ober)?)|(nov(?:ember)?)|(dec(?:ember)?))(?![a-z])"
)
"""The number of the group that matches is that of the month."""
WATCHED_RATES = ("positive_rate", "tpr", "fpr")
"""The shares in which drift is looked for. Of a number, it is looked for in the `MEANS`."""


def watched_among(figures: Collection[str]) -> list[str]:
    """Pick the figures of the `WATCHED_RATES` and of the `MEANS`, in that order."""
    return [name for rate in (*WATCHED_RATES, *MEANS) for name in figures if rate_of(name) == rate]


def periods_of(column: pd.Series) -> pd.Categorical:
    """Give each row's period, from its date or from a label. The categories are in order."""
    if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
        used = complete(column.reset_index(drop=True).rename("over")).cat.remove_unused_categories()
        return _checked(pd.Categorical(used.cat.rename_categories(str)), "over")
    return periods_in(RawTable.of_frame(column.to_frame("over")), "over")


def periods_in(table: RawTable, wanted: str) -> pd.Categorical:
    """Give the periods of a table's column, as `periods_of` does."""
    name = table.name(wanted)
    return _checked(_periods(table, name), name)


def _checked(periods: pd.Categorical, name: str) -> pd.Categorical:
    if len(periods.categories) == 1:
        raise InputError(
            f"Every row of `{name}` is in the period `{periods[0]}`: there is nothing to compare."
        )
    if len(periods.categories) > MAX_PERIODS:
        raise InputError(
            f"`{name}` has {len(periods.categories):,} periods, and the limit is {MAX_PERIODS}. "
            "Give dates, such as 2024-12-31, or the labels of longer periods."
        )
    return periods


def _periods(table: RawTable, name: str) -> pd.Categorical:
    cells = table.cells[name]
    if isinstance(cells.dtype, pd.PeriodDtype):
        codes, distinct = pd.factorize(complete(cells), sort=True)
        return pd.Categorical.from_codes(codes, distinct.astype(str), ordered=True)
    if isinstance(cells.dtype, pd.DatetimeTZDtype):  # a day is that of its own time zone
        return _cut(complete(cells).dt.tz_localize(None))
    if table.type_of(name).kind == "dates":
        seconds = (complete(table.column(name)) * 24 * 3600).round().astype("int64")
        return _cut(seconds.astype("datetime64[s]"))

    values = complete(table.values(name))
    labels = as_text(values)
    distinct = labels.unique()
    if all(re.fullmatch(r"(19|20)[0-9]{6}", label) for label in distinct):
        dates = pd.to_datetime(labels, format="%Y%m%d", errors="coerce")
        if dates.notna().all():
            return _cut(dates)
    if values.dtype == float:
        order = list(labels[values.drop_duplicates().sort_values().index])
    else:
        order = sorted(distinct, key=_place_in_time)
    return pd.Categorical(labels, order, ordered=True)


def _cut(dates: pd.Series) -> pd.Categorical:
    """Cut dates into the shortest periods that are few and well filled, but into two at least."""
    most = min(MAX_CHOSEN_PERIODS, len(dates) // ROWS_PER_PERIOD)
    counts = {unit: dates.dt.to_period(unit).nunique() for unit in UNITS}
    several = [count for count in counts.values() if count > 1] or [1]
    wanted = next((count for count in several if count <= most), several[-1])
    # Of units that cut alike, the longest gives the plainest names: months, for dates on the 1st.
    unit = [unit for unit, count in counts.items() if count == wanted][-1]
    codes, periods = pd.factorize(dates.dt.to_period(unit), sort=True)
    names = pd.PeriodIndex(periods).strftime(UNITS[unit])
    return pd.Categorical.from_codes(codes, names, ordered=True)


def _place_in_time(label: str) -> tuple[int, int, list[int]]:
    """Order labels by a year, then by a month's name, and then by their other numbers."""
    text = label.lower()
    numbers = re.findall(r"[0-9]+", text)
    month = MONTH.search(text)
    years = [number for number in numbers if len(number) == 4]
    if not years and re.fullmatch(r"([a-z]{3,9}|[qh][1-4])\W+[0-9]{2}", text):  # Jan-24, Q1 24
        years = numbers[-1:] if month or len(numbers) > 1 else []
    year = int(years[0]) if years else 0
    return year, (month and month.lastindex) or 0, [int(number) for number in numbers]


class Change(NamedTuple):
    """A figure that is different in some periods: in one, or in all from one on."""

    first: str
    last: str
    within: float
    """Its mean in the periods from `first` to `last`."""
    elsewhere: float
    """Its mean in the others."""


class Drift(NamedTuple):
    """A change in one group's rate minus another's."""

    group: Hashable
    other: Hashable
    change: Change


def find_shift(shares: GroupRates, names: Sequence[str]) -> Change | None:
    """Find the surest change in a share that has one value for each period, if any is sure."""
    weight = np.nan_to_num(shares.size.T)
    surest = _surest_change(shares.value.T, _variance(shares).T, weight, names)
    if surest.z > critical_value(2, len(_stretches(len(names)))):
        return surest.change
    return None


def find_drift(
    by_period: Mapping[str, Mapping[str, GroupRates]], groups: pd.Index, looks: int = 1
) -> dict[str, Drift]:
    """Find, for each watched rate, the surest change in two groups' difference, if any is sure.

    The groups are compared within each period, with Mantel and Haenszel's weights, so that a change
    in their sizes is no drift. If no difference changes, there is a 5 % chance at most of a find,
    in any of so many `looks` at the rows.
    """
    names = list(by_period)
    watched = watched_among(by_period[names[0]])
    critical = critical_value(len(groups), looks * len(watched) * len(_stretches(len(names))))
    a, b = np.triu_indices(len(groups), 1)
    drifts = {}
    for rate in watched:
        shares = [rates[rate] for rates in by_period.values()]
        value = np.hstack([each.value for each in shares])
        size = np.hstack([each.size for each in shares])
        variance = np.hstack([_variance(each) for each in shares])
        weight = np.nan_to_num(size[a] * size[b] / (size[a] + size[b]))
        z, pair, change = _surest_change(
            value[a] - value[b], variance[a] + variance[b], weight, names
        )
        if z <= critical:
            continue
        drift = Drift(groups[a[pair]], groups[b[pair]], change)
        if max(change.within, change.elsewhere, key=abs) < 0:  # name first the group that is ahead
            turned = change._replace(within=-change.within, elsewhere=-change.elsewhere)
            drift = Drift(drift.other, drift.group, turned)
        drifts[rate] = drift
    return drifts


class _Surest(NamedTuple):
    z: float
    series: int
    change: Change


def _variance(shares: GroupRates) -> np.ndarray:
    """Give each share's variance, with one more hit and one more miss so that none is 0."""
    if shares.standard_error is not None:
        return shares.standard_error**2
    smoothed = (shares.value * shares.size + 1) / (shares.size + 2)
    return smoothed * (1 - smoothed) / shares.size


def _stretches(n_periods: int) -> np.ndarray:
    """Mark, by [stretch, period], all periods from each on, and each inner period alone."""
    from_each_on = np.triu(np.ones((n_periods, n_periods)))[1:]
    return np.vstack([from_each_on, np.eye(n_periods)[1:-1]])


def _surest_change(
    value: np.ndarray, variance: np.ndarray, weight: np.ndarray, names: Sequence[str]
) -> _Surest:
    """Set each stretch against the other periods. The arrays are by [series, period]."""
    stretches = _stretches(len(names))

    def pooled(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = weight @ chosen.T
        with np.errstate(invalid="ignore"):
            mean = np.nan_to_num(weight * value) @ chosen.T / total
            return mean, np.nan_to_num(weight**2 * variance) @ chosen.T / total**2

    within, variance_within = pooled(stretches)
    elsewhere, variance_elsewhere = pooled(1 - stretches)
    standard_error = np.sqrt(variance_within + variance_elsewhere).clip(ROUNDING)
    z = np.nan_to_num(np.abs(within - elsewhere) / standard_error)
    best = np.unravel_index(z.argmax(), z.shape)
    first, last = np.flatnonzero(stretches[best[1]])[[0, -1]]
    change = Change(names[first], names[last], float(within[best]), float(elsewhere[best]))
    return _Surest(float(z[best]), int(best[0]), change)
