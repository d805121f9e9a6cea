"""The rows that `direct` learns from, their folds, and what an error on them costs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fairteach.data.table import cell_sizes
from fairteach.metrics.classification import confusion
from fairteach.teaching.settings import Goal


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

    @property
    def n_flags(self) -> int:
        """How many of the last columns are the groups' flags: none if the group is hidden."""
        flags = self.group[:, None] == np.arange(self.n_groups)
        return self.n_groups if np.array_equal(self.x[:, -self.n_groups :], flags) else 0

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
