"""The paper's in-processing and post-processing peers, from fairlearn. Both predict at random.

Reductions for a whole curve, from one pool of classifiers.

A classifier's best response to Lagrange multipliers does not depend on the bound. So all bounds can
share those fits, where `ExponentiatedGradient` makes some 30 for each. What is left is its linear
programming step: mix the pool, fit the best response to the mixture's multipliers, and repeat.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from fairlearn import reductions
from fairlearn.postprocessing import ThresholdOptimizer

from fairteach.baselines.direct import Remembering, direct_teacher, goal_of
from fairteach.baselines.mixtures import Program
from fairteach.data.table import cell_sizes
from fairteach.fit.direct import DirectTeacher
from fairteach.fit.students import Scorer, SklearnStudent, Student
from fairteach.metrics.classification import SUMMED, Criterion

ROUNDS = 20  # the most for one bound
GAIN = 1e-4  # a response that would save less error ends them. fairlearn stops at about 1e-3
ALIKE = 0.05  # weights that differ by less than this share get the same response

Oracle = Callable[[np.ndarray], tuple[Scorer, np.ndarray]]
"""From the cost of flagging a row, by [group, label], in false alarms, to a fit and its flags."""


@dataclass(frozen=True)
class Constant:
    score: float

    def scores(self, x: np.ndarray) -> np.ndarray:
        return np.full(len(x), self.score)


@dataclass(frozen=True)
class RandomChoice:
    members: list[tuple[Scorer, float]]
    """Each with its probability."""

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        chance = np.sum([share * (member.scores(x) > 0.5) for member, share in self.members], 0)
        return np.column_stack([1 - chance, chance]).clip(0, 1)

    def predict(self, x: np.ndarray, random_state: int) -> np.ndarray:
        return np.random.default_rng(random_state).random(len(x)) < self.predict_proba(x)[:, 1]


def by_weights(estimator: Any, x: np.ndarray, cell: np.ndarray) -> Oracle:
    """fairlearn's: a row has the label that costs less, and the difference as its weight."""

    def respond(costs: np.ndarray) -> tuple[Scorer, np.ndarray]:
        label, weight = (costs[cell] < 0).astype(int), abs(costs[cell])
        fitted: Scorer = Constant(label[0])
        if np.ptp(label):
            fitted = Remembering(estimator).fit_rows(x, label, sample_weight=weight / weight.mean())
        return fitted, fitted.scores(x) > 0.5

    return respond


def by_smoothed_error(teacher: DirectTeacher) -> Oracle:
    """Direct teaching's own optimiser, with the multipliers' costs in place of its constraints."""

    def respond(costs: np.ndarray) -> tuple[Scorer, np.ndarray]:
        rule = teacher.best_response(costs.reshape(-1, 2))
        return rule.student, rule.logits > 0

    return respond


class Pool:
    """It starts with the two constant classifiers, so that every bound can be met."""

    def __init__(
        self, oracle: Oracle, label: np.ndarray, group: np.ndarray, programs: list[Program]
    ) -> None:
        self.oracle, self.cell = oracle, 2 * group + label
        self.sizes = cell_sizes(label, group, group.max() + 1).ravel()
        self.members: list[Scorer] = [Constant(0), Constant(1)]
        self.flagged = np.outer([0.0, 1.0], np.ones(len(self.sizes)))
        self.tried: list[np.ndarray] = []
        for program in sorted(programs, key=lambda program: -program.goal.max_gap):
            self._grow(program)

    def mixture(self, program: Program) -> RandomChoice:
        shares = program.solve(self.flagged).shares
        return RandomChoice([(self.members[n], shares[n]) for n in np.flatnonzero(shares > 1e-12)])

    def _grow(self, program: Program) -> None:
        plain = program.prices
        false_alarms = self.sizes * plain[0] / self.sizes[0]
        self._add_response(plain / false_alarms)
        for _ in range(ROUNDS):
            prices = program.solve(self.flagged).prices
            before = (self.flagged @ prices).min()
            for times in (1, 2, 5):  # as in fairlearn, since a response is not exact
                self._add_response((plain + times * (prices - plain)) / false_alarms)
                if (self.flagged @ prices).min() < before - GAIN:
                    break
            else:
                return

    def _add_response(self, costs: np.ndarray) -> None:
        if not any(np.allclose(costs, other, ALIKE, ALIKE) for other in self.tried) and costs.any():
            member, predictions = self.oracle(costs)
            self.tried.append(costs)
            self.members.append(member)
            shares = np.bincount(self.cell, predictions, len(self.sizes)) / self.sizes
            self.flagged = np.vstack([self.flagged, shares])


CONSTRAINTS: dict[Criterion, tuple[Any, str]] = {
    "equalized_odds": (reductions.EqualizedOdds, "equalized_odds"),
    SUMMED: (reductions.EqualizedOdds, "equalized_odds"),
    "equal_opportunity": (reductions.TruePositiveRateParity, "true_positive_rate_parity"),
    "demographic_parity": (reductions.DemographicParity, "demographic_parity"),
}


@dataclass
class Reductions:
    """`ExponentiatedGradient`. Its bound is on each group's distance from the overall rate."""

    aids: ClassVar = ("cautious", "smoothed")

    estimator: Any
    fairness: Criterion
    difference_bound: float = 0.01
    balanced: bool = False
    pooled: bool = True
    """Whether the points of a curve share their fits. If not, fairlearn makes each one."""
    our_student: Student | None = None

    def fit(self, x: np.ndarray, y: np.ndarray, sensitive_features: np.ndarray) -> Self:
        constraint = CONSTRAINTS[self.fairness][0](difference_bound=self.difference_bound)
        costs = {"fp": y.mean(), "fn": 1 - y.mean()} if self.balanced else None
        self.fitted = reductions.ExponentiatedGradient(
            self.estimator, constraint, objective=reductions.ErrorRate(costs=costs)
        )
        self.fitted.fit(x, y, sensitive_features=sensitive_features)
        return self

    def fit_each(
        self, x: np.ndarray, y: np.ndarray, group: np.ndarray, changes: list[dict[str, Any]]
    ) -> Iterator[Any]:
        """With the aid `cautious`, the bound is a gap. `smoothed` changes the members' fit."""
        sizes = cell_sizes(y, group, group.max() + 1)

        def program(change: dict[str, Any]) -> Program:
            bound = change.get("difference_bound", self.difference_bound)
            goal = goal_of(self.fairness, bound, self.balanced)
            return Program(sizes, goal, "cautious" if "cautious" in change else "overall")

        @cache
        def pool(smoothed: bool) -> Pool:
            programs = [program(one) for one in changes if ("smoothed" in one) == smoothed]
            oracle = by_weights(self.estimator, x, 2 * group + y)
            if smoothed:
                student = self.our_student or SklearnStudent(self.estimator)
                teacher = direct_teacher(student, x, y, group, programs[0].goal)
                oracle = by_smoothed_error(teacher)
            return Pool(oracle, y, group, programs)

        for change in changes:
            if self.pooled or "cautious" in change:
                yield pool("smoothed" in change).mixture(program(change))
            else:
                yield replace(self, **change).fit(x, y, group)

    def predict(self, x: np.ndarray, random_state: int) -> np.ndarray:
        return self.fitted.predict(x, random_state=random_state)

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return self.fitted._pmf_predict(x)


@dataclass
class Thresholds:
    """`ThresholdOptimizer`, which asks for exact parity."""

    estimator: Any
    fairness: Criterion
    balanced: bool = False

    def fit(self, x: np.ndarray, y: np.ndarray, sensitive_features: np.ndarray) -> Self:
        self.fitted = ThresholdOptimizer(
            estimator=self.estimator,
            constraints=CONSTRAINTS[self.fairness][1],
            objective="balanced_accuracy_score" if self.balanced else "accuracy_score",
            predict_method="predict_proba",
        )
        self.fitted.fit(x, y, sensitive_features=sensitive_features)
        return self

    def predict(
        self, x: np.ndarray, sensitive_features: np.ndarray, random_state: int
    ) -> np.ndarray:
        options = {"sensitive_features": sensitive_features, "random_state": random_state}
        return self.fitted.predict(x, **options)

    def predict_proba(self, x: np.ndarray, sensitive_features: np.ndarray) -> np.ndarray:
        return self.fitted._pmf_predict(x, sensitive_features=sensitive_features)
