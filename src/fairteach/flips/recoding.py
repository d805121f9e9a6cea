"""Columns that move as a category in another form: one-hot columns, and columns of many codes.

One-hot columns spell one category, and so must move as one. Of many codes, such as ZIP codes, each
has too few rows for a regression, but a band of codes with a like mix of groups has enough. So a
row moves between bands as between any categories, and draws a code of its new band.
"""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from fairteach.data.columns import MIN_ROWS
from fairteach.flips.generators import ColumnValues, Floats
from fairteach.flips.regression import LINEAR_SIGNIFICANCE, MAX_FLAGS, Level, level_codes

SEPARATOR = r"[\W_]"
DROPPED = ""
"""The category of a row that has none of the columns set. No column has this name."""
N_BANDS = 6
MAX_SHARE_OF_COMMONEST = 0.8
"""If the `MAX_FLAGS` commonest codes have more of the rows, they can move as they are."""
MIN_SHARE_OF_SHARED = 0.1  # of the rows, that have a code which `MIN_ROWS` rows share
N_RANGES = 16  # of whole numbers, within which an amount's mix of groups hardly changes


@dataclass(frozen=True)
class OneHot:
    """Columns of which no row has more than one set."""

    values: dict[str, tuple[float, float] | tuple[str, str]]
    """Each column's value where it is not set, and where it is."""

    @classmethod
    def of(cls, names: list[str], columns: ColumnValues) -> Self:
        """Take the greater value of each column to mean that it is set, as 1 and `yes` do."""
        return cls({name: tuple(np.unique(columns[name]).tolist()) for name in sorted(names)})

    def category(self, columns: ColumnValues) -> np.ndarray:
        """Name the column that each row has set. A row that spells no category has None."""
        is_unset = np.array([columns[name] == unset for name, (unset, _) in self.values.items()])
        is_set = np.array([columns[name] == value for name, (_, value) in self.values.items()])
        names = np.array([DROPPED, *self.values], object)
        category = names[np.where(is_set.any(axis=0), is_set.argmax(axis=0) + 1, 0)]
        is_valid = (is_set | is_unset).all(axis=0) & (is_set.sum(axis=0) <= 1)
        category[~is_valid] = None
        return category

    def spell(self, category: np.ndarray, real: ColumnValues) -> ColumnValues:
        """Give the columns for these categories. A row with None keeps its `real` values."""
        columns = {}
        for name, (unset, value) in self.values.items():
            spelt = np.where(category == name, value, unset).astype(real[name].dtype)
            columns[name] = np.where(pd.isna(category), real[name], spelt)
        return columns


def find_one_hots(columns: ColumnValues) -> dict[str, OneHot]:
    """Find the one-hot categories among a table's columns, with or without a dropped level.

    Columns whose names start alike are tried first, and the others in the table's order.
    """
    is_set = {name: values == values.max() for name, values in columns.items() if _has_two(values)}
    by_name = _by_prefix(is_set)
    named = {name for names in by_name.values() for name in names}
    for names in _by_position({name: is_set[name] for name in is_set if name not in named}):
        by_name[" / ".join(sorted(names))] = names
    return {
        title: OneHot.of(names, columns) for title, names in by_name.items() if title not in columns
    }


def _has_two(values: np.ndarray) -> bool:
    return len(pd.unique(values)) == 2 and not pd.isna(values).any()


def _by_prefix(is_set: dict[str, np.ndarray]) -> dict[str, list[str]]:
    """Group the columns by the shortest prefix, such as `job_`, under which they never overlap."""
    prefixes = {name[: cut.end()] for name in is_set for cut in re.finditer(SEPARATOR, name)}
    free = set(is_set)
    by_title = {}
    for prefix in sorted(prefixes, key=lambda prefix: (len(prefix), prefix)):
        names = [name for name in free if name.startswith(prefix)]
        if len(names) > 1 and np.sum([is_set[name] for name in names], axis=0).max() == 1:
            by_title[f"{prefix}*"] = names
            free -= set(names)
    return by_title


def _by_position(is_set: dict[str, np.ndarray]) -> list[list[str]]:
    """Add each column to the latest category that it does not overlap, or start another.

    Rare flags may never meet by chance, so a category needs more evidence than that.
    """
    categories: list[list[str]] = []
    taken: list[np.ndarray] = []
    for name, rows in is_set.items():
        for place in reversed(range(len(categories))):
            if not (taken[place] & rows).any():
                categories[place].append(name)
                taken[place] = taken[place] | rows
                break
        else:
            categories.append([name])
            taken.append(rows)

    def overlaps_by_chance(names: list[str]) -> float:
        shares = np.array([is_set[name].mean() for name in names])
        return len(is_set[names[0]]) * (shares.sum() ** 2 - shares @ shares) / 2

    return [names for names in categories if overlaps_by_chance(names) >= MIN_ROWS]


@dataclass(frozen=True)
class Bands:
    """The codes that several rows share, each in one band.

    Attributes
    ----------
    codes : list
        None stands for a missing value.
    band, count : list of int
        Each code's band, and how many rows have it.
    shares : numpy.ndarray of shape (n_groups, n_bands)
        The share of each group's rows in each band.
    """

    codes: list[Level]
    band: list[int]
    count: list[int]
    shares: Floats

    @classmethod
    def fit(cls, values: np.ndarray, group: np.ndarray) -> Self | None:
        """Sort the codes into bands, or give None unless they are many and tell the group."""
        if not may_be_codes(values):
            return None
        positions, codes = pd.factorize(values, sort=True, use_na_sentinel=False)
        counts = np.zeros((len(codes), group.max() + 1), int)
        np.add.at(counts, (positions, group), 1)
        is_shared = counts.sum(axis=1) >= MIN_ROWS
        counts = counts[is_shared]
        if not _tell_group(counts, are_numbers=values.dtype == float):
            return None

        band = _cluster(counts)
        by_band = pd.DataFrame(counts).groupby(band).sum().to_numpy().T + 0.5
        return cls(
            codes=[None if pd.isna(code) else code for code in codes[is_shared].tolist()],
            band=band.tolist(),
            count=counts.sum(axis=1).tolist(),
            shares=by_band / by_band.sum(axis=1, keepdims=True),
        )

    def category(self, values: np.ndarray, group: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Name each row's band. A rare or new code draws one, as is usual in the row's group."""
        drawn = (uniforms[:, None] > self.shares.cumsum(axis=1)[group, :-1]).sum(axis=1)
        positions = level_codes(values, self.codes)
        band = np.where(positions < 0, drawn, np.array(self.band)[positions])
        return band.astype(str).astype(object)

    def draw(self, category: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Draw a code of each row's band, as often as rows have it."""
        band = category.astype(int)
        order = np.argsort(self.band, kind="stable")
        rows_up_to_code = np.array(self.count)[order].cumsum()
        sizes = np.bincount(self.band, self.count)
        row = sizes.cumsum()[band] - uniforms * sizes[band]
        return np.array(self.codes, object)[order[np.searchsorted(rows_up_to_code, row)]]


def may_be_codes(values: np.ndarray) -> bool:
    """Say whether text or whole numbers have many values, and enough rows share theirs."""
    if values.dtype == float and (values[~np.isnan(values)] % 1).any():
        return False
    counts = pd.Series(values).value_counts()
    shared = counts[counts >= MIN_ROWS]
    are_many = counts.iloc[:MAX_FLAGS].sum() < MAX_SHARE_OF_COMMONEST * counts.sum()
    return (
        are_many and len(shared) > MAX_FLAGS and shared.sum() > MIN_SHARE_OF_SHARED * counts.sum()
    )


def _tell_group(counts: np.ndarray, *, are_numbers: bool) -> bool:
    """Test whether the mix of groups differs between codes, from the counts by [code, group].

    It does between amounts too, but smoothly. Numbers count as codes only if much of the
    difference is between neighbours.
    """
    statistic, freedom = _pearson(counts)
    if not chdtrc(freedom, statistic) < LINEAR_SIGNIFICANCE:
        return False
    if not are_numbers:
        return True
    ranges = np.array_split(counts, min(N_RANGES, len(counts) // 2))
    rough, rough_freedom = np.sum([_pearson(part) for part in ranges], axis=0)
    is_rough = chdtrc(rough_freedom, rough) < 1e-6
    return bool(is_rough and rough - rough_freedom > (statistic - freedom) / 3)


def _pearson(counts: np.ndarray) -> tuple[float, int]:
    """Give the chi-square statistic of independence, and its degrees of freedom."""
    counts = counts[:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    n_codes, n_groups = counts.shape
    return float(((counts - expected) ** 2 / expected).sum()), (n_codes - 1) * (n_groups - 1)


def _cluster(counts: np.ndarray) -> np.ndarray:
    """Cluster the codes by their mix of groups, which is shrunk to the overall mix if it is noisy.

    The strength of that prior comes from how much more the mixes vary than chance explains.
    """
    from sklearn.cluster import KMeans  # takes a second, and a saved generator does without

    sizes = counts.sum(axis=1, keepdims=True)
    overall = (counts.sum(axis=0) + 0.5) / counts.sum()
    statistic, freedom = _pearson(counts)
    prior_rows = max((sizes.mean() - 1) / (statistic / freedom - 1) - 1, 0)
    mixes = (counts + prior_rows * overall) / (sizes + prior_rows)
    n_bands = min(max(N_BANDS, counts.shape[1]), MAX_FLAGS, len(np.unique(mixes, axis=0)))
    clusters = KMeans(n_bands, n_init=3, random_state=0)
    band = clusters.fit_predict(mixes / np.sqrt(overall), sample_weight=sizes.ravel())
    return pd.factorize(band)[0]
