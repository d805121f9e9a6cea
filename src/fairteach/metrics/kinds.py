"""The kinds of label besides two classes: many classes, and a number.

Each turns a prediction into outcomes of 0 or 1: being of each class, or above each threshold. The
groups are compared in every outcome as they are in a binary prediction, and the largest difference
is the gap. For a number, that is the Kolmogorov distance.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from fairteach.errors import InputError
from fairteach.metrics.criteria import Task
from fairteach.metrics.labels import TwoClasses, spelling_of

MAX_CLASSES = 50
THRESHOLDS = 50  # the quantiles at which two distributions are compared
LEAST_SPREAD = 0.05  # of the label's standard deviation. Predictions with less are nearly constant.


class Loss(NamedTuple):
    """An error as the ratio of two sums over the rows."""

    above: np.ndarray
    below: np.ndarray

    @property
    def ratio(self) -> float:
        """The error. It is undefined for a number that never varies."""
        return float(self.above.sum() / (self.below.sum() or np.nan))


@dataclass(frozen=True)
class ManyClasses:
    """A label with three classes or more. Labels and predictions are positions in `classes`."""

    classes: tuple[Any, ...]

    task: ClassVar[Task] = "multiclass"

    @classmethod
    def of(cls, columns: Iterable[pd.Series]) -> Self:
        """Find the classes that some columns have between them. Case and type do not matter."""
        columns = list(columns)
        by_spelling: dict[str, Any] = {}
        for column in columns:
            counts = column.value_counts()
            for value in counts.index[counts > 0].tolist():
                is_whole = isinstance(value, float) and value.is_integer()
                by_spelling.setdefault(spelling_of(value), int(value) if is_whole else value)
        if len(by_spelling) > MAX_CLASSES:
            raise InputError(
                f"`{columns[0].name}` has {len(by_spelling):,} classes, and the limit is "
                f"{MAX_CLASSES}. Merge some, or name one, as in `{columns[0].name}={value}`."
            )
        has_text = any(isinstance(value, str) for value in by_spelling.values())
        return cls(tuple(sorted(by_spelling.values(), key=spelling_of if has_text else float)))

    @property
    def outcome_names(self) -> tuple[str, ...]:
        """What each outcome is called."""
        return tuple(map(str, self.classes))

    def encode(self, column: pd.Series) -> pd.Series:
        """Give each value's position. A missing one stays missing, and a new one is refused."""
        known = {spelling_of(name): position for position, name in enumerate(self.classes)}
        codes, values = pd.factorize(column)
        if new := [value for value in values if spelling_of(value) not in known]:
            raise InputError(
                f"`{column.name}` has `{new[0]}`, which is none of the classes: "
                f"{', '.join(self.outcome_names)}."
            )
        positions = np.array([*(known[spelling_of(value)] for value in values), np.nan])
        return pd.Series(positions[codes], column.index, name=column.name)

    def named(self, labels: np.ndarray) -> np.ndarray:
        """Give positions the user's names."""
        return np.asarray(self.classes)[labels]

    def decide_scores(self, scores: np.ndarray) -> np.ndarray:
        """Predict a class from scores by [row, class]."""
        return scores.argmax(axis=1)

    def outcomes(self, values: np.ndarray) -> np.ndarray:
        """Say, by [row, outcome], whether each label or prediction is of each class."""
        return values[:, None] == np.arange(len(self.classes))

    def best_guess(self, label: np.ndarray) -> int:
        """Give the constant prediction that errs least."""
        return int(np.bincount(label).argmax())

    def losses(self, label: np.ndarray, prediction: np.ndarray) -> dict[str, Loss]:
        """Give the error, and the balanced error: the mean of those of the classes with rows."""
        wrong = (label != prediction).astype(float)
        rarity = 1 / np.bincount(label)[label]
        return {
            "error": Loss(wrong, np.ones(len(label))),
            "balanced_error": Loss(wrong * rarity, rarity),
        }

    def is_nearly_constant(self, label: np.ndarray, prediction: np.ndarray) -> bool:
        """Say whether all but the commonest prediction are under a quarter of such labels."""
        other_labels = len(label) - np.bincount(label).max()
        return bool(len(prediction) - np.bincount(prediction).max() < other_labels / 4)


@dataclass(frozen=True)
class Number:
    """A label that is an amount. Its outcomes are being above each of `thresholds`."""

    thresholds: tuple[float, ...] = ()

    task: ClassVar[Task] = "regression"
    classes: ClassVar[tuple[Any, ...]] = ()

    @classmethod
    def cut_for(cls, values: np.ndarray, group: np.ndarray, weight: np.ndarray | None) -> Self:
        """Take quantiles of some predictions, and the value at which the groups differ most.

        Rows of the group -1 are not compared.
        """
        distinct, position = np.unique(values, return_inverse=True)
        if len(distinct) <= THRESHOLDS:
            return cls(tuple(distinct[: max(len(distinct) - 1, 1)].tolist()))
        weight = np.ones(len(values)) if weight is None else weight
        highest = np.zeros(len(distinct))
        lowest = np.ones(len(distinct))
        for code in np.unique(group[(group >= 0) & (weight > 0)]):
            members = group == code
            below = np.bincount(position[members], weight[members], len(distinct)).cumsum()
            highest = np.maximum(highest, below / below[-1])
            lowest = np.minimum(lowest, below / below[-1])
        quantiles = np.quantile(values, np.arange(1, THRESHOLDS) / THRESHOLDS, method="lower")
        return cls(tuple(np.union1d(quantiles, distinct[(highest - lowest).argmax()]).tolist()))

    @property
    def outcome_names(self) -> tuple[str, ...]:
        """What each outcome is called, with as few digits as tell them apart."""
        for digits in range(3, 18):
            rounded = [float(f"{threshold:.{digits}g}") for threshold in self.thresholds]
            if len(set(rounded)) == len(rounded):
                break
        return tuple(f">{threshold}".removesuffix(".0") for threshold in rounded)

    def named(self, values: np.ndarray) -> np.ndarray:
        """Give the predictions as they are."""
        return values

    def decide_scores(self, scores: np.ndarray) -> np.ndarray:
        """Give the scores, which are the predictions."""
        return scores

    def outcomes(self, values: np.ndarray) -> np.ndarray:
        """Say, by [row, outcome], whether each label or prediction is above each threshold."""
        return values[:, None] > np.array(self.thresholds)

    def best_guess(self, label: np.ndarray) -> float:
        """Give the constant prediction that errs least."""
        return float(label.mean())

    def losses(self, label: np.ndarray, prediction: np.ndarray) -> dict[str, Loss]:
        """Give the squared error as a share of the label's variance, which is 1 - R²."""
        squared_error = (label - prediction) ** 2
        return {"unexplained_variance": Loss(squared_error, (label - label.mean()) ** 2)}

    def is_nearly_constant(self, label: np.ndarray, prediction: np.ndarray) -> bool:
        """Say whether the predictions have under a twentieth of the labels' spread."""
        return bool(prediction.std() < LEAST_SPREAD * label.std())


LabelKind = TwoClasses | ManyClasses | Number
