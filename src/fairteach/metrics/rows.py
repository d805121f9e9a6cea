"""The rows of a classifier audit, and the rates that each group has in them."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

from fairteach.metrics.calibration import at_equal_scores
from fairteach.metrics.criteria import CONFUSION_RATES
from fairteach.metrics.gaps import GroupRates, confusion_rates, figures_of
from fairteach.metrics.kinds import LabelKind, ManyClasses, Number
from fairteach.metrics.labels import BINARY

SCORE_BINS = 10
CLASS_RATES = ("base_rate", "positive_rate", "tpr", "fpr", "precision")


class Measured(NamedTuple):
    """The groups' rates with their noise, and the columns of `Audit.by_group`."""

    rates: dict[str, GroupRates]
    columns: dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class AuditedRows:
    """What an audit was given for each row, but for its group."""

    kind: LabelKind = BINARY
    prediction: np.ndarray
    label: np.ndarray | None = None
    score: np.ndarray | None = None
    stratum: np.ndarray | None = None
    weight: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Self:
        """Keep the rows that a mask marks."""
        arrays = {each.name: getattr(self, each.name) for each in fields(self)}
        given = {name: each[rows] for name, each in arrays.items() if isinstance(each, np.ndarray)}
        return replace(self, **given)

    def measure(
        self, group: np.ndarray, is_compared: np.ndarray, draws: int, rng: np.random.Generator
    ) -> Measured:
        """Measure every rate that these rows allow, with so many shuffles of the groups."""
        sample = _Sample(group, len(is_compared), self.weight, draws, rng)
        columns = {"count": np.bincount(group, minlength=sample.n_groups)}
        if isinstance(self.kind, ManyClasses | Number):
            if isinstance(self.kind, ManyClasses):
                rates = self._of_classes(sample, self.kind)
            else:
                rates = self._of_numbers(sample, np.where(is_compared[group], group, -1))
            figures = {name: rate.value[:, 0] for name, rate in figures_of(rates).items()}
            return Measured(rates, columns | figures)

        if self.label is None:
            rates = {"positive_rate": sample.shares(self.prediction)}
            columns["positive_rate"] = rates["positive_rate"].value[:, 0]
        else:
            sums, squares = sample.sums(self.prediction, self.label, n_strata=2)
            rates = confusion_rates(sums, squares, draws, rng)
            columns |= confusion_columns(sums, rates)
            if self.score is not None:
                of_scores = _measure_scores(sample, self.score, self.label)
                rates |= of_scores.rates
                columns |= of_scores.columns
        if self.stratum is not None:
            rates["given"] = sample.shares(self.prediction, self.stratum)
        return Measured(rates, columns)

    def _of_classes(self, sample: "_Sample", kind: ManyClasses) -> dict[str, GroupRates]:
        """Measure each class against the rest."""
        label = self.prediction if self.label is None else self.label
        pairs = zip(kind.outcomes(self.prediction).T, kind.outcomes(label).T, strict=True)
        by_class = [sample.sums(predicted, is_of, n_strata=2) for predicted, is_of in pairs]
        sums, squares = np.stack(by_class, axis=2)
        every_rate = confusion_rates(sums, squares, sample.draws, sample.rng)
        names = ["positive_rate"] if self.label is None else CLASS_RATES
        rates = {name: replace(every_rate[name], outcomes=kind.outcome_names) for name in names}
        if self.label is not None:
            rates["accuracy"] = sample.shares(self.label == self.prediction)
        return rates

    def _of_numbers(self, sample: "_Sample", compared: np.ndarray) -> dict[str, GroupRates]:
        """Measure the share above each threshold, and the means."""
        kind = Number.cut_for(self.prediction, compared, self.weight)
        by_threshold = [sample.sums(above, 0, 1) for above in kind.outcomes(self.prediction).T]
        sums, squares = np.concatenate(by_threshold, axis=2)
        shares = GroupRates.of_counts(sums, squares, 1, sample.rng)
        shares = shares.as_distribution(sample.draws, sample.rng)
        rates = {"positive_rate": replace(shares, outcomes=kind.outcome_names)}
        for name, values in amounts(self.label, self.prediction).items():
            rates[name] = sample.means(values)
        return rates

    def positive_rate_by(self, part: np.ndarray, n_parts: int) -> GroupRates:
        """Measure the positive rate of all groups together, in each part of the rows."""
        unused = np.random.default_rng(0)  # no noise floor is read from it
        return _Sample(part.astype(int), n_parts, self.weight, 1, unused).shares(self.prediction)


def amounts(label: np.ndarray | None, prediction: np.ndarray) -> dict[str, np.ndarray]:
    """Give what each of the `MEANS` of a number averages."""
    if label is None:
        return {"mean_prediction": prediction}
    error = prediction - label
    return {"mean_prediction": prediction, "mean_error": error, "mean_absolute_error": abs(error)}


def score_bins(score: np.ndarray) -> np.ndarray:
    """Give each row's bin. A few distinct scores are a bin each, and others are cut into tenths."""
    ordered = np.sort(score)
    edges = np.unique(ordered)
    if len(edges) > 2 * SCORE_BINS:
        edges = np.unique(ordered[np.arange(SCORE_BINS) * len(score) // SCORE_BINS])
    return np.searchsorted(edges, score, side="right") - 1


@dataclass(frozen=True)
class _Sample:
    """The audited rows' groups and weights, and the shuffles behind the noise floors."""

    group: np.ndarray
    n_groups: int
    weight: np.ndarray | None
    draws: int
    rng: np.random.Generator

    def sums(
        self, hit: np.ndarray, stratum: np.ndarray | int, n_strata: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sum the weights, and their squares, by [group, stratum, miss or hit]."""
        cell = (self.group * n_strata + stratum) * 2 + hit
        shape = (self.n_groups, n_strata, 2)
        sums = np.bincount(cell, self.weight, np.prod(shape)).reshape(shape)
        if self.weight is None:
            return sums, sums
        return sums, np.bincount(cell, self.weight**2, np.prod(shape)).reshape(shape)

    def shares(self, hit: np.ndarray, stratum: np.ndarray | int = 0) -> GroupRates:
        """Measure each group's share of hits in each stratum."""
        sums, squares = self.sums(hit, stratum, int(np.max(stratum)) + 1)
        return GroupRates.of_counts(sums, squares, self.draws, self.rng)

    def means(self, values: np.ndarray) -> GroupRates:
        """Measure each group's mean."""
        weight = np.ones(len(values)) if self.weight is None else self.weight
        return GroupRates.of_means(values, weight, self.group, self.n_groups, self.draws, self.rng)


def confusion_columns(sums: np.ndarray, rates: dict[str, GroupRates]) -> dict[str, np.ndarray]:
    """Give each group's four cells and its rates, from sums by [group, label, prediction]."""
    tn, fp, fn, tp = sums.reshape(-1, 4).T
    cells = {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
    return cells | {name: rates[name].value[:, 0] for name in CONFUSION_RATES}


def _measure_scores(sample: _Sample, score: np.ndarray, label: np.ndarray) -> Measured:
    """Return the rates of balance and calibration, and the columns that they add to `by_group`."""
    bins = score_bins(score)
    weight = np.ones(len(score)) if sample.weight is None else sample.weight
    by_score = at_equal_scores(
        sample.shares(label, bins),
        score=score,
        bins=bins,
        label=label,
        group=sample.group,
        weight=weight,
        rng=sample.rng,
    )
    rates: dict[str, GroupRates] = {"by_score": by_score}
    columns = {}
    for name, rows in [("mean_score_positive", label == 1), ("mean_score_negative", label == 0)]:
        rates[name] = GroupRates.of_means(
            score[rows], weight[rows], sample.group[rows], sample.n_groups, sample.draws, sample.rng
        )
        columns[name] = rates[name].value[:, 0]
    if score.min() >= 0 and score.max() <= 1:
        n_bins = bins.max() + 1
        cell = sample.group * n_bins + bins
        residuals = np.bincount(cell, weight * (label - score), sample.n_groups * n_bins)
        misses = np.abs(residuals).reshape(-1, n_bins).sum(1)
        with np.errstate(invalid="ignore"):
            columns["calibration_error"] = misses / np.bincount(
                sample.group, weight, sample.n_groups
            )
    return Measured(rates, columns)
