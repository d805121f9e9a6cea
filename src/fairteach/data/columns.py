"""From features to the student's view of a row.

`Columns` makes them fit for learning: no gaps, few categories and no identifiers. `FeatureEncoder`
then gives standardised numbers, one-hot categories and the group.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import numpy as np
import pandas as pd

from fairteach.data.frames import Kind
from fairteach.data.selection import UNKNOWN
from fairteach.data.spelling import TEXT, as_text, meaning, plain, without_point
from fairteach.data.table import Table, categories, numeric_columns, one_hot
from fairteach.errors import InputError

MAX_CATEGORIES = 40
MIN_ROWS = 5  # of a category, and of each value of a flag for missing
OFF_SCALE = 10  # times beyond the usual sizes of a column's numbers
MIN_FOR_SIZES = 50  # rows
BLOCK_ROWS = 1000  # that are turned from columns into rows at once, within the cache
OTHER = "(other)"
IDENTIFIER_NAME = r"(?i:(^|[\W_])(id|nbr|key))$|[a-z](Id|ID)$"


@dataclass(frozen=True)
class Numbers:
    """How a column of numbers is used."""

    median: float
    """It stands in for a missing value."""
    flag: str | None
    """The name of a further column, which says whether the value was missing."""
    kind: Kind = "number"
    """Dates and durations are numbers of days."""
    span: tuple[float, float] | None = None
    """Round bounds of the training values. A stored model of format 1 has none."""
    sizes: tuple[float, float] | None = None
    """Round bounds of the usual absolute values besides 0. Dates and older models have none."""

    def is_off_scale(self, values: np.ndarray | float) -> np.ndarray | bool:
        """Mark the values of another order of magnitude than the training values.

        0 is one only if the training values were all on one side of it.
        """
        if self.sizes is None or self.span is None:
            return np.zeros(np.shape(values), bool)
        smallest, largest = self.sizes
        sizes = np.abs(values)
        off_scale = (sizes < smallest / OFF_SCALE) | (sizes > largest * OFF_SCALE)
        low, high = self.span
        return off_scale & (values != 0) if low <= 0 <= high else off_scale

    def shown(self, value: float) -> str:
        """Spell one of the column's values for a reader."""
        if self.kind == "date":
            return str(np.datetime64(int(np.floor(value)), "D"))
        return f"{value:g} days" if self.kind == "duration" else f"{value:g}"


@dataclass(frozen=True)
class Columns:
    """Which features are used, and how. The training rows alone decide it."""

    used: dict[str, Numbers | list[str]]
    """A list holds a column's categories. Any other, rare or new, becomes `OTHER`."""
    unused: dict[str, str]
    """Why each of the rest is left out."""
    rare: dict[str, float] = field(default_factory=dict)
    """The share of the training rows' values that are `unfamiliar`, where that is known."""
    lesser: dict[str, list[str]] = field(default_factory=dict)
    """The categories that enough rows have to be named, and that became `OTHER` all the same."""

    @classmethod
    def fit(
        cls,
        features: pd.DataFrame,
        kinds: Mapping[str, Kind] | None = None,
        first: Mapping[str, Numbers | list[str]] | None = None,
    ) -> Self:
        """Decide how each feature is used.

        `kinds` says which numbers stand for dates or durations. The columns in `first` come first,
        and are used as it says.
        """
        used: dict[str, Numbers | list[str]] = dict(first or {})
        unused = {}
        for name in features.columns.drop(list(used)):
            values = features[name]
            use: Numbers | list[str] | str
            if values.dtype == float:
                use = _use_of_numbers(values, features.columns, (kinds or {}).get(name, "number"))
            else:
                use = _use_of_text(values)
            if isinstance(use, str):
                unused[name] = use
            else:
                used[name] = use
        if not used:
            reasons = "; ".join(f"`{name}` is {why}" for name, why in list(unused.items())[:5])
            raise InputError(f"No column is left to learn from: {reasons}.")
        lesser = {
            name: _lesser_categories(features[name], use)
            for name, use in used.items()
            if isinstance(use, list)
        }
        columns = cls(used, unused, lesser=lesser)
        for name in used:
            values = features[name]
            columns.rare[name] = len(columns.unfamiliar(name, values)) / max(int(values.count()), 1)
        return columns

    def unfamiliar(self, name: str, values: pd.Series) -> pd.Series:
        """Select a column's categories that are new or very rare, or its numbers off its scale."""
        use = self.used[name]
        if isinstance(use, Numbers):
            marked = use.is_off_scale(values.to_numpy())
        else:
            marked = is_other(values, self.familiar(name))
        return values.iloc[np.flatnonzero(marked)]

    def familiar(self, name: str) -> list[str]:
        """List the categories of a column of text that enough training rows had to be named."""
        use = self.used[name]
        assert isinstance(use, list)
        return [*use, *self.lesser.get(name, [])]

    def apply(self, features: pd.DataFrame) -> pd.DataFrame:
        """Give the used features, with gaps filled and rare categories taken together."""
        prepared: dict[str, Any] = {}
        for name, use in self.used.items():
            if isinstance(use, Numbers):
                values = features[name].to_numpy(float)
                missing = np.isnan(values)
                prepared[name] = np.where(missing, use.median, values) if missing.any() else values
                if use.flag:
                    prepared[use.flag] = pd.array(["no", "yes"], TEXT).take(missing.astype(int))
            else:
                codes, taken = _categories_of(features[name], use)
                prepared[name] = pd.array(taken, TEXT).take(codes)
        return pd.DataFrame(prepared, features.index, copy=False)

    def describe(self, features: pd.DataFrame) -> dict[str, str]:
        """Say in words how each of the training rows' features is used."""
        descriptions = {}
        for name in features.columns:
            use = self.used.get(name)
            if use is None:
                descriptions[name] = f"Left out: {self.unused[name]}."
            elif isinstance(use, Numbers):
                descriptions[name] = _describe_numbers(features[name], use)
            else:
                descriptions[name] = _describe_categories(features[name], use)
        return descriptions


def category_of(text: str, known: Sequence[str]) -> str:
    """Give the known category that a value spells, or else `OTHER`."""
    text = without_point(text)
    return text if text in known else _by_meaning(tuple(known)).get(meaning(text), OTHER)


def is_other(values: pd.Series, known: list[str]) -> np.ndarray:
    """Mark the values that are there, and spell no known category."""
    codes, taken = _categories_of(values, known)
    return (codes >= 0) & np.array([category == OTHER for category in taken])[codes]


def _categories_of(values: pd.Series, known: list[str]) -> tuple[np.ndarray, list[str]]:
    """Give each row's position in a list of categories. It is -1, the last, for a missing value."""
    text = values.array if values.dtype == TEXT else values.astype(TEXT).array
    codes, distinct = text.factorize()
    categories = tuple(known)
    return codes, [category_of(value, categories) for value in [*distinct.tolist(), UNKNOWN]]


@lru_cache(maxsize=1024)
def _by_meaning(known: tuple[str, ...]) -> dict[str, str]:
    return {meaning(category): category for category in known}


def _use_of_numbers(values: pd.Series, names: pd.Index, kind: Kind) -> Numbers | str:
    """Give how the column is used, or else why it is not."""
    present = np.sort(values.to_numpy())[: values.count()]
    flag = f"{values.name} is missing"
    flagged = min(len(present), len(values) - len(present)) >= MIN_ROWS and flag not in names
    varies = len(present) > 0 and present[0] < present[-1]
    if not varies and not flagged:
        return "constant"
    if kind == "number" and _numbers_the_rows(present, str(values.name)):
        return "an identifier"
    spread = present.std(ddof=1)
    least = _impersonal(present[0], present, spread, np.floor)
    greatest = _impersonal(present[-1], present, spread, np.ceil)
    lower, middle, upper = _quantiles(present, [0.25, 0.5, 0.75])
    median = _impersonal(middle, present, (upper - lower) / 100, np.round)
    sizes = None if kind == "date" else _usual_sizes(present)
    return Numbers(median, flag if flagged else None, kind, (least, greatest), sizes)


def _quantiles(ordered: np.ndarray, shares: list[float]) -> np.ndarray:
    """Interpolate between values that are sorted already."""
    positions = np.multiply(shares, len(ordered) - 1)
    below = ordered[np.floor(positions).astype(int)]
    above = ordered[np.ceil(positions).astype(int)]
    return below + (above - below) * (positions % 1)


def _usual_sizes(values: np.ndarray) -> tuple[float, float] | None:
    """Bound nine in ten of the absolute values besides 0, to one significant digit."""
    sizes = np.sort(np.abs(values[values != 0]))
    if len(sizes) < MIN_FOR_SIZES:
        return None
    smallest, largest = _quantiles(sizes, [0.05, 0.95])
    return float(f"{smallest:.0e}"), float(f"{largest:.0e}")


def _lesser_categories(values: pd.Series, kept: list[str]) -> list[str]:
    counts = as_text(values).value_counts()
    return sorted(set(counts.index[counts >= MIN_ROWS]) - set(kept))


def _impersonal(
    value: float, values: np.ndarray, width: float, to_whole: Callable[[float], float]
) -> float:
    """Round a value that few rows share, to the power of ten below `width`. A model stores it."""
    if (values == value).sum() >= MIN_ROWS or not 0 < width < np.inf:
        return float(value)
    exponent = int(np.floor(np.log10(width)))
    return float(f"{to_whole(value / 10.0**exponent):.0f}e{exponent}")


def _numbers_the_rows(ordered: np.ndarray, name: str) -> bool:
    """Say whether there are many whole numbers, all distinct, and either dense or called an ID."""
    if len(ordered) < 50 or not np.diff(ordered).all() or (ordered != ordered.round()).any():
        return False
    return bool(re.search(IDENTIFIER_NAME, name) or np.ptp(ordered) < 2 * len(ordered))


def _use_of_text(values: pd.Series) -> list[str] | str:
    """Give the categories that are kept, or else why the column is not used."""
    counts = as_text(values).fillna(UNKNOWN).value_counts()
    if len(counts) < 2:
        return "constant"
    counts = counts.sort_index(key=lambda names: names.str.lower())
    kept = counts[counts >= MIN_ROWS].nlargest(MAX_CATEGORIES)
    if kept.drop(UNKNOWN, errors="ignore").sum() <= values.count() / 10:
        return "an identifier or free text, with no value common enough to learn from"
    return sorted(kept.index, key=plain)


def _describe_numbers(values: pd.Series, use: Numbers) -> str:
    words = "Numbers." if use.kind == "number" else "Numbers of days."
    numbers = values.to_numpy()
    if use.kind == "number" and np.array_equal(numbers, numbers.round(), equal_nan=True):
        n_distinct = values.nunique(dropna=False)
        if 2 < n_distinct <= 12:
            words += f" Only {n_distinct} whole ones: if they are codes, use --categorical."
    if values.isna().any():
        words += f" The median, {use.shown(use.median)}, stands in where one is missing."
    return words


def _describe_categories(values: pd.Series, kept: list[str]) -> str:
    words = f"{len(kept)} categories."
    n_rare = values.nunique(dropna=False) - len(kept)
    if n_rare > 0:
        words += f" {n_rare:,} rarer ones are taken together."
    return words


@dataclass(frozen=True)
class FeatureEncoder:
    """The columns of a student's matrix: numbers, then categories, then the groups' flags."""

    mean: dict[str, float]
    scale: dict[str, float]
    categories: dict[str, list[str]]
    groups: list[str]
    sees_group: bool = True

    @classmethod
    def fit(cls, rows: Table, *, sees_group: bool = True) -> Self:
        """Take the means, spreads and categories from these rows, which have no gaps."""
        numbers = {name: rows.features[name].to_numpy() for name in numeric_columns(rows.features)}
        return cls(
            mean={name: float(values.mean()) for name, values in numbers.items()},
            scale={name: float(values.std()) or 1.0 for name, values in numbers.items()},
            categories=categories(rows.features),
            groups=list(rows.groups),
            sees_group=sees_group,
        )

    @property
    def layout(self) -> list[tuple[str, str | None]]:
        """The feature and the category, if any, of each column that comes before the groups'."""
        layout: list[tuple[str, str | None]] = [(name, None) for name in self.mean]
        for name, known in self.categories.items():
            layout += [(name, category) for category in known]
        return layout

    def group_flags(self, group: np.ndarray) -> np.ndarray:
        """Encode groups, by [row, group]. The group -1 is any that is not constrained or known.

        It gets an equal part of each group's flag, so a linear rule scores it between them.
        """
        in_group = group[:, None] == np.arange(len(self.groups))
        return np.where(group[:, None] < 0, 1 / len(self.groups), in_group)

    def matrix(self, features: pd.DataFrame, group: np.ndarray) -> np.ndarray:
        """Encode rows, given their groups' positions."""
        flags = [one_hot(features[name], known) for name, known in self.categories.items()]
        if self.sees_group:
            flags.append(self.group_flags(group))
        numbers = [features[name].to_numpy(float) for name in self.mean]
        n_numbers = len(numbers)
        matrix = np.empty((len(features), n_numbers + sum(part.shape[1] for part in flags)))
        for first in range(0, len(matrix), BLOCK_ROWS):
            block = slice(first, first + BLOCK_ROWS)
            matrix[block] = np.vstack([part[block].T for part in [*numbers, *flags]]).T
        matrix[:, :n_numbers] -= list(self.mean.values())
        matrix[:, :n_numbers] /= [self.scale[name] for name in self.mean]
        return matrix
