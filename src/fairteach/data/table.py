"""Rows with a label and a group, which every stage works on, and their split into parts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fairteach.data.settings import SplitSettings
from fairteach.errors import InputError

FEATURE = "x:"  # stored features get a prefix, so that one may be called "label" or "group"


@dataclass(frozen=True)
class Table:
    """Features, with a label and a group for each row."""

    features: pd.DataFrame
    """Numbers and text, without the group. The index is the row's position in the source."""
    label: np.ndarray
    """0 or 1."""
    group: np.ndarray
    """Positions in `groups`."""
    groups: tuple[str, ...]

    @classmethod
    def of(cls, features: pd.DataFrame, label: pd.Series, group: pd.Series) -> Self:
        """Number the groups in the order of their names."""
        groups = sorted(group.unique(), key=str.casefold)
        codes = pd.Index(groups).get_indexer(pd.Index(group))
        return cls(features, label.to_numpy(np.int64), codes, tuple(groups))

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: np.ndarray) -> Self:
        """Select rows by a mask, or by their positions."""
        return type(self)(self.features.iloc[rows], self.label[rows], self.group[rows], self.groups)

    @property
    def n_groups(self) -> int:
        """The number of groups, whether or not these rows have all."""
        return len(self.groups)

    @property
    def cell_sizes(self) -> np.ndarray:
        """The number of rows by [group, label]."""
        return cell_sizes(self.label, self.group, self.n_groups)

    @property
    def group_names(self) -> np.ndarray:
        """The name of each row's group."""
        return np.asarray(self.groups)[self.group]

    def write(self, path: Path) -> None:
        """Write the rows as Parquet."""
        group = pd.Categorical.from_codes(self.group, pd.Index(self.groups))
        self.features.add_prefix(FEATURE).assign(label=self.label, group=group).to_parquet(path)

    @classmethod
    def read(cls, *paths: Path) -> Self:
        """Read the rows of one table, or of several parts of it."""
        frame = pd.concat([pd.read_parquet(path) for path in paths])
        label = frame.pop("label")
        group = frame.pop("group").cat
        return cls(
            frame.rename(columns=lambda name: name.removeprefix(FEATURE)),
            label.to_numpy(np.int64),
            group.codes.to_numpy(np.int64),
            tuple(group.categories),
        )


def cell_sizes(label: np.ndarray, group: np.ndarray, n_groups: int) -> np.ndarray:
    """Count the rows by [group, label]."""
    return np.bincount(group * 2 + label, minlength=n_groups * 2).reshape(-1, 2)


def numeric_columns(features: pd.DataFrame) -> list[str]:
    """Name the columns that hold numbers."""
    return list(features.select_dtypes("number").columns)


def categories(features: pd.DataFrame) -> dict[str, list[str]]:
    """List the sorted values of each column that is not numeric."""
    text = features.select_dtypes(exclude="number")
    return {name: sorted(text[name].unique(), key=str.casefold) for name in text.columns}


def one_hot(column: pd.Series, known: list[str]) -> np.ndarray:
    """Give one column for each known value. An unknown value is all zeros."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    positions = pd.Index(known).get_indexer(pd.Index(distinct))
    return positions[codes][:, None] == np.arange(len(known))


def assign_parts(n_rows: int, settings: SplitSettings, seed: int) -> np.ndarray:
    """Draw each row's part: "train", "validation" or "test".

    The validation rows are a share of those that the test rows leave. The draw sees no row's
    content, so test rows cannot influence it.
    """
    n_test = round(n_rows * settings.test)
    n_validation = round((n_rows - n_test) * settings.validation)
    n_train = n_rows - n_test - n_validation
    parts = np.repeat(["test", "validation", "train"], [n_test, n_validation, n_train])
    return np.random.default_rng(seed).permutation(parts)


def assign_units(unit: pd.Series, settings: SplitSettings, seed: int) -> np.ndarray:
    """Draw each row's part so that the rows of one unit, such as a person, stay together."""
    codes, units = pd.factorize(unit)
    return assign_parts(len(units), settings, seed)[codes]


def require_every_cell(rows: Table, part: str) -> None:
    """Refuse rows on which some group's true or false positive rate is undefined.

    The test part need only have every group. An empty cell there leaves a gap undefined, and the
    tables say so.
    """
    for group, counts_by_label in zip(rows.groups, rows.cell_sizes, strict=True):
        if part == "test" and not counts_by_label.any():
            raise InputError(
                f"No test row is in group `{group}`. Add some, or leave the group out."
            )
        if part != "test" and not counts_by_label.all():
            raise InputError(
                f"No {part} row of group `{group}` has label {counts_by_label.argmin()}, so the "
                "gap is undefined. Add rows, merge the group into another, or raise `min_group`."
            )
