"""What a student's rule is linear in. Whatever could overfit is cross-fitted."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fairteach.fit.constraints import EncodedRows, folds
from fairteach.fit.students import (
    Head,
    LogisticStudent,
    Scorer,
    SklearnStudent,
    Student,
    bounded_logit,
)

NARROW, WIDE, ROWS_PER_COLUMN = 100, 600, 10
FOLDS, FEWER_FOLDS, MANY_CELLS = 5, 3, 5_000_000
RIDGES = np.logspace(4, 0, 9)

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, how many of its parts are done, and how many it has."""


@dataclass(frozen=True)
class Basis:
    rows: EncodedRows
    """Their `x` holds the columns of the basis."""
    scored: bool
    """Whether the first of those is a model's score, which has not seen its row."""
    base: Scorer | None = None
    """That model, unless its score is a column of the input, or is linear in it."""
    lift: np.ndarray | None = None
    """From a rule to one on the input, if the basis holds linear functions of that."""

    def student(self, rule: np.ndarray) -> Scorer:
        parameters = rule if self.lift is None else self.lift @ rule
        return Head(self.base, parameters) if self.base else LogisticStudent(parameters)


def is_wide(rows: EncodedRows) -> bool:
    """Whether a linear rule would fit its training rows' rates much better than new rows'."""
    width, rarer = rows.x.shape[1], np.bincount(rows.label).min()
    return bool(width > WIDE or (width > NARROW and rarer < ROWS_PER_COLUMN * width))


def basis_of(student: Student | None, rows: EncodedRows, progress: Progress) -> Basis:
    count = FOLDS if rows.x.size <= MANY_CELLS else FEWER_FOLDS
    held_out = list(folds(rows.label, rows.group, count))
    if isinstance(student, SklearnStudent):
        score = np.empty(len(rows))
        for done, held in enumerate(held_out):
            progress("Cross-fitting the student", done, count + 1)
            score[held] = student.fit_rows(rows.x[~held], rows.label[~held]).scores(rows.x[held])
        progress("Cross-fitting the student", count, count + 1)
        base = student.fit_rows(rows.x, rows.label)
        scored = replace(rows, x=np.column_stack([bounded_logit(score), rows.x]))
        found = _narrowed(scored, held_out, None) if is_wide(rows) else Basis(scored, scored=True)
        return replace(found, base=base)
    if not is_wide(rows):
        return Basis(rows, scored=student is None)
    models = None if student is None else _ridge_logistic(rows, held_out, progress)
    return _narrowed(rows, held_out, models)


def _narrowed(rows: EncodedRows, held_out: list[np.ndarray], models: np.ndarray | None) -> Basis:
    """A score, and the groups' flags or else a linear guess at them.

    The score is the first column, or that of the `models`, by [fold, parameter]. A new row gets
    the mean of the folds' functions.
    """
    width, n_flags = rows.x.shape[1], rows.n_flags
    maps = np.zeros((len(held_out), width + 1, rows.n_groups + 2))  # [fold, input, basis]
    maps[:, :, 0] = np.eye(1, width + 1) if models is None else models
    maps[:, -1, -1] = 1
    if n_flags:
        maps[:, -1 - n_flags : -1, 1:-1] = np.eye(n_flags)
    else:
        maps[:, :, 1:-1] = list(_group_readers(rows, held_out))
    x = np.empty((len(rows), rows.n_groups + 1))
    for held, linear in zip(held_out, maps, strict=True):
        x[held] = rows.x[held] @ linear[:-1, :-1] + linear[-1, :-1]
    return Basis(replace(rows, x=x), scored=True, lift=maps.mean(0))


def _group_readers(rows: EncodedRows, held_out: list[np.ndarray]) -> Iterator[np.ndarray]:
    """For each fold, [parameter, group]: a ridge regression of the flags on the other rows."""
    from sklearn.linear_model import Ridge  # takes a second, and a stored model does without

    flags = (rows.group[:, None] == np.arange(rows.n_groups)).astype(np.float32)
    for held in held_out:
        reader = Ridge(rows.x.shape[1]).fit(rows.x[~held].astype(np.float32), flags[~held])
        yield np.vstack([reader.coef_.reshape(rows.n_groups, -1).T, reader.intercept_])


def _ridge_logistic(
    rows: EncodedRows, held_out: list[np.ndarray], progress: Progress
) -> np.ndarray:
    """[fold, parameter], with the ridge lowered for as long as the held-out log loss falls."""
    from sklearn.exceptions import ConvergenceWarning

    from fairteach.metrics.regression import logistic_regression

    x, label, signs = rows.x.astype(np.float32), rows.label, 2 * rows.label - 1
    best, least = np.empty(0), np.inf
    for done, l2 in enumerate(RIDGES):
        progress("Choosing the ridge by cross-validation", done, len(RIDGES))
        models, loss = [], 0.0
        for held in held_out:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                fitted = logistic_regression(1 / l2, tol=1e-3).fit(x[~held], label[~held])
            models.append(np.append(fitted.coef_, fitted.intercept_))
            loss += np.logaddexp(0, -signs[held] * fitted.decision_function(x[held])).sum()
        if loss >= least:
            break
        best, least = np.array(models, float), loss
    return best
