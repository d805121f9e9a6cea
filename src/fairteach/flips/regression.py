"""Sparse regressions on splines and their products, with terms chosen stepwise as in MARS.

A term must pass a significance test to enter. So a column that does not depend on the group has no
term with the group in it, and is not moved by noise.

Here and in the models built on these regressions, the rows are an array's last axis.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import chdtri

from fairteach.data.columns import MIN_ROWS
from fairteach.flips.generators import Floats

GROUP = ""
"""The group's name among the columns. No column has it."""
Atom = tuple[str, int]
"""A column's name, and the position of one of the functions of it that others are regressed on."""
Term = tuple[Atom, ...]
"""A product of atoms."""
Atoms = Mapping[str, np.ndarray]
"""The values of each column's atoms, as [atom, row]."""
Level = float | str | None
"""A common category, or a spike among numbers. None is a missing value."""
CONSTANT: Term = ()

MAX_LEVELS = 100  # of a column, that can move
MAX_FLAGS = 24  # levels of a column that can move other columns
HINGE_QUANTILES = [0.05, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95]
MAX_TERMS = 40
MAX_DEGREE = 3
# One round of selection looks at so many single atoms, products, and first factors of products.
N_SINGLES = 30
N_PRODUCTS = 20
N_FACTORS = 24
LINEAR_SIGNIFICANCE = 3e-3
SIGNIFICANCE_BY_DEGREE = {1: 5e-4, 2: 3e-5, 3: 3e-6}
"""The levels for a curved term, and for products of two and three atoms."""


@dataclass(frozen=True)
class ColumnBasis:
    """The atoms of one column: a flag for each level and, for numbers, some curves.

    Attributes
    ----------
    kind : {"number", "text"}
        What the column holds.
    levels : list
        The common categories or, among numbers, a spike and a missing value.
    hinges : numpy.ndarray
        For numbers: the clipped range, and between its ends the knots of a linear spline.
    centres : numpy.ndarray
        The atoms' means.
    """

    kind: Literal["number", "text"]
    levels: list[Level]
    hinges: Floats
    centres: Floats

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """Find the levels and knots of a column of floats or of text."""
        counts = pd.Series(values).value_counts(dropna=False).sort_index()
        counts = counts.sort_values(ascending=False, kind="stable")
        common = counts.index[counts >= MIN_ROWS][:MAX_LEVELS]
        present = counts[counts.index.notna()]
        hinges = np.zeros(0)
        is_numeric = values.dtype == float
        if is_numeric and len(present) > 2:
            has_spike = present.iloc[0] >= max(len(values) / 20, 2 * present.iloc[1])
            spikes = [present.index[0]] if has_spike else []
            common = common[common.isna() | common.isin(spikes)]
            amounts = values[~np.isnan(values) & ~np.isin(values, common)]
            ends = np.nanquantile(values, [0.001, 0.999])
            hinges = np.unique(np.r_[ends, np.quantile(amounts, HINGE_QUANTILES)])
        levels = as_levels(common)
        uncentred = cls("number" if is_numeric else "text", levels, hinges, centres=np.zeros(1))
        return replace(uncentred, centres=uncentred.atoms(values).mean(axis=1, dtype=float))

    def atoms(self, values: np.ndarray) -> np.ndarray:
        """Give [atom, row]. If there are curves, the first atom is the straight one."""
        n_flags = min(len(self.levels), MAX_FLAGS)
        atoms = list(np.arange(n_flags)[:, None] == level_codes(values, self.levels))
        if len(self.hinges) > 1:
            straight, *curves = self._curves(values)
            atoms = [straight, *atoms, *curves]
        stacked = np.array(atoms, float).reshape(len(atoms), len(values))
        return (stacked - self.centres[:, None]).astype(np.float32)

    @property
    def n_leading(self) -> int:
        """How many of the first atoms are tried in products even with no effect alone."""
        if len(self.hinges) or len(self.levels) == 2:
            return 1
        return min(len(self.levels), 4)

    def _curves(self, values: np.ndarray) -> list[np.ndarray]:
        low, *knots, high = self.hinges
        middle = np.median(self.hinges)
        unit = (high - low) / 6
        x = np.where(np.isnan(values), middle, values).clip(low, high)
        z = (x - middle) / unit
        if low > 0:
            bent = np.log(x)
        elif low == 0:
            bent = np.log(x + min(1, middle / 10))
        else:
            bent = z**3
        curves = [z, bent, z * z, np.tanh(2 * z)]
        for knot in knots:
            outwards = x - knot if knot >= middle else knot - x
            curves.append(np.maximum(outwards / unit, 0))
        return curves


def as_levels(values: np.ndarray | pd.Index) -> list[Level]:
    """List values in the form in which they are stored, with None for a missing one."""
    return [None if pd.isna(value) else value for value in values.tolist()]


def level_codes(values: np.ndarray, levels: list[Level]) -> np.ndarray:
    """Give each value's position among the levels, or -1 if it is none of them."""
    codes = pd.Index(levels, object).get_indexer(pd.Index(values, object))
    codes[pd.isna(values)] = levels.index(None) if None in levels else -1
    return codes


def group_atoms(group: np.ndarray, n_groups: int) -> np.ndarray:
    """Give [group, row]: a centred flag for each group."""
    flags = np.arange(n_groups)[:, None] == group
    return (flags - 1 / n_groups).astype(np.float32)


class Parents(NamedTuple):
    """The columns that some rows' values depend on, as they are or as they would be."""

    atoms: Atoms
    group: np.ndarray


def design(terms: Sequence[Term], atoms: Atoms) -> np.ndarray:
    """Give the design matrix, as [term, row]."""
    n_rows = atoms[GROUP].shape[1]
    matrix = np.ones((len(terms), n_rows), np.float32)
    for product, term in zip(matrix, terms, strict=True):
        for name, index in term:
            product *= atoms[name][index]
    return matrix


def least_squares(x: np.ndarray, y: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """Regress `y`, [output, row], on `x`, [term, row]. Give the coefficients as [term, output]."""
    x = x.astype(float)
    weighted = x * row_weights
    gram = weighted @ x.T
    ridge = np.diag(1e-8 * gram.diagonal() + 1e-12)
    return np.linalg.solve(gram + ridge, weighted @ y.T)


@dataclass(frozen=True)
class Regression:
    """A weighted sum of terms, for each of one or more outputs."""

    terms: list[Term]
    weights: Floats
    """The coefficients, as [term, output]."""

    def predict(self, atoms: Atoms) -> np.ndarray:
        """Give [output, row].

        The terms are added one by one, as a matrix product would round a row by its place among
        the others.
        """
        total = np.zeros(1)
        for coefficients, values in zip(self.weights, design(self.terms, atoms), strict=True):
            total = total + coefficients[:, None] * values
        return total

    @property
    def parents(self) -> set[str]:
        """The columns that occur in its terms."""
        return _columns_in(self.terms)

    def penalty(self, freedom: int = 1) -> float:
        """Give the log-likelihood that its terms had to gain, with `freedom` degrees each."""
        return sum(_threshold(term, freedom) for term in self.terms if term != CONSTANT) / 2


def _columns_in(terms: Iterable[Term]) -> set[str]:
    return {name for term in terms for name, _ in term}


@cache
def _chi_square(freedom: int, significance: float) -> float:
    return float(chdtri(freedom, significance))


def _threshold(term: Term, freedom: int) -> float:
    """Give the chi-square statistic that a term needs to enter a regression, and to stay."""
    if term == CONSTANT:
        return -np.inf
    name, index = term[0]
    if len(term) == 1 and (name == GROUP or index == 0):
        return _chi_square(freedom, LINEAR_SIGNIFICANCE)
    return _chi_square(freedom, SIGNIFICANCE_BY_DEGREE[len(term)])


@dataclass(frozen=True)
class Regressors:
    """The atoms on which one column may be regressed."""

    atoms: Atoms
    leading: list[Atom]
    """Those that are tried in products even if they have no effect alone."""
    keeps_group: bool = False
    """Whether the groups get their own intercepts even with no sign that they differ."""

    def of_columns(self, names: Iterable[str]) -> Self:
        """Keep the atoms of these columns, and of the group."""
        atoms = {name: self.atoms[name] for name in sorted({GROUP, *names})}
        leading = [(name, index) for name, index in self.leading if name in atoms]
        return replace(self, atoms=atoms, leading=leading)

    def of_rows(self, mask: np.ndarray) -> Self:
        """Keep the rows that the mask marks."""
        if mask.all():
            return self
        atoms = {name: values[:, mask] for name, values in self.atoms.items()}
        return replace(self, atoms=atoms)

    @property
    def n_groups(self) -> int:
        """The number of groups, each of which has one atom."""
        return len(self.atoms[GROUP])

    def select(
        self,
        terms: Sequence[Term],
        y: np.ndarray,
        row_weights: np.ndarray,
        *,
        freedom: int = 1,
        variance: float | None = None,
        max_additions: int = 12,
    ) -> Regression:
        """Add and drop some terms, and fit the rest by weighted least squares.

        Parameters
        ----------
        terms : sequence of terms
            Those to start from.
        y : numpy.ndarray of shape (n_outputs, n_rows)
            The response.
        row_weights : numpy.ndarray of shape (n_rows,)
            The weight of each row.
        freedom : int, default=1
            The degrees of freedom of each term's test.
        variance : float, optional
            The variance of the noise. By default it is estimated from the residuals.
        max_additions : int, default=12
            The most terms to add.
        """
        x = design(terms, self.atoms)
        residuals = y - least_squares(x, y, row_weights).T @ x
        new_terms = self._candidates(terms, residuals, row_weights)
        all_terms = [*terms, *new_terms]
        stacked = np.concatenate([x, design(new_terms, self.atoms), y], dtype=float)
        stacked *= np.sqrt(row_weights)
        thresholds = np.array([_threshold(term, freedom) for term in all_terms])

        search = _Stepwise(stacked @ stacked.T, thresholds, variance, len(row_weights))
        search.run(len(terms), max_additions)
        kept = np.flatnonzero(search.is_kept)
        return Regression([all_terms[place] for place in kept], search.coefficients())

    def with_every_group(self, terms: Sequence[Term]) -> list[Term]:
        """Give each group an intercept of its own, if any of the terms has a group in it."""
        if GROUP not in _columns_in(terms) and not self.keeps_group:
            return list(terms)
        intercepts: list[Term] = [((GROUP, group),) for group in range(self.n_groups)]
        return list(dict.fromkeys([*terms, *intercepts]))

    def _candidates(
        self, terms: Sequence[Term], residuals: np.ndarray, row_weights: np.ndarray
    ) -> list[Term]:
        """Find the atoms, and products of one with a simpler term, that best fit the residuals."""
        extendable = [term for term in terms if len(term) < MAX_DEGREE]
        leading = [(atom,) for atom in self.leading]
        factors = list(dict.fromkeys([CONSTANT, *extendable, *leading]))
        factors = factors[: max(N_FACTORS, len(extendable))]
        gains = self._gains(factors, residuals, row_weights)

        # The first factor is the constant, so its products are the single atoms.
        best_singles = np.argsort(-gains[0], kind="stable")[:N_SINGLES]
        singles = [(self._names[place],) for place in best_singles]

        products: list[Term] = []
        best_products = np.argsort(-gains[1:], axis=None, kind="stable")[: 10 * N_PRODUCTS]
        for place in best_products.tolist():
            factor_place, atom_place = divmod(place, len(self._names))
            factor = factors[1 + factor_place]
            name, index = self._names[atom_place]
            product = tuple(sorted([*factor, (name, index)]))
            if name not in _columns_in([factor]) and product not in products:
                products.append(product)
            if len(products) == N_PRODUCTS:
                break
        return [term for term in [*singles, *products] if term not in terms]

    def _gains(
        self, factors: list[Term], residuals: np.ndarray, row_weights: np.ndarray
    ) -> np.ndarray:
        """Give [factor, atom]: the sum of squared residuals that their product alone explains."""
        x = design(factors, self.atoms)
        explained = np.zeros((len(factors), len(self._names)), np.float32)
        for weighted_residual in (residuals * row_weights).astype(np.float32):
            explained += np.square((x * weighted_residual) @ self._values.T)
        norms = (x * x * row_weights.astype(np.float32)) @ self._squares.T
        return explained / (norms + 1e-12)

    @cached_property
    def _names(self) -> list[Atom]:
        """All the atoms, in the order of `_values`."""
        names = []
        for name, values in self.atoms.items():
            names += [(name, index) for index in range(len(values))]
        return names

    @cached_property
    def _values(self) -> np.ndarray:
        return np.concatenate(list(self.atoms.values()))

    @cached_property
    def _squares(self) -> np.ndarray:
        return self._values * self._values


class _Stepwise:
    """Stepwise selection by the sweep operator, which adds or drops a term without a new fit.

    `gram` has the inner products of the terms and then the outputs, and is swept in place.
    `thresholds` has the chi-square statistic that each term needs.
    """

    def __init__(
        self, gram: np.ndarray, thresholds: np.ndarray, variance: float | None, n_rows: int
    ) -> None:
        self.gram = gram
        self.thresholds = thresholds
        self.variance = variance
        self.n_rows = n_rows
        self.n_terms = len(thresholds)
        self.is_kept = np.zeros(self.n_terms, bool)
        self.pivots = gram.diagonal()[: self.n_terms]  # a view, which follows the sweeps
        self.least_pivots = 1e-5 * self.pivots + 1e-9  # below it, the kept terms span a term
        self.least_error = max(1e-9 * gram[-1, -1], 1e-300)

    def run(self, n_initial: int, max_additions: int) -> None:
        """Start from the first terms. Drop the worst while one fails, and else add the best."""
        for term in range(n_initial):
            if self.pivots[term] > self.least_pivots[term]:
                self._sweep(term)
        n_added = 0
        for _ in range(3 * max_additions + n_initial):
            margins = self._statistics() - self.thresholds
            can_enter = ~self.is_kept & (self.pivots > self.least_pivots)
            of_kept = np.where(self.is_kept, margins, np.inf)
            of_others = np.where(can_enter, margins, -np.inf)
            has_room = self.is_kept.sum() < min(MAX_TERMS, self.n_rows / 10)
            if of_kept.min() < -1e-6:
                self._sweep(int(of_kept.argmin()))
            elif of_others.max() > 0 and has_room and n_added < max_additions:
                self._sweep(int(of_others.argmax()))
                n_added += 1
            else:
                break

    def coefficients(self) -> np.ndarray:
        """Give [kept term, output]."""
        return self.gram[np.flatnonzero(self.is_kept), self.n_terms :]

    def _statistics(self) -> np.ndarray:
        """Give each term's chi-square statistic for adding it or, if it is kept, dropping it."""
        variance = self.variance
        if variance is None:
            variance = max(self.gram[-1, -1], self.least_error) / self.n_rows
        with_outputs = self.gram[: self.n_terms, self.n_terms :]
        return np.square(with_outputs).sum(axis=1) / (np.abs(self.pivots) + 1e-300) / variance

    def _sweep(self, term: int) -> None:
        """Add the term or, if it is kept, drop it."""
        pivot = self.gram[term, term]
        row = self.gram[term].copy()
        self.gram -= row[:, None] * (row / pivot)
        self.gram[term] = row / abs(pivot)
        self.gram[:, term] = row / abs(pivot)
        self.gram[term, term] = -1 / pivot
        self.is_kept[term] = not self.is_kept[term]
