"""The teacher of many classes and of numbers: a price on each choice, for each group.

Of all rules with equal rates, the most accurate picks for each row the choice with the least

    expected cost + Σ multiplier · the row's weight in that rate

The multipliers solve the dual of Xian and Zhao's linear programme. With a log-sum-exp in place of
the least, that is smooth and convex. The weights rest on estimates: of the label, and of a hidden
group. So each further round moves the limits by how far the true rates are from the estimated ones.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.optimize import Bounds, minimize

from fairteach.fit.constraints import allowance, extra_spread, variances_with_noise
from fairteach.metrics.sampling import Sampling

TEMPERATURES = (0.03, 0.005)  # for costs of about 1. The last is kept for the repairs.
USUAL_STEP = 0.22  # between two numbers to choose from, at which those temperatures suit them
REPAIRS = 6
MAX_STEPS = 150
SOLVER_ROWS = 8000  # shared among the groups. The true rates are those of all rows.
RIDGE = 1e-3  # on the multipliers, so that a limit which cannot be met does not ruin the model
STRATA = {"positive_rate": (1, 0), "tpr": (0, 1), "fpr": (1, -1)}
"""A row's weight in a class's rate is a + b · whether it is of that class. These are a and b."""


@dataclass(frozen=True)
class Choices:
    """What each choice is expected to cost in some rows, and which groups the rows may be in."""

    costs: np.ndarray
    """By [row, choice]."""
    chances: np.ndarray
    """By [row, choice], that the choice is the row's class. For a number it is one column of 0."""
    membership: np.ndarray
    """By [row, group]: the group's flags, or else its estimated chances."""

    def take(self, rows: np.ndarray) -> Self:
        """Keep the rows at these positions, or under this mask."""
        return type(self)(self.costs[rows], self.chances[rows], self.membership[rows])

    def priced(self, prices: np.ndarray) -> np.ndarray:
        """Add to the costs some prices by [a or b, group, choice], as in `STRATA`."""
        total = self.costs + self.membership @ prices[0]
        if prices[1].any():
            total += self.chances * (self.membership @ prices[1])
        return total


@dataclass(frozen=True)
class _Rates:
    """Rows with their weight in each group's rates: the estimated weight, or the true one."""

    rows: Choices
    weight: np.ndarray
    strata: np.ndarray
    """By [rate, a or b]."""
    outcomes: np.ndarray
    """By [choice, outcome], whether a choice counts towards an outcome."""

    @cached_property
    def _by_group(self) -> np.ndarray:
        return (self.rows.membership * self.weight[:, None]).T

    @cached_property
    def sizes(self) -> np.ndarray:
        """The weight behind each rate, by [group, rate, outcome]."""
        whole = self._by_group.sum(1, keepdims=True)
        of_class = self._by_group @ self.rows.chances + np.zeros(self.outcomes.shape[1])
        return np.stack([a * whole + b * of_class for a, b in self.strata], 1).clip(1e-9)

    def of(self, chosen: np.ndarray) -> np.ndarray:
        """Give the rates by [group, rate, outcome], from each row's share in each choice."""
        whole = self._by_group @ chosen
        of_class = self._by_group @ (chosen * self.rows.chances) if self.strata[:, 1].any() else 0
        hits = np.stack([a * whole + b * of_class for a, b in self.strata], 1)
        return hits @ self.outcomes / self.sizes

    def prices(self, multipliers: np.ndarray) -> np.ndarray:
        """Turn multipliers by [group, rate, outcome] into prices."""
        by_choice = (multipliers / self.sizes) @ self.outcomes.T
        return np.einsum("rp,grc->pgc", self.strata, by_choice)


class DualSearch:
    """Finds the prices under which the groups' rates differ by no more than a tolerance.

    Parameters
    ----------
    rows : Choices
        The training rows of the constrained groups. What could overfit them is cross-fitted.
    is_class : ndarray
        The truth of `rows.chances`.
    group : ndarray of shape (n_rows,)
        Each row's true group, from 0.
    rates : list of str
        The keys of `STRATA` that are limited.
    steps : ndarray or None
        If the choices are rising numbers, whose outcomes are being above each: how far apart they
        are, as the root of a cost.
    sampling : Sampling
        The rows' weights, and which rows depend on each other.
    """

    def __init__(
        self,
        rows: Choices,
        is_class: np.ndarray,
        group: np.ndarray,
        rates: list[str],
        steps: np.ndarray | None,
        sampling: Sampling,
    ) -> None:
        n_groups = rows.membership.shape[1]
        n_choices = rows.costs.shape[1]
        self.rows = rows
        self.is_ordered = steps is not None
        outcomes = np.tri(n_choices, n_choices - 1, -1) if self.is_ordered else np.eye(n_choices)
        weight = sampling.weights(len(group))
        truth = replace(rows, chances=is_class, membership=np.eye(n_groups)[group])
        self.true = _Rates(truth, weight, np.array([STRATA[name] for name in rates]), outcomes)

        sample, sample_weight = _sample_of_each_group(group, weight)
        self.estimated = replace(self.true, rows=rows.take(sample), weight=sample_weight)
        members = [group == code for code in range(n_groups)]
        units = [sampling.take(each).effective_units(each.sum()) for each in members]
        worth = units / np.bincount(group, weight)
        self.effective_sizes = self.true.sizes * worth[:, None, None]
        # In these units, the dual is about equally curved in every multiplier.
        self.scale = _by_pair(1 / self.estimated.sizes, np.add) ** -0.5
        self.smoothing = np.ones((len(sample), 1))
        if steps is not None:  # a skewed number is crowded in some places, and sparse in others
            self.scale = self.scale * steps / USUAL_STEP
            nearest_step = np.minimum(np.append(steps, np.inf), np.append(np.inf, steps))
            self.smoothing = (nearest_step[rows.costs[sample].argmin(1), None] / USUAL_STEP) ** 2

    def allowed(self, rates: np.ndarray, tolerance: float, margin: float) -> tuple[np.ndarray, ...]:
        """Give how far apart each two rates may be, and an excess that is not worth a round."""
        sizes = self.effective_sizes
        if self.is_ordered:  # all thresholds get the margin of the median, whose share varies most
            rates = np.full_like(rates, 0.5)
        by_group = (len(rates), -1)
        variances = variances_with_noise(
            rates.clip(0, 1).reshape(by_group), sizes.reshape(by_group)
        )
        variance, noise_variance = (each.reshape(self.scale.shape) for each in variances)
        allowed = allowance(tolerance, margin * np.sqrt(variance), noise_variance)
        allowed[_by_pair(sizes, np.minimum) < 1e-6] = 2  # that rate is undefined
        room = np.where(allowed < tolerance, tolerance - allowed, np.inf)
        return allowed, np.minimum(np.sqrt(variance) / 4, room)

    def solve(self, tolerance: float, safety_margin: float) -> np.ndarray:
        """Return the prices that cost least among those that miss the limits least."""
        multipliers = np.zeros(self.scale.shape)
        prices = self.estimated.prices(multipliers[0])
        rates, cost = self._result(prices)
        allowed, _ = self.allowed(rates, tolerance, safety_margin)
        excess = _by_pair(rates, np.subtract) - allowed
        n_binding = (excess > 0).any((0, 1)).sum()
        if not n_binding:
            return prices
        # The largest of many differences is beyond each by chance. Thresholds move together.
        margin = safety_margin + extra_spread(min(n_binding, 3) if self.is_ordered else n_binding)

        tried = []
        correction = np.zeros_like(rates)
        temperatures = [*TEMPERATURES, *[TEMPERATURES[-1]] * REPAIRS]
        for number, temperature in enumerate(temperatures):
            allowed, _ = self.allowed(rates, tolerance, margin)
            bound = allowed - _by_pair(correction, np.subtract)
            multipliers, prices, estimated = self._minimise(multipliers, bound, temperature)
            rates, cost = self._result(prices)
            step = 1 if number < 2 else 0.6  # a rate of few rows jumps, and is not to be chased
            correction += step * (rates - estimated - correction)

            allowed, slack = self.allowed(rates, tolerance, margin)
            excess = _by_pair(rates, np.subtract) - allowed
            tried.append((cost + (excess - slack).clip(0).sum(), number, prices))
            is_tight = (excess > -2 * slack)[multipliers > 0].all()
            if number and (excess <= slack).all() and is_tight:
                break
        return min(tried)[2]

    def _result(self, prices: np.ndarray) -> tuple[np.ndarray, float]:
        """Give the true rates of all rows under some prices, and their mean expected cost."""
        choice = self.rows.priced(prices).argmin(1)
        chosen = np.eye(self.rows.costs.shape[1])[choice]
        costs = self.rows.costs[np.arange(len(choice)), choice]
        return self.true.of(chosen), float(np.average(costs, weights=self.true.weight))

    def _minimise(
        self, start: np.ndarray, bound: np.ndarray, temperature: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Solve the smoothed dual. Give its multipliers, their prices, and the estimated rates."""
        sample = self.estimated
        by_row = temperature * self.smoothing

        def softly(scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
            by_pair = scaled * self.scale
            prices = sample.prices(by_pair.sum(1) - by_pair.sum(0))
            total = sample.rows.priced(prices)
            least = total.min(1, keepdims=True)
            odds = np.exp(((least - total) / by_row).clip(-30))
            sums = odds.sum(1, keepdims=True)
            soft_least = sample.weight @ (least - by_row * np.log(sums))[:, 0]
            return prices, sample.of(odds / sums), soft_least

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            scaled = flat.reshape(start.shape)
            _, rates, soft_least = softly(scaled)
            value = (scaled * self.scale * bound).sum() - soft_least + RIDGE * flat @ flat / 2
            slopes = (bound - _by_pair(rates, np.subtract)) * self.scale
            return value, slopes.ravel() + RIDGE * flat

        options = {"maxiter": MAX_STEPS, "gtol": 1e-3 * np.quantile(self.scale, 0.1), "ftol": 1e-12}
        bounds = Bounds(0, np.inf)
        found = minimize(loss, start.ravel(), jac=True, bounds=bounds, options=options)
        multipliers = found.x.reshape(start.shape)
        return multipliers, *softly(multipliers)[:2]


def _by_pair(by_group: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """Combine a's value with b's, by [a, b, rate, outcome]."""
    return combine(by_group[:, None], by_group[None])


def _sample_of_each_group(group: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draw rows, with weights that add up to 1 and keep each group's share."""
    order = np.random.default_rng(0).permutation(len(group))
    most = SOLVER_ROWS // (group.max() + 1)
    rows = np.concatenate([order[group[order] == code][:most] for code in np.unique(group)])
    factor = np.bincount(group, weight) / np.bincount(group[rows], weight[rows]) / weight.sum()
    return rows, weight[rows] * factor[group[rows]]
