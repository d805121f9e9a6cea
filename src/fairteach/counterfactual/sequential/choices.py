"""A category's distribution given its parents, and how a value moves when they change.

Each fit also gives its penalised log-likelihood, by which models and orders are compared.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from fairteach.counterfactual.sequential.regression import (
    Atoms,
    Basis,
    Regression,
    Term,
    design,
)
from fairteach.counterfactual.tabular.marginal import Floats, Marginal

SCREENED = 8  # the commonest categories, by which terms are chosen
RANGES = 12


class Side(NamedTuple):
    """Some rows' parents, as they are or as they would be."""

    atoms: Atoms
    group: np.ndarray


@dataclass(frozen=True)
class Choice:
    """A multinomial logistic regression."""

    logits: Regression

    @classmethod
    def fit(cls, codes: np.ndarray, n_codes: int, basis: Basis) -> tuple[Self, float]:
        y = np.arange(n_codes)[:, None] == codes
        shown = np.argsort(-y.sum(1), kind="stable")[: SCREENED if n_codes > 2 else 1]
        freedom = min(n_codes - 1, SCREENED)
        terms: list[Term] = [()]
        logits = np.log(y.sum(1, keepdims=True) + 0.01) + np.zeros(len(codes))
        found = Regression(terms, logits[:, :1].T)
        for steps in (3, 5, 8):
            # One step of iteratively reweighted least squares, with one weight for each row.
            p = _softmax(logits)
            spread = (p * (1 - p))[shown]
            weight = (spread.sum(0) / (spread.sum(0).mean() + 1e-12)).clip(0.05)
            size = np.sqrt(spread.mean(1, keepdims=True) + 1e-4)
            mean = logits[1 - shown] if n_codes == 2 else p.mean(1) @ logits
            working = (logits[shown] - mean) * size + (y - p)[shown] / size / weight
            variance = len(shown) / freedom
            chosen = basis.improve(
                terms, working, weight, freedom=freedom, variance=variance, steps=steps
            )
            if set(terms) == set(better := basis.with_every_group(chosen.terms)):
                break
            terms = better
            found, logits = _multinomial(terms, basis.atoms, y, logits)
        likelihood = np.log(_softmax(logits)[codes, np.arange(len(codes))] + 1e-12).sum()
        return cls(found), likelihood - found.penalty(n_codes - 1)

    @property
    def parents(self) -> set[str]:
        return self.logits.parents

    def chances(self, side: Side) -> np.ndarray:
        """[category, row]."""
        return _softmax(self.logits(side.atoms)) + 1e-12

    def move(self, codes: np.ndarray, old: Side, new: Side, uniforms: np.ndarray) -> np.ndarray:
        """Gumbel-max, with noise drawn given the observed category, as in the neural generator."""
        before, after = self.chances(old), self.chances(new)
        waits, own = -np.log(uniforms), (codes, np.arange(len(codes)))
        first = waits[own]
        waits[own] = 0
        return ((first * before + waits) / after).argmin(0)


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(0))
    return odds / odds.sum(0)


def _multinomial(
    terms: list[Term], atoms: Atoms, y: np.ndarray, start: np.ndarray
) -> tuple[Regression, np.ndarray]:
    """By L-BFGS, in coordinates in which the Hessian is near the identity."""
    x = design(terms, atoms).astype(float)
    values, vectors = np.linalg.eigh(x @ x.T)
    whiten = (vectors / np.sqrt(values.clip(1e-12)))[:, values > 1e-9 * values[-1]]
    x, size = whiten.T @ x, 1 / np.sqrt(y.mean(1, keepdims=True) + 1e-3)
    target, ridge = y @ x.T, 0.02 / x.shape[1]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(len(y), -1) * size
        logits = weights @ x
        top = logits.max(0)
        odds = np.exp(logits - top)
        total = odds.sum(0)
        value = (np.log(total) + top).sum() + (weights * (ridge * weights / 2 - target)).sum()
        return value, (((odds / total) @ x.T - target + ridge * weights) * size).ravel()

    first = ((start - start.mean(0)) @ x.T / size).ravel()
    options = {"maxiter": 40, "ftol": 0.05 / x.shape[1]}
    weights = minimize(loss, first, jac=True, method="L-BFGS-B", options=options).x
    weights = weights.reshape(len(y), -1) * size
    return Regression(terms, whiten @ weights.T), weights @ x


@dataclass(frozen=True)
class Ordinal:
    """A number with few values, as a choice among ranges of them. It keeps its quantile.

    Unlike an `Amount`, it lets the parents change the shape, such as how many work just 40 hours.
    """

    marginal: Marginal
    edges: Floats
    """Of the ranges, as shares of the rows."""
    choice: Choice

    @classmethod
    def fit(cls, values: np.ndarray, marginal: Marginal, basis: Basis) -> tuple[Self, float]:
        shares, wanted = marginal.shares, np.linspace(0, 1, RANGES + 1)
        common = np.flatnonzero(np.diff(shares) >= 1 / RANGES)
        nearest = np.abs(shares - wanted[:, None]).argmin(1)
        edges = shares[np.unique(np.r_[nearest, common, common + 1])]
        low, high = (marginal.rank(values, np.full(len(values), end)) for end in (0.0, 1.0))
        codes = np.searchsorted(edges[1:-1], (low + high) / 2)
        choice, score = Choice.fit(codes, len(edges) - 1, basis)
        within = np.log((high - low) / np.diff(edges)[codes] + 1e-14).sum()
        return cls(marginal, edges, choice), score + within - 1.5 * len(shares)

    @property
    def parents(self) -> set[str]:
        return self.choice.parents

    def move(self, values: np.ndarray, old: Side, new: Side, uniforms: np.ndarray) -> np.ndarray:
        """A NaN has no quantile, and draws one."""
        before, after = self.choice.chances(old), self.choice.chances(new)
        starts, widths = self.edges[:-1, None], np.diff(self.edges)[:, None]
        rank = self.marginal.rank(values, uniforms)
        quantile = (((rank - starts) / widths).clip(0, 1) * before).sum(0)
        quantile = np.where(np.isnan(values), uniforms, quantile)
        rank = (((quantile - after.cumsum(0) + after) / after).clip(0, 1) * widths).sum(0)
        moved = self.marginal.quantile(rank)
        return np.where(~np.isnan(values) & (moved == self.marginal.snap(values)), values, moved)
