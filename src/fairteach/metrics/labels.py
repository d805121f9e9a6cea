"""A label of two classes: all that teaching and judging know about it. `kinds` has the others.

A criterion says that some outcome's mean is equal across groups in each stratum. The kind of label
supplies the strata, the outcome, the decision and the loss, and it alone knows which label is the
favourable one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd

from fairteach.data.spelling import BOOLEANS
from fairteach.errors import InputError
from fairteach.metrics.criteria import STRATA, Criterion, Objective, Task, confusion, error_rate

Values = TypeVar("Values", np.ndarray, pd.Series)
USUAL_LABELS = [("0", "1"), ("-1", "1"), ("no", "yes"), ("n", "y"), ("negative", "positive")]
"""Pairs of a negative and a positive label that custom settles."""


@dataclass(frozen=True)
class TwoClasses:
    """A label of 0 or 1. The outcome that groups are compared on is the prediction 1."""

    favourable: int = 1
    """The label that is the good outcome for a person."""
    classes: tuple[Any, Any] = (0, 1)
    """What the user calls 0 and 1."""
    flagged: int = field(default=1, compare=False)
    """The label that a budget and a cost ratio speak of. It matters only while teaching."""

    task: ClassVar[Task] = "binary"
    outcome_names: ClassVar = ("1",)
    n_levels: ClassVar[int] = 2
    """The number of cells that the label divides a group into."""

    def orient(self, values: Values) -> Values:
        """Turn labels, scores or probabilities of label 1 into those of the favourable label.

        A teacher always takes the favourable label as its 1. The same call turns them back.
        """
        return values if self.favourable == 1 else 1 - values

    def by_class(self, probability: np.ndarray) -> np.ndarray:
        """Spread each row's probability of label 1 over a column for each class."""
        return np.column_stack([1 - probability, probability])

    def named(self, labels: np.ndarray) -> np.ndarray:
        """Give labels of 0 and 1 the user's names."""
        return np.asarray(self.classes)[labels]

    def decide(self, logits: np.ndarray) -> np.ndarray:
        """Say which rows are predicted 1, from their log-odds."""
        return logits > 0

    def decide_scores(self, scores: np.ndarray) -> np.ndarray:
        """Predict 0 or 1 from scores between 0 and 1."""
        return (scores > 0.5).astype(int)

    def outcomes(self, values: np.ndarray) -> np.ndarray:
        """Give labels or predictions by [row, outcome]. There is one outcome: being 1."""
        return values[:, None] == 1

    def strata(self, criterion: Criterion) -> np.ndarray:
        """Mark, by [stratum, level], the labels of the rows among which groups are compared."""
        return STRATA[criterion]

    def counts(
        self,
        label: np.ndarray,
        decision: np.ndarray,
        group: np.ndarray,
        n_groups: int,
        weight: np.ndarray | None = None,
    ) -> np.ndarray:
        """Count the rows, or add up their weights, by [group, level, decision]."""
        return confusion(label, decision, group, n_groups, weight)

    def error_costs(
        self,
        label: np.ndarray,
        objective: Objective,
        cost_ratio: float | None = None,
        weight: np.ndarray | None = None,
    ) -> np.ndarray:
        """Give the costs of a false alarm and of a miss, scaled to a mean of 1 over the rows."""
        base_rate = np.average(label, weights=weight)
        shares = np.array([1 - base_rate, base_rate])
        costs = 1 / shares if objective == "balanced_error" else np.array([1, cost_ratio or 1])
        return costs / (costs @ shares)

    def outcome_costs(self, error_costs: np.ndarray) -> np.ndarray:
        """Give what predicting 1 adds to the loss of a row of each level."""
        return error_costs * [1, -1]

    def outcome_variance(self, mean: np.ndarray) -> np.ndarray:
        """Give the variance of one row's outcome, among rows with this mean outcome."""
        return mean * (1 - mean)

    def loss(
        self, counts: np.ndarray, objective: Objective = "error", cost_ratio: float | None = None
    ) -> np.ndarray:
        """Compute the error from `counts`. With a cost ratio, a row of 1 counts that many times."""
        if cost_ratio is not None:
            counts = counts * np.array([[1], [cost_ratio]])
        return error_rate(counts, objective)

    def overlooks_a_label(self, counts: np.ndarray) -> bool:
        """Say whether a model with these `counts` finds under a quarter of the rarer label."""
        by_label = counts.sum(0)
        rarer = by_label.sum(1).argmin()
        return bool(by_label[rarer, rarer] < by_label[rarer].sum() / 4)

    def nearly_constant(self, counts: np.ndarray, flag_rate: float | None = None) -> bool:
        """Say whether the rarer prediction is under a quarter as common as the rarer label.

        A small budget asks for few flags, so it takes the label's place if it is rarer still.
        """
        expected = counts.sum((0, 2)).min()
        if flag_rate is not None:
            expected = min(expected, min(flag_rate, 1 - flag_rate) * counts.sum())
        return bool(counts.sum((0, 1)).min() < expected / 4)


BINARY = TwoClasses()


@dataclass(frozen=True)
class LabelNames:
    """The two labels, as the user spells them. One that no row has may be None."""

    negative: Any
    positive: Any
    guessed: bool
    """Neither `pos_label` nor custom says which is positive, so it is the one that sorts last."""

    def encode(self, column: pd.Series) -> np.ndarray:
        """Give 1 for the positive label, and 0 for the other."""
        codes, values = pd.factorize(column)
        is_positive = [spelling_of(value) == spelling_of(self.positive) for value in values]
        return np.array(is_positive, np.intp)[codes]


def binary_labels(columns: Mapping[str, pd.Series], pos_label: Any = None) -> LabelNames:
    """Find the two labels that some named columns share, such as truths and predictions.

    By custom 1, true and yes are positive, against 0, -1, false and no. Case and type do not
    matter. Where every row has one label, `pos_label` may be the other.
    """
    labels = _distinct_labels(columns)
    customary = [pair[1] for pair in USUAL_LABELS if set(labels) <= set(pair)]
    if pos_label is not None:
        if spelling_of(pos_label) not in labels and len(labels) == 2:
            listed = " and ".join(f"`{value}`" for value in labels.values())
            raise InputError(f"pos_label is `{pos_label}`, but the labels are {listed}.")
        positive = labels.pop(spelling_of(pos_label), pos_label)
    elif customary:
        if_absent = 1 if customary[0] == "1" else customary[0]
        positive = labels.pop(customary[0], if_absent)
    else:
        has_text = any(isinstance(value, str) for value in labels.values())
        last = max(labels.values(), key=str if has_text else float)
        positive = labels.pop(spelling_of(last))
    negative = next(iter(labels.values()), None)
    return LabelNames(negative, positive, guessed=pos_label is None and not customary)


def is_positive_by_custom(label: Any) -> bool | None:
    """Say whether a label is like 1 and yes, or like 0 and no. Of `denied`, custom says nothing."""
    for negative, positive in USUAL_LABELS:
        if spelling_of(label) in (negative, positive):
            return spelling_of(label) == positive
    return None


def _distinct_labels(columns: Mapping[str, pd.Series]) -> dict[str, Any]:
    """Map each label's plain spelling to the first value that has it. There are at most two."""
    labels: dict[str, Any] = {}
    for name, column in columns.items():
        missing = pd.isna(column.array)
        if missing.any():
            raise InputError(f"{name} is missing in row {missing.argmax() + 1}.")
        for value in column.unique()[:100].tolist():
            labels.setdefault(spelling_of(value), value)
            if len(labels) > 2:
                first, second = sorted(list(labels)[:2])
                raise InputError(
                    f"There can be two labels, so {name} must be {first} or {second}, but row "
                    f"{(column == value).argmax() + 1} has {value}. Say what is positive, as in "
                    f"`{name} >= 0.5`."
                )
    return labels


def spelling_of(label: Any) -> str:
    """Reduce a label to what its spellings share, so that 1, 1.0 and True are one."""
    if isinstance(label, float | np.floating | Decimal) and label in (-1, 0, 1):
        label = int(label)  # rounding gives -0.0, and a database 1.00
    text = str(label).strip().casefold()
    return BOOLEANS.get(text, text.removesuffix(".0"))
