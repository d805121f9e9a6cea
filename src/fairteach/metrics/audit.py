"""The classifier audit: each group's rates, and the gap in every criterion."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fairteach.data.frames import as_column, as_frame
from fairteach.data.groups import Typo, typo_notes
from fairteach.data.selection import name_of
from fairteach.errors import InputError
from fairteach.metrics import inputs
from fairteach.metrics.calibration import at_equal_scores
from fairteach.metrics.criteria import CONFUSION_RATES, CRITERIA, RATES
from fairteach.metrics.gaps import (
    Difference,
    GroupRates,
    beyond_chance,
    confusion_rates,
    least_ratio,
    measure_gaps,
    meets_four_fifths,
)

SCORE_BINS = 10


@dataclass(frozen=True)
class Audit:
    """The result of `audit`."""

    by_group: pd.DataFrame
    """Each group's confusion matrix and rates."""
    gaps: pd.DataFrame
    """Each criterion's difference between the groups, its 95 % interval, ratio and noise floor."""
    notes: list[str]
    """What was assumed, and why any value is undefined. Such a value is NaN."""
    beyond_chance: dict[str, Difference] = field(default_factory=dict)
    """By rate, two groups that differ even after allowing for every rate and pair of groups."""
    pos_label: Any = 1
    """The positive label, which is also the favourable outcome."""
    assumed: bool = True
    """Whether that was left to custom."""
    rates: Mapping[str, GroupRates] = field(default_factory=dict, repr=False)
    """The rates behind the gaps, with their noise. They are those of the `compared` groups."""
    typos: Mapping[Hashable, Typo] = field(default_factory=dict)
    """The tiny groups whose names nearly are those of large ones. They set no gap."""

    @property
    def compared(self) -> pd.DataFrame:
        """The rows of `by_group` that the gaps are measured on: all but the likely typos."""
        return self.by_group[_is_compared(self.by_group.index, self.typos)]

    @property
    def unfavourable_ratio(self) -> float:
        """The ratio of the four-fifths rule, were the other outcome the favourable one."""
        return float(least_ratio(1 - self.rates["positive_rate"].value))

    @property
    def four_fifths(self) -> bool | None:
        """Whether each group gets the favourable outcome at least 0.8 times as often as any.

        It is None if nobody gets it, or if the answer turns on a `pos_label` that was not given.
        """
        ratio = self.gaps["ratio"]["demographic_parity"]
        if np.isnan(ratio):
            return None
        is_met = meets_four_fifths(ratio)
        if not self.assumed or np.isnan(self.unfavourable_ratio):
            return is_met
        return is_met if is_met == meets_four_fifths(self.unfavourable_ratio) else None


def audit(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    sensitive_features: Any,
    y_score: Any = None,
    given: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    draws: int = 1000,
    random_state: int | None = 0,
) -> Audit:
    """Measure how differently a binary classifier treats some groups.

    Inputs may be lists, arrays, tensors, or pandas, polars or Arrow objects. Rows are matched by
    position, and pandas indexes must agree.

    Parameters
    ----------
    y_true : array-like of shape (n_rows,) or None
        The true labels. Without them, only demographic and conditional parity are measured.
    y_pred : array-like of shape (n_rows,)
        The predictions, spelt as the labels are.
    sensitive_features : array-like or table
        Each row's group. With several columns, the groups are their combinations: 100 at most.
        Case, spaces and full-width letters do not count. A tiny group that is a likely typo of a
        large one, such as `south.`, is listed in `by_group` and `typos`, and sets no gap.
    y_score : array-like of shape (n_rows,), optional
        Scores for the positive label. They add balance and calibration.
    given : array-like or table, optional
        The strata of conditional parity.
    sample_weight : array-like of shape (n_rows,), optional
        Sampling weights, as in a survey. Their scale does not matter: 2 is not two rows.
    pos_label : optional
        The positive label, which is also the favourable outcome of the four-fifths rule. It is
        needed unless the labels are 0 and 1, -1 and 1, false and true, or no and yes. Without
        it, `four_fifths` is None unless the verdict is the same for either outcome.
    draws : int, default 1000
        The number of shuffles behind the noise floors.
    random_state : int or None, default 0
        The seed of those shuffles.

    Returns
    -------
    Audit
        `by_group` has each group's counts and rates, and `gaps` one line for each criterion.
        `beyond_chance` names the groups that surely differ, `four_fifths` is that rule's verdict,
        and `notes` says what was assumed and why any value is NaN.

    Raises
    ------
    ValueError
        If a value is missing, the inputs do not match, or there is only one group.

    Notes
    -----
    A criterion asks that some rates r be equal across the groups a::

        difference = max_r (max_a r_a - min_a r_a)
        ratio      = min_r (min_a r_a / max_a r_a)

    Demographic parity has r_a = P(Ŷ = 1 | A = a), and equalized odds the two rates
    P(Ŷ = 1 | Y = y, A = a). `low` and `high` bound the true difference with 95 % confidence. The
    noise floor is the difference that shuffled groups of the same sizes show.

    Examples
    --------
    >>> from fairteach import audit
    >>> decision = ["approved"] * 60 + ["denied"] * 140 + ["approved"] * 30 + ["denied"] * 170
    >>> group = ["a"] * 200 + ["b"] * 200
    >>> result = audit(None, decision, sensitive_features=group, pos_label="approved")
    >>> result.gaps.loc["demographic_parity", ["difference", "ratio"]].tolist()
    [0.15, 0.5]
    >>> result.four_fifths, result.beyond_chance["positive_rate"].lower
    (False, 'b')
    """
    if y_pred is None:
        raise InputError("y_pred is needed. With no true labels, call audit(None, y_pred, ...).")
    if sensitive_features is None:
        raise InputError("sensitive_features must give each row's group, and is None.")
    if draws < 1:
        raise InputError("draws must be at least 1.")
    columns = inputs.aligned(
        y_true=(y_true, as_column),
        y_pred=(y_pred, as_column),
        sensitive_features=(sensitive_features, as_frame),
        y_score=(y_score, as_column),
        given=(given, as_frame),
        sample_weight=(sample_weight, as_column),
    )
    outcomes = {name: column for name, column in columns.items() if name in ("y_true", "y_pred")}
    labels = inputs.labels_of(outcomes, pos_label)
    prediction = labels.encode(outcomes["y_pred"])
    group, groups = inputs.factorise(columns["sensitive_features"])
    typos = inputs.typos_among(groups, group)
    is_compared = _is_compared(groups, typos)
    weight = None if sample_weight is None else inputs.weights(columns["sample_weight"])
    sample = _Sample(group, len(groups), weight, draws, np.random.default_rng(random_state))

    by_group = {"count": np.bincount(group)}
    if y_true is None:
        rates = {"positive_rate": sample.shares(prediction)}
        by_group["positive_rate"] = rates["positive_rate"].value[:, 0]
        notes = ["With no true labels, only parity is measured, and scores are not used."]
    else:
        label = labels.encode(outcomes["y_true"])
        sums, squares = sample.sums(prediction, label, n_strata=2)
        rates = confusion_rates(sums, squares, draws, sample.rng)
        by_group |= _confusion_columns(sums, rates)
        notes = _notes_on_undefined_rates(
            _among(rates, is_compared), groups[is_compared], labels.negative, labels.positive
        )
        if y_score is not None:
            score = inputs.numbers(columns["y_score"], "y_score")
            score_rates, score_columns = _measure_scores(sample, score, label)
            rates |= score_rates
            by_group |= score_columns
    if given is not None:
        stratum, _ = inputs.factorise(columns["given"], "stratum")
        rates["given"] = sample.shares(prediction, stratum)
        notes += inputs.merge_notes(columns["given"])
    if weight is not None:
        notes.append("All but the count of rows is weighted. A weight of 2 is not two rows.")
    notes += inputs.merge_notes(columns["sensitive_features"])
    notes += typo_notes(typos.values(), "it sets no gap")

    table = pd.DataFrame(by_group, groups)
    result = _compare(table[is_compared], _among(rates, is_compared), notes)
    if pos_label is None:
        result.notes.append(
            f"`{labels.positive}` is assumed to be the positive label and the favourable outcome. "
            "pos_label changes that."
        )
    return replace(
        result, by_group=table, typos=typos, pos_label=labels.positive, assumed=pos_label is None
    )


def audit_counts(
    counts: np.ndarray, groups: pd.Index, draws: int, rng: np.random.Generator
) -> Audit:
    """Audit a classifier from its counts by [group, label, prediction]."""
    rates = confusion_rates(counts, counts, draws, rng)
    columns = {"count": counts.sum((1, 2)), **_confusion_columns(counts, rates)}
    notes = _notes_on_undefined_rates(rates, groups, negative=0, positive=1)
    return _compare(pd.DataFrame(columns, groups), rates, notes)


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


def _is_compared(groups: pd.Index, typos: Mapping[Hashable, Typo]) -> np.ndarray:
    return np.array([group not in typos for group in groups])


def _among(rates: Mapping[str, GroupRates], kept: np.ndarray) -> dict[str, GroupRates]:
    return {name: rate.among(kept) for name, rate in rates.items()}


def _confusion_columns(sums: np.ndarray, rates: Mapping[str, GroupRates]) -> dict[str, np.ndarray]:
    tn, fp, fn, tp = sums.reshape(-1, 4).T
    cells = {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
    return cells | {name: rates[name].value[:, 0] for name in CONFUSION_RATES}


def _measure_scores(
    sample: _Sample, score: np.ndarray, label: np.ndarray
) -> tuple[dict[str, GroupRates], dict[str, np.ndarray]]:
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
            columns["calibration_error"] = misses / np.bincount(sample.group, weight)
    return rates, columns


def _notes_on_undefined_rates(
    rates: Mapping[str, GroupRates], groups: pd.Index, negative: Any, positive: Any
) -> list[str]:
    if negative is None:
        negative = f"other than {positive}"
    by_need: dict[str, list[str]] = {}
    for name, rate in CONFUSION_RATES.items():
        by_need.setdefault(rate.needs, []).append(name)
    notes = []
    for need, names in by_need.items():
        missing = need.format(negative=negative, positive=positive)
        for group in groups[np.isnan(rates[names[0]].value[:, 0])]:
            notes.append(
                f"Group `{name_of(group)}` has no {missing}, so its {', '.join(names)} and every "
                "gap that needs that are undefined."
            )
    return notes


def _compare(by_group: pd.DataFrame, rates: dict[str, GroupRates], notes: list[str]) -> Audit:
    differences = beyond_chance(rates, by_group.index)
    gaps = measure_gaps(rates, differences)
    return Audit(by_group, gaps, notes + _notes_on_gaps(gaps, rates), differences, rates=rates)


def _notes_on_gaps(gaps: pd.DataFrame, rates: Mapping[str, GroupRates]) -> list[str]:
    notes = []
    for criterion in gaps.index:
        rate = CRITERIA[criterion].rates[0]
        n_incomplete = np.isnan(rates[rate].value).any(0).sum()
        if RATES[rate].by_stratum and n_incomplete:
            notes.append(
                f"In {n_incomplete} strata of {criterion}, some group has no row and is left out."
            )
    difference = gaps["difference"].to_numpy()
    if (np.isnan(gaps["ratio"].to_numpy()) & ~np.isnan(difference)).any():
        notes.append("A ratio is undefined where every group's rate is 0, or a mean is negative.")
    masked = (gaps["low"].to_numpy() > 0) & (difference <= gaps["noise_floor_95"].to_numpy())
    if masked.any():
        notes.append(
            f"The noise floor of {', '.join(gaps.index[masked])} comes from the rates with the "
            "fewest rows. Others, with more rows, differ by more than their own floor."
        )
    return notes
