"""The classifier audit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from fairteach.data.frames import as_column, as_frame
from fairteach.data.groups import name_of
from fairteach.errors import InputError
from fairteach.metrics import inputs
from fairteach.metrics.criteria import COMPLEMENTS, RATES
from fairteach.metrics.gaps import Difference, beyond_chance, measure_gaps
from fairteach.metrics.rates import Rates

SCORE_BINS = 10


@dataclass(frozen=True)
class Audit:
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
    rates: Mapping[str, Rates] = field(default_factory=dict, repr=False)

    @property
    def four_fifths(self) -> bool | None:
        """Whether each group gets the favourable outcome at least 0.8 times as often as any."""
        ratio = self.gaps["ratio"]["demographic_parity"]
        return None if np.isnan(ratio) else bool(ratio >= 0.8 - 1e-12)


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
    y_score : array-like of shape (n_rows,), optional
        Scores for the positive label. They add balance and calibration.
    given : array-like or table, optional
        The strata of conditional parity.
    sample_weight : array-like of shape (n_rows,), optional
        Sampling weights, as in a survey. Their scale does not matter: 2 is not two rows.
    pos_label : optional
        The positive label, which is also the favourable outcome of the four-fifths rule. It is
        needed unless the labels are 0 and 1, -1 and 1, false and true, or no and yes.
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
    >>> found = audit(None, decision, sensitive_features=group, pos_label="approved")
    >>> found.gaps.loc["demographic_parity", ["difference", "ratio"]].tolist()
    [0.15, 0.5]
    >>> found.four_fifths, found.beyond_chance["positive_rate"].lower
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
    inputs.require_several(groups)
    weight = None if sample_weight is None else inputs.weights(columns["sample_weight"])
    rows = _Rows(group, len(groups), weight, draws, np.random.default_rng(random_state))

    by_group, rates, notes = {"count": np.bincount(group)}, {}, []
    if y_true is None:
        rates["positive_rate"] = rows.rates(0, prediction)
        by_group["positive_rate"] = rates["positive_rate"].value[:, 0]
        notes.append("With no true labels, only parity is measured, and scores are not used.")
    else:
        label = labels.encode(outcomes["y_true"])
        sums, squares = rows.sums(label, prediction, 2)
        rates = _confusion_rates(sums, squares, draws, rows.rng)
        by_group |= _confusion_columns(sums, rates)
        notes = _undefined(rates, groups, labels.negative, labels.positive)
        if y_score is not None:
            of_scores, shown = _scores(rows, inputs.numbers(columns["y_score"], "y_score"), label)
            rates, by_group = rates | of_scores, by_group | shown
    if given is not None:
        rates["given"] = rows.rates(inputs.factorise(columns["given"], "stratum")[0], prediction)
    if weight is not None:
        notes.append("All but the count of rows is weighted. A weight of 2 is not two rows.")
    found = _compare(pd.DataFrame(by_group, groups), rates, notes)
    if pos_label is None:
        found.notes.append(
            f"`{labels.positive}` is assumed to be the positive label and the favourable outcome. "
            "pos_label changes that."
        )
    return replace(found, pos_label=labels.positive, assumed=pos_label is None)


def audit_counts(
    counts: np.ndarray, groups: pd.Index, draws: int, rng: np.random.Generator
) -> Audit:
    """`counts` is [group, label, prediction]."""
    rates = _confusion_rates(counts, counts, draws, rng)
    columns = {"count": counts.sum((1, 2)), **_confusion_columns(counts, rates)}
    by_group = pd.DataFrame(columns, groups)
    return _compare(by_group, rates, _undefined(rates, groups, 0, 1))


def score_bins(score: np.ndarray) -> np.ndarray:
    """A few distinct scores are a bin each. Others are cut into tenths of the rows."""
    ordered = np.sort(score)
    edges = np.unique(ordered)
    if len(edges) > 2 * SCORE_BINS:
        edges = np.unique(ordered[np.arange(SCORE_BINS) * len(score) // SCORE_BINS])
    return np.searchsorted(edges, score, side="right") - 1


@dataclass(frozen=True)
class _Rows:
    group: np.ndarray
    n_groups: int
    weight: np.ndarray | None
    draws: int
    rng: np.random.Generator

    def sums(
        self, stratum: np.ndarray | int, hit: np.ndarray, n_strata: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """[group, stratum, miss or hit]: the sums of the weights, and of their squares."""
        cell, shape = (self.group * n_strata + stratum) * 2 + hit, (self.n_groups, n_strata, 2)
        sums = np.bincount(cell, self.weight, np.prod(shape)).reshape(shape)
        if self.weight is None:
            return sums, sums
        return sums, np.bincount(cell, self.weight**2, np.prod(shape)).reshape(shape)

    def rates(self, stratum: np.ndarray | int, hit: np.ndarray) -> Rates:
        sums = self.sums(stratum, hit, int(np.max(stratum)) + 1)
        return Rates.of_counts(*sums, self.draws, self.rng)


def _confusion_rates(
    sums: np.ndarray, squares: np.ndarray, draws: int, rng: np.random.Generator
) -> dict[str, Rates]:
    rates = {}
    for name, (above, below, _) in RATES.items():
        if name not in COMPLEMENTS:
            cells = np.column_stack([below - above, above])
            rates[name] = Rates.of_counts(
                sums.reshape(-1, 1, 4) @ cells, squares.reshape(-1, 1, 4) @ cells, draws, rng
            )
    return rates | {name: rates[other].complement() for name, other in COMPLEMENTS.items()}


def _confusion_columns(sums: np.ndarray, rates: Mapping[str, Rates]) -> dict[str, np.ndarray]:
    tn, fp, fn, tp = sums.reshape(-1, 4).T
    cells = {"tp": tp, "fp": fp, "fn": fn, "tn": tn}
    return cells | {name: rates[name].value[:, 0] for name in RATES}


def _scores(
    rows: _Rows, score: np.ndarray, label: np.ndarray
) -> tuple[dict[str, Rates], dict[str, np.ndarray]]:
    """The rates of balance and calibration, and the columns that they add to `by_group`."""
    bins, weight = score_bins(score), np.ones(len(score)) if rows.weight is None else rows.weight
    rates, columns = {"by_score": rows.rates(bins, label)}, {}
    for name, own in {"mean_score_positive": label == 1, "mean_score_negative": label == 0}.items():
        rates[name] = Rates.of_means(
            score[own], weight[own], rows.group[own], rows.n_groups, rows.draws, rows.rng
        )
        columns[name] = rates[name].value[:, 0]
    if score.min() >= 0 and score.max() <= 1:
        width = bins.max() + 1
        misses = np.bincount(
            rows.group * width + bins, weight * (label - score), rows.n_groups * width
        )
        with np.errstate(invalid="ignore"):
            total = np.bincount(rows.group, weight)
            columns["calibration_error"] = np.abs(misses).reshape(-1, width).sum(1) / total
    return rates, columns


def _undefined(
    rates: Mapping[str, Rates], groups: pd.Index, negative: Any, positive: Any
) -> list[str]:
    notes = []
    if negative is None:
        negative = f"other than {positive}"
    for name, (_, _, needed) in RATES.items():
        undefined = ", ".join(other for other in RATES if RATES[other][2] == needed)
        notes += [
            f"Group `{name_of(groups[group])}` has no {needed.format(negative, positive)}, so its "
            f"{undefined} and every gap that needs that are undefined."
            for group in np.flatnonzero(np.isnan(rates[name].value))
        ]
    return list(dict.fromkeys(notes))


def _compare(by_group: pd.DataFrame, rates: dict[str, Rates], notes: list[str]) -> Audit:
    found = beyond_chance(rates, by_group.index)
    gaps = measure_gaps(rates, found)
    for criterion, name in {"conditional_parity": "given", "calibration": "by_score"}.items():
        if name in rates and (empty := np.isnan(rates[name].value).any(0).sum()):
            notes.append(
                f"In {empty} strata of {criterion}, some group has no row and is left out."
            )
    difference, low, ratio, floor = (
        gaps[name].to_numpy() for name in ("difference", "low", "ratio", "noise_floor_95")
    )
    if (np.isnan(ratio) & ~np.isnan(difference)).any():
        notes.append("A ratio is undefined where every group's rate is 0, or a mean is negative.")
    if (masked := (low > 0) & (difference <= floor)).any():
        notes.append(
            f"The noise floor of {', '.join(gaps.index[masked])} comes from the rates with the "
            "fewest rows. Others, with more rows, differ by more than their own floor."
        )
    return Audit(by_group, gaps, notes, found, rates=rates)
