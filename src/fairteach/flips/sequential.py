"""The sequential generator: Eq. 3 by abduction, action and prediction, one column at a time.

An order for the columns, where the user gives none.

Columns in which the groups do not differ come first, and never move. The others take the order
with the highest penalised likelihood: given its causes, a column is simple noise around a curve,
and given its effects it seldom is.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from threadpoolctl import threadpool_limits

from fairteach.data.table import Table
from fairteach.flips.columns import Column, Mechanism, fit_mechanism
from fairteach.flips.conditionals import Side
from fairteach.flips.generators import (
    File,
    RowNoise,
    canonical_rows,
    damaged,
    group_codes,
    read_stored,
    row_keys,
    write_stored,
)
from fairteach.flips.regression import GROUP, Basis

Fit = Callable[[str, frozenset[str]], tuple[set[str], float]]
"""For a column and its possible parents: those that it needs, and its score."""


@dataclass
class Scores:
    """Remembers fits. One stands for any smaller set of parents that has all that it needed."""

    fit: Fit
    known: dict[str, list[tuple[frozenset[str], set[str], float]]] = field(default_factory=dict)
    n_fits: int = 0

    def __call__(self, name: str, parents: Iterable[str]) -> tuple[set[str], float]:
        offered = frozenset(parents) - {name}
        for tried, needed, score in self.known.setdefault(name, []):
            if needed - {GROUP} <= offered <= tried:
                return needed, score
        needed, score = self.fit(name, offered)
        self.known[name].append((offered, needed, score))
        self.n_fits += 1
        return needed, score


def unaffected(names: Sequence[str], fixed: Sequence[str], scores: Scores) -> list[str]:
    """Those that are independent of the group, both alone and given the others like them."""
    alone = [name for name in names if GROUP not in scores(name, fixed)[0]]
    return [name for name in alone if GROUP not in scores(name, [*fixed, *alone])[0]]


def best_order(
    names: Sequence[str], first: Sequence[str], scores: Scores, max_fits: int
) -> list[str]:
    """Hill climbing: put one column at a time in its best place, while the fits last."""

    def total(order: list[str]) -> float:
        return sum(scores(name, [*first, *order[:n]])[1] for n, name in enumerate(order))

    def gain(name: str) -> float:
        return scores(name, [*first, *names])[1] - scores(name, first)[1]

    if not 1 < len(names) <= max_fits / 3:
        return list(names)
    order = sorted(names, key=gain)  # what others explain best is most likely an effect
    best, improved = total(order), True
    while improved:
        improved = False
        for reach in range(1, len(order)):
            for start in range(len(order)):
                for end in (start - reach, start + reach):
                    if scores.n_fits >= max_fits:
                        return order
                    if 0 <= end < len(order):
                        other = order.copy()
                        other.insert(end, other.pop(start))
                        if (score := total(other)) > best + 1e-6:
                            order, best, improved = other, score, True
    return order


SEARCH_ROWS, SEARCH_FITS = 4000, 100
FIT_CELLS, FIT_ROWS = 200_000, 8000  # mechanisms learn from this many values, and at least rows
CHUNK = 50_000  # rows that are moved at once


@dataclass(frozen=True)
class SequentialGenerator:
    """A `TableGenerator`. Features are floats and text, with NaN for a missing value."""

    groups: list[str]
    columns: dict[str, Column]
    """In the order in which they are moved."""
    mechanisms: dict[str, Mechanism]
    """Of the columns that can change."""
    fixed: list[str]

    @classmethod
    def fit(
        cls,
        rows: Table,
        *,
        fixed: Sequence[str] = (),
        order: Sequence[str] = (),
        max_fits: int = SEARCH_FITS,
    ) -> Self:
        """The same for any order of rows or columns, and with all rows repeated.

        The columns in `order` follow the `fixed` ones. An order is found for any others.
        """
        rows = rows.take(canonical_rows(row_keys(rows.features, rows.group_names)))
        codes = rows.group
        values = {name: _array(rows.features[name]) for name in sorted(rows.features.columns)}
        columns = {name: Column.fit(column) for name, column in values.items()}
        fixed = sorted(fixed)
        given = [name for name in order if name not in fixed]
        free = [name for name in columns if name not in {*fixed, *given}]
        forms = {name: columns[name].forms(values[name]) for name in [*given, *free]}

        def learner(n_rows: int) -> "_Learner":
            return _Learner(columns, forms, values, codes, _sample(codes, n_rows))

        with threadpool_limits(1):  # the order of a sum depends on the threads
            search = learner(SEARCH_ROWS)
            still = unaffected(free, fixed, Scores(search.score))
            large = learner(max(FIT_CELLS // max(len(forms) - len(still), 1), FIT_ROWS))
            if large.n_rows > search.n_rows:  # more rows show smaller differences
                still = [name for name in still if GROUP not in large.fit(name, fixed)[0].parents]
            first, rest = [*fixed, *still], [name for name in free if name not in still]
            moving = [*given, *best_order(rest, [*first, *given], Scores(search.score), max_fits)]
            mechanisms: dict[str, Mechanism] = {}
            for place, name in enumerate(moving):
                mechanism = large.fit(name, [*first, *moving[:place]], ordinal=True)[0]
                if mechanism.parents & {GROUP, *mechanisms}:
                    mechanisms[name] = mechanism
        ordered = {name: columns[name] for name in [*first, *moving]}
        return cls(list(rows.groups), ordered, mechanisms, fixed)

    def versions(self, rows: Table, seed: int) -> list[pd.DataFrame]:
        features, codes = rows.features, group_codes(rows, self.groups)
        keys = row_keys(features[list(self.columns)], rows.group_names)
        real = {name: _array(features[name]) for name in self.columns}
        versions = []
        for target in range(len(self.groups)):
            moved = {name: real[name].copy() for name in self.mechanisms}
            others = np.flatnonzero(codes != target)
            for start in range(0, len(others), CHUNK):
                chunk = others[start : start + CHUNK]
                part = {name: column[chunk] for name, column in real.items()}
                new = self._move(part, codes[chunk], target, RowNoise(keys[chunk], seed))
                for name, column in moved.items():
                    column[chunk] = new[name]
            version = features.copy()
            for name, column in moved.items():
                version[name] = pd.Series(column, features.index, features[name].dtype)
            versions.append(version)
        return versions

    def _move(
        self, values: dict[str, np.ndarray], group: np.ndarray, target: int, noise: RowNoise
    ) -> dict[str, np.ndarray]:
        parents = set().union(*(each.parents for each in self.mechanisms.values())) - {GROUP}
        atoms = {name: self.columns[name].atoms(values[name]) for name in parents}
        targets, n_groups = np.full(len(group), target), len(self.groups)
        old = Side(atoms | {GROUP: _flags(group, n_groups)}, group)
        new = Side(after := atoms | {GROUP: _flags(targets, n_groups)}, targets)
        moved = {}
        for name, mechanism in self.mechanisms.items():
            moved[name] = mechanism.move(name, values[name], old, new, noise)
            if name in parents:
                after[name] = self.columns[name].atoms(moved[name])
        return moved

    def save(self, path: File) -> None:
        """Coefficients, quantiles, and the values that five rows or more share."""
        write_stored(path, "sequential", TypeAdapter(type(self)).dump_python(self, mode="json"), {})

    @classmethod
    def load(cls, path: File) -> Self:
        about, _ = read_stored(path, "sequential")
        try:
            return TypeAdapter(cls).validate_python(about)
        except ValueError as error:
            raise damaged(path) from error


class _Learner:
    """Fits mechanisms on some of the rows."""

    def __init__(
        self,
        columns: dict[str, Column],
        forms: dict[str, list],
        values: dict[str, np.ndarray],
        group: np.ndarray,
        rows: np.ndarray,
    ) -> None:
        self.forms, self.group, self.n_rows = forms, group[rows], len(rows)
        self.values = {name: column[rows] for name, column in values.items()}
        atoms = {name: column.atoms(self.values[name]) for name, column in columns.items()}
        n_groups = group.max() + 1
        leading = [(GROUP, n) for n in range(1 if n_groups == 2 else min(n_groups, 6))]
        leading += [(name, n) for name in columns for n in range(columns[name].n_leading)]
        self.basis = Basis(atoms | {GROUP: _flags(self.group, n_groups)}, leading)

    def fit(
        self, name: str, parents: Sequence[str], *, ordinal: bool = False
    ) -> tuple[Mechanism, float]:
        basis = self.basis.of(parents)
        return fit_mechanism(
            self.forms[name], self.values[name], basis, self.group, ordinal=ordinal
        )

    def score(self, name: str, parents: frozenset[str]) -> tuple[set[str], float]:
        mechanism, score = self.fit(name, sorted(parents))
        return mechanism.parents, score


def _array(column: pd.Series) -> np.ndarray:
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float)
    return column.to_numpy(object, na_value=None)


def _flags(group: np.ndarray, n_groups: int) -> np.ndarray:
    return ((np.arange(n_groups)[:, None] == group) - 1 / n_groups).astype(np.float32)


def _sample(group: np.ndarray, n_rows: int) -> np.ndarray:
    """The first rows of each group in turn, so that a small group is used whole."""
    turn = pd.Series(group).groupby(group).cumcount().to_numpy()
    return np.argsort(turn, kind="stable")[:n_rows]
