"""Sparse regressions on splines and their products, with terms chosen stepwise as in MARS.

A term must pass a significance test to enter. So a column that does not depend on the group has no
term with the group in it, and is not moved by noise.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
from scipy.special import chdtri

from fairteach.flips.generators import Floats

GROUP = ""  # the group's name among the columns; no column has it
Atom = tuple[str, int]
"""A column, and one of the functions of it that `Column.atoms` gives."""
Term = tuple[Atom, ...]
"""A product of atoms. The empty one is the constant."""
Atoms = Mapping[str, np.ndarray]
"""Each column's atoms, as [atom, row]."""

MAX_TERMS, MAX_DEGREE = 40, 3
SINGLES, PRODUCTS, MULTIPLIERS = 30, 20, 24  # how many of each are looked at in one round
LEVELS = 3e-3, 5e-4, 3e-5, 3e-6
"""Of significance, for a plain term, a curved one, and products of two and three."""


def design(terms: Sequence[Term], atoms: Atoms) -> np.ndarray:
    """[term, row]."""
    values = np.ones((len(terms), atoms[GROUP].shape[1]), np.float32)
    for row, term in zip(values, terms, strict=True):
        for name, index in term:
            row *= atoms[name][index]
    return values


@dataclass(frozen=True)
class Regression:
    terms: list[Term]
    weights: Floats
    """[term, output]."""

    def __call__(self, atoms: Atoms) -> np.ndarray:
        """[output, row]. A matrix product would round a row by its place among the others."""
        rows = design(self.terms, atoms)
        return sum(
            (w[:, None] * row for w, row in zip(self.weights, rows, strict=True)), np.zeros(1)
        )

    @property
    def parents(self) -> set[str]:
        return {name for term in self.terms for name, _ in term}

    def penalty(self, freedom: int = 1) -> float:
        """In nats: what its terms had to gain."""
        return sum(_threshold(term, freedom) for term in self.terms if term) / 2


def _threshold(term: Term, freedom: int) -> float:
    plain = len(term) == 1 and (term[0][0] == GROUP or term[0][1] == 0)
    return _chi_square(0 if plain else len(term), freedom) if term else -np.inf


@cache
def _chi_square(kind: int, freedom: int) -> float:
    return float(chdtri(freedom, LEVELS[kind]))


@dataclass(frozen=True)
class Basis:
    """What one column may be regressed on."""

    atoms: Atoms
    leading: list[Atom]
    """Those that are tried in products even if they have no effect alone."""

    def of(self, names: Iterable[str]) -> Self:
        kept = {name: self.atoms[name] for name in sorted({GROUP, *names})}
        return type(self)(kept, [atom for atom in self.leading if atom[0] in kept])

    def take(self, rows: np.ndarray) -> Self:
        if rows.all():
            return self
        return type(self)({name: a[:, rows] for name, a in self.atoms.items()}, self.leading)

    def improve(
        self,
        terms: Sequence[Term],
        y: np.ndarray,
        weight: np.ndarray,
        *,
        freedom: int = 1,
        variance: float | None = None,
        steps: int = 12,
    ) -> Regression:
        """Weighted least squares for `y`, [output, row], after adding and dropping some terms."""
        x = design(terms, self.atoms)
        residual = y - least_squares(x, y, weight).T @ x
        new = self._promising(terms, (residual * weight).astype(np.float32), weight)
        terms = [*terms, *new]
        stacked = np.concatenate([x, design(new, self.atoms), y]) * np.sqrt(weight)
        gram = stacked @ stacked.T
        thresholds = np.array([_threshold(term, freedom) for term in terms])
        kept = _stepwise(gram, len(x), thresholds, variance, len(weight), steps)
        chosen = np.flatnonzero(kept)
        return Regression([terms[n] for n in chosen], gram[chosen, len(terms) :])

    def with_every_group(self, terms: Sequence[Term]) -> list[Term]:
        """If one group differs, each gets a level of its own."""
        if not any(name == GROUP for term in terms for name, _ in term):
            return list(terms)
        levels: list[Term] = [((GROUP, n),) for n in range(len(self.atoms[GROUP]))]
        return list(dict.fromkeys([*terms, *levels]))

    @cached_property
    def _flat(self) -> tuple[list[Atom], np.ndarray, np.ndarray]:
        names = [(name, n) for name, atoms in self.atoms.items() for n in range(len(atoms))]
        values = np.concatenate(list(self.atoms.values()))
        return names, values, values * values

    def _promising(self, terms: Sequence[Term], pull: np.ndarray, weight: np.ndarray) -> list[Term]:
        """The atoms, and products of one with a simpler term, that go best with the residual."""
        names, values, squares = self._flat
        simple = [term for term in terms if len(term) < MAX_DEGREE]
        factors = list(dict.fromkeys([(), *simple, *((atom,) for atom in self.leading)]))
        factors = factors[: max(MULTIPLIERS, len(simple))]
        x = design(factors, self.atoms)
        scores = sum(np.square((x * output) @ values.T) for output in pull)
        scores = scores / ((x * x * weight.astype(np.float32)) @ squares.T + 1e-12)
        found = dict.fromkeys((names[n],) for n in np.argsort(-scores[0], kind="stable")[:SINGLES])
        wanted = len(found) + PRODUCTS
        for place in np.argsort(-scores[1:], axis=None, kind="stable")[: 10 * PRODUCTS].tolist():
            factor, atom = factors[1 + place // len(names)], names[place % len(names)]
            if len(found) < wanted and all(name != atom[0] for name, _ in factor):
                found[tuple(sorted((*factor, atom)))] = None
        return [term for term in found if term not in terms]


def least_squares(x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """[term, output]."""
    weighted = x * weight
    gram = weighted @ x.T
    return np.linalg.solve(gram + np.diag(1e-8 * gram.diagonal() + 1e-12), weighted @ y.T)


def _stepwise(
    gram: np.ndarray,
    n_old: int,
    thresholds: np.ndarray,
    variance: float | None,
    n_rows: int,
    steps: int,
) -> np.ndarray:
    """Which terms to keep. `gram` is of the terms and then the outputs, and is swept in place."""
    n, sizes = len(thresholds), gram.diagonal().copy()
    kept, pivots = np.zeros(n, bool), gram.diagonal()[:n]

    def sweep(term: int) -> None:
        pivot, row = gram[term, term], gram[term].copy()
        gram[:] -= row[:, None] * (row / pivot)
        gram[term] = gram[:, term] = row / abs(pivot)
        gram[term, term] = -1 / pivot
        kept[term] = not kept[term]

    for term in range(n_old):
        if pivots[term] > 1e-5 * sizes[term] + 1e-9:
            sweep(term)
    for _ in range(3 * steps + n_old):
        noise = variance or max(gram[-1, -1], 1e-9 * sizes[-1], 1e-300) / n_rows
        worth = np.square(gram[:n, n:]).sum(1) / (np.abs(pivots) + 1e-300) / noise - thresholds
        worst = np.where(kept, worth, np.inf)
        best = np.where(~kept & (pivots > 1e-5 * sizes[:n] + 1e-9), worth, -np.inf)
        if worst.min() < -1e-6:
            sweep(int(worst.argmin()))
        elif steps and best.max() > 0 and kept.sum() < min(MAX_TERMS, n_rows / 10):
            sweep(int(best.argmax()))
            steps -= 1
        else:
            break
    return kept
