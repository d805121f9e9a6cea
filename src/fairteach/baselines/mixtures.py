"""The most accurate random choice among classifiers, within limits on the groups' rates.

A classifier is known here by the share that it flags of each [group, label], as one flat vector.
The error and every difference in rates are linear in that, so the choice is a linear program.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import linprog

from fairteach.fit.constraints import SAFETY_MARGIN, constraints
from fairteach.fit.settings import Goal
from fairteach.metrics.classification import STRATA

Limits = Literal["pairs", "cautious", "overall"]
"""What the tolerance bounds: the difference between any two groups; that and the margin which
direct teaching keeps; or each group's distance from the overall rate, as in fairlearn."""


class Mixture(NamedTuple):
    shares: np.ndarray
    prices: np.ndarray
    """The Lagrangian's: what flagging all of a [group, label] costs, in error and in fairness."""


@dataclass(frozen=True)
class Program:
    sizes: np.ndarray
    """[group, label]."""
    goal: Goal
    limits: Limits

    @property
    def prices(self) -> np.ndarray:
        """What flagging all of a [group, label] adds to the error."""
        balanced = self.goal.objective == "balanced_error"
        total = 2 * self.sizes.sum(0) if balanced else self.sizes.sum()
        return (self.sizes / total * [1, -1]).ravel()

    def solve(self, flagged: np.ndarray, owner: np.ndarray | None = None) -> Mixture:
        """For [classifier, group and label] shares. Each `owner` makes a choice among its own."""
        owner = np.zeros(len(flagged)) if owner is None else owner
        member, errors = owner == np.unique(owner)[:, None], flagged @ self.prices
        rates = np.tile([0.1, 0.6], len(self.sizes))
        for _ in range(3 if self.limits == "cautious" else 1):  # margins follow the rates found
            matrix, bound = self._constraints(rates)
            found = linprog(errors, matrix @ flagged.T, bound, member * 1, np.ones(len(member)))
            rates = found.x @ flagged
        return Mixture(found.x, self.prices - found.ineqlin.marginals @ matrix)

    def _constraints(self, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.limits == "overall":
            rows = self.sizes * STRATA[self.goal.criterion][:, None]  # [stratum, group, label]
            own = np.einsum("gh,sgy->gshy", np.eye(len(self.sizes)), rows)
            own, overall = (part / part.sum((-2, -1), keepdims=True) for part in (own, rows))
            above = (own - overall).reshape(-1, self.sizes.size)
            return np.vstack([above, -above]), np.full(2 * len(above), self.goal.max_gap)
        # Direct teaching has one more group, for rows that are not constrained. Here it is empty.
        sizes, flagged = (
            np.pad(part.reshape(-1, 2), [(0, 1), (0, 0)]) for part in (self.sizes, rates)
        )
        ours = constraints(self.goal, sizes, flagged, SAFETY_MARGIN)
        plain = np.full_like(ours.bound, self.goal.max_gap)
        return ours.matrix[:, :-2], ours.bound if self.limits == "cautious" else plain
