"""The linear rule with the least smoothed error under a goal's constraints.

A row counts as flagged by sigmoid(logit / width), which makes the error and every rate smooth in
the rule. An augmented Lagrangian holds the constraints, and each of its rounds is a run of L-BFGS.

A cut-off for each group, by exact counts. It serves where ties defeat a smoothed search.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from fairteach.fit.constraints import Constraints, EncodedRows, constraints
from fairteach.fit.settings import Goal

NEAREST, SWEEPS = 32, 3


def cuts_between(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every cut that leaves tied rows on one side, and the share of the rows above it."""
    values, repeats = np.unique(logits.astype(float), return_counts=True)
    cuts = np.concatenate([values[:1] - 1, (values[:-1] + values[1:]) / 2, values[-1:] + 1])
    return cuts, 1 - np.append(0, repeats.cumsum()) / len(logits)


def best_cutoffs(
    rows: EncodedRows, logits: np.ndarray, prices: np.ndarray, limits: Constraints
) -> np.ndarray:
    """By group, near 0: those with the least error plus breach. Two groups move at a time."""
    sizes, cutoffs = rows.sizes, np.zeros(rows.n_groups)
    flagged = rows.counts(logits)[..., 1] / sizes.clip(1)
    choices = [
        _choices(logits[rows.group == g], rows.label[rows.group == g]) for g in range(rows.n_groups)
    ]
    for a, b in [*combinations(range(rows.n_groups), 2)] * SWEEPS:
        (cuts_a, shares_a), (cuts_b, shares_b) = choices[a], choices[b]
        tried = np.tile(flagged, (len(cuts_a), len(cuts_b), 1, 1))
        tried[:, :, a], tried[:, :, b] = shares_a[:, None], shares_b
        losses = (tried * sizes).sum(2) @ prices + limits.breach(tried)
        i, j = np.unravel_index(losses.argmin(), losses.shape)
        flagged, cutoffs[[a, b]] = tried[i, j], (cuts_a[i], cuts_b[j])
    return cutoffs


def _choices(logits: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One group's cuts nearest to 0, and the share of each label above each."""
    cuts, _ = cuts_between(logits)
    cuts = cuts[np.abs(cuts).argsort()[:NEAREST]]
    return cuts, np.column_stack([(logits[label == y] > cuts[:, None]).mean(1) for y in (0, 1)])


STEPS = 30  # of L-BFGS, in a round
PENALTY = 20.0  # the augmented Lagrangian's rho
REPAIRS = 4  # the most rounds that are added while the true rates break a constraint
DAMPING = 1e-4  # added to each variance before whitening


@dataclass(frozen=True)
class Regime:
    widths: tuple[float, ...]
    """In logits, for each round."""
    ridge: float
    """On the mean square of the change in the rows' logits since the start."""
    judged_by: Literal["labels", "chances"]
    """The error is that of the labels, or that which the plain rule's probabilities expect."""


def at_budget(rule: np.ndarray, logits: np.ndarray, flag_rate: float | None) -> np.ndarray:
    """With the bias that flags the nearest share to `flag_rate`. Ties stay on one side."""
    if flag_rate is None:
        return rule
    cuts, above = cuts_between(logits)
    return np.append(rule[:-1], rule[-1] - cuts[np.abs(above - flag_rate).argmin()])


class RuleSearch:
    """A rule is a vector: the weights, then the bias.

    `costs` are a false alarm's and a miss's. `start` is the plain rule, whose logits are the
    log-odds of the label once the labels are weighted by those costs.
    """

    def __init__(self, rows: EncodedRows, costs: np.ndarray, start: np.ndarray) -> None:
        self.rows, self.start, self.sizes = rows, start, rows.sizes
        self.cell = rows.place * 2 + rows.label
        self.x = np.ones((len(rows), len(start)), np.float32, order="F")
        self.x[:, :-1] = rows.x
        variances, axes = np.linalg.eigh((self.x.T @ self.x).astype(float) / len(rows))
        self.whitening = axes / np.sqrt(variances.clip(0) + DAMPING)
        # What flagging a row adds to the error, on a scale on which a constant rule's is a quarter.
        self.prices = costs * [1, -1] / (4 * (self.sizes.sum(0) * costs).min())
        chance = expit(self.logits(start) - np.log(costs[1] / costs[0]))
        self.row_prices = {
            "labels": self.prices[rows.label].astype(np.float32),
            "chances": (self.prices @ [1 - chance, chance]).astype(np.float32),
        }

    def solve(self, goal: Goal, regime: Regime, caution: float) -> np.ndarray:
        step, rule = np.zeros(len(self.start)), self.start
        multipliers: np.ndarray | float = 0.0
        tried: list[tuple[float, np.ndarray]] = []
        for done, width in enumerate(regime.widths + regime.widths[-1:] * REPAIRS, 1):
            smoothed = self.flagged(rule, width)
            limits = constraints(goal, self.sizes, smoothed, caution)
            if tried:  # the smoothed rates must make up for what the true ones differ by
                shift = limits.matrix @ (self.flagged(rule) - smoothed).ravel()
                limits = limits._replace(bound=limits.bound - shift)
            step = self._round(step, width, regime, limits, multipliers)
            rule = self.start + self.whitening @ step
            multipliers = (multipliers + PENALTY * limits.excess(self.flagged(rule, width))).clip(0)
            if done >= len(regime.widths):
                found = at_budget(rule, self.logits(rule), goal.flag_rate)
                true = self.flagged(found)
                if not (breach := constraints(goal, self.sizes, true, caution).breach(true)):
                    return found
                tried.append(((true * self.sizes).sum(0) @ self.prices + breach, found))
        return self._with_best_cutoffs(min(tried, key=lambda pair: pair[0])[1], goal, caution)

    def unconstrained(self, regime: Regime) -> np.ndarray:
        step, none = np.zeros(len(self.start)), np.empty(0)
        limits = Constraints(np.empty((0, self.sizes.size)), none, none)
        for width in regime.widths[:2]:
            step = self._round(step, width, regime, limits, 0.0)
        return self.start + self.whitening @ step

    def logits(self, rule: np.ndarray) -> np.ndarray:
        return self.x @ rule.astype(np.float32)

    def flagged(self, rule: np.ndarray, width: float = 0) -> np.ndarray:
        """[place, label]: the share that is flagged. With no `width`, the true one."""
        logits = self.logits(rule)
        return self._shares(np.tanh(logits / (2 * width)) / 2 + 0.5 if width else logits > 0)

    def _with_best_cutoffs(self, rule: np.ndarray, goal: Goal, caution: float) -> np.ndarray:
        if n_flags := self.rows.n_flags:
            limits = constraints(goal, self.sizes, self.flagged(rule), caution)
            rule[-1 - n_flags : -1] -= best_cutoffs(
                self.rows, self.logits(rule), self.prices, limits
            )
        return rule

    def _shares(self, flags: np.ndarray) -> np.ndarray:
        totals = np.bincount(self.cell, flags, self.sizes.size).reshape(self.sizes.shape)
        return totals / self.sizes.clip(1)

    def _round(
        self,
        step: np.ndarray,
        width: float,
        regime: Regime,
        limits: Constraints,
        multipliers: np.ndarray | float,
    ) -> np.ndarray:
        """The whitened step from the start at which the Lagrangian is least."""
        prices, sizes = self.row_prices[regime.judged_by], self.sizes.ravel().clip(1)

        def lagrangian(step: np.ndarray) -> tuple[float, np.ndarray]:
            signs = np.tanh(self.logits((self.start + self.whitening @ step) / (2 * width)))
            forces = (multipliers + PENALTY * limits.excess(self._shares(signs) / 2 + 0.5)).clip(0)
            error = (prices * signs).sum(dtype=float) / 2
            by_row = prices + (forces @ limits.matrix / sizes).astype(np.float32)[self.cell]
            gradient = (by_row * (1 - signs**2)) @ self.x @ self.whitening / (4 * width)
            value = error + forces @ forces / (2 * PENALTY) + regime.ridge * step @ step
            return value, gradient + 2 * regime.ridge * step

        options = {"maxiter": STEPS, "maxfun": 2 * STEPS, "ftol": 1e-7}
        return minimize(lagrangian, step, method="L-BFGS-B", jac=True, options=options).x
