"""A number's distribution given its parents, and how the number moves when they change."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri, xlogy

from fairteach.flips.generators import Floats, Marginal
from fairteach.flips.regression import (
    CONSTANT,
    GROUP,
    Parents,
    Regression,
    Regressors,
    design,
    least_squares,
)

RESIDUAL_BINS = 12
RESIDUAL_LEVELS = ndtr(np.linspace(-2.5, 2.5, 26))
"""The levels at which the quantiles of the residuals are kept."""
SHAPE_SIGNIFICANCE = 1e-4  # of the test that the groups' residuals differ in shape
MIN_SHAPE_ROWS = 100  # for a group to have quantiles of its own
MEAN_DEVIATION = np.sqrt(2 / np.pi)  # of a standard normal variable
KNOT_PENALTY = 1.5  # the log-likelihood that it costs to use one knot of a marginal


@dataclass(frozen=True)
class Amount:
    """The model warp(x) = location + scale * residual, of which only the cell is observed.

    So rounding, counts, and a floor or a ceiling are all censoring.

    Attributes
    ----------
    marginal : Marginal
        The values that the column takes.
    warped : numpy.ndarray
        The warp at the marginal's knots: those as they are, as logarithms or as normal scores.
    location, log_scale : Regression
        Each is a function of the parents.
    scale_range : tuple of two floats
        The bounds to which `log_scale` is clipped.
    residuals : numpy.ndarray of shape (n_groups, n_levels)
        Their quantiles. The rows are equal unless the groups' residuals differ in shape.
    """

    marginal: Marginal
    warped: Floats
    location: Regression
    log_scale: Regression
    scale_range: tuple[float, float]
    residuals: Floats

    @classmethod
    def fit(
        cls, values: np.ndarray, marginal: Marginal, regressors: Regressors, group: np.ndarray
    ) -> tuple[Self, float]:
        """Fit the model with the best warp, and give its penalised log-likelihood too."""
        fits = [_AmountFit(values, marginal, warp, regressors) for warp in _warps(marginal)]
        for fit in fits:
            fit.select_terms()
        best = max(fits, key=_AmountFit.score)
        for _ in range(3):
            terms_changed = best.select_terms()
            if not terms_changed:
                break
        best.add_group_intercepts()
        quantiles, gain = _residual_quantiles(best.residual, group, regressors.n_groups)
        amount = cls(
            marginal, best.warp.knots, best.location, best.log_scale, best.scale_range, quantiles
        )
        return amount, best.score() + gain

    @property
    def parents(self) -> set[str]:
        """The columns that it depends on."""
        parents = self.location.parents | self.log_scale.parents
        shapes_differ = np.ptp(self.residuals, axis=0).any()
        return parents | {GROUP} if shapes_differ else parents

    def move(
        self, values: np.ndarray, old: Parents, new: Parents, uniforms: np.ndarray
    ) -> np.ndarray:
        """Give the values under `new` parents. Each keeps its residual's quantile.

        `uniforms` place each value within its cell. A NaN has no quantile, and draws one.
        """
        old_mean, old_scale = self._mean_and_scale(old)
        new_mean, new_scale = self._mean_and_scale(new)
        is_missing = np.isnan(values)
        filled = np.where(is_missing, self.marginal.low, values)
        low, high = _warped_cells(filled, self.marginal, self.warped)
        old_residual, _ = _truncated_normal(
            (low - old_mean) / old_scale, (high - old_mean) / old_scale, uniforms
        )

        new_residual = old_residual.copy()
        for origin, old_quantiles in enumerate(self.residuals):
            for target in np.unique(new.group[old.group == origin]):
                new_quantiles = self.residuals[target]
                rows = (old.group == origin) & (new.group == target)
                shifts = new_quantiles - old_quantiles
                new_residual[rows] += np.interp(old_residual[rows], old_quantiles, shifts)
                drawn = rows & is_missing
                new_residual[drawn] = np.interp(uniforms[drawn], RESIDUAL_LEVELS, new_quantiles)

        latent = new_mean + new_scale * new_residual
        moved = self.marginal.snap(np.interp(latent, self.warped, self.marginal.knots))
        same_distribution = (old_mean == new_mean) & (old_scale == new_scale)
        unmoved = same_distribution & (old_residual == new_residual)
        in_same_cell = (low <= latent) & (latent <= high)
        return np.where(~is_missing & (unmoved | in_same_cell), values, moved)

    def _mean_and_scale(self, parents: Parents) -> tuple[np.ndarray, np.ndarray]:
        mean = self.location.predict(parents.atoms)[0]
        log_scale = self.log_scale.predict(parents.atoms)[0].clip(*self.scale_range)
        return mean, np.exp(log_scale)


def _residual_quantiles(
    residual: np.ndarray, group: np.ndarray, n_groups: int
) -> tuple[np.ndarray, float]:
    """Give the residuals' quantiles as [group, level], and the log-likelihood that they gain.

    The groups share theirs, unless a G-test on a histogram shows that their shapes differ.
    """
    quantiles = np.tile(np.quantile(residual, RESIDUAL_LEVELS), (n_groups, 1))
    edges = np.quantile(residual, np.arange(1, RESIDUAL_BINS) / RESIDUAL_BINS)
    counts = np.zeros((n_groups, RESIDUAL_BINS), int)
    np.add.at(counts, (group, np.searchsorted(edges, residual)), 1)
    group_sizes = counts.sum(axis=1)
    expected = group_sizes[:, None] * counts.sum(axis=0) / len(residual) + 1e-9
    gain = xlogy(counts, counts / expected).sum()
    freedom = (n_groups - 1) * (RESIDUAL_BINS - 1)
    shapes_differ = chdtrc(freedom, 2 * gain) < SHAPE_SIGNIFICANCE
    if not shapes_differ:
        return quantiles, 0.0
    for large_group in np.flatnonzero(group_sizes >= MIN_SHAPE_ROWS):
        quantiles[large_group] = np.quantile(residual[group == large_group], RESIDUAL_LEVELS)
    return quantiles, max(gain - 2 * freedom, 0)


class _Warp(NamedTuple):
    """An increasing function, given at a marginal's knots, and the log-likelihood that it costs."""

    knots: np.ndarray
    penalty: float = 0.0


def _warps(marginal: Marginal) -> list[_Warp]:
    """List the warps to try: a linear one, normal scores and, for a long upper tail, the log."""
    knots = marginal.knots
    shares = marginal.shares
    if len(knots) <= 3:
        return [_Warp(np.arange(len(knots), dtype=float))]
    median = np.interp(0.5, shares, knots)
    normal_scores = ndtri(shares.clip(shares[1] / 4, 1 - (1 - shares[-2]) / 4))
    warps = [
        _Warp((knots - median) / np.ptp(knots)),
        _Warp(normal_scores, penalty=KNOT_PENALTY * len(knots)),
    ]
    is_skewed = knots[-1] - median > 1.3 * (median - knots[0])
    if marginal.low >= 0 and is_skewed:
        positive_knots = knots if knots[0] > 0 else knots - knots[0] + knots[1]
        warps.append(_Warp(np.log(positive_knots)))
    return warps


def _warped_cells(
    values: np.ndarray, marginal: Marginal, warped: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give the warped edges of each value's cell. The first and the last have no outer edge."""
    lower_edge, upper_edge = marginal.cells(values)
    low = np.interp(lower_edge, marginal.knots, warped)
    high = np.interp(upper_edge, marginal.knots, warped)
    slack = 1e-12 * np.ptp(warped)
    low[low <= warped[0] + slack] = -np.inf
    high[high >= warped[-1] - slack] = np.inf
    return low, high


def _truncated_normal(
    low: np.ndarray, high: np.ndarray, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Give standard normal draws between the bounds, and the probability that lies there."""
    sign = np.where(low > 0, -1.0, 1.0)  # ndtr is exact in the lower tail only
    start = ndtr(sign * low)
    end = ndtr(sign * high)
    levels = (start + uniforms * (end - start)).clip(1e-300, 1 - 1e-16)
    draws = sign * ndtri(levels)
    return draws.clip(low, high), np.abs(end - start)


class _AmountFit:
    """Stochastic EM for one warp: draw each value within its cell, then regress."""

    mean: np.ndarray
    scale_range: tuple[float, float]
    residual: np.ndarray
    cell_probability: np.ndarray

    def __init__(
        self, values: np.ndarray, marginal: Marginal, warp: _Warp, regressors: Regressors
    ) -> None:
        self.warp = warp
        self.regressors = regressors
        self.has_wide_cell = np.diff(marginal.shares).max() > 0.2
        self.low, self.high = _warped_cells(values, marginal, warp.knots)
        self.uniforms = np.random.default_rng(0).random(len(values))
        finite_low = self.low.clip(warp.knots[0], warp.knots[-1])
        finite_high = self.high.clip(warp.knots[0], warp.knots[-1])
        self.latent = finite_low + self.uniforms * (finite_high - finite_low)
        self.location = Regression([CONSTANT], np.zeros((1, 1)))
        self.log_scale = Regression([CONSTANT], np.zeros((1, 1)))
        self.scale = np.ones(len(values))

    def select_terms(self) -> bool:
        """Choose the terms of the location and the scale again, and say whether they changed."""
        old_terms = [self.location.terms, self.log_scale.terms]
        self.location = self.regressors.select(
            self.location.terms, self.latent[None], self._precisions()
        )
        n_steps = 4 if self.has_wide_cell else 1  # the draws in a wide cell settle slowly
        for _ in range(n_steps):
            self._step()
        self.log_scale = self.regressors.select(
            self.log_scale.terms, self._working_scale(), np.ones(len(self.latent)), max_additions=3
        )
        self._step()
        return [self.location.terms, self.log_scale.terms] != old_terms

    def add_group_intercepts(self) -> None:
        """Give each group a location of its own, if one differs."""
        terms = self.regressors.with_every_group(self.location.terms)
        self.location = Regression(terms, np.zeros((len(terms), 1)))
        self._step()

    def score(self) -> float:
        """Give the penalised normal log-likelihood, with what a histogram of residuals adds."""
        bins = (ndtr(self.residual) * 2 * RESIDUAL_BINS).astype(int)
        n_bins = 2 * RESIDUAL_BINS
        counts = np.bincount(bins.clip(max=n_bins - 1), minlength=n_bins)
        shape_gain = max(xlogy(counts, counts / counts.mean()).sum() - n_bins, 0)
        penalty = self.warp.penalty + self.location.penalty() + self.log_scale.penalty()
        return np.log(self.cell_probability + 1e-14).sum() + shape_gain - penalty

    def _step(self) -> None:
        """Take one step of EM, with the terms as they are."""
        self._fit_location()
        self._fit_scale()
        self._draw_latent()

    def _fit_location(self) -> None:
        x = design(self.location.terms, self.regressors.atoms)
        weights = least_squares(x, self.latent[None], self._precisions())
        self.location = Regression(self.location.terms, weights)
        self.mean = weights[:, 0] @ x

    def _fit_scale(self) -> None:
        x = design(self.log_scale.terms, self.regressors.atoms)
        for _ in range(2):
            weights = least_squares(x, self._working_scale(), np.ones(len(self.latent)))
            log_scale = weights[:, 0] @ x
            typical = float(log_scale.mean())
            least = max(log_scale.min(), typical - 2)
            greatest = min(log_scale.max(), typical + 2)
            self.scale_range = (least, greatest)
            self.scale = np.exp(log_scale.clip(least, greatest))
        self.log_scale = Regression(self.log_scale.terms, weights)

    def _draw_latent(self) -> None:
        low = (self.low - self.mean) / self.scale
        high = (self.high - self.mean) / self.scale
        self.residual, self.cell_probability = _truncated_normal(low, high, self.uniforms)
        self.latent = self.mean + self.scale * self.residual

    def _precisions(self) -> np.ndarray:
        """Give each row's weight in the regression of the location."""
        return (self.scale.mean() / self.scale) ** 2

    def _working_scale(self) -> np.ndarray:
        """Give the working response of a gamma regression of absolute residuals, with log link."""
        ratio = np.abs(self.latent - self.mean) / self.scale + 1e-9
        log_scale = np.log(self.scale * ratio.mean() / MEAN_DEVIATION)
        return (log_scale + ratio / ratio.mean() - 1)[None]
