"""The sequential generator: Eq. 3 by abduction, action and prediction, one column at a time.

Where the user gives no order, columns in which the groups differ little or not at all come first.
The others take the order with the highest penalised likelihood: given its causes, a column is
simple noise around a curve, and given its effects it seldom is.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from scipy.special import chdtrc
from threadpoolctl import threadpool_limits

from fairteach.data.table import Table
from fairteach.errors import InputError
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
from fairteach.flips.mechanisms import (
    SLIGHT_DIFFERENCE,
    Mechanism,
    MechanismFitter,
    mechanism_forms,
)
from fairteach.flips.recoding import Recoding
from fairteach.flips.regression import (
    GROUP,
    ColumnBasis,
    Parents,
    group_atoms,
)

SEARCH_ROWS = 4000  # on which an order is searched
SEARCH_FITS = 100
# The mechanisms learn from this many values in all, but from at least so many rows.
FIT_CELLS = 200_000
MIN_FIT_ROWS = 8000
CHUNK_ROWS = 50_000  # that are moved at once
JOINT_SIGNIFICANCE = 0.03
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
    recoding : Recoding
        The one-hot categories, and the columns of many codes.
    group_sizes : list of int
        How many rows of each group the mechanisms learnt from. Format 1 did not keep that.
    """

    groups: list[str]
    columns: dict[str, ColumnBasis]
    mechanisms: dict[str, Mechanism]
    fixed: list[str]
    recoding: Recoding = field(default_factory=Recoding)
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
        with threadpool_limits(1):
            recoding = Recoding.fit(real, rows.group, fixed)
        fixed = sorted(recoding.titles(fixed))
        order = recoding.titles(order)
        values = recoding.encode(real, rows.group, RowNoise.of(rows, real, 0))
        if len(values) > MAX_COLUMNS:
            raise InputError(
                f"There are {len(values)} columns to move, and the limit is {MAX_COLUMNS}."
            )

        columns = {name: ColumnBasis.fit(values[name]) for name in sorted(values)}
        ordered = [name for name in order if name not in fixed]
        free = [name for name in columns if name not in {*fixed, *ordered}]
        forms = {name: mechanism_forms(columns[name], values[name]) for name in [*ordered, *free]}

        with threadpool_limits(1):  # the order of a sum depends on the threads
            small = MechanismFitter(columns, forms, values, rows.group, SEARCH_ROWS)
            unaffected = _OrderSearch(small).unaffected(free, fixed)

            n_moving = max(len(forms) - len(unaffected), 1)
            n_rows = max(FIT_CELLS // n_moving, MIN_FIT_ROWS)
            large = MechanismFitter(columns, forms, values, rows.group, n_rows)
            if large.n_rows > small.n_rows:  # more rows show smaller differences
                unaffected = [name for name in unaffected if not large.needs_group(name, fixed)]

            # A slight difference comes first, so that a wrong order cannot make it a large one.
            p_values = {name: large.group_p_value(name, fixed) for name in unaffected}
            unaffected.sort(key=p_values.__getitem__)
            unordered = [name for name in free if name not in unaffected]
            first = [*unaffected, *ordered]
            order = [*first, *_OrderSearch(small).best_order(unordered, [*fixed, *first], max_fits)]

            is_slight = min(p_values.values(), default=1) < SLIGHT_DIFFERENCE
            staying = [] if is_slight else unaffected
            mechanisms = large.fit_in_order(order[len(staying) :], [*fixed, *staying])
            if _differ_together(large, order, fixed, mechanisms):
                mechanisms = large.fit_in_order(order, fixed, always_group=True)

        columns = {name: columns[name] for name in [*fixed, *order]}
        sizes = np.bincount(large.group).tolist()
        return cls(list(rows.groups), columns, mechanisms, fixed, recoding, sizes)

    @property
    def known_values(self) -> dict[str, list[str] | None]:
        """For each of the table's columns that it reads: its categories, or None for numbers."""
        recoded = self.recoding.levels()
        known: dict[str, list[str] | None] = {}
        for name in self.parts(*self.columns):
            levels = recoded[name] if name in recoded else self.columns[name].levels
            words = [level for level in levels if isinstance(level, str)]
            is_text = bool(words) if name in recoded else self.columns[name].kind == "text"
            known[name] = words if is_text else None
        return known

    @property
    def text_columns(self) -> list[str]:
        """The table's columns that it learnt as categories."""
        return [name for name, words in self.known_values.items() if words is not None]

    def parts(self, *names: str) -> list[str]:
        """List the table's columns behind some of `columns`."""
        return self.recoding.parts(*names)

    def versions(self, rows: Table, seed: int) -> list[pd.DataFrame]:
        """Give the rows as they would be in each of `groups`.

        In its own group, a row is the real one. A row's versions depend on its values, its group
        and the seed, and on no other row but its copies, each of which has its own noise.
        """
        group = group_codes(rows, self.groups)
        real = _column_values(rows.features, self.known_values)
        noise = RowNoise.of(rows, real, seed)
        recoded = self.recoding.encode(real, group, noise)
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
            version = rows.features.copy()
            for name, column in self.recoding.decode(moved, recoded, real, noise).items():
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


def _differ_together(
    fitter: MechanismFitter, order: list[str], fixed: list[str], mechanisms: dict[str, Mechanism]
) -> bool:
    """Test by Fisher's method whether the group shifts the columns that each seemed free of it.

    Many differences that could each be chance still add up to flips.
    """
    p_values = [
        fitter.group_p_value(name, [*fixed, *order[:place]])
        for place, name in enumerate(order)
        if name not in mechanisms or GROUP not in mechanisms[name].parents
    ]
    statistic = -2 * np.log(np.clip(p_values, 1e-3, 1)).sum()
    return len(p_values) > 2 and chdtrc(2 * len(p_values), statistic) < JOINT_SIGNIFICANCE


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


class _ScoredFit(NamedTuple):
    """The parents that a column was offered, those that it needed, and the score of that fit."""

    offered: set[str]
    needed: set[str]
    score: float


class _OrderSearch:
    """Compares orders of columns, and remembers its fits."""

    def __init__(self, fitter: MechanismFitter) -> None:
        self.fitter = fitter
        self.fits: dict[str, list[_ScoredFit]] = defaultdict(list)
        self.n_fits = 0

    def unaffected(self, names: list[str], fixed: list[str]) -> list[str]:
        """List those that are independent of the group, alone and given the others like them."""
        alone = [name for name in names if GROUP not in self._fit(name, fixed).needed]
        return [name for name in alone if GROUP not in self._fit(name, [*fixed, *alone]).needed]

    def best_order(self, names: list[str], first: list[str], max_fits: int) -> list[str]:
        """Order the columns that follow `first` by hill climbing, while the fits last."""
        if not 1 < len(names) <= max_fits / 3:
            return names

        def gain_from_others(name: str) -> float:
            return self._fit(name, [*first, *names]).score - self._fit(name, first).score

        order = sorted(names, key=gain_from_others)  # what others explain best is likely an effect
        best_score = self._score(order, first)
        improved = True
        while improved:
            improved = False
            for start, end in _relocations(len(order)):
                if self.n_fits >= max_fits:
                    return order
                candidate = order.copy()
                candidate.insert(end, candidate.pop(start))
                score = self._score(candidate, first)
                if score > best_score + 1e-6:
                    order = candidate
                    best_score = score
                    improved = True
        return order

    def _score(self, order: list[str], first: list[str]) -> float:
        """Give the penalised log-likelihood of the columns in this order."""
        fits = [self._fit(name, [*first, *order[:place]]) for place, name in enumerate(order)]
        return sum(fit.score for fit in fits)

    def _fit(self, name: str, parents: list[str]) -> _ScoredFit:
        """Fit a column, unless an earlier fit was offered all these parents and needed no other."""
        offered = set(parents) - {name}
        for earlier in self.fits[name]:
            if earlier.needed - {GROUP} <= offered <= earlier.offered:
                return earlier
        mechanism, score = self.fitter.fit(name, offered)
        fit = _ScoredFit(offered, mechanism.parents, score)
        self.fits[name].append(fit)
        self.n_fits += 1
        return fit


def _relocations(n_places: int) -> Iterator[tuple[int, int]]:
    """List each way to take a column from one place to another, the shortest first."""
    for distance in range(1, n_places):
        for start in range(n_places):
            for end in (start - distance, start + distance):
                if 0 <= end < n_places:
                    yield start, end
