"""What a model was asked for, and its predictions counted in those terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from fairteach.fit.settings import Goal
from fairteach.metrics.criteria import FairnessCriterion, criterion_named
from fairteach.metrics.gaps import GroupRates, largest_difference
from fairteach.metrics.intervals import ALPHA, Interval
from fairteach.metrics.labels import LabelKind, TwoClasses
from fairteach.metrics.sampling import INDEPENDENT, STRATA, Sampling

ONE_SIDED = float(-ndtri(ALPHA))
"""The standard errors of a bound that holds with 95 % confidence."""


def sampling_of(rows: pd.DataFrame) -> Sampling:
    """Say which of the held-out rows depend on each other."""
    return Sampling(rows["unit"].to_numpy()) if "unit" in rows else INDEPENDENT


@dataclass(frozen=True)
class Tally:
    """A model's predictions by group, and how much evidence they are."""

    counts: np.ndarray
    """The rows by [group, label, prediction]."""
    design_effects: np.ndarray
    """By [group, rate], as `Sampling.rate_effects` gives them."""
    flagged_effect: float = 1.0
    """The design effect of the share of all rows that is predicted 1."""

    def effective(self, rate: str) -> np.ndarray:
        """Count the rows behind a rate by [group, prediction], as so many independent ones."""
        effects = self.design_effects[:, [list(STRATA).index(rate)]]
        return self.counts[:, STRATA[rate]].sum(1) / effects

    def scaled(self, factor: float) -> Self:
        """Give the same rates on a multiple of the rows."""
        return type(self)(self.counts * factor, self.design_effects, self.flagged_effect)

    def flipped(self) -> Self:
        """Give the same tally, once the labels 0 and 1 have changed places."""
        effects = self.design_effects[:, [1, 0, 2]]
        return type(self)(self.counts[:, ::-1, ::-1], effects, self.flagged_effect)


@dataclass(frozen=True)
class Terms:
    """What a model was asked for, as measures of its predictions."""

    goal: Goal
    constrained: Sequence[str]
    """The groups that the limits hold between."""
    favourable: int = 1
    label_words: tuple[str, str] = ("label=0", "label=1")
    """What the user calls the labels 0 and 1."""

    @property
    def kind(self) -> LabelKind:
        """The kind of label."""
        return TwoClasses(self.favourable)

    @property
    def criterion(self) -> FairnessCriterion:
        """The goal's criterion."""
        return criterion_named(self.goal.criterion)

    @property
    def compared(self) -> list[str]:
        """The rates of the gap. Equal opportunity is among the rows with the favourable label."""
        return self.criterion.taught_rates(self.favourable)

    @property
    def measure(self) -> str:
        """The name of the error that the model was taught to keep low."""
        return self.goal.objective if self.goal.cost_ratio is None else "weighted_error"

    def groups(self, rows: pd.DataFrame) -> list[str]:
        """Name the constrained groups, and then the others that these rows have."""
        return [*self.constrained, *sorted(set(rows["group"].unique()) - set(self.constrained))]

    def tally(self, rows: pd.DataFrame, prediction: ArrayLike) -> Tally:
        """Count the rows, with the groups in the order of `groups`."""
        groups = self.groups(rows)
        code = pd.Index(groups).get_indexer(pd.Index(rows["group"]))
        label = rows["label"].to_numpy()
        decision = np.asarray(prediction, int)
        sampling = sampling_of(rows)
        return Tally(
            self.kind.counts(label, decision, code, len(groups)),
            sampling.rate_effects(decision, label, code, len(groups)),
            sampling.design_effect(decision),
        )

    def errors(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """Compute each kind of error. If weighted, a row with label 1 counts `cost_ratio` times."""
        errors = {
            "error": self.kind.loss(counts),
            "balanced_error": self.kind.loss(counts, "balanced_error"),
        }
        if self.goal.cost_ratio is not None:
            errors["weighted_error"] = self.kind.loss(counts, cost_ratio=self.goal.cost_ratio)
        return errors

    def rates(self, tally: Tally, draws: int = 1, names: Sequence[str] = ()) -> GroupRates:
        """Compute the rates of the gap, or those with these names, by [constrained group, rate]."""
        by_rate = [tally.effective(name) for name in names or self.compared]
        sums = np.stack(by_rate, 1)[: len(self.constrained)]
        return GroupRates.of_counts(sums, sums, draws, np.random.default_rng(0))

    def gap(self, tally: Tally) -> Interval:
        """Measure the gap. It is undefined if any group's rate is."""
        return gap_interval(self.rates(tally))


def gap_interval(rates: GroupRates) -> Interval:
    """Return the largest difference in a rate, up to the bound that the verdict goes by.

    That bound is one-sided. It makes no allowance for the number of differences, since it fails
    only if that of the one with the true gap does.
    """
    if np.isnan(rates.value).any():
        return Interval(np.nan)
    distinct_pairs = ~np.eye(len(rates.value), dtype=bool)
    bound = rates.differences(ONE_SIDED).high[distinct_pairs].max()
    return largest_difference([rates])._replace(high=min(float(bound), 1.0))
