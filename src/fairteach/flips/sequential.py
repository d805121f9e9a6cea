"""The sequential generator: Eq. 3 by abduction, action and prediction, one column at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from threadpoolctl import threadpool_limits

from fairteach.data.table import Table
from fairteach.errors import InputError
from fairteach.flips.bands import Bands
from fairteach.flips.generators import (
    FORMAT,
    ColumnValues,
    File,
    RowNoise,
    group_codes,
    read_stored,
    row_keys,
    write_stored,
)
from fairteach.flips.mechanisms import Mechanism, mechanism_forms
from fairteach.flips.one_hot import OneHot, find_one_hots
from fairteach.flips.order import MechanismFitter, OrderSearch
from fairteach.flips.regression import GROUP, ColumnBasis, Level, Parents, group_atoms

SEARCH_ROWS = 4000  # on which an order is searched
SEARCH_FITS = 100
# The mechanisms learn from this many values in all, but from at least so many rows.
FIT_CELLS = 200_000
MIN_FIT_ROWS = 8000
CHUNK_ROWS = 50_000  # that are moved at once
MAX_COLUMNS = 100  # a one-hot category is one
MIN_DISTINCT_ROWS = 30  # with fewer, equal numbers of copies need not be a repeated table


@dataclass(frozen=True)
class SequentialGenerator:
    """A `TableGenerator` that moves each column given those before it.

    Features are floats and text, with NaN for a missing value. The names of the fields, here and
    in the classes that they hold, are the keys of a saved generator.

    Attributes
    ----------
    groups : list of str
        The names of the groups that it knows.
    columns : dict of str to ColumnBasis
        All columns, in the order in which they are moved. A one-hot category is one of them, and
        a column of many codes is there as its bands.
    mechanisms : dict of str to Mechanism
        The models of the columns that can change.
    fixed : list of str
        The columns that it was told never to change.
    one_hots : dict of str to OneHot
        The categories that several of the table's columns spell.
    bands : dict of str to Bands
        The columns of many codes.
    group_sizes : list of int
        How many rows of each group the mechanisms learnt from. Format 1 did not keep that.
    """

    groups: list[str]
    columns: dict[str, ColumnBasis]
    mechanisms: dict[str, Mechanism]
    fixed: list[str]
    one_hots: dict[str, OneHot] = field(default_factory=dict)
    bands: dict[str, Bands] = field(default_factory=dict)
    group_sizes: list[int] = field(default_factory=list)

    @classmethod
    def fit(
        cls,
        rows: Table,
        *,
        fixed: Sequence[str] = (),
        order: Sequence[str] = (),
        max_fits: int = SEARCH_FITS,
    ) -> Self:
        """Learn how the columns depend on the group and on each other.

        The result is the same for any order of rows or columns, and with all rows repeated. Only
        one-hot columns whose names share no prefix are told by their order.

        Parameters
        ----------
        rows : Table
            The rows to learn from. Their labels are not read.
        fixed : sequence of str, default=()
            Columns that never change.
        order : sequence of str, default=()
            Columns that move first, in this order. An order is found for any others.
        max_fits : int, default=100
            The most fits to spend on finding that order.
        """
        rows = _in_canonical_order(rows)
        real = _column_values(rows.features, rows.features.columns)
        one_hots = find_one_hots(real)
        unit_of = {name: title for title, each in one_hots.items() for name in each.values}
        fixed = sorted({unit_of.get(name, name) for name in fixed})
        order = list(dict.fromkeys(unit_of.get(name, name) for name in order))
        values = _with_categories(real, one_hots)
        if len(values) > MAX_COLUMNS:
            raise InputError(
                f"There are {len(values)} columns to move, and the limit is {MAX_COLUMNS}."
            )

        with threadpool_limits(1):
            all_bands = {name: Bands.fit(values[name], rows.group) for name in sorted(values)}
        bands = {name: each for name, each in all_bands.items() if each}
        values = _with_bands(values, bands, rows.group, RowNoise.of(rows, real, 0))
        columns = {name: ColumnBasis.fit(values[name]) for name in sorted(values)}
        ordered = [name for name in order if name not in fixed]
        free = [name for name in columns if name not in {*fixed, *ordered}]
        forms = {name: mechanism_forms(columns[name], values[name]) for name in [*ordered, *free]}

        with threadpool_limits(1):  # the order of a sum depends on the threads
            small = MechanismFitter(columns, forms, values, rows.group, SEARCH_ROWS)
            unaffected = OrderSearch(small).unaffected(free, fixed)

            n_moving = max(len(forms) - len(unaffected), 1)
            n_rows = max(FIT_CELLS // n_moving, MIN_FIT_ROWS)
            large = MechanismFitter(columns, forms, values, rows.group, n_rows)
            if large.n_rows > small.n_rows:  # more rows show smaller differences
                unaffected = [name for name in unaffected if not large.needs_group(name, fixed)]

            staying = [*fixed, *unaffected]
            unordered = [name for name in free if name not in unaffected]
            best_order = OrderSearch(small).best_order(unordered, [*staying, *ordered], max_fits)
            moving = [*ordered, *best_order]
            mechanisms = large.fit_in_order(moving, staying)

        columns = {name: columns[name] for name in [*staying, *moving]}
        sizes = np.bincount(large.group).tolist()
        return cls(list(rows.groups), columns, mechanisms, fixed, one_hots, bands, sizes)

    @property
    def known_values(self) -> dict[str, list[str] | None]:
        """For each of the table's columns that it reads: its categories, or None for numbers."""
        known: dict[str, list[str] | None] = {}
        for name, column in self.columns.items():
            if name in self.one_hots:
                known |= {part: _words(pair) for part, pair in self.one_hots[name].values.items()}
            elif name in self.bands:
                known[name] = _words(self.bands[name].codes)
            else:
                known[name] = (_words(column.levels) or []) if column.kind == "text" else None
        return known

    @property
    def text_columns(self) -> list[str]:
        """The table's columns that it learnt as categories."""
        return [name for name, words in self.known_values.items() if words is not None]

    def parts(self, *names: str) -> list[str]:
        """List the table's columns behind some of `columns`. A one-hot category has several."""
        parts: list[str] = []
        for name in names:
            parts += self.one_hots[name].values if name in self.one_hots else [name]
        return parts

    def versions(self, rows: Table, seed: int) -> list[pd.DataFrame]:
        """Give the rows as they would be in each of `groups`.

        In its own group, a row is the real one. A row's versions depend on its values, its group
        and the seed, and on no other row but its copies, each of which has its own noise.
        """
        group = group_codes(rows, self.groups)
        real = _column_values(rows.features, self.known_values)
        noise = RowNoise.of(rows, real, seed)
        categories = _with_categories(real, self.one_hots)
        recoded = _with_bands(categories, self.bands, group, noise)
        versions = []
        for target in range(len(self.groups)):
            moved = {name: recoded[name].copy() for name in self.mechanisms}
            outsiders = np.flatnonzero(group != target)
            for start in range(0, len(outsiders), CHUNK_ROWS):
                chunk = outsiders[start : start + CHUNK_ROWS]
                values = _take(recoded, chunk)
                moved_chunk = self._move(values, group[chunk], target, noise.take(chunk))
                for name in moved:
                    moved[name][chunk] = moved_chunk[name]
            for name in moved.keys() & self.bands:  # a row keeps its code if it keeps its band
                drawn = self.bands[name].draw(moved[name], noise.uniforms(f"code of {name}")[0])
                moved[name] = np.where(moved[name] == recoded[name], categories[name], drawn)
            for name in moved.keys() & self.one_hots:
                moved |= self.one_hots[name].spell(moved.pop(name), real)
            version = rows.features.copy()
            for name, column in moved.items():
                version[name] = pd.Series(column, version.index, version[name].dtype)
            versions.append(version)
        return versions

    def save(self, path: File) -> None:
        """Write its coefficients, quantiles, and the values that five rows or more share."""
        about = TypeAdapter(type(self)).dump_python(self, mode="json")
        write_stored(path, "sequential", about, arrays={})

    @classmethod
    def load(cls, path: File) -> Self:
        """Read a file that `save` wrote."""
        about, _ = read_stored(path, "sequential")
        with FORMAT.reading(path):
            return TypeAdapter(cls).validate_python(about)

    def _move(
        self, values: ColumnValues, group: np.ndarray, target: int, noise: RowNoise
    ) -> ColumnValues:
        """Give the columns that can change, for some rows that move into the group `target`."""
        parents: set[str] = set()
        for mechanism in self.mechanisms.values():
            parents |= mechanism.parents - {GROUP}
        atoms = {name: self.columns[name].atoms(values[name]) for name in parents}
        new_group = np.full(len(group), target)
        old_atoms = atoms | {GROUP: group_atoms(group, len(self.groups))}
        new_atoms = atoms | {GROUP: group_atoms(new_group, len(self.groups))}

        old = Parents(old_atoms, group)
        moved = {}
        for name, mechanism in self.mechanisms.items():
            new = Parents(new_atoms, new_group)
            moved[name] = mechanism.move(name, values[name], old, new, noise)
            if name in parents:
                new_atoms[name] = self.columns[name].atoms(moved[name])
        return moved


def _with_categories(real: ColumnValues, one_hots: dict[str, OneHot]) -> ColumnValues:
    """Replace one-hot columns by their category."""
    values = dict(real)
    for title, one_hot in one_hots.items():
        values[title] = one_hot.category({name: values.pop(name) for name in one_hot.values})
    return values


def _with_bands(
    values: ColumnValues, bands: dict[str, Bands], group: np.ndarray, noise: RowNoise
) -> ColumnValues:
    """Replace codes by their band."""
    return values | {
        name: of_column.category(values[name], group, noise.uniforms(f"band of {name}")[0])
        for name, of_column in bands.items()
    }


def _words(levels: Iterable[Level]) -> list[str] | None:
    """Give the levels that are text, or None if there are none."""
    return [level for level in levels if isinstance(level, str)] or None


def _in_canonical_order(rows: Table) -> Table:
    """Shuffle the rows so that a table, reordered or repeated as a whole, gives the same ones."""
    keys = row_keys(rows.features, rows.group_names)
    _, first_rows, counts = np.unique(keys, return_index=True, return_counts=True)
    n_copies_of_table = np.gcd.reduce(counts)
    if len(counts) < MIN_DISTINCT_ROWS:
        n_copies_of_table = 1
    positions = np.repeat(first_rows, counts // n_copies_of_table)
    return rows.take(np.random.default_rng(0).permutation(positions))


def _column_values(features: pd.DataFrame, names: Iterable[str]) -> ColumnValues:
    values = {}
    for name in names:
        if pd.api.types.is_numeric_dtype(features[name]):
            values[name] = features[name].to_numpy(float)
        else:
            values[name] = features[name].to_numpy(object, na_value=None)
    return values


def _take(values: ColumnValues, rows: np.ndarray) -> ColumnValues:
    return {name: column[rows] for name, column in values.items()}
