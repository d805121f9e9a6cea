"""The most accurate random choice among classifiers, within limits on the groups' rates.

A classifier is known here by its positive rate in each cell, where the cells are [group, label] as
one flat vector. The error and every difference between groups are linear in those rates, so the
best probabilities for the classifiers solve a linear program.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import linprog

from fairteach.fit.constraints import constraints
from fairteach.fit.settings import Goal
from fairteach.metrics.labels import BINARY

TYPICAL_RATES = (0.1, 0.6)  # false and true positive, at which the first safety margins are taken
MARGIN_ROUNDS = 3  # how often the program is solved, each time with the last one's safety margins
NEGLIGIBLE = 1e-12  # a classifier with no higher a probability is left out

Limits = Literal["pairs", "cautious", "overall"]
"""What the tolerance bounds: the difference between any two groups; that plus direct teaching's
safety margin; or each group's distance from the overall rate, as in fairlearn."""


class Mixture(NamedTuple):
    """The solution of a `MixtureProgram`."""

    probabilities: np.ndarray
    """The probability with which each classifier is chosen."""
    costs: np.ndarray
    """What predicting 1 for a whole cell adds to the Lagrangian: error, and unfairness."""

    @property
    def chosen(self) -> np.ndarray:
        """The positions of the classifiers that are ever chosen."""
        return np.flatnonzero(self.probabilities > NEGLIGIBLE)


@dataclass(frozen=True)
class MixtureProgram:
    """The linear program of one goal, for any set of classifiers."""

    sizes: np.ndarray
    """The number of rows by [group, label]."""
    goal: Goal
    limits: Limits

    @property
    def error_costs(self) -> np.ndarray:
        """What predicting 1 for a whole cell adds to the error."""
        if self.goal.objective == "balanced_error":
            shares = self.sizes / (2 * self.sizes.sum(0))
        else:
            shares = self.sizes / self.sizes.sum()
        return BINARY.outcome_costs(shares).ravel()

    def solve(self, rates: np.ndarray, serves: np.ndarray | None = None) -> Mixture:
        """Find the best mixture of classifiers, whose positive rates are by [classifier, cell].

        `serves` gives the group of each classifier, if each group chooses among its own.
        """
        if serves is None:
            serves = np.zeros(len(rates))
        choices = (serves == np.unique(serves)[:, None]).astype(int)  # each line adds up to 1
        errors = rates @ self.error_costs
        mixed_rates = np.tile(TYPICAL_RATES, len(self.sizes))
        for _ in range(MARGIN_ROUNDS if self.limits == "cautious" else 1):
            matrix, bound = self._constraints(mixed_rates)
            solution = linprog(
                errors, A_ub=matrix @ rates.T, b_ub=bound, A_eq=choices, b_eq=np.ones(len(choices))
            )
            mixed_rates = solution.x @ rates
        multipliers = -solution.ineqlin.marginals
        return Mixture(solution.x, self.error_costs + multipliers @ matrix)

    def _constraints(self, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return `matrix` and `bound`, such that the limits are `matrix @ rates <= bound`."""
        if self.limits == "overall":
            above = self._above_overall()
            return np.vstack([above, -above]), np.full(2 * len(above), self.goal.max_gap)

        # Direct teaching has one more group, for rows that are not constrained. Here it is empty.
        one_more = [(0, 1), (0, 0)]
        sizes = np.pad(self.sizes, one_more)
        pairs = constraints(self.goal, sizes, np.pad(rates.reshape(self.sizes.shape), one_more))
        matrix = pairs.matrix[:, : self.sizes.size]
        if self.limits == "cautious":
            return matrix, pairs.bound
        return matrix, np.full(len(matrix), self.goal.max_gap, float)

    def _above_overall(self) -> np.ndarray:
        """Return each group's rate in each stratum less the overall one, as weights on cells."""
        differences = []
        for group in range(len(self.sizes)):
            for stratum in BINARY.strata(self.goal.criterion):
                everybody = self.sizes * stratum
                members = np.zeros(everybody.shape)
                members[group] = everybody[group]
                differences.append(members / members.sum() - everybody / everybody.sum())
        return np.reshape(differences, (-1, self.sizes.size))


def both_labels(chance: np.ndarray) -> np.ndarray:
    """Turn a mixture's chances of predicting 1 into probabilities by [row, label]."""
    return BINARY.by_class(chance).clip(0, 1)
