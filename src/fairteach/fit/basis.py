"""The columns in which the direct teacher's rule is linear, for each kind of student.

    Student                        The basis
    logistic regression            the input's columns
    any other classifier           its logit, and the input's columns
    none, since a score is given   the input's columns, of which that score is the first
    any of those on a wide table   one score, and the group or a linear guess at it

The teacher measures the groups' rates on its training rows, so whatever could overfit them is
cross-fitted: each row gets its value from a model that has not seen it.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fairteach.fit.constraints import EncodedRows, Pairs
from fairteach.fit.students import (
    LogisticStudent,
    PostProcessed,
    Scorer,
    SklearnStudent,
    Student,
    bounded_logit,
)

ALWAYS_WIDE = 600  # a table with more columns is wide
NEVER_WIDE = 100  # and one with no more than these is not
ROWS_PER_COLUMN = 10  # between the two, it is wide if the rarer label has fewer
FOLDS = 5
FEWER_FOLDS = 3
MANY_VALUES = 5_000_000  # with more rows times columns, the fewer folds are used
RIDGES = np.logspace(4, 0, 9)  # for a wide table's score, from the strongest

Progress = Callable[[str, int, int], None]
"""Is called with a stage's name, how many of its parts are done, and how many it has."""


@dataclass(frozen=True)
class RuleBasis:
    """The training rows in a rule's columns, and the way from a rule back to a model."""

    rows: EncodedRows
    """Their `x` holds the columns of the basis."""
    has_score: bool
    """Whether the first column is a score from a model that has not seen its row."""
    base: Scorer | None = None
    """That model, unless its score is a column of the input, or is linear in the input."""
    to_input: np.ndarray | None = None
    """If the basis was narrowed, the matrix that turns a rule on it into one on the input."""
    pairs: Pairs | None = None
    """Counterfactuals of the rows. The model that scored a row has scored its pairs too."""

    def student(self, rule: np.ndarray) -> Scorer:
        """Return the model that applies a rule to new rows of the input."""
        parameters = rule if self.to_input is None else self.to_input @ rule
        if self.base is None:
            return LogisticStudent(parameters)
        return PostProcessed(self.base, parameters)


def is_wide(rows: EncodedRows) -> bool:
    """Tell whether a linear rule would fit its training rows' rates much better than new rows'."""
    width = rows.x.shape[1]
    if width <= NEVER_WIDE:
        return False
    n_rarer = np.bincount(rows.label).min() / len(rows) * rows.sampling.effective_units(len(rows))
    return width > ALWAYS_WIDE or n_rarer < ROWS_PER_COLUMN * width


def basis_of(
    student: Student | None, rows: EncodedRows, progress: Progress, pairs: Pairs | None = None
) -> RuleBasis:
    """Fit the basis for a student. With none, the first column of the rows is a score already.

    With pairs it is never narrowed, since one score could not undo what each column carries.
    """
    n_folds = FOLDS if rows.x.size <= MANY_VALUES else FEWER_FOLDS
    held_out = rows.held_out(n_folds)
    wide = is_wide(rows)

    base = None
    if isinstance(student, SklearnStudent):
        versions = [Pairs(np.arange(len(rows)), rows.x, rows.group), *([pairs] if pairs else [])]
        base, scores = _cross_fit(student, rows, versions, held_out, progress)
        rows = replace(rows, x=np.column_stack([bounded_logit(scores[0]), rows.x]))
        if pairs:
            pairs = pairs._replace(x=np.column_stack([bounded_logit(scores[1]), pairs.x]))

    has_score = student is None or base is not None
    if pairs or not wide:
        return RuleBasis(rows, has_score, base, pairs=pairs)
    if has_score:
        score_weights = np.eye(1, rows.x.shape[1] + 1)  # they pick the first column
    else:
        score_weights = _ridge_logistic(rows, held_out, progress)
    narrowed, to_input = _narrow(rows, held_out, score_weights)
    return RuleBasis(narrowed, has_score=True, base=base, to_input=to_input)


def _cross_fit(
    student: SklearnStudent,
    rows: EncodedRows,
    versions: list[Pairs],
    held_out: list[np.ndarray],
    progress: Progress,
) -> tuple[Scorer, list[np.ndarray]]:
    """Return the student fitted to all rows, and scores of each row's versions without its fold."""
    stage = "Cross-fitting the student"
    n_fits = len(held_out) + 1
    scores = [np.empty(len(version.row)) for version in versions]
    for done, held in enumerate(held_out):
        progress(stage, done, n_fits)
        fitted = student.fit_rows(
            rows.x[~held], rows.label[~held], rows.sampling.take(~held).weight
        )
        for version, of_version in zip(versions, scores, strict=True):
            if held[version.row].any():
                of_version[held[version.row]] = fitted.scores(version.x[held[version.row]])
    progress(stage, n_fits - 1, n_fits)
    return student.fit_rows(rows.x, rows.label, rows.sampling.weight), scores


def _narrow(
    rows: EncodedRows, held_out: list[np.ndarray], score_weights: np.ndarray
) -> tuple[EncodedRows, np.ndarray]:
    """Reduce the rows to a score, and the group indicators or else a linear guess at them.

    `score_weights` is the score as a linear rule, by [fold, parameter]. A training row gets the
    linear map of its own fold. The mean of the maps, which new rows get, is returned too.
    """
    n_groups = rows.n_groups
    # By [fold, input column, basis column]. The last column of each is the constant 1.
    maps = np.zeros((len(held_out), rows.x.shape[1] + 1, n_groups + 2))
    maps[:, :, 0] = score_weights
    maps[:, -1, -1] = 1
    if rows.shows_group:
        maps[:, -1 - n_groups : -1, 1:-1] = np.eye(n_groups)
    else:
        maps[:, :, 1:-1] = [_group_regression(rows.take(~held)) for held in held_out]

    x = np.empty((len(rows), n_groups + 1))
    for held, linear in zip(held_out, maps, strict=True):
        x[held] = rows.x[held] @ linear[:-1, :-1] + linear[-1, :-1]
    return replace(rows, x=x), maps.mean(0)


def _group_regression(rows: EncodedRows) -> np.ndarray:
    """Fit the group indicators by ridge regression, and return it by [parameter, group]."""
    from sklearn.linear_model import Ridge  # takes a second, and a stored model does without

    ridge = Ridge(alpha=rows.x.shape[1])
    ridge.fit(rows.x.astype(np.float32), rows.group_indicators.astype(np.float32))
    return np.vstack([ridge.coef_.reshape(rows.n_groups, -1).T, ridge.intercept_])


def _ridge_logistic(
    rows: EncodedRows, held_out: list[np.ndarray], progress: Progress
) -> np.ndarray:
    """Fit a logistic regression without each fold, and return them by [fold, parameter].

    The ridge is lowered for as long as the held-out log loss falls.
    """
    from sklearn.exceptions import ConvergenceWarning

    from fairteach.metrics.regression import logistic_regression

    x = rows.x.astype(np.float32)
    signs = 2 * rows.label - 1
    best_parameters = np.empty(0)
    best_loss = np.inf
    for done, l2 in enumerate(RIDGES):
        progress("Choosing the ridge by cross-validation", done, len(RIDGES))
        parameters = []
        loss = 0.0
        for held in held_out:
            model = logistic_regression(1 / l2, tol=1e-3)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(x[~held], rows.label[~held], rows.sampling.take(~held).weight)
            parameters.append(np.append(model.coef_, model.intercept_))
            margins = signs[held] * model.decision_function(x[held])
            loss += np.logaddexp(0, -margins) @ rows.weight[held]
        if loss >= best_loss:
            break
        best_parameters = np.array(parameters, float)
        best_loss = loss
    return best_parameters
