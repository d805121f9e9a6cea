"""The linear rule with the least smoothed error under a goal's constraints.

A row counts as flagged by sigmoid(logit / width), which makes the error and every rate smooth in
the rule. An augmented Lagrangian holds the constraints, and each of its rounds is a run of L-BFGS.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from fairteach.teaching.direct.constraints import Constraints, constraints
from fairteach.teaching.direct.rows import Rows
from fairteach.teaching.settings import Goal

STEPS = 30  # of L-BFGS, in a round
PENALTY = 20.0  # the augmented Lagrangian's rho
REPAIRS = 6  # the most rounds that are added while the true rates break a constraint
DAMPING = 1e-4  # added to each variance before whitening


@dataclass(frozen=True)
class Smoothing:
    widths: tuple[float, ...]
    """In logits, for each round."""
    ridge: float
    """On the mean square of the change in the rows' logits since the start."""


def at_budget(rule: np.ndarray, logits: np.ndarray, flag_rate: float | None) -> np.ndarray:
    """With the bias that flags the nearest share to `flag_rate`. Ties stay on one side."""
    if flag_rate is None:
        return rule
    values, repeats = np.unique(logits, return_counts=True)
    cuts = np.concatenate([values[:1] - 1, (values[:-1] + values[1:]) / 2, values[-1:] + 1])
    above = 1 - np.append(0, repeats.cumsum()) / len(logits)
    return np.append(rule[:-1], rule[-1] - cuts[np.abs(above - flag_rate).argmin()])


class RuleSearch:
    """A rule is a vector: the weights, then the bias. `costs` are a false alarm's and a miss's."""

    def __init__(self, rows: Rows, costs: np.ndarray) -> None:
        self.sizes = rows.sizes
        self.cell = rows.place * 2 + rows.label
        self.x = np.ones((len(rows), rows.x.shape[1] + 1), np.float32, order="F")
        self.x[:, :-1] = rows.x
        variances, axes = np.linalg.eigh((self.x.T @ self.x).astype(float) / len(rows))
        self.whitening = axes / np.sqrt(variances.clip(0) + DAMPING)
        # The error is linear in the shares flagged. A constant rule's is scaled to a quarter.
        stakes = self.sizes * costs
        self.prices = (stakes * [1, -1]).ravel() / (4 * stakes.sum(0).min())

    def solve(
        self, start: np.ndarray, goal: Goal, smoothing: Smoothing, caution: float
    ) -> np.ndarray:
        step, rule = np.zeros(len(start)), start
        widths = smoothing.widths + smoothing.widths[-1:] * REPAIRS
        multipliers: np.ndarray | float = 0.0
        tried: list[tuple[float, np.ndarray]] = []
        for done, width in enumerate(widths, 1):
            soft = self.flagged(rule, width)
            limits = constraints(goal, self.sizes, soft, caution)
            if tried:  # the smoothed rates must make up for what the true ones differ by
                shift = limits.matrix @ (self.flagged(rule) - soft).ravel()
                limits = limits._replace(bound=limits.bound - shift)
            settings = start, width, smoothing.ridge, limits, multipliers
            options = {"maxiter": STEPS}
            step = minimize(self._loss, step, settings, "L-BFGS-B", jac=True, options=options).x
            rule = start + self.whitening @ step
            multipliers = (multipliers + PENALTY * limits.excess(self.flagged(rule, width))).clip(0)
            if done >= len(smoothing.widths):
                found = at_budget(rule, self.logits(rule), goal.flag_rate)
                true = self.flagged(found)
                limits = constraints(goal, self.sizes, true, caution)
                broken = (limits.excess(true) - limits.slack).max(initial=0)
                if not broken:
                    return found
                tried.append((self.prices @ true.ravel() + broken, found))
        return min(tried, key=lambda pair: pair[0])[1]

    def logits(self, rule: np.ndarray) -> np.ndarray:
        return self.x @ rule.astype(np.float32)

    def flagged(self, rule: np.ndarray, width: float = 0) -> np.ndarray:
        """[place, label]: the share that is flagged. With no `width`, the true one."""
        logits = self.logits(rule)
        return self._shares(np.tanh(logits / (2 * width)) / 2 + 0.5 if width else logits > 0)

    def _shares(self, flags: np.ndarray) -> np.ndarray:
        totals = np.bincount(self.cell, flags, self.sizes.size).reshape(self.sizes.shape)
        return totals / self.sizes.clip(1)

    def _loss(
        self,
        step: np.ndarray,
        start: np.ndarray,
        width: float,
        ridge: float,
        limits: Constraints,
        multipliers: np.ndarray | float,
    ) -> tuple[float, np.ndarray]:
        """The Lagrangian and its gradient, a whitened `step` from the start."""
        signs = np.tanh(self.logits((start + self.whitening @ step) / (2 * width)))
        flagged = self._shares(signs) / 2 + 0.5
        forces = (multipliers + PENALTY * limits.excess(flagged)).clip(0)
        loss = self.prices @ flagged.ravel() + forces @ forces / (2 * PENALTY) + ridge * step @ step
        by_cell = (self.prices + forces @ limits.matrix) / self.sizes.ravel().clip(1) / (4 * width)
        gradient = (by_cell.astype(np.float32)[self.cell] * (1 - signs**2)) @ self.x
        return loss, gradient @ self.whitening + 2 * ridge * step
