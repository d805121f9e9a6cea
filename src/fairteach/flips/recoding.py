"""Columns that move as a category in another form: one-hot columns, and columns of many codes.

One-hot columns spell one category, and so must move as one. Of many codes, such as ZIP codes, each
has too few rows for a regression, but a band of codes with a like mix of groups has enough. So a
row moves between bands as between any categories, and draws a code of its new band.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from fairteach.data.columns import MIN_ROWS
from fairteach.flips.generators import ColumnValues, Floats, RowNoise
from fairteach.flips.regression import LINEAR_SIGNIFICANCE, MAX_FLAGS, Level, as_levels, level_codes

SEPARATOR = r"[\W_]"
DROPPED = ""
"""The category of a row that has none of the columns set. No column has this name."""
STRAY_SHARE = 0.02  # of the overlaps that chance gives, or of the codes, that may be faults
N_BANDS = 6
MAX_SHARE_OF_COMMONEST = 0.9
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
        return cls({name: _two_values(columns[name]) for name in sorted(names)})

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
    pairs = {name: _two_values(values) for name, values in columns.items() if _is_flag(values)}
    is_set = {name: columns[name] == value for name, (_, value) in pairs.items()}
    by_name = _by_prefix(is_set)
    named = {name for names in by_name.values() for name in names}
    for names in _by_position({name: is_set[name] for name in is_set if name not in named}):
        by_name[" / ".join(sorted(names))] = names
    return {
        title: OneHot.of(names, columns) for title, names in by_name.items() if title not in columns
    }


def _is_flag(values: np.ndarray) -> bool:
    """Say whether a column has two values, neither of which could be a few people's own."""
    counts = pd.Series(values).value_counts()
    return len(counts) == 2 and (counts.min() >= MIN_ROWS or set(counts.index) == {0, 1})


def _two_values(values: np.ndarray) -> Any:
    return tuple(np.unique(values[~pd.isna(values)]).tolist())


def _overlaps_by_chance(flags: list[np.ndarray]) -> float:
    """Give the number of times that two of these flags would meet, were they independent."""
    shares = np.mean(flags, axis=1)
    return len(flags[0]) * (shares.sum() ** 2 - shares @ shares) / 2


def _are_exclusive(flags: list[np.ndarray]) -> bool:
    return (np.sum(flags, axis=0) > 1).sum() <= STRAY_SHARE * _overlaps_by_chance(flags)


def _by_prefix(is_set: dict[str, np.ndarray]) -> dict[str, list[str]]:
    """Group the columns by the shortest prefix, such as `job_`, under which they never overlap."""
    prefixes = {name[: cut.end()] for name in is_set for cut in re.finditer(SEPARATOR, name)}
    free = set(is_set)
    by_title = {}
    for prefix in sorted(prefixes, key=lambda prefix: (len(prefix), prefix)):
        names = [name for name in free if name.startswith(prefix)]
        if len(names) > 1 and _are_exclusive([is_set[name] for name in names]):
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
            if _are_exclusive([taken[place], rows]):
                categories[place].append(name)
                taken[place] = taken[place] | rows
                break
        else:
            categories.append([name])
            taken.append(rows)
    return [
        names
        for names in categories
        if _overlaps_by_chance([is_set[name] for name in names]) >= MIN_ROWS
    ]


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
    followers : dict of str to list
        The columns that the code decides, as a ZIP code does the county, with each code's value.
    """

    codes: list[Level]
    band: list[int]
    count: list[int]
    shares: Floats
    followers: dict[str, list[Level]] = field(default_factory=dict)

    @classmethod
    def fit(cls, values: np.ndarray, group: np.ndarray) -> Self | None:
        """Sort the codes into bands, or give None unless they are many and tell the group."""
        are_many = may_be_codes(values)
        if not are_many and not _may_be_few_codes(values):
            return None
        positions, codes = pd.factorize(values, sort=True, use_na_sentinel=False)
        counts = np.zeros((len(codes), group.max() + 1), int)
        np.add.at(counts, (positions, group), 1)
        is_shared = counts.sum(axis=1) >= MIN_ROWS
        counts = counts[is_shared]
        if not _tell_group(counts):
            return None
        if values.dtype == float:
            signs = [_are_rough(counts), _are_scattered(codes[is_shared])]
            if not (any(signs) if are_many else all(signs)):
                return None

        band = _cluster(counts)
        by_band = pd.DataFrame(counts).groupby(band).sum().to_numpy().T + 0.5
        return cls(
            codes=as_levels(codes[is_shared]),
            band=band.tolist(),
            count=counts.sum(axis=1).tolist(),
            shares=by_band / by_band.sum(axis=1, keepdims=True),
        )

    def with_followers(self, values: np.ndarray, others: ColumnValues) -> Self:
        """Add those of the other columns that have one value for nearly every code."""
        positions = level_codes(values, self.codes)
        by_code = pd.DataFrame(others)[positions >= 0].groupby(positions[positions >= 0])
        is_mixed = by_code.nunique(dropna=False) > 1
        followers = {}
        for name in is_mixed.columns[is_mixed.mean() <= STRAY_SHARE]:
            usual = by_code[name].agg(lambda cells: cells.mode(dropna=False).iloc[0])
            # Within a mixed code, a value that no other code has could be one person's.
            is_known = usual.isin(usual[~is_mixed[name]])
            if usual.nunique(dropna=False) > 1 and is_known.all():
                followers[name] = as_levels(usual.to_numpy())
        return replace(self, followers=followers)

    def category(self, values: np.ndarray, group: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Name each row's band. A rare or new code draws one, as is usual in the row's group."""
        drawn = (uniforms[:, None] > self.shares.cumsum(axis=1)[group, :-1]).sum(axis=1)
        positions = level_codes(values, self.codes)
        band = np.where(positions < 0, drawn, np.array(self.band)[positions])
        return band.astype(str).astype(object)

    def draw(self, category: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Draw a code of each row's band, as often as rows have it, and give its position."""
        band = category.astype(int)
        order = np.argsort(self.band, kind="stable")
        rows_up_to_code = np.array(self.count)[order].cumsum()
        sizes = np.bincount(self.band, self.count)
        row = sizes.cumsum()[band] - uniforms * sizes[band]
        return order[np.searchsorted(rows_up_to_code, row)]


def may_be_codes(values: np.ndarray) -> bool:
    """Say whether text or whole numbers have many values, and enough rows share theirs."""
    if _has_fractions(values):
        return False
    counts = pd.Series(values).value_counts()
    shared = counts[counts >= MIN_ROWS]
    are_many = counts.iloc[:MAX_FLAGS].sum() < MAX_SHARE_OF_COMMONEST * counts.sum()
    return (
        are_many and len(shared) > MAX_FLAGS and shared.sum() > MIN_SHARE_OF_SHARED * counts.sum()
    )


def _may_be_few_codes(values: np.ndarray) -> bool:
    """Say whether whole numbers take a few values, of which none is a spike such as zero."""
    if values.dtype != float or _has_fractions(values):
        return False
    counts = pd.Series(values).value_counts()
    shared = counts[counts >= MIN_ROWS]
    return len(shared) > N_BANDS and shared.sum() > max(0.9 * counts.sum(), 2 * shared.max())


def _has_fractions(values: np.ndarray) -> bool:
    return values.dtype == float and bool((values[~np.isnan(values)] % 1).any())


def _tell_group(counts: np.ndarray) -> bool:
    """Test whether the mix of groups differs between codes, from the counts by [code, group]."""
    statistic, freedom = _pearson(counts)
    return bool(chdtrc(freedom, statistic) < LINEAR_SIGNIFICANCE)


def _are_rough(counts: np.ndarray) -> bool:
    """Say whether much of that difference is between neighbours. Among amounts, it is smooth."""
    statistic, freedom = _pearson(counts)
    ranges = np.array_split(counts, min(N_RANGES, len(counts) // 2))
    rough, rough_freedom = np.sum([_pearson(part) for part in ranges], axis=0)
    is_significant = chdtrc(rough_freedom, rough) < 1e-6
    return bool(is_significant and rough - rough_freedom > (statistic - freedom) / 3)


def _are_scattered(shared: np.ndarray) -> bool:
    """Say whether the numbers that rows share have wide, uneven gaps, and are no round amounts."""
    shared = shared[~np.isnan(shared)]
    lower, median, upper = np.quantile(np.diff(shared), [0.25, 0.5, 0.75])
    return bool(median > 10 and upper > 2 * lower and (shared % 5 == 0).mean() < 0.5)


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


@dataclass(frozen=True)
class Recoding:
    """The way from a table's columns to those that a generator moves, and back."""

    one_hots: dict[str, OneHot] = field(default_factory=dict)
    bands: dict[str, Bands] = field(default_factory=dict)

    @classmethod
    def fit(cls, real: ColumnValues, group: np.ndarray, fixed: Collection[str]) -> Self:
        """Find the one-hot categories and the codes. No fixed column is joined to a free one."""
        one_hots = find_one_hots({name: real[name] for name in real if name not in fixed})
        of_fixed = find_one_hots({name: real[name] for name in real if name in fixed})
        one_hots |= {f"{title} (fixed)": each for title, each in of_fixed.items()}
        recoding = cls(one_hots)
        values = recoding._with_categories(real)
        fixed = recoding.titles(fixed)

        def finest_first(name: str) -> tuple[int, bool, str]:
            return -len(pd.unique(values[name])), values[name].dtype == float, name

        for name in sorted(values, key=finest_first):
            bands = Bands.fit(values[name], group) if name in values else None
            if bands:
                codes = values.pop(name)
                free = {other: values[other] for other in sorted(values) if other not in fixed}
                recoding.bands[name] = bands.with_followers(codes, free) if free else bands
                for follower in recoding.bands[name].followers:
                    del values[follower]
        return recoding

    def titles(self, names: Iterable[str]) -> list[str]:
        """Name the generator's columns that hold these columns of the table."""
        titles = [*self.one_hots, *self.bands]
        holders = {part: title for title in titles for part in self.parts(title)}
        return list(dict.fromkeys(holders.get(name, name) for name in names))

    def parts(self, *titles: str) -> list[str]:
        """Name the table's columns behind some of the generator's."""
        parts: list[str] = []
        for title in titles:
            for name in [title, *(self.bands[title].followers if title in self.bands else [])]:
                parts += self.one_hots[name].values if name in self.one_hots else [name]
        return parts

    def levels(self) -> dict[str, Iterable[Level]]:
        """Give the known values of each of the table's columns that is recoded."""
        levels: dict[str, Iterable[Level]] = {}
        for name, bands in self.bands.items():
            levels |= {name: bands.codes, **bands.followers}
        for one_hot in self.one_hots.values():
            levels |= one_hot.values
        return levels

    def encode(self, real: ColumnValues, group: np.ndarray, noise: RowNoise) -> ColumnValues:
        """Replace one-hot columns by their category, and codes and their followers by the band."""
        values = self._with_categories(real)
        for name, bands in self.bands.items():
            values[name] = bands.category(values[name], group, noise.uniforms(f"band of {name}")[0])
            for follower in bands.followers:
                del values[follower]
        return values

    def decode(
        self, moved: ColumnValues, encoded: ColumnValues, real: ColumnValues, noise: RowNoise
    ) -> ColumnValues:
        """Give the table's columns for moved ones. A row keeps its code if it keeps its band."""
        categories = self._with_categories(real)
        columns = dict(moved)
        for name in moved.keys() & self.bands:
            bands = self.bands[name]
            stays = moved[name] == encoded[name]
            drawn = bands.draw(moved[name], noise.uniforms(f"code of {name}")[0])
            for part, by_code in {name: bands.codes, **bands.followers}.items():
                new = np.array(by_code, categories[part].dtype)[drawn]
                columns[part] = np.where(stays, categories[part], new)
        for title in columns.keys() & self.one_hots:
            columns |= self.one_hots[title].spell(columns.pop(title), real)
        return columns

    def _with_categories(self, real: ColumnValues) -> ColumnValues:
        values = dict(real)
        for title, one_hot in self.one_hots.items():
            values[title] = one_hot.category({name: values.pop(name) for name in one_hot.values})
        return values
