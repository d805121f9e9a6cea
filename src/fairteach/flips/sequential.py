"""The sequential generator: Eq. 3 by abduction, action and prediction, one column at a time.

Where the user gives no order, columns in which the groups do not differ come first, and never move.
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
from fairteach.flips.mechanisms import Mechanism, MechanismForm, fit_mechanism, mechanism_forms
from fairteach.flips.recoding import Bands, OneHot, find_one_hots
from fairteach.flips.regression import (
    CONSTANT,
    GROUP,
    ColumnBasis,
    Level,
    Parents,
    Regressors,
    Term,
    design,
    group_atoms,
    least_squares,
)

SEARCH_ROWS = 4000  # on which an order is searched
SEARCH_FITS = 100
# The mechanisms learn from this many values in all, but from at least so many rows.
FIT_CELLS = 200_000
MIN_FIT_ROWS = 8000
CHUNK_ROWS = 50_000  # that are moved at once
SLIGHT_DIFFERENCE = 0.1  # as a p-value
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
            small = _MechanismFitter(columns, forms, values, rows.group, SEARCH_ROWS)
            unaffected = _OrderSearch(small).unaffected(free, fixed)

            n_moving = max(len(forms) - len(unaffected), 1)
            n_rows = max(FIT_CELLS // n_moving, MIN_FIT_ROWS)
            large = _MechanismFitter(columns, forms, values, rows.group, n_rows)
            if large.n_rows > small.n_rows:  # more rows show smaller differences
                unaffected = [name for name in unaffected if not large.needs_group(name, fixed)]

            staying = [*fixed, *unaffected]
            unordered = [name for name in free if name not in unaffected]
            best_order = _OrderSearch(small).best_order(unordered, [*staying, *ordered], max_fits)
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


class _MechanismFitter:
    """Fits mechanisms on at most `n_rows` of the rows."""

    def __init__(
        self,
        columns: dict[str, ColumnBasis],
        forms: dict[str, list[MechanismForm]],
        values: ColumnValues,
        group: np.ndarray,
        n_rows: int,
    ) -> None:
        # The groups take turns, so that a small one is used whole.
        turn = pd.Series(group).groupby(group).cumcount().to_numpy()
        sample = np.argsort(turn, kind="stable")[:n_rows]
        self.n_rows = len(sample)
        self.forms = forms
        self.values = _take(values, sample)
        self.group = group[sample]

        n_groups = group.max() + 1
        n_leading_groups = 1 if n_groups == 2 else min(n_groups, 6)
        atoms = {GROUP: group_atoms(self.group, n_groups)}
        leading = [(GROUP, index) for index in range(n_leading_groups)]
        for name, column in columns.items():
            atoms[name] = column.atoms(self.values[name])
            leading += [(name, index) for index in range(column.n_leading)]
        self.regressors = Regressors(atoms, leading)

    def fit(
        self, name: str, parents: Iterable[str], *, try_ordinal: bool = False
    ) -> tuple[Mechanism, float]:
        """Give a column's best mechanism on these possible parents, and its score."""
        values = self.values[name]
        regressors = self.regressors.of_columns(parents)
        fits = [
            fit_mechanism(form, values, regressors, self.group, try_ordinal=try_ordinal)
            for form in self.forms[name]
        ]
        return max(fits, key=lambda fit: fit[1])

    def needs_group(self, name: str, parents: Iterable[str]) -> bool:
        """Say whether a column depends on the group, given these others."""
        mechanism, _ = self.fit(name, parents)
        return GROUP in mechanism.parents

    def group_p_value(self, name: str, parents: Iterable[str]) -> float:
        """Test whether the group shifts a column's mean, in a linear regression on these others."""
        atoms = self.regressors.of_columns(parents)
        others: list[Term] = [(atom,) for atom in atoms.leading if atom[0] != GROUP]
        groups: list[Term] = [((GROUP, code),) for code in range(1, atoms.n_groups)]
        y = self.regressors.atoms[name][:1]

        def squared_error(terms: list[Term]) -> float:
            x = design([CONSTANT, *terms], atoms.atoms)
            residuals = y - least_squares(x, y, np.ones(self.n_rows)).T @ x
            return float(np.square(residuals).sum()) + 1e-9

        statistic = self.n_rows * np.log(squared_error(others) / squared_error([*others, *groups]))
        return float(chdtrc(len(groups), max(statistic, 0)))

    def fit_in_order(self, names: list[str], first: list[str]) -> dict[str, Mechanism]:
        """Fit each column given `first` and those before it. Keep those that the group reaches."""
        mechanisms: dict[str, Mechanism] = {}
        for place, name in enumerate(names):
            mechanism, _ = self.fit(name, [*first, *names[:place]], try_ordinal=True)
            if mechanism.parents & {GROUP, *mechanisms}:
                mechanisms[name] = mechanism
        return mechanisms


class _ScoredFit(NamedTuple):
    """The parents that a column was offered, those that it needed, and the score of that fit."""

    offered: set[str]
    needed: set[str]
    score: float


class _OrderSearch:
    """Compares orders of columns, and remembers its fits."""

    def __init__(self, fitter: _MechanismFitter) -> None:
        self.fitter = fitter
        self.fits: dict[str, list[_ScoredFit]] = defaultdict(list)
        self.n_fits = 0

    def unaffected(self, names: list[str], fixed: list[str]) -> list[str]:
        """List those that are independent of the group, alone and given the others like them.

        A slight difference that the affected columns explain is no chance: it is shared with them.
        """
        alone = [name for name in names if GROUP not in self._fit(name, fixed).needed]
        affected = [name for name in names if name not in alone]

        def shares_a_difference(name: str) -> bool:
            by_itself = self.fitter.group_p_value(name, fixed)
            explained = self.fitter.group_p_value(name, [*fixed, *affected])
            return by_itself < min(SLIGHT_DIFFERENCE, explained / 2)

        alone = [name for name in alone if not shares_a_difference(name)]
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
