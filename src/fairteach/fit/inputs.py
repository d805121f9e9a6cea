"""A model's inputs: how a user's rows become its features and groups, and which are refused.

An image or a text is a kind of column. A frozen embedder turns it into numbers here, so that
nothing further on asks what it was given.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from fairteach.data.column_types import MAX_UNREADABLE
from fairteach.data.columns import OTHER, is_other
from fairteach.data.images import holds_images
from fairteach.data.reading import NewRows, Reading, path_of
from fairteach.data.selection import groups_of, joint_names
from fairteach.data.settings import Dialect
from fairteach.data.typer import RawTable
from fairteach.embeddings.embedder import EmbeddedColumn
from fairteach.errors import InputError

MAX_LOST = 0.3  # the share of a column's values that new rows may lose
MOSTLY_MISSING = 0.75  # in training. Such a column may be blank in any batch.
MIN_REFUSED = 25  # cells of a column. Fewer are odd rows, or a small batch.
MAX_CLAUSES = 6
REMEDIES = {
    "missing": "Fill in what is missing.",
    "unknown": "Check the file's --encoding, and that codes such as 01 are spelt as in training.",
    "off its scale": "Check the column's unit, and its marks for decimals and thousands.",
    "unreadable": "Write dates as 2024-12-31, and check --decimal and --na.",
}


@dataclass(frozen=True)
class Inputs:
    """All that a model must know to read new rows as its training rows were read."""

    reading: Reading = field(default_factory=Reading)
    groups: list[str] = field(default_factory=list)
    """The columns or comparisons that give a row's group."""
    compared: dict[str, list[str]] = field(default_factory=dict)
    """The known values of a column that a comparison such as `sex=female` makes groups of."""
    embedded: dict[str, EmbeddedColumn] = field(default_factory=dict)
    """The columns of images or texts."""

    def column_of(self, feature: str) -> str:
        """Name the user's column that a feature comes from."""
        stem = feature.rpartition("[")[0]
        return stem if stem in self.embedded else feature

    def open(self, rows: Any, dialect: Dialect, features: Iterable[str]) -> NewRows:
        """Open a frame, a file or a folder of images, which must give these features."""
        path = path_of(rows)
        takes_images = any(each.content == "image" for each in self.embedded.values())
        if path is None or path.exists():
            are_images = path is not None and holds_images(path)
            if are_images and not takes_images:
                raise InputError("The model learnt from a table, and takes no images.")
            if takes_images and not are_images:
                what = path.name if path else "a table"
                raise InputError(
                    f"The model takes an image, or a folder or zip file, and not {what}."
                )
        return self.reading.read(rows, dialect, needed=set(map(self.column_of, features)))

    def features(self, raw: RawTable, names: Iterable[str]) -> pd.DataFrame:
        """Read these features. An embedded column gives all of its own."""
        columns = dict.fromkeys(map(self.column_of, names))
        parts = [raw.features(name for name in columns if name not in self.embedded)]
        for name, embedded in self.embedded.items():
            if name in columns:
                parts.append(embedded.features(raw, name))
        return pd.concat(parts, axis=1)

    def group(self, raw: RawTable) -> pd.Series:
        """Name each row's group. Under `sex=female`, a new value in `sex` is no group either."""
        group = joint_names(groups_of(raw, self.groups, new_rows=True))
        for name, known in self.compared.items():
            group = group.mask(is_other(raw.text(name), known), OTHER)
        return group


@dataclass(frozen=True)
class OddCells:
    """The cells of one column of new rows that the model has no value for, for one reason."""

    column: str
    fault: Literal["missing", "unknown", "off its scale", "unreadable"]
    cells: pd.Series
    """As they are written, by their row's position."""
    n_rows: int
    """Of which they are a share: all rows if they are missing, and else those with a value."""
    usual: float | None
    """That share in training. None if the model is from a release that did not store it."""

    @property
    def is_large(self) -> bool:
        """Whether their share has grown by much, and by more than chance."""
        if self.usual is None or (self.fault == "missing" and self.usual >= MOSTLY_MISSING):
            return False
        # The more gaps training had, the more they tell, and the more they differ between batches.
        may_be_lost = min(MAX_LOST + 2 * self.usual, 0.95)
        growth = {
            "missing": (1 - self.usual) * may_be_lost,
            "off its scale": MAX_LOST,
            "unknown": MAX_LOST,  # in full, as training rows flatter the categories kept from them
            "unreadable": MAX_UNREADABLE,
        }
        by_chance = 4 * np.sqrt(self.usual * (1 - self.usual) / self.n_rows)
        return len(self.cells) / self.n_rows > self.usual + max(growth[self.fault], by_chance)

    def __str__(self) -> str:
        row = self.cells.index[0] + 1
        example = f"data row {row}"
        if self.fault != "missing":
            example += f" has `{self.cells.iloc[0][:60]}`"
        count = f"{len(self.cells):,} of {self.n_rows:,} rows"
        return f"`{self.column}` is {self.fault} in {count} ({example})"


def require_like_training(odd: Iterable[OddCells]) -> None:
    """Refuse new rows in which a column has largely become something else."""
    large = [each for each in odd if each.is_large and len(each.cells) >= MIN_REFUSED]
    if not large:
        return
    clauses = [f"{each}, against {each.usual:.0%} in training" for each in large]
    remedies = dict.fromkeys(REMEDIES[each.fault] for each in large)
    raise InputError(
        f"These rows are not like those that the model learnt from: {in_one_line(clauses)} "
        f"{' '.join(remedies)} If the rows really have changed, teach again."
    )


def in_one_line(clauses: list[str]) -> str:
    """Join the first few clauses into a sentence, and count the others."""
    if len(clauses) > MAX_CLAUSES:
        clauses = [*clauses[:MAX_CLAUSES], f"and {len(clauses) - MAX_CLAUSES:,} more"]
    return "; ".join(clauses) + "."
