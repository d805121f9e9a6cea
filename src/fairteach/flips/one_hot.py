"""Two-valued columns that together spell one category, and so must move as one."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fairteach.data.columns import MIN_ROWS
from fairteach.flips.generators import ColumnValues

SEPARATOR = r"[\W_]"
DROPPED = ""
"""The category of a row that has none of the columns set. No column has this name."""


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
