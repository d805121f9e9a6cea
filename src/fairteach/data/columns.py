"""The student's view of a row: standardised numbers, one-hot categories, and the group.

Real columns made fit for learning: no gaps, few categories, and no identifiers.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fairteach.data.frames import TRUTHS, Kind
from fairteach.data.groups import UNKNOWN
from fairteach.data.selection import as_text
from fairteach.data.spelling import plain
from fairteach.data.table import Table, categories, numeric_columns, one_hot
from fairteach.errors import InputError

MAX_CATEGORIES, MIN_ROWS = 40, 5
OTHER = "(other)"


@dataclass(frozen=True)
class Numbers:
    median: float
    """It stands in for a missing value."""
    flag: str | None
    """The name of a further column, which says whether the value was missing."""
    kind: Kind = "number"
    """Dates and durations are numbers of days."""
    span: tuple[float, float] | None = None
    """The least and the greatest training value. A stored model of format 1 has none."""

    def shown(self, value: float) -> str:
        if self.kind == "date":
            return str(np.datetime64(int(np.floor(value)), "D"))
        return f"{value:g} days" if self.kind == "duration" else f"{value:g}"


@dataclass(frozen=True)
class Columns:
    """Fitted on training rows alone."""

    used: dict[str, Numbers | list[str]]
    """A list holds a column's categories. Any other, rare or new, becomes `OTHER`."""
    unused: dict[str, str]
    """Why each of the rest is left out."""

    @classmethod
    def fit(
        cls,
        features: pd.DataFrame,
        kinds: Mapping[str, Kind] | None = None,
        first: Mapping[str, Numbers] | None = None,
    ) -> Self:
        """`kinds` says which numbers stand for dates or durations. `first` is taken as it is."""
        found: dict[str, Numbers | list[str] | str] = dict(first or {})
        found |= {
            name: _numbers(features[name], features.columns, (kinds or {}).get(name, "number"))
            if features[name].dtype == float
            else _categories(features[name])
            for name in features
            if name not in found
        }
        unused = {name: why for name, why in found.items() if isinstance(why, str)}
        if len(unused) == len(found):
            reasons = "; ".join(f"`{name}` is {why}" for name, why in list(unused.items())[:5])
            raise InputError(f"No column is left to learn from: {reasons}.")
        return cls({name: how for name, how in found.items() if not isinstance(how, str)}, unused)

    def apply(self, features: pd.DataFrame) -> pd.DataFrame:
        prepared = {}
        for name, how in self.used.items():
            if isinstance(how, Numbers):
                prepared[name] = features[name].fillna(how.median)
                if how.flag:
                    prepared[how.flag] = features[name].isna().map({True: "yes", False: "no"})
            else:
                known = {meaning(category): category for category in how} | {c: c for c in how}
                codes, values = pd.factorize(as_text(features[name]).fillna(UNKNOWN))
                taken = pd.Index([known.get(v) or known.get(meaning(v), OTHER) for v in values])
                prepared[name] = pd.Series(taken[codes], features.index)
        return pd.DataFrame(prepared)

    def describe(self, features: pd.DataFrame) -> dict[str, str]:
        """How each column is taken, in words."""
        said = {}
        for name, values in features.items():
            how, distinct = self.used.get(str(name)), values.nunique(dropna=False)
            if how is None:
                words = f"Left out: {self.unused[str(name)]}."
            elif isinstance(how, Numbers):
                words = "Numbers." if how.kind == "number" else "Numbers of days."
                if how.kind == "number" and 2 < distinct <= 12 and (values.dropna() % 1 == 0).all():
                    words += f" Only {distinct} whole ones: if they are codes, use --categorical."
                if values.isna().any():
                    words += (
                        f" The median, {how.shown(how.median)}, stands in where one is missing."
                    )
            else:
                words = f"{len(how)} categories."
                if distinct > len(how):
                    words += f" {distinct - len(how):,} rarer ones are taken together."
            said[str(name)] = words
        return said


def meaning(text: str) -> str:
    """What spellings of one category share. Case and spaces do not count, and true is 1."""
    return TRUTHS.get(word := plain(text), word)


def _numbers(values: pd.Series, names: pd.Index, kind: Kind) -> Numbers | str:
    present, flag = values.dropna(), f"{values.name} is missing"
    flagged = min(len(present), values.isna().sum()) >= MIN_ROWS and flag not in names
    if present.nunique() < 2 and not flagged:
        return "constant"
    whole = kind == "number" and (present % 1 == 0).all()
    if whole and len(present) >= 50 and _numbers_the_rows(present):
        return "an identifier"
    span = float(present.min()), float(present.max())
    return Numbers(float(present.median()), flag if flagged else None, kind, span)


def _numbers_the_rows(values: pd.Series) -> bool:
    """Distinct whole numbers that are dense, or are called an ID."""
    if re.search(r"(?i:(^|[\W_])(id|nbr|key))$|[a-z](Id|ID)$", str(values.name)):
        return values.is_unique
    return values.is_unique and np.ptp(values) < 2 * len(values)


def _categories(values: pd.Series) -> list[str] | str:
    counts = as_text(values).fillna(UNKNOWN).value_counts()
    if len(counts) < 2:
        return "constant"
    counts = counts.sort_index(key=lambda names: names.str.lower())
    kept = counts[counts >= MIN_ROWS].nlargest(MAX_CATEGORIES)
    if kept.drop(UNKNOWN, errors="ignore").sum() <= values.count() / 10:
        return "an identifier or free text, with no value common enough to learn from"
    return sorted(kept.index, key=plain)


@dataclass(frozen=True)
class FeatureEncoder:
    mean: dict[str, float]
    scale: dict[str, float]
    categories: dict[str, list[str]]
    groups: list[str]
    sees_group: bool = True

    @classmethod
    def fit(cls, rows: Table, *, sees_group: bool = True) -> Self:
        numbers = {name: rows.features[name].to_numpy() for name in numeric_columns(rows.features)}
        return cls(
            mean={name: float(values.mean()) for name, values in numbers.items()},
            scale={name: float(values.std()) or 1.0 for name, values in numbers.items()},
            categories=categories(rows.features),
            groups=list(rows.groups),
            sees_group=sees_group,
        )

    def matrix(self, features: pd.DataFrame, group: np.ndarray) -> np.ndarray:
        """The group -1 is one that is not constrained. It sets no flag."""
        numbers = [(features[name] - mean) / self.scale[name] for name, mean in self.mean.items()]
        flags = [one_hot(features[name], known) for name, known in self.categories.items()]
        if self.sees_group:
            flags.append(group[:, None] == np.arange(len(self.groups)))
        return np.column_stack([*numbers, *flags]).astype(float, copy=False)
