"""A number's distribution given its parents, and how it moves when they change.

A category's distribution given its parents, and how a value moves when they change.

Each fit also gives its penalised log-likelihood, by which models and orders are compared.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtrc, ndtr, ndtri, xlogy

from fairteach.flips.generators import Floats, Marginal
from fairteach.flips.regression import GROUP, Atoms, Basis, Regression, Term, design, least_squares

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


BINS, QUANTILES = 12, ndtr(np.linspace(-2.5, 2.5, 26))  # of the residuals
MEAN_DEVIATION = np.sqrt(2 / np.pi)  # of a standard normal variable


@dataclass(frozen=True)
class Amount:
    """warp(x) = location + scale * residual, of which only the cell is observed.

    So rounding, counts, and a floor or a ceiling are all censoring.
    """

    marginal: Marginal
    warped: Floats
    """The marginal's knots: as they are, as logarithms or as normal scores."""
    location: Regression
    log_scale: Regression
    scale_range: tuple[float, float]
    residuals: Floats
    """[group, quantile]. The rows are equal unless the groups' residuals differ in shape."""

    @classmethod
    def fit(
        cls, values: np.ndarray, marginal: Marginal, basis: Basis, group: np.ndarray
    ) -> tuple[Self, float]:
        fits = [_AmountFit(values, marginal, *warp, basis) for warp in _warps(marginal)]
        best = max(fits, key=lambda fit: fit.improve().score)
        for _ in range(3):
            terms = best.location.terms, best.log_scale.terms
            if (best.improve().location.terms, best.log_scale.terms) == terms:
                break
        best.settle()
        residual, n_groups = best.residual, len(basis.atoms[GROUP])
        tables = np.tile(np.quantile(residual, QUANTILES), (n_groups, 1))
        edges = np.quantile(residual, np.arange(1, BINS) / BINS)
        cell = group * BINS + np.searchsorted(edges, residual)
        counts = np.bincount(cell, minlength=n_groups * BINS).reshape(-1, BINS)
        expected = counts.sum(1, keepdims=True) * counts.sum(0) / len(cell) + 1e-9
        gain, freedom = xlogy(counts, counts / expected).sum(), (n_groups - 1) * (BINS - 1)
        score = best.score
        if chdtrc(freedom, 2 * gain) < 1e-4:
            score += max(gain - 2 * freedom, 0)
            for own in np.flatnonzero(counts.sum(1) >= 100):
                tables[own] = np.quantile(residual[group == own], QUANTILES)
        found = cls(marginal, best.warped, best.location, best.log_scale, best.scale_range, tables)
        return found, score

    @property
    def parents(self) -> set[str]:
        shaped = {GROUP} if np.ptp(self.residuals, axis=0).any() else set()
        return self.location.parents | self.log_scale.parents | shaped

    def move(self, values: np.ndarray, old: Side, new: Side, uniforms: np.ndarray) -> np.ndarray:
        """Each value keeps its residual's quantile. A NaN has none, and draws one."""
        (mean, scale), (new_mean, new_scale) = self._given(old), self._given(new)
        absent = np.isnan(values)
        low, high = _censored(
            np.where(absent, self.marginal.low, values), self.marginal, self.warped
        )
        residual = _truncated((low - mean) / scale, (high - mean) / scale, uniforms)[0]
        moved = residual.copy()
        for own, table in enumerate(self.residuals):
            for target in np.unique(new.group[old.group == own]):
                rows, wanted = (old.group == own) & (new.group == target), self.residuals[target]
                moved[rows] += np.interp(residual[rows], table, wanted - table)
                moved[rows & absent] = np.interp(uniforms[rows & absent], QUANTILES, wanted)
        latent = new_mean + new_scale * moved
        same = (mean == new_mean) & (scale == new_scale) & (moved == residual)
        stays = ~absent & (same | ((low <= latent) & (latent <= high)))
        numbers = np.interp(latent, self.warped, self.marginal.knots)
        return np.where(stays, values, self.marginal.snap(numbers))

    def _given(self, side: Side) -> tuple[np.ndarray, np.ndarray]:
        log_scale = self.log_scale(side.atoms)[0].clip(*self.scale_range)
        return self.location(side.atoms)[0], np.exp(log_scale)


def _warps(marginal: Marginal) -> list[tuple[np.ndarray, float]]:
    """Each with its penalty."""
    knots, shares = marginal.knots, marginal.shares
    scores = ndtri(shares.clip(shares[1] / 4, 1 - (1 - shares[-2]) / 4))
    if len(knots) <= 3:
        return [(np.arange(len(knots), dtype=float), 0.0)]
    middle = np.interp(0.5, shares, knots)
    warps = [((knots - middle) / np.ptp(knots), 0.0), (scores, 1.5 * len(knots))]
    if marginal.low >= 0 and knots[-1] - middle > 1.3 * (middle - knots[0]):
        warps.append((np.log(knots if knots[0] > 0 else knots - knots[0] + knots[1]), 0.0))
    return warps


def _censored(
    values: np.ndarray, marginal: Marginal, warped: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The warped cells. The first and the last have no outer edge."""
    low, high = (np.interp(edge, marginal.knots, warped) for edge in marginal.cells(values))
    slack = 1e-12 * np.ptp(warped)
    low[low <= warped[0] + slack], high[high >= warped[-1] - slack] = -np.inf, np.inf
    return low, high


def _truncated(
    low: np.ndarray, high: np.ndarray, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal draws between the bounds, and the mass there."""
    sign = np.where(low > 0, -1.0, 1.0)  # ndtr is exact in the lower tail only
    start, end = ndtr(sign * low), ndtr(sign * high)
    draws = sign * ndtri((start + uniforms * (end - start)).clip(1e-300, 1 - 1e-16))
    return draws.clip(low, high), np.abs(end - start)


class _AmountFit:
    """Stochastic EM for one warp: draw each value within its cell, then regress."""

    def __init__(
        self, values: np.ndarray, marginal: Marginal, warped: np.ndarray, cost: float, basis: Basis
    ) -> None:
        self.warped, self.cost, self.basis = warped, cost, basis
        self.low, self.high = _censored(values, marginal, warped)
        self.uniforms = np.random.default_rng(0).random(len(values))
        low, high = (edge.clip(warped[0], warped[-1]) for edge in (self.low, self.high))
        self.y = low + self.uniforms * (high - low)
        self.coarse = np.diff(marginal.shares).max() > 0.2
        self.location = self.log_scale = Regression([()], np.zeros((1, 1)))
        self.scale = np.ones(len(values))

    def improve(self) -> Self:
        """Choose the terms again."""
        ones = np.ones(len(self.y))
        weight = (self.scale.mean() / self.scale) ** 2
        self.location = self.basis.improve(self.location.terms, self.y[None], weight)
        self._refit()
        for _ in range(3 if self.coarse else 0):
            self._refit()
        working = self._working_scale()
        self.log_scale = self.basis.improve(self.log_scale.terms, working, ones, steps=3)
        self._refit()
        return self

    def settle(self) -> None:
        self.location = Regression(self.basis.with_every_group(self.location.terms), np.zeros(0))
        self._refit()

    def _working_scale(self) -> np.ndarray:
        """A step of a gamma regression of the absolute residuals, with a log link."""
        ratio = np.abs(self.y - self.mean) / self.scale + 1e-9
        return (np.log(self.scale * ratio.mean() / MEAN_DEVIATION) + ratio / ratio.mean() - 1)[None]

    def _refit(self) -> None:
        x = design(self.location.terms, self.basis.atoms)
        weights = least_squares(x, self.y[None], (self.scale.mean() / self.scale) ** 2)
        self.location, self.mean = Regression(self.location.terms, weights), weights[:, 0] @ x
        x = design(self.log_scale.terms, self.basis.atoms)
        for _ in range(2):
            weights = least_squares(x, self._working_scale(), np.ones(len(self.y)))
            log_scale = weights[:, 0] @ x
            middle = float(log_scale.mean())
            self.scale_range = max(log_scale.min(), middle - 2), min(log_scale.max(), middle + 2)
            self.scale = np.exp(log_scale.clip(*self.scale_range))
        self.log_scale = Regression(self.log_scale.terms, weights)
        bounds = ((edge - self.mean) / self.scale for edge in (self.low, self.high))
        self.residual, self.mass = _truncated(next(bounds), next(bounds), self.uniforms)
        self.y = self.mean + self.scale * self.residual

    @property
    def score(self) -> float:
        """The normal likelihood, and what a histogram of the residuals adds to it."""
        bins = (ndtr(self.residual) * 2 * BINS).astype(int).clip(max=2 * BINS - 1)
        counts = np.bincount(bins, minlength=2 * BINS)
        shape = max(xlogy(counts, counts / counts.mean()).sum() - 2 * BINS, 0)
        penalty = self.cost + self.location.penalty() + self.log_scale.penalty()
        return np.log(self.mass + 1e-14).sum() + shape - penalty
