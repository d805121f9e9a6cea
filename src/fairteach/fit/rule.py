"""The search for the linear rule with the least error under a goal's constraints.

A rule is a vector: the weights, then the bias. It predicts 1 where its logit z is above 0. That
step has no gradient, so the search counts a row as positive by

    sigmoid(z / width) = (1 + tanh(z / (2 width))) / 2,

which makes the error and every rate smooth in the rule. With g = matrix @ rates - bound for the
constraints' excess, and λ for their multipliers, each round runs L-BFGS on the augmented Lagrangian

    error + |max(0, λ + PENALTY g)|² / (2 PENALTY) + ridge |step|²,

then sets λ to max(0, λ + PENALTY g) and narrows the sigmoid. `step` is the change in the rule since
the start, on whitened columns. Where ties defeat the smoothed search, exact counts then choose a
cut-off for each group. A limit on flips adds one more term of the same form.

On a table of many columns, a round moves only along the gradients of the error and of the cells'
rates. Whitening makes these nearly all that matters, and the table is then read twice in a round.

One logit decides between two classes, so this search is theirs alone. The rows and the constraints
serve any kind of label.
"""

from copy import copy
from dataclasses import dataclass
from itertools import combinations
from typing import Literal, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from fairteach.fit.constraints import PENALTY, Constraints, EncodedRows, FlipLimit, constraints
from fairteach.fit.settings import Goal

LBFGS_STEPS = 30  # in a round
REPAIRS = 4  # the most rounds that are added while the true rates break a constraint
DAMPING = 1e-4  # added to each variance before whitening
NEAREST_CUTS = 32  # how many cut-offs are tried for a group
TINY = 1e-12  # stands in for the size of an empty cell
MANY_COLUMNS = 100  # with more, a round moves in a subspace, if that is a quarter as wide
SWEEPS = 3  # how often each pair of groups moves its cut-offs


@dataclass(frozen=True)
class Regime:
    """How closely the search may fit the training rows."""

    widths: tuple[float, ...]
    """The sigmoid's width in each round, in logits."""
    ridge: float
    """The penalty on the mean square of the change in the rows' logits since the start."""
    error: Literal["observed", "expected"]
    """Whether errors are counted on the labels, or expected from the start's probabilities."""


class RuleSearch:
    """Searches from one start, for any number of goals.

    Parameters
    ----------
    rows : EncodedRows
        The rule is linear in their `x`.
    costs : ndarray of shape (2,)
        The costs of a false positive and of a false negative.
    start : ndarray of shape (n_columns + 1,)
        The plain rule. Its logits are the log-odds of the label, once the labels are weighted by
        those costs.
    """

    def __init__(self, rows: EncodedRows, costs: np.ndarray, start: np.ndarray) -> None:
        self.rows = rows
        self.start = start
        self.sizes = rows.sizes
        self.cell = rows.cell
        self.weight = rows.weight.astype(np.float32)

        self.x = np.ones((len(rows), len(start)), np.float32, order="F")
        self.x[:, :-1] = rows.x
        second_moments = (self.x.T @ self.x).astype(float) / len(rows)
        variances, axes = np.linalg.eigh(second_moments)
        self.whitening = axes / np.sqrt(variances.clip(0) + DAMPING)

        # What a positive prediction adds to the error, by label. The scale is that on which the
        # better constant rule has an error of a quarter.
        constant_error = (self.sizes.sum(0) * costs).min()
        self.positive_costs = rows.kind.outcome_costs(costs) / (4 * constant_error)
        probability = expit(self._logits(start) - np.log(costs[1] / costs[0]))
        expected = self.positive_costs @ [1 - probability, probability]
        self.row_costs = {
            "observed": self.positive_costs[rows.label].astype(np.float32) * self.weight,
            "expected": expected.astype(np.float32) * self.weight,
        }
        self.design_effects = rows.design_effects(self._logits(start))

    def with_cell_costs(self, costs: np.ndarray) -> Self:
        """Return a search in which a positive prediction has other costs, by [group, label].

        Their unit is the cost of a false positive.
        """
        change = self.positive_costs[0] * costs - self.positive_costs
        by_row = change.astype(np.float32).ravel()[self.cell] * self.weight
        search = copy(self)
        search.row_costs = {error: before + by_row for error, before in self.row_costs.items()}
        return search

    def restarted(self, start: np.ndarray) -> Self:
        """Return a search for the same error, from another rule."""
        search = copy(self)
        search.start = start
        return search

    def solve(
        self, goal: Goal, regime: Regime, safety_margin: float, flips: FlipLimit | None = None
    ) -> np.ndarray:
        """Return the first rule whose true rates meet the goal, or else the nearest miss."""
        rule = self.start
        logits = self._logits(rule)
        step = np.zeros(len(rule))
        multipliers: np.ndarray | float = 0.0
        misses: list[np.ndarray] = []
        losses: list[float] = []
        repair_widths = regime.widths[-1:] * REPAIRS
        for n_rounds, width in enumerate(regime.widths + repair_widths, start=1):
            smoothed = self._smoothed_rates(logits, width)
            limits = self._constraints(goal, smoothed, safety_margin)
            if misses:  # the smoothed rates must make up for what the true ones differ by
                shift = limits.matrix @ (self._true_rates(logits) - smoothed).ravel()
                limits = limits._replace(bound=limits.bound - shift)
            if flips and n_rounds > 2:
                flips.calibrate(rule, logits, width)

            step = self._minimise(step, width, regime, limits, multipliers, flips)
            rule = self._rule_at(step)
            logits = self._logits(rule)
            if flips:
                flips.end_round(rule, logits, width)
            multipliers = _updated(multipliers, limits, self._smoothed_rates(logits, width))
            if n_rounds < len(regime.widths):
                continue

            candidate = at_budget(rule, logits, goal.flag_rate, self.rows.sampling.weight)
            final_logits = logits if candidate is rule else self._logits(candidate)
            rates = self._true_rates(final_logits)
            violation = self._constraints(goal, rates, safety_margin).violation(rates)
            if flips:
                violation += flips.violation(candidate, final_logits)
            if not violation:
                return candidate
            misses.append(candidate)
            losses.append(self._error(rates) + violation)
        nearest = misses[np.argmin(losses)]
        moved = self._with_best_cutoffs(nearest, goal, safety_margin)
        return nearest if flips and flips.violation(moved, self._logits(moved)) else moved

    def unconstrained(self, regime: Regime) -> np.ndarray:
        """Return the rule that the regime's first two rounds reach with no constraint."""
        step = np.zeros(len(self.start))
        for width in regime.widths[:2]:
            step = self._minimise(step, width, regime, Constraints.none(self.sizes.size), 0.0)
        return self._rule_at(step)

    def _minimise(
        self,
        step: np.ndarray,
        width: float,
        regime: Regime,
        limits: Constraints,
        multipliers: np.ndarray | float,
        flips: FlipLimit | None = None,
    ) -> np.ndarray:
        """Run one round: go on from `step` to where the augmented Lagrangian is least."""
        row_costs = self.row_costs[regime.error]
        if not flips and len(step) > max(MANY_COLUMNS, 4 * (self.sizes.size + 2)):
            axes = self._steepest_axes(step, width, row_costs)
            narrow = self._along(axes)
            return axes @ narrow._minimise(step @ axes, width, regime, limits, multipliers)
        sizes = self.sizes.ravel().clip(TINY)

        def lagrangian(step: np.ndarray) -> tuple[float, np.ndarray]:
            rule = self._rule_at(step)
            signs = np.tanh(self._logits(rule / (2 * width)))
            rates = self._cell_means(signs) / 2 + 0.5
            updated = _updated(multipliers, limits, rates)

            error = (row_costs * signs).sum(dtype=float) / 2  # up to a constant
            penalty = updated @ updated / (2 * PENALTY)
            value = error + penalty + (regime.ridge * step) @ step

            # To the gradient, the constraints are one more cost of a positive prediction.
            cell_costs = (updated @ limits.matrix / sizes).astype(np.float32)
            costs = row_costs + cell_costs[self.cell] * self.weight
            gradient = 2 * regime.ridge * step
            if flips:
                flip_penalty, by_sign, by_rule = flips.penalty(rule, signs, width)
                value += flip_penalty
                costs += 2 * by_sign
                gradient += by_rule @ self.whitening
            slopes = costs * (1 - signs**2)
            return value, slopes @ self.x @ self.whitening / (4 * width) + gradient

        options = {"maxiter": LBFGS_STEPS, "maxfun": 2 * LBFGS_STEPS, "ftol": 1e-7}
        return minimize(lagrangian, step, method="L-BFGS-B", jac=True, options=options).x

    def _steepest_axes(self, step: np.ndarray, width: float, row_costs: np.ndarray) -> np.ndarray:
        """Return orthonormal steps that span `step` and the gradients of error and rates."""
        slopes = 1 - np.tanh(self._logits(self._rule_at(step) / (2 * width))) ** 2
        in_cell = self.cell == np.flatnonzero(self.sizes)[:, None]
        gradients = (np.vstack([row_costs, in_cell * self.weight]) * slopes) @ self.x
        axes, _ = np.linalg.qr(np.vstack([gradients @ self.whitening, step]).T)
        return axes

    def _along(self, axes: np.ndarray) -> Self:
        """Return the same search on few columns: one for each axis, and then the start's logit."""
        to_rule = np.column_stack([self.whitening @ axes, self.start])
        search = copy(self)
        search.x = (to_rule.T.astype(np.float32) @ self.x.T).T
        search.whitening, start = np.split(np.eye(to_rule.shape[1]), [-1], axis=1)
        search.start = start.ravel()
        return search

    def _with_best_cutoffs(self, rule: np.ndarray, goal: Goal, safety_margin: float) -> np.ndarray:
        """Move each group's own weight to the cut-off with the least error plus violation.

        Two groups move at a time. A rule that does not see the group stays as it is.
        """
        rows = self.rows
        if not rows.shows_group:
            return rule
        logits = self._logits(rule)
        rates = self._true_rates(logits)
        limits = self._constraints(goal, rates, safety_margin)
        choices = [
            _nearest_cuts(logits[members], rows.label[members], self.weight[members])
            for members in rows.group_indicators.T
        ]
        cutoffs = np.zeros(rows.n_groups)
        for a, b in list(combinations(range(rows.n_groups), 2)) * SWEEPS:
            cuts_a, rates_a = choices[a]
            cuts_b, rates_b = choices[b]
            tried = np.tile(rates, (len(cuts_a), len(cuts_b), 1, 1))  # [cut, cut, group, label]
            tried[:, :, a] = rates_a[:, None]
            tried[:, :, b] = rates_b
            losses = self._error(tried) + limits.violation(tried)
            best_a, best_b = np.unravel_index(losses.argmin(), losses.shape)
            rates = tried[best_a, best_b]
            cutoffs[a] = cuts_a[best_a]
            cutoffs[b] = cuts_b[best_b]

        moved = rule.copy()
        moved[-1 - rows.n_groups : -1] -= cutoffs
        return moved

    def _constraints(self, goal: Goal, rates: np.ndarray, safety_margin: float) -> Constraints:
        return constraints(
            goal, self.sizes, rates, safety_margin, self.rows.kind, self.design_effects
        )

    def _rule_at(self, step: np.ndarray) -> np.ndarray:
        return self.start + self.whitening @ step

    def _logits(self, rule: np.ndarray) -> np.ndarray:
        return self.x @ rule.astype(np.float32)

    def _true_rates(self, logits: np.ndarray) -> np.ndarray:
        return self._cell_means(self.rows.kind.decide(logits))

    def _smoothed_rates(self, logits: np.ndarray, width: float) -> np.ndarray:
        return self._cell_means(np.tanh(logits / (2 * width)) / 2 + 0.5)

    def _cell_means(self, values: np.ndarray) -> np.ndarray:
        """Average the rows' values by [group, label]. An empty cell has a mean of 0."""
        totals = np.bincount(self.cell, values * self.weight, self.sizes.size)
        return totals.reshape(self.sizes.shape) / self.sizes.clip(TINY)

    def _error(self, rates: np.ndarray) -> np.ndarray:
        """Return the error at rates [..., group, label], less that of never predicting 1."""
        return (rates * self.sizes).sum(-2) @ self.positive_costs


def _updated(multipliers: np.ndarray | float, limits: Constraints, rates: np.ndarray) -> np.ndarray:
    """Raise the multipliers of the constraints that these rates break, and lower the others."""
    return (multipliers + PENALTY * limits.excess(rates)).clip(0)


def at_budget(
    rule: np.ndarray, logits: np.ndarray, flag_rate: float | None, weight: np.ndarray | None = None
) -> np.ndarray:
    """Return the rule with the bias whose positive rate is nearest to `flag_rate`, if one is set.

    `logits` are the rule's own. Tied rows stay on one side of the cut-off.
    """
    if flag_rate is None:
        return rule
    cuts, shares_above = _cuts(logits, weight)
    cut = cuts[np.abs(shares_above - flag_rate).argmin()]
    return np.append(rule[:-1], rule[-1] - cut)


def _cuts(logits: np.ndarray, weight: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return every cut-off that keeps tied rows together, and the share of rows above each."""
    values, positions = np.unique(logits.astype(float), return_inverse=True)
    repeats = np.bincount(positions, weight)
    midpoints = (values[:-1] + values[1:]) / 2
    cuts = np.concatenate([values[:1] - 1, midpoints, values[-1:] + 1])
    n_below = np.append(0, repeats.cumsum())
    return cuts, 1 - n_below / n_below[-1]


def _nearest_cuts(
    logits: np.ndarray, label: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return one group's cut-offs nearest to 0, and its positive rates by [cut-off, label]."""
    cuts, _ = _cuts(logits)
    cuts = cuts[np.abs(cuts).argsort()[:NEAREST_CUTS]]
    by_label = weight[:, None] * np.eye(2)[label]
    return cuts, (logits > cuts[:, None]) @ by_label / by_label.sum(0)
