"""Why a row got its score: the part that each of the user's columns, and the group, has in it.

A column's part is averaged over the groups that the row could be in, so it is the same in each.
All that the group changes, be it a cut-off, a slope or a path through a tree, is the group's part.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import expit

from fairteach.errors import InputError
from fairteach.fit.calibration import log_odds
from fairteach.fit.students import (
    ByGroup,
    LogisticStudent,
    PostProcessed,
    Scorer,
    SklearnStudent,
    bounded_logit,
    logits,
)
from fairteach.fit.trees import ROWS_AT_ONCE, Trees, as_arrays

if TYPE_CHECKING:
    from fairteach.fit.model import Model

SATURATED = 15  # log-odds beyond which a score between 0 and 1 starts to lose digits


class Parts(NamedTuple):
    """The log-odds of some rows, as a constant and a part by [row, feature]."""

    constant: float
    by_feature: np.ndarray

    @property
    def logits(self) -> np.ndarray:
        """Each row's log-odds."""
        return self.constant + self.by_feature.sum(axis=1)


def explain(model: "Model", matrix: np.ndarray) -> pd.DataFrame:
    """Split the decision function of encoded rows among the user's columns.

    After those come the group, if the model sees it, and last the base.
    """
    sign = 1 if model.two_classes.favourable == 1 else -1
    student = _with_arrays(model.student)
    positions, columns = pd.factorize(pd.Index(model.sources))
    width = len(positions)
    to_columns = csr_array((np.full(width, sign), (np.arange(width), positions)))
    average = model.average_row
    shares = average[width:] if model.encoder.sees_group else np.ones(1)
    versions = np.eye(len(shares), len(average) - width)  # the flags of each group

    parts = np.zeros((len(matrix), len(columns)))
    constants = np.zeros(len(shares))
    for first in range(0, len(matrix), ROWS_AT_ONCE):
        rows = slice(first, first + ROWS_AT_ONCE)
        for code, flags in enumerate(versions):
            constants[code], by_feature = _in_group(student, matrix[rows], flags, average)
            parts[rows] += shares[code] * (by_feature[:, :width] @ to_columns)
    base = sign * shares @ constants

    decision = log_odds(model.matrix_scores(matrix))
    saturated = np.abs(decision) > SATURATED
    exact = decision.copy()
    for flags in np.unique(matrix[saturated, width:], axis=0):
        chosen = saturated & (matrix[:, width:] == flags).all(axis=1)
        exact[chosen] = sign * _in_group(student, matrix[chosen], flags, average).logits

    names = list(columns)
    if model.encoder.sees_group:
        parts = np.column_stack([parts, exact - base - parts.sum(axis=1)])
        names.append(free_name("group", names))
    parts[saturated] = _shrunk(parts[saturated], decision[saturated] - base)
    frame = pd.DataFrame(parts, columns=names)
    frame[free_name("base", names)] = base
    return frame


def largest(explained: pd.DataFrame, n_reasons: int, *, sees_group: bool) -> dict[str, np.ndarray]:
    """Name each row's largest parts, either way, and give their values as columns for a table.

    The group's part has a column of its own besides, so that a short list cannot hide it.
    """
    parts = explained.iloc[:, :-1].to_numpy()
    names = explained.columns.to_numpy(object)
    order = np.argsort(-np.abs(parts), axis=1, kind="stable")[:, :n_reasons]
    columns = {}
    for rank, positions in enumerate(order.T, start=1):
        columns[f"reason_{rank}"] = names[positions]
        columns[f"reason_{rank}_part"] = parts[np.arange(len(parts)), positions]
    if sees_group:
        columns["group_part"] = parts[:, -1]
    return columns


def free_name(word: str, taken: Collection[str]) -> str:
    """Put a word in as many brackets as tell it from the names that are taken."""
    name = f"({word})"
    return free_name(name, taken) if name in taken else name


def for_group(student: Scorer, flags: np.ndarray) -> Scorer:
    """Give the one rule by which a rule for each group scores the rows with these flags."""
    if not isinstance(student, ByGroup):
        return student
    rule = flags @ student.parameters
    parameters = np.concatenate([rule[:-1], np.zeros(len(flags)), rule[-1:]])
    if student.base is None:
        return LogisticStudent(parameters)
    return PostProcessed(student.base, parameters)


def can_explain(student: Scorer) -> bool:
    """Say whether the student, or the model under its rule, is linear or is made of trees."""
    return not isinstance(as_arrays(_innermost(student)), SklearnStudent)


def _innermost(student: Scorer) -> Scorer:
    if isinstance(student, PostProcessed | ByGroup) and student.base is not None:
        return student.base
    return student


def _with_arrays(student: Scorer) -> Scorer:
    inner = as_arrays(_innermost(student))
    if isinstance(inner, SklearnStudent):
        raise InputError(
            f"fairteach cannot look into a {type(inner.classifier).__name__}, so it gives no "
            "reasons for it. It explains the default student, a LogisticRegression and a "
            "HistGradientBoostingClassifier."
        )
    if isinstance(student, PostProcessed | ByGroup) and student.base is not None:
        return replace(student, base=inner)
    return inner


def _in_group(student: Scorer, x: np.ndarray, flags: np.ndarray, average: np.ndarray) -> Parts:
    """Give the parts of rows, were they all in the group with these flags."""
    x = x.copy()
    x[:, x.shape[1] - len(flags) :] = flags
    return _parts(for_group(student, flags), x, average)


def _parts(student: Scorer, x: np.ndarray, average: np.ndarray) -> Parts:
    if isinstance(student, Trees):
        return Parts(student.mean_logit, student.parts(x))
    if isinstance(student, LogisticStudent):
        parameters = student.parameters
        return Parts(float(logits(parameters, average)), (x - average) * parameters[:-1])
    assert isinstance(student, PostProcessed)
    constant, by_feature = _parts(student.base, x, average)
    bounded = bounded_logit(expit(Parts(constant, by_feature).logits))
    is_bounded = np.abs(bounded - constant - by_feature.sum(axis=1)) > 1e-9
    by_feature[is_bounded] = _shrunk(by_feature[is_bounded], bounded[is_bounded] - constant)
    weight = student.parameters[0]
    linear = _parts(LogisticStudent(student.parameters[1:]), x, average)
    return Parts(weight * constant + linear.constant, weight * by_feature + linear.by_feature)


def _shrunk(parts: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Scale each row's parts alike, to the total at which its log-odds are capped."""
    sums = parts.sum(axis=1)
    factors = np.divide(totals, sums, out=np.ones(len(sums)), where=sums != 0)
    return parts * factors[:, None]
