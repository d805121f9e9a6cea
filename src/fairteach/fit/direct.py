"""Positive row weights under which a given rule is the logistic regression of its rows.

`direct` for any student: where its rule starts, and how closely that may fit the rows.

The plain logistic regression from which a rule starts.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from fairteach.fit.basis import Progress, basis_of
from fairteach.fit.constraints import EncodedRows, folds, label_costs
from fairteach.fit.rule import Regime, RuleSearch, at_budget
from fairteach.fit.settings import Goal
from fairteach.fit.students import LogisticStudent, MixedLogistic, Scorer, Student, Versions, logits

SHRINKAGES = np.append(0, np.logspace(0, 4, 9))


class Plain(NamedTuple):
    parameters: np.ndarray
    precision: np.ndarray
    l2: float

    @classmethod
    def fit(cls, x: np.ndarray, label: np.ndarray, costs: np.ndarray, l2: float) -> Self:
        """With a weight for each label. Uneven weights are worth fewer rows."""
        fitter = MixedLogistic(Versions(x[:, None], label, np.zeros(len(label), int)), l2)
        parameters = fitter.fit(costs.reshape(1, 2, 1))
        hessian = np.tensordot(costs, fitter.last.hessians[:2], 1) / np.mean(costs[label] ** 2)
        return cls(parameters, hessian + np.diag(fitter.ridge + 1e-9), l2)

    def pooled(self, n_flags: int) -> np.ndarray:
        """With the groups' own coefficients shrunk as random effects, small groups' the most.

        The ridge on them is the one with the highest evidence, by Laplace's approximation.
        """
        own = np.zeros(len(self.parameters))
        own[-1 - n_flags : -1] = 1
        pull, found = self.precision @ self.parameters, []
        for ridge in SHRINKAGES:
            precision = self.precision + np.diag(ridge * own)
            mean = np.linalg.solve(precision, pull)
            volume = n_flags * np.log(self.l2 + ridge + 1e-9) - np.linalg.slogdet(precision)[1]
            found.append((pull @ mean + volume, mean))
        return max(found, key=lambda pair: pair[0])[1]


CAUTION = 2.0  # standard errors that a measured difference must stay below the tolerance
SHARP = Regime((0.3, 0.15, 0.1, 0.1), 1e-5, "labels")
SMOOTH = Regime((0.5, 0.3, 0.2, 0.2), 1e-3, "chances")
FEW = 200  # with fewer rows of a label, `SHARP` is not tried


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


@dataclass(frozen=True)
class Rule:
    student: Scorer
    """Its `scores(x)` above 0.5 predict 1."""
    logits: np.ndarray
    """Of the training rows. Under a head, they are cross-fitted."""
    counts: np.ndarray
    """[group, label, prediction] of those logits, in the constrained groups."""


class DirectTeacher:
    """The most accurate rule within a tolerance. What all tolerances share is done once, here.

        teacher = DirectTeacher(named_student(name, l2, seed), x, rows.label, rows.group, goal)
        teacher.teach(0.03).student.scores(new_x) > 0.5

    `x` holds encoded rows, with the groups' flags unless the group is hidden. `group` counts from
    0, and is -1 in rows that are not constrained. `student` is a `LogisticStudent`, any
    `SklearnStudent`, or None if the first column of `x` is a model's score already. Nothing here
    is random.
    """

    def __init__(
        self,
        student: Student | None,
        x: np.ndarray,
        label: np.ndarray,
        group: np.ndarray,
        goal: Goal,
        *,
        caution: float = CAUTION,
        progress: Progress = silent,
    ) -> None:
        self.goal, self.caution, self.costs = goal, caution, label_costs(goal, label)
        self.basis = basis_of(student, EncodedRows(x, label, group, group.max() + 1), progress)
        rows = self.basis.rows
        if self.basis.scored:
            slope, bias = Plain.fit(rows.x[:, :1], label, self.costs, 1.0).parameters
            self.plain = self.start = np.r_[slope, np.zeros(rows.x.shape[1] - 1), bias]
        else:
            assert isinstance(student, LogisticStudent)
            plain = Plain.fit(x, label, self.costs, student.l2)
            self.plain, self.start = plain.parameters, plain.pooled(rows.n_flags)

    def teach(self, max_gap: float | None = None) -> Rule:
        """At the goal's tolerance, or at another."""
        goal = self.goal if max_gap is None else replace(self.goal, max_gap=max_gap)
        regime = self.regime
        return self._rule(self._search.solve(goal, regime, self.caution))

    def untaught(self) -> Rule:
        """The same student at the same operating point, with no constraint on the groups."""
        return self._rule(self._at_budget(self.plain))

    def best_response(self, costs: np.ndarray) -> Rule:
        """With no constraint, if flagging a row costs so many false alarms, by [group, label]."""
        search = copy(self._search)
        extra = (search.prices[0] * costs - search.prices).astype(np.float32).ravel()[search.cell]
        search.row_prices = {name: own + extra for name, own in search.row_prices.items()}
        return self._rule(search.solve(replace(self.goal, max_gap=2.0), self.regime, 0))

    @cached_property
    def regime(self) -> Regime:
        """`SHARP` if fitting the labels' error beats the start on other rows, beyond chance."""
        rows, (costs, start) = self.basis.rows, self._operating_point
        if rows.sizes.sum(0).min() < FEW:
            return SMOOTH
        gains = np.empty(len(rows))
        for held in folds(rows.label, rows.group, 2):
            rule = RuleSearch(rows.take(~held), costs, start).unconstrained(SHARP)
            before, after = (np.tanh(logits(each, rows.x)[held] / 0.2) for each in (start, rule))
            gains[held] = (costs * [1, -1])[rows.label[held]] * (before - after)
        return SHARP if gains.mean() > gains.std() / np.sqrt(len(rows)) else SMOOTH

    @cached_property
    def _operating_point(self) -> tuple[np.ndarray, np.ndarray]:
        """The costs and the start. A budget sets the cost ratio at which it would be spent."""
        start = self._at_budget(self.start)
        return self.costs * [1, np.exp(np.clip(start[-1] - self.start[-1], -12, 12))], start

    @cached_property
    def _search(self) -> RuleSearch:
        return RuleSearch(self.basis.rows, *self._operating_point)

    def _at_budget(self, rule: np.ndarray) -> np.ndarray:
        return at_budget(rule, logits(rule, self.basis.rows.x), self.goal.flag_rate)

    def _rule(self, rule: np.ndarray) -> Rule:
        found = logits(rule, self.basis.rows.x)
        return Rule(self.basis.student(rule), found, self.basis.rows.counts(found)[:-1])


NEWTON_STEPS = 60
LEEWAY = 1e-3  # a ridge on λ, for a rare category in which no weights could teach the rule
LEAST = 1e-9


def teaching_weights(x: np.ndarray, label: np.ndarray, rule: np.ndarray, l2: float) -> np.ndarray:
    """The weights of mean 1, nearest to equal in entropy, at which the loss is least at `rule`.

    They are w = exp(A λ), where a row of A is that row's gradient of the loss at the rule.
    Newton's method finds the λ at which the weighted gradients cancel that of the ridge.
    """
    logits, centre = x @ rule[:-1] + rule[-1], x.mean(0)
    # A ridge puts no weight where the rows do not vary, as along the sum of one-hot columns.
    variances, axes = np.linalg.eigh(x.T @ x / len(x) - np.outer(centre, centre))
    axes = axes[:, variances > 1e-10]
    gradients = np.ones((len(x), axes.shape[1] + 2))
    gradients[:, :-2] = x @ axes
    gradients[:, :-2] -= centre @ axes
    gradients[:, :-1] *= (expit(logits) - label)[:, None]
    wanted = np.append(-l2 * rule[:-1] @ axes, [0, len(x)])

    def dual(at: np.ndarray) -> float:
        return np.exp((gradients @ at).clip(max=50)).sum() - wanted @ at + LEEWAY * at @ at / 2

    at, scaled = np.zeros(len(wanted)), np.empty_like(gradients)
    for _ in range(NEWTON_STEPS):
        weights = np.exp(gradients @ at)
        slope = weights @ gradients - wanted + LEEWAY * at
        np.multiply(gradients, np.sqrt(weights)[:, None], out=scaled)
        step = np.linalg.solve(scaled.T @ scaled + LEEWAY * np.eye(len(at)), slope)
        if slope @ step < 1e-6:
            break
        before = dual(at)
        while dual(at - step) > before:
            step /= 2
        at -= step
    return weights.clip(LEAST)


def balancing_weights(label: np.ndarray, place: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Kamiran and Calders' weights, under which the label is independent of the group."""
    cell = place * 2 + label
    expected = np.bincount(place)[place] * np.bincount(label)[label] / len(label)
    return costs[label] * expected / np.bincount(cell)[cell]
