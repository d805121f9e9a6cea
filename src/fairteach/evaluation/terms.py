"""What a taught model was asked for, as measures of its predictions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairteach.metrics.classification import confusion, error_rate
from fairteach.metrics.rates import Rates, Z, critical_value
from fairteach.teaching.settings import Goal

RATES = {"tpr": [1], "fpr": [0], "positive_rate": [0, 1]}
"""The labels of the rows that each is a share of."""


@dataclass(frozen=True)
class Terms:
    goal: Goal
    constrained: Sequence[str]
    favourable: int = 1

    @property
    def compared(self) -> list[str]:
        """The rates of the gap. Equal opportunity is among the rows with the favourable label."""
        if self.goal.criterion == "equal_opportunity":
            return ["tpr" if self.favourable else "fpr"]
        return ["positive_rate"] if self.goal.criterion == "demographic_parity" else ["tpr", "fpr"]

    @property
    def measure(self) -> str:
        """The error that the model was taught to keep low."""
        return self.goal.objective if self.goal.cost_ratio is None else "weighted_error"

    def groups(self, rows: pd.DataFrame) -> list[str]:
        """The constrained ones come first."""
        return [*self.constrained, *sorted(set(rows["group"].unique()) - set(self.constrained))]

    def counts(self, rows: pd.DataFrame, guess: ArrayLike) -> np.ndarray:
        """[group, label, prediction], in the order of `groups`."""
        groups = self.groups(rows)
        code = pd.Index(groups).get_indexer(pd.Index(rows["group"]))
        return confusion(rows["label"].to_numpy(), np.asarray(guess, int), code, len(groups))

    def errors(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """In the weighted error, a row with label 1 counts `cost_ratio` times."""
        errors = {
            "error": error_rate(counts),
            "balanced_error": error_rate(counts, "balanced_error"),
        }
        if self.goal.cost_ratio is not None:
            errors["weighted_error"] = error_rate(counts * np.array([[1], [self.goal.cost_ratio]]))
        return errors

    def rates(self, counts: np.ndarray, draws: int = 1) -> Rates:
        """[constrained group, compared rate]."""
        held = counts[: len(self.constrained)]
        sums = np.stack([held[:, RATES[name]].sum(1) for name in self.compared], 1)
        return Rates.of_counts(sums, sums, draws, np.random.default_rng(0))


def gap_interval(rates: Rates) -> np.ndarray:
    """The largest difference in a rate and its bounds, as the audit has them. NaN if undefined."""
    groups, strata = rates.value.shape
    pairs = ~np.eye(groups, dtype=bool)
    low = rates.differences(critical_value(groups, strata))[0][pairs].max()
    high = rates.differences(Z)[1][pairs].max()
    return np.clip([np.ptp(rates.value, axis=0).max(), low, high], 0, 1)
