"""What a model was asked for, and its predictions counted in those terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from fairteach.fit.settings import Goal
from fairteach.metrics.criteria import FairnessCriterion, criterion_named, figure_name
from fairteach.metrics.gaps import GroupRates, largest_difference
from fairteach.metrics.intervals import ALPHA, Interval
from fairteach.metrics.kinds import LabelKind, Number
from fairteach.metrics.labels import BINARY, TwoClasses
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

    @property
    def sizes(self) -> np.ndarray:
        """Each group's rows."""
        return self.counts.sum((1, 2))

    @property
    def by_outcome(self) -> Mapping[str, "Tally"]:
        """Itself, as the one outcome of two classes, which has no name."""
        return {"": self}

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
class Tallies:
    """A `Tally` of each class against the rest, or of each threshold of a number."""

    by_outcome: Mapping[str, Tally]
    nearly_constant: bool

    @property
    def sizes(self) -> np.ndarray:
        """Each group's rows."""
        return next(iter(self.by_outcome.values())).sizes

    def scaled(self, factor: float) -> Self:
        """Give the same rates on a multiple of the rows."""
        scaled = {name: tally.scaled(factor) for name, tally in self.by_outcome.items()}
        return replace(self, by_outcome=scaled)


@dataclass(frozen=True)
class Terms:
    """What a model was asked for, as measures of its predictions."""

    goal: Goal
    constrained: Sequence[str]
    """The groups that the limits hold between."""
    kind: LabelKind = BINARY
    label_words: tuple[str, str] = ("label=0", "label=1")
    """What the user calls the labels 0 and 1, if there are two."""

    @property
    def is_binary(self) -> bool:
        """Whether the label has two classes."""
        return isinstance(self.kind, TwoClasses)

    @property
    def two_classes(self) -> TwoClasses:
        """The label's two classes, or those of each of its outcomes."""
        return self.kind if isinstance(self.kind, TwoClasses) else BINARY

    @property
    def favourable(self) -> int:
        """Which of those is the good outcome for a person."""
        return self.two_classes.favourable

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
        if isinstance(self.kind, Number):
            return "unexplained_variance"
        return self.goal.objective if self.goal.cost_ratio is None else "weighted_error"

    def groups(self, rows: pd.DataFrame) -> list[str]:
        """Name the constrained groups, and then the others that these rows have."""
        return [*self.constrained, *sorted(set(rows["group"].unique()) - set(self.constrained))]

    def cut_for(
        self, rows: pd.DataFrame, prediction: ArrayLike, weight: np.ndarray | None = None
    ) -> Self:
        """Choose the thresholds of a number for these predictions, unless it has some."""
        if not isinstance(self.kind, Number) or self.kind.thresholds:
            return self
        code = pd.Index(self.constrained).get_indexer(pd.Index(rows["group"]))
        return replace(self, kind=Number.cut_for(np.asarray(prediction), code, weight))

    def tally(self, rows: pd.DataFrame, prediction: ArrayLike) -> Tally | Tallies:
        """Count the rows, with the groups in the order of `groups`."""
        if self.is_binary:
            return self.binary_tally(rows, prediction)
        return self.tallies(rows, np.asarray(prediction), sampling_of(rows))

    def binary_tally(self, rows: pd.DataFrame, prediction: ArrayLike) -> Tally:
        """Count the rows of two classes."""
        label = rows["label"].to_numpy()
        return _tally(label, np.asarray(prediction, int), *self._codes(rows), sampling_of(rows))

    def tallies(self, rows: pd.DataFrame, prediction: np.ndarray, sampling: Sampling) -> Tallies:
        """Count the rows of many classes, or of a number."""
        kind = self.cut_for(rows, prediction, sampling.weight).kind
        assert not isinstance(kind, TwoClasses)
        label = rows["label"].to_numpy()
        code, n_groups = self._codes(rows)
        outcomes = zip(kind.outcomes(label).T, kind.outcomes(prediction).T, strict=True)
        tallies = [_tally(*pair, code, n_groups, sampling) for pair in outcomes]
        by_outcome = dict(zip(kind.outcome_names, tallies, strict=True))
        return Tallies(by_outcome, kind.is_nearly_constant(label, prediction))

    def is_nearly_constant(self, tally: Tally | Tallies) -> bool:
        """Say whether the model nearly always predicts the same."""
        if isinstance(tally, Tallies):
            return tally.nearly_constant
        return self.two_classes.nearly_constant(tally.counts, self.goal.flag_rate)

    def errors(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """Compute each error of two classes. If weighted, a 1 counts `cost_ratio` times."""
        errors = {
            "error": BINARY.loss(counts),
            "balanced_error": BINARY.loss(counts, "balanced_error"),
        }
        if self.goal.cost_ratio is not None:
            errors["weighted_error"] = BINARY.loss(counts, cost_ratio=self.goal.cost_ratio)
        return errors

    def error(self, rows: pd.DataFrame, prediction: ArrayLike) -> float:
        """Compute the error that the model was taught to keep low."""
        if isinstance(self.kind, TwoClasses):
            return self.errors(self.binary_tally(rows, prediction).counts)[self.measure].item()
        loss = self.kind.losses(rows["label"].to_numpy(), np.asarray(prediction))[self.measure]
        return loss.ratio

    def rates(
        self, tally: Tally | Tallies, draws: int = 1, names: Sequence[str] = (), whole: bool = False
    ) -> GroupRates:
        """Compute the rates of the gap, or those with these names, by [constrained group, figure].

        Unless they are wanted `whole`, the rate of a class that no group has is left out.
        """
        by_figure = {
            figure_name(name, outcome): part.effective(name)[: len(self.constrained)]
            for name in names or self.compared
            for outcome, part in tally.by_outcome.items()
        }
        if not whole and not self.is_binary:
            by_figure = {name: sums for name, sums in by_figure.items() if sums.any()} or by_figure
        sums = np.stack(list(by_figure.values()), 1)
        rng = np.random.default_rng(0)
        rates = replace(GroupRates.of_counts(sums, sums, draws, rng), outcomes=tuple(by_figure))
        is_distribution = isinstance(self.kind, Number) and sums.any()
        return rates.as_distribution(draws, rng) if is_distribution else rates

    def gap(self, tally: Tally | Tallies) -> Interval:
        """Measure the gap. It is undefined if any group's rate is."""
        return gap_interval(self.rates(tally))

    def _codes(self, rows: pd.DataFrame) -> tuple[np.ndarray, int]:
        groups = self.groups(rows)
        return pd.Index(groups).get_indexer(pd.Index(rows["group"])), len(groups)


def _tally(
    label: np.ndarray, decision: np.ndarray, group: np.ndarray, n_groups: int, sampling: Sampling
) -> Tally:
    return Tally(
        BINARY.counts(label, decision, group, n_groups, sampling.weight),
        sampling.rate_effects(decision, label, group, n_groups),
        sampling.design_effect(decision),
    )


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
