"""The rows that `direct` learns from, their folds, and the plain logistic regression on them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fairteach.data.table import cell_sizes
from fairteach.metrics.classification import confusion
from fairteach.teaching.settings import Goal
from fairteach.teaching.students.logistic import MixedLogistic
from fairteach.teaching.versions import Versions


@dataclass(frozen=True)
class Rows:
    x: np.ndarray
    label: np.ndarray
    group: np.ndarray
    """From 0. The group -1 counts in the error, and is not constrained."""
    n_groups: int

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, x=self.x[rows], label=self.label[rows], group=self.group[rows])

    @property
    def place(self) -> np.ndarray:
        """The group, with the rows that are not constrained as one more, after the others."""
        return self.group % (self.n_groups + 1)

    @property
    def sizes(self) -> np.ndarray:
        """[place, label]."""
        return cell_sizes(self.label, self.place, self.n_groups + 1)

    def counts(self, logits: np.ndarray) -> np.ndarray:
        """[place, label, prediction]."""
        return confusion(self.label, logits > 0, self.place, self.n_groups + 1)


def folds(label: np.ndarray, group: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Masks of the held-out rows. Each label and group is dealt out evenly, the same every time."""
    order = np.lexsort([np.random.default_rng(0).random(len(label)), group, label])
    fold = order.argsort() % count
    return (fold == each for each in np.unique(fold))


def label_costs(goal: Goal, label: np.ndarray) -> np.ndarray:
    """The costs of a false alarm and of a miss. Their mean over the rows is 1."""
    shares = np.array([1 - label.mean(), label.mean()])
    costs = (
        1 / shares if goal.objective == "balanced_error" else np.array([1, goal.cost_ratio or 1])
    )
    return costs / (costs @ shares)


def logistic(
    x: np.ndarray, label: np.ndarray, costs: np.ndarray, l2: float
) -> tuple[np.ndarray, np.ndarray]:
    """The parameters of a logistic regression with a weight for each label, and their precision."""
    fitter = MixedLogistic(Versions(x[:, None], label, np.zeros(len(label), int)), l2)
    parameters = fitter.fit(costs.reshape(1, 2, 1))
    return parameters, np.tensordot(costs, fitter.last.hessians[:2], 1) + np.diag(fitter.ridge)
