"""The paper's in-processing and post-processing peers, from fairlearn. Both predict at random.

A whole curve of reductions comes from one pool of classifiers. A classifier's best response to
Lagrange multipliers does not depend on the bound, so all bounds can share those fits, where
`ExponentiatedGradient` makes some 30 for each. What is left is its linear programming step: mix the
pool, fit the best response to the mixture's multipliers, and repeat.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from fairlearn import reductions
from fairlearn.postprocessing import ThresholdOptimizer

from fairteach.baselines.direct import CachedStudent, direct_teacher, goal_of
from fairteach.baselines.mixtures import MixtureProgram, both_labels
from fairteach.data.table import cell_sizes
from fairteach.errors import InputError
from fairteach.fit.direct import DirectTeacher
from fairteach.fit.students import Scorer, SklearnStudent, Student
from fairteach.metrics.criteria import SUMMED, Criterion

MAX_ROUNDS = 20  # for one bound
LEAST_GAIN = 1e-4  # a response that would save less error ends them. fairlearn stops at about 1e-3
ALIKE = 0.05  # costs that differ by less than this share get the same response


class _Parity(NamedTuple):
    """A criterion in fairlearn's terms."""

    moment: Any
    """For `ExponentiatedGradient`."""
    name: str
    """For `ThresholdOptimizer`."""


PARITIES: dict[Criterion, _Parity] = {
    "equalized_odds": _Parity(reductions.EqualizedOdds, "equalized_odds"),
    SUMMED: _Parity(reductions.EqualizedOdds, "equalized_odds"),
    "equal_opportunity": _Parity(reductions.TruePositiveRateParity, "true_positive_rate_parity"),
    "demographic_parity": _Parity(reductions.DemographicParity, "demographic_parity"),
}


def _parity(criterion: Criterion) -> _Parity:
    if criterion not in PARITIES:
        raise InputError(
            f"The peers from fairlearn have no form of the criterion `{criterion}`. Choose "
            "another, or turn them off with `datasets: []` in their entries under `methods:`."
        )
    return PARITIES[criterion]


@dataclass
class Thresholds:
    """fairlearn's `ThresholdOptimizer`, which asks for exact parity.

    Parameters
    ----------
    estimator : scikit-learn classifier
        The student, whose probabilities are post-processed.
    fairness : str
        The criterion.
    balanced : bool, default False
        Whether to minimise the balanced error.
    """

    estimator: Any
    fairness: Criterion
    balanced: bool = False

    def fit(self, x: np.ndarray, y: np.ndarray, sensitive_features: np.ndarray) -> Self:
        """Fit the student, and each group's thresholds."""
        self.fitted = ThresholdOptimizer(
            estimator=self.estimator,
            constraints=_parity(self.fairness).name,
            objective="balanced_accuracy_score" if self.balanced else "accuracy_score",
            predict_method="predict_proba",
        )
        self.fitted.fit(x, y, sensitive_features=sensitive_features)
        return self

    def predict(
        self, x: np.ndarray, sensitive_features: np.ndarray, random_state: int
    ) -> np.ndarray:
        """Draw a prediction for each row."""
        return self.fitted.predict(
            x, sensitive_features=sensitive_features, random_state=random_state
        )

    def predict_proba(self, x: np.ndarray, sensitive_features: np.ndarray) -> np.ndarray:
        """Return the chance of each prediction, by [row, label]."""
        return self.fitted._pmf_predict(x, sensitive_features=sensitive_features)


@dataclass
class Reductions:
    """fairlearn's `ExponentiatedGradient`, and a faster way to a whole curve of it.

    Parameters
    ----------
    estimator : scikit-learn classifier
        The student, whose `fit` must take sample weights.
    fairness : str
        The criterion.
    difference_bound : float, default 0.01
        The bound on each group's distance from the overall rate, so the gap can be twice that.
    balanced : bool, default False
        Whether to minimise the balanced error.
    pooled : bool, default True
        Whether the points of a curve share their fits. If not, fairlearn makes each one.
    our_student : Student, optional
        The same student in the form that direct teaching takes, for the aid `smoothed`.
    """

    aids: ClassVar = ("cautious", "smoothed")

    estimator: Any
    fairness: Criterion
    difference_bound: float = 0.01
    balanced: bool = False
    pooled: bool = True
    our_student: Student | None = None

    def fit(self, x: np.ndarray, y: np.ndarray, sensitive_features: np.ndarray) -> Self:
        """Run fairlearn's own algorithm."""
        moment = _parity(self.fairness).moment(difference_bound=self.difference_bound)
        costs = {"fp": y.mean(), "fn": 1 - y.mean()} if self.balanced else None
        self.fitted = reductions.ExponentiatedGradient(
            self.estimator, moment, objective=reductions.ErrorRate(costs=costs)
        )
        self.fitted.fit(x, y, sensitive_features=sensitive_features)
        return self

    def fit_each(
        self, x: np.ndarray, y: np.ndarray, group: np.ndarray, changes: list[dict[str, Any]]
    ) -> Iterator[Any]:
        """Yield a fitted model for each change of `difference_bound` and of the aids.

        With the aid `cautious`, the bound is on the gap, with direct teaching's safety margin.
        With `smoothed`, the pool's classifiers come from direct teaching's optimiser.
        """
        sizes = cell_sizes(y, group, group.max() + 1)
        cell = 2 * group + y

        def program_of(change: dict[str, Any]) -> MixtureProgram:
            bound = change.get("difference_bound", self.difference_bound)
            goal = goal_of(self.fairness, bound, self.balanced)
            return MixtureProgram(sizes, goal, "cautious" if "cautious" in change else "overall")

        @cache
        def pool_of(smoothed: bool) -> _Pool:
            sharing = [change for change in changes if ("smoothed" in change) == smoothed]
            programs = [program_of(change) for change in sharing]
            if smoothed:
                student = self.our_student or SklearnStudent(self.estimator)
                teacher = direct_teacher(student, x, y, group, programs[0].goal)
                oracle = _by_smoothed_error(teacher)
            else:
                oracle = _by_weights(self.estimator, x, cell)
            pool = _Pool(oracle, cell, sizes.ravel())
            for program in sorted(programs, key=lambda each: each.goal.max_gap, reverse=True):
                pool.grow(program)
            return pool

        for change in changes:
            if self.pooled or "cautious" in change:
                yield pool_of("smoothed" in change).best_choice(program_of(change))
            else:
                yield replace(self, **change).fit(x, y, group)

    def predict(self, x: np.ndarray, random_state: int) -> np.ndarray:
        """Draw a prediction for each row."""
        return self.fitted.predict(x, random_state=random_state)

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        """Return the chance of each prediction, by [row, label]."""
        return self.fitted._pmf_predict(x)


@dataclass(frozen=True)
class RandomChoice:
    """A model that leaves each row to one of its members, at random."""

    members: list[tuple[Scorer, float]]
    """Each classifier, with its probability."""

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        """Return the chance of each prediction, by [row, label]."""
        chance = np.zeros(len(x))
        for member, probability in self.members:
            chance[member.scores(x) > 0.5] += probability
        return both_labels(chance)

    def predict(self, x: np.ndarray, random_state: int) -> np.ndarray:
        """Draw a prediction for each row."""
        return np.random.default_rng(random_state).random(len(x)) < self.predict_proba(x)[:, 1]


@dataclass(frozen=True)
class _Constant:
    score: float

    def scores(self, x: np.ndarray) -> np.ndarray:
        return np.full(len(x), self.score)


BestResponse = Callable[[np.ndarray], tuple[Scorer, np.ndarray]]
"""Takes what predicting 1 costs for a row of each cell, in false positives. Returns the classifier
with the least cost, and its predictions for the training rows."""


def _by_weights(estimator: Any, x: np.ndarray, cell: np.ndarray) -> BestResponse:
    """Respond as fairlearn does: a row gets the cheaper label, and the saving as its weight."""

    def respond(costs: np.ndarray) -> tuple[Scorer, np.ndarray]:
        label = (costs[cell] < 0).astype(int)
        weight = np.abs(costs[cell])
        model: Scorer
        if label.min() == label.max():
            model = _Constant(label[0])
        else:
            student = CachedStudent(estimator)
            model = student.fit_rows(x, label, weight / weight.mean())
        return model, model.scores(x) > 0.5

    return respond


def _by_smoothed_error(teacher: DirectTeacher) -> BestResponse:
    """Respond by direct teaching's optimiser, with the costs in place of its constraints."""

    def respond(costs: np.ndarray) -> tuple[Scorer, np.ndarray]:
        rule = teacher.best_response(costs.reshape(-1, 2))
        return rule.student, rule.logits > 0

    return respond


class _Pool:
    """The best responses so far. It starts with the two constants, so that any bound can be met."""

    def __init__(self, respond: BestResponse, cell: np.ndarray, sizes: np.ndarray) -> None:
        self.respond = respond
        self.cell = cell
        self.sizes = sizes
        self.members: list[Scorer] = [_Constant(0), _Constant(1)]
        self.rates = np.stack([np.zeros(len(sizes)), np.ones(len(sizes))])  # [member, cell]
        self.answered: list[np.ndarray] = []

    def best_choice(self, program: MixtureProgram) -> RandomChoice:
        """Return the mixture of the members that solves the program."""
        mixture = program.solve(self.rates)
        return RandomChoice([(self.members[n], mixture.probabilities[n]) for n in mixture.chosen])

    def grow(self, program: MixtureProgram) -> None:
        """Add best responses to the program's multipliers, for as long as they do better."""
        plain = program.error_costs
        # Dividing by this turns a whole cell's cost into one row's, in false positives.
        unit = self.sizes * plain[0] / self.sizes[0]
        self._add_response(plain / unit)
        for _ in range(MAX_ROUNDS):
            costs = program.solve(self.rates).costs
            before = (self.rates @ costs).min()
            for boost in (1, 2, 5):  # of the multipliers, as in fairlearn: no response is exact
                self._add_response((plain + boost * (costs - plain)) / unit)
                if (self.rates @ costs).min() < before - LEAST_GAIN:
                    break
            else:
                return

    def _add_response(self, costs: np.ndarray) -> None:
        if not costs.any():
            return
        if any(np.allclose(costs, earlier, rtol=ALIKE, atol=ALIKE) for earlier in self.answered):
            return
        member, predictions = self.respond(costs)
        positives = np.bincount(self.cell, weights=predictions, minlength=len(self.sizes))
        self.answered.append(costs)
        self.members.append(member)
        self.rates = np.vstack([self.rates, positives / self.sizes])
