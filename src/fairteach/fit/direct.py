"""The direct teacher, which searches for the most accurate fair rule itself.

It needs no generator and no counterfactual, and nothing in it is random. For any student, it

1. chooses the columns in which the rule is linear (`basis`),
2. starts from the plain logistic regression on those,
3. checks how closely the search may fit the labels (`DirectTeacher.regime`),
4. minimises the smoothed error (`rule`) under the goal's constraints (`constraints`), and
5. mends the groups that are too small for that (`small_groups`).

Row weights from which an ordinary learner gets a fair model follow from its rule.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from fairteach.fit.basis import Progress, RuleBasis, basis_of
from fairteach.fit.constraints import SAFETY_MARGIN, EncodedRows, Pairs
from fairteach.fit.rule import Regime, RuleSearch, at_budget
from fairteach.fit.settings import Goal
from fairteach.fit.small_groups import mend_small_groups
from fairteach.fit.students import LogisticStudent, MixedLogistic, Scorer, Student, Versions, logits
from fairteach.metrics.labels import BINARY, TwoClasses
from fairteach.metrics.sampling import INDEPENDENT, Sampling

SHARP = Regime(widths=(0.3, 0.15, 0.1, 0.1), ridge=1e-5, error="observed")
SMOOTH = Regime(widths=(0.5, 0.3, 0.2, 0.2), ridge=1e-3, error="expected")
FEW_ROWS = 200  # with fewer rows of a label, `SHARP` is not tried
SHRINKAGES = np.append(0, np.logspace(0, 4, 9))  # the ridges to try on the groups' own weights
JITTER = 1e-9  # keeps a precision matrix invertible
NEWTON_STEPS = 60
DUAL_RIDGE = 1e-3  # on the multipliers, for a rare category in which no weights teach the rule
LEAST_WEIGHT = 1e-9


def silent(stage: str, done: int, total: int) -> None:
    """Show no progress."""


@dataclass(frozen=True)
class Rule:
    """A taught model, and what it does on the training rows."""

    student: Scorer
    """The model. Its `scores(x)` above 0.5 predict 1."""
    logits: np.ndarray
    """The training rows' logits. Whatever could overfit them is cross-fitted."""
    counts: np.ndarray
    """The rows of the constrained groups by [group, label, prediction], from those logits."""
    design_effects: np.ndarray
    """Those of its rates, by [constrained group, rate]. See `Sampling.rate_effects`."""
    parameters: np.ndarray
    """The rule in the columns in which it was sought."""
    flips: float | None = None
    """The share of the counterfactual pairs that flip, if that was limited."""

    @classmethod
    def of(cls, student: Scorer, parameters: np.ndarray, rows: EncodedRows) -> Self:
        """Apply the parameters to the rows in whose columns they are."""
        row_logits = logits(parameters, rows.x)
        counts = rows.counts(row_logits)[:-1]
        return cls(student, row_logits, counts, rows.design_effects(row_logits)[:-1], parameters)


class DirectTeacher:
    """Finds the most accurate rule within a tolerance. All tolerances share what is fitted here.

    Parameters
    ----------
    student : LogisticStudent, SklearnStudent or None
        The kind of model to teach, or None if the first column of `x` is a model's score already.
    x : ndarray of shape (n_rows, n_columns)
        The encoded rows. The last columns are the group indicators, unless the group is hidden.
    label : ndarray of shape (n_rows,)
        Each row's label, 0 or 1, where 1 is the favourable one.
    group : ndarray of shape (n_rows,)
        Each row's group, numbered from 0, or -1 if the row is not constrained.
    goal : Goal
        The criterion, its tolerance, and what an error costs.
    kind : TwoClasses, default two classes
        The kind of label, which supplies the strata, the decision and the costs of errors.
    safety_margin : float, default 2.3
        How many standard errors each difference is held below the tolerance.
    progress : callable, optional
        Is called before each part of a stage that can take long.
    basis : RuleBasis, optional
        That of another teacher of the same student and rows. It saves fitting the student again.
    pairs : Pairs, optional
        Counterfactuals of the rows, for a `PairTeacher`.
    sampling : Sampling, optional
        The rows' weights, and which rows depend on each other.

    Examples
    --------
    ::

        teacher = DirectTeacher(LogisticStudent(), x, label, group, goal)
        predictions = teacher.teach(0.03).student.scores(new_x) > 0.5
    """

    def __init__(
        self,
        student: Student | None,
        x: np.ndarray,
        label: np.ndarray,
        group: np.ndarray,
        goal: Goal,
        *,
        kind: TwoClasses = BINARY,
        safety_margin: float = SAFETY_MARGIN,
        progress: Progress = silent,
        basis: RuleBasis | None = None,
        pairs: Pairs | None = None,
        sampling: Sampling = INDEPENDENT,
    ) -> None:
        self.goal = goal
        self.safety_margin = safety_margin
        self.costs = kind.error_costs(label, goal.objective, goal.cost_ratio, sampling.weight)
        encoded = EncodedRows(x, label, group, group.max() + 1, kind, sampling)
        self.basis = basis or basis_of(student, encoded, progress, pairs)
        self.rows = self.basis.rows

        if self.basis.has_score:  # the plain rule only recalibrates the score
            score = replace(self.rows, x=self.rows.x[:, :1])
            slope, bias = _PlainFit.of(score, self.costs, l2=1.0).parameters
            self.plain = np.concatenate([[slope], np.zeros(self.rows.x.shape[1] - 1), [bias]])
            self.start = self.plain
        else:
            assert isinstance(student, LogisticStudent)
            plain = _PlainFit.of(encoded, self.costs, student.l2)
            self.plain = plain.parameters
            self.start = plain.pooled(self.rows.n_groups if self.rows.shows_group else 0)

    def teach(self, max_gap: float | None = None) -> Rule:
        """Return the best rule at the goal's tolerance, or at another."""
        return self.meet(self.goal if max_gap is None else replace(self.goal, max_gap=max_gap))

    def meet(self, goal: Goal) -> Rule:
        """Return the best rule for a goal that differs from the teacher's only in its limits."""
        regime = self.regime  # first, so that its searches are freed before the main one is built
        rule = self._search.solve(goal, regime, self.safety_margin)
        return self._result(mend_small_groups(self._search, rule, goal, self.safety_margin))

    def unlimited(self, taught: Rule) -> Rule:
        """Return what the search that found a rule finds with no limit on the groups."""
        return self.meet(self.goal.without_limits())

    def untaught(self) -> Rule:
        """Return the student's own fit at the same operating point, with no search."""
        return self._result(self._at_budget(self.plain))

    def best_response(self, costs: np.ndarray) -> Rule:
        """Return the rule with the least cost, with no limit on the gap.

        `costs` is what a positive prediction costs by [group, label], in false positives.
        """
        search = self._search.with_cell_costs(costs)
        goal = self.goal.without_gap_limit()
        return self._result(search.solve(goal, self.regime, safety_margin=0))

    @cached_property
    def regime(self) -> Regime:
        """`SHARP` if it beats the start on held-out rows by a standard error, and else `SMOOTH`."""
        rows = self.rows
        n_units = rows.sampling.effective_units(len(rows))
        if rows.sizes.sum(0).min() / rows.sizes.sum() * n_units < FEW_ROWS:
            return SMOOTH
        costs, start = self._operating_point
        positive_costs = rows.kind.outcome_costs(costs)
        gains = np.empty(len(rows))
        for held in rows.held_out(2):
            rule = RuleSearch(rows.take(~held), costs, start).unconstrained(SHARP)
            before = _smoothed_signs(logits(start, rows.x)[held])
            after = _smoothed_signs(logits(rule, rows.x)[held])
            gains[held] = positive_costs[rows.label[held]] * (before - after)
        gains *= rows.weight
        standard_error = gains.std() / np.sqrt(n_units)
        return SHARP if gains.mean() > standard_error else SMOOTH

    @cached_property
    def _operating_point(self) -> tuple[np.ndarray, np.ndarray]:
        """The costs of the two errors, and the rule from which the search starts.

        A budget moves the bias, and so implies the cost ratio at which it would be spent.
        """
        start = self._at_budget(self.start)
        log_cost_ratio = np.clip(start[-1] - self.start[-1], -12, 12)
        return self.costs * [1, np.exp(log_cost_ratio)], start

    @cached_property
    def _search(self) -> RuleSearch:
        costs, start = self._operating_point
        return RuleSearch(self.rows, costs, start)

    def _at_budget(self, rule: np.ndarray) -> np.ndarray:
        return at_budget(
            rule, logits(rule, self.rows.x), self.goal.flag_rate, self.rows.sampling.weight
        )

    def _result(self, rule: np.ndarray) -> Rule:
        return Rule.of(self.basis.student(rule), rule, self.rows)


def _smoothed_signs(row_logits: np.ndarray) -> np.ndarray:
    """Return predictions from -1 to 1, as smooth as in the last round of `SHARP`."""
    return np.tanh(row_logits / (2 * SHARP.widths[-1]))


class _PlainFit(NamedTuple):
    """A logistic regression with no constraint, and Laplace's approximation of its posterior."""

    parameters: np.ndarray
    precision: np.ndarray
    l2: float

    @classmethod
    def of(cls, rows: EncodedRows, costs: np.ndarray, l2: float) -> Self:
        """Fit it, with each row weighted by its label's cost."""
        one_group = np.zeros(len(rows), int)
        versions = Versions(rows.x[:, None], rows.label, one_group)
        fitter = MixedLogistic(versions, l2, rows.sampling.weight)
        parameters = fitter.fit(costs.reshape(1, 2, 1))
        hessian = np.tensordot(costs, fitter.expansion.hessians[:2], 1)
        hessian /= np.mean(costs[rows.label] ** 2)  # uneven weights are worth fewer rows
        hessian *= rows.sampling.effective_units(len(rows)) / len(rows)
        return cls(parameters, hessian + np.diag(fitter.ridge + JITTER), l2)

    def pooled(self, n_indicators: int) -> np.ndarray:
        """Return the parameters with the groups' own weights shrunk as random effects.

        Those are the last `n_indicators` weights, and small groups' shrink the most. The ridge on
        them is the one with the highest evidence.
        """
        is_indicator = np.zeros(len(self.parameters))
        is_indicator[-1 - n_indicators : -1] = 1
        information = self.precision @ self.parameters
        means = []
        evidences = []  # twice the logarithm, up to a constant
        for ridge in SHRINKAGES:
            precision = self.precision + np.diag(ridge * is_indicator)
            mean = np.linalg.solve(precision, information)
            prior_log_det = n_indicators * np.log(self.l2 + ridge + JITTER)
            _, posterior_log_det = np.linalg.slogdet(precision)
            means.append(mean)
            evidences.append(information @ mean + (prior_log_det - posterior_log_det))
        return means[np.argmax(evidences)]


def teaching_weights(x: np.ndarray, label: np.ndarray, rule: np.ndarray, l2: float) -> np.ndarray:
    """Return positive row weights under which the logistic regression of the rows is `rule`.

    That is so where the rows' weighted gradients of the loss at `rule` cancel the gradient of the
    ridge `l2`. Of all such weights with a mean of 1, these are the nearest to equal in entropy.
    """
    # A ridge puts no weight where the rows do not vary, as along the sum of one-hot columns.
    centre = x.mean(0)
    variances, axes = np.linalg.eigh(x.T @ x / len(x) - np.outer(centre, centre))
    axes = axes[:, variances > 1e-10]

    # The columns are each row's gradient along each axis, its gradient in the bias, and a 1.
    moments = np.ones((len(x), axes.shape[1] + 2))
    moments[:, :-2] = x @ axes
    moments[:, :-2] -= centre @ axes
    residuals = expit(logits(rule, x)) - label
    moments[:, :-1] *= residuals[:, None]
    totals = np.append((-l2 * rule[:-1]) @ axes, [0, len(x)])
    return _maximum_entropy(moments, totals).clip(LEAST_WEIGHT)


def _maximum_entropy(moments: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the weights w of the highest entropy with `w @ moments == totals`.

    They are w = exp(moments @ λ). Newton's method on the dual finds the multipliers λ.
    """

    def dual(multipliers: np.ndarray) -> float:
        weights = np.exp((moments @ multipliers).clip(max=50))
        return weights.sum() - totals @ multipliers + (DUAL_RIDGE * multipliers) @ multipliers / 2

    multipliers = np.zeros(len(totals))
    scaled = np.empty_like(moments)  # as large as the table, so all steps share it
    for _ in range(NEWTON_STEPS):
        weights = np.exp(moments @ multipliers)
        gradient = weights @ moments - totals + DUAL_RIDGE * multipliers
        np.multiply(moments, np.sqrt(weights)[:, None], out=scaled)
        hessian = scaled.T @ scaled + DUAL_RIDGE * np.eye(len(multipliers))
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < 1e-6:
            break
        before = dual(multipliers)
        while dual(multipliers - step) > before:
            step /= 2
        multipliers -= step
    return weights


def balancing_weights(label: np.ndarray, group: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """Return Kamiran and Calders' weights, under which the label is independent of the group.

    Each is multiplied by the cost of its row's label. No group may be negative.
    """
    cell = group * len(costs) + label
    expected = np.bincount(group)[group] * np.bincount(label)[label] / len(label)
    observed = np.bincount(cell)[cell]
    return costs[label] * expected / observed
