"""Rows with a label and a group: what every stage works on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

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
    return pd.Index(known).get_indexer(pd.Index(column))[:, None] == np.arange(len(known))
