"""The audit of a model's predictions: each group's rates, and the gap in every criterion."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairteach.data.frames import as_column, as_frame
from fairteach.data.groups import typo_notes
from fairteach.data.selection import name_of
from fairteach.errors import InputError
from fairteach.metrics import inputs
from fairteach.metrics.audit_result import Audit, compared_among
from fairteach.metrics.criteria import CONFUSION_RATES, CRITERIA, RATES, Task
from fairteach.metrics.gaps import (
    GroupRates,
    beyond_chance,
    confusion_rates,
    figures_of,
    measure_gaps,
)
from fairteach.metrics.kinds import LabelKind
from fairteach.metrics.labels import BINARY, LabelNames
from fairteach.metrics.periods import find_drift, find_shift, periods_of
from fairteach.metrics.rows import AuditedRows, confusion_columns


def audit(
    y_true: Any = None,
    y_pred: Any = None,
    *,
    sensitive_features: Any,
    y_score: Any = None,
    given: Any = None,
    sample_weight: Any = None,
    pos_label: Any = None,
    over: Any = None,
    each: bool = False,
    task: Task | None = None,
    draws: int = 1000,
    random_state: int | None = 0,
) -> Audit:
    """Measure how differently a classifier or a regressor treats some groups.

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
    over : array-like of shape (n_rows,), optional
        Each row's date, or the label of its period. Every period is then audited too. Dates are
        cut into the shortest of hours, days, weeks, months, quarters and years that gives at most
        36 periods, of 200 rows on average. Labels and pandas periods are kept as they are.
    each : bool, default False
        Whether to audit each column of `sensitive_features` alone too.
    task : {"binary", "multiclass", "regression"}, optional
        The kind of label. It is needed for a few whole numbers, which could be classes or amounts.
        Only "binary" takes `y_score`, `given` and `pos_label`.
    draws : int, default 1000
        The number of shuffles behind the noise floors.
    random_state : int or None, default 0
        The seed of those shuffles.

    Returns
    -------
    Audit
        `by_group` has each group's counts and rates, and `gaps` one line for each criterion.
        `beyond_chance` names the groups that surely differ, `four_fifths` is that rule's verdict,
        and `notes` says what was assumed and why any value is NaN. With `over`, `by_period` and
        `gaps_by_period` are those tables for each period, `drift` names the gaps that change
        beyond chance, and `shift` such a change in the positive rate. With `each`, `attributes`
        has an `Audit` for each column. `verdict` is "unequal" if groups differ beyond chance in
        any of these, and otherwise "not_demonstrated". With many classes, `by_class` has the
        rates of each.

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
    noise floor is the difference that shuffled groups of the same sizes show. Many classes have
    those rates for each class against the rest. A number has r_a = P(Ŷ > t | A = a) for each t,
    whose largest difference is the Kolmogorov distance, and its means.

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
    inputs.require_task(task)
    if draws < 1:
        raise InputError("draws must be at least 1.")
    columns = inputs.aligned(
        y_true=(y_true, as_column),
        y_pred=(y_pred, as_column),
        sensitive_features=(sensitive_features, as_frame),
        y_score=(y_score, as_column),
        given=(given, as_frame),
        sample_weight=(sample_weight, as_column),
        over=(over, as_column),
    )
    outcomes = {name: column for name, column in columns.items() if name in ("y_true", "y_pred")}
    task = task or inputs.task_among(outcomes)
    labels = None
    kind: LabelKind = BINARY
    if task == "binary":
        labels = inputs.labels_of(outcomes, pos_label)
        encoded = {name: labels.encode(column) for name, column in outcomes.items()}
    else:
        inputs.refuse_options(task, y_score=y_score, given=given, pos_label=pos_label)
        kind, encoded = inputs.classes_or_numbers(outcomes, task)
    attributes = columns["sensitive_features"]
    with_scores = y_true is not None and y_score is not None
    rows = AuditedRows(
        kind=kind,
        prediction=encoded["y_pred"],
        label=encoded.get("y_true"),
        score=inputs.numbers(columns["y_score"], "y_score") if with_scores else None,
        stratum=None if given is None else inputs.factorise(columns["given"], "stratum")[0],
        weight=None if sample_weight is None else inputs.weights(columns["sample_weight"]),
    )
    auditor = _Auditor(
        rows=rows,
        period=None if over is None else periods_of(columns["over"]),
        labels=labels,
        assumed=pos_label is None,
        draws=draws,
        random_state=random_state,
    )
    if each and attributes.shape[1] > 1:
        looks = attributes.shape[1] + 1
        alone = {str(name): auditor.audit(attributes[[name]], looks) for name in attributes}
        result = replace(auditor.audit(attributes, looks), attributes=alone)
    else:
        result = auditor.audit(attributes)

    if y_true is None:
        result.notes.append(
            "With no true labels, only parity is measured, and scores are not used."
        )
    if given is not None:
        result.notes.extend(inputs.merge_notes(columns["given"]))
    if sample_weight is not None:
        result.notes.append("All but the count of rows is weighted. A weight of 2 is not two rows.")
    if labels and pos_label is None:
        result.notes.append(
            f"`{labels.positive}` is assumed to be the positive label and the favourable outcome. "
            "pos_label changes that."
        )
    return result


@dataclass(frozen=True, kw_only=True)
class _Auditor:
    """Audits one set of rows, by whichever attributes it is given."""

    rows: AuditedRows
    period: pd.Categorical | None
    labels: LabelNames | None
    """Only a binary task has them."""
    assumed: bool
    draws: int
    random_state: int | None

    def audit(self, attributes: pd.DataFrame, looks: int = 1) -> Audit:
        """Compare the combinations of these attributes, as one of so many `looks` at the rows."""
        group, groups = inputs.factorise(attributes)
        typos = inputs.typos_among(groups, group)
        is_compared = compared_among(groups, typos)
        rng = np.random.default_rng(self.random_state)
        rates, columns = self.rows.measure(group, is_compared, self.draws, rng)
        table = pd.DataFrame(columns, groups)
        result = self._compare(table, rates, is_compared)
        result.notes.extend(inputs.merge_notes(attributes))
        result.notes.extend(typo_notes(typos.values(), "it sets no gap"))
        if self.period is not None:
            looks *= 3  # at all rows, at each period, and for drift
        result = _as_one_of(result, looks)
        result = replace(result, by_group=table, typos=typos)
        if self.period is None:
            return result
        return self._with_periods(result, self.period, group, looks, rng)

    def _with_periods(
        self,
        result: Audit,
        period: pd.Categorical,
        group: np.ndarray,
        looks: int,
        rng: np.random.Generator,
    ) -> Audit:
        """Audit each period, among the groups that have rows in it."""
        names = list(period.categories)
        groups = result.by_group.index
        is_compared = compared_among(groups, result.typos)
        periods = {}
        rates_by_period = {}
        n_incomplete = 0
        for code, name in enumerate(names):
            within = period.codes == code
            rows = self.rows.take(within)
            rates, columns = rows.measure(group[within], is_compared, self.draws, rng)
            rates_by_period[name] = figures_of(_among(rates, is_compared))
            present = is_compared & (columns["count"] > 0)
            n_incomplete += (present != is_compared).any()
            kept = present if present.sum() > 1 else is_compared  # one group's gaps are undefined
            table = pd.DataFrame(columns, groups)
            compared = self._compare(table, rates, kept, len(names))
            periods[name] = _as_one_of(compared, looks * len(names))
        if n_incomplete:
            result.notes.append(
                f"In {n_incomplete} of the periods, some group has no row and is left out."
            )
        drift = find_drift(rates_by_period, groups[is_compared], looks)
        shift = None
        if self.labels:
            shift = find_shift(self.rows.positive_rate_by(period.codes, len(names)), names)
        return replace(result, periods=periods, drift=drift, shift=shift)

    def _compare(
        self, table: pd.DataFrame, rates: dict[str, GroupRates], kept: np.ndarray, looks: int = 1
    ) -> Audit:
        rates = _among(rates, kept)
        if self.labels is None:
            notes = _notes_on_absent_classes(rates, table.index[kept])
            result = _compare(table[kept], rates, notes, looks)
            return replace(result, pos_label=None, assumed=False, task=self.rows.kind.task)
        negative = self.labels.negative
        positive = self.labels.positive
        notes = _notes_on_undefined_rates(rates, table.index[kept], negative, positive)
        result = _compare(table[kept], rates, notes, looks)
        return replace(result, pos_label=positive, assumed=self.assumed)


def audit_counts(
    counts: np.ndarray, groups: pd.Index, draws: int, rng: np.random.Generator
) -> Audit:
    """Audit a classifier from its counts by [group, label, prediction]."""
    rates = confusion_rates(counts, counts, draws, rng)
    columns = {"count": counts.sum((1, 2)), **confusion_columns(counts, rates)}
    notes = _notes_on_undefined_rates(rates, groups, negative=0, positive=1)
    return _compare(pd.DataFrame(columns, groups), rates, notes)


def _as_one_of(result: Audit, looks: int) -> Audit:
    """Name only the differences that stand among so many looks. The intervals stay as they are."""
    if looks == 1:
        return result
    return replace(result, beyond_chance=beyond_chance(result.rates, result.compared.index, looks))


def _among(rates: Mapping[str, GroupRates], kept: np.ndarray) -> dict[str, GroupRates]:
    return {name: rate.among(kept) for name, rate in rates.items()}


def _notes_on_undefined_rates(
    rates: Mapping[str, GroupRates], groups: pd.Index, negative: Any, positive: Any
) -> list[str]:
    if negative is None:
        negative = f"other than {positive}"
    by_need: dict[str, list[str]] = {}
    for name, rate in CONFUSION_RATES.items():
        if name in rates:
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


def _notes_on_absent_classes(rates: Mapping[str, GroupRates], groups: pd.Index) -> list[str]:
    notes = []
    for name, rows in [("tpr", "with label"), ("precision", "that is predicted")]:
        if name not in rates:
            continue
        undefined = np.isnan(rates[name].value)
        for group, lacks in zip(groups, undefined & ~undefined.all(0), strict=True):
            if lacks.any():
                classes = " or ".join(np.array(rates[name].outcomes)[lacks])
                notes.append(
                    f"Group `{name_of(group)}` has no row {rows} {classes}, so its {name} of that "
                    "and every gap that needs it are undefined."
                )
    return notes


def _compare(
    by_group: pd.DataFrame, rates: dict[str, GroupRates], notes: list[str], looks: int = 1
) -> Audit:
    differences = beyond_chance(rates, by_group.index, looks)
    gaps = measure_gaps(rates, differences, looks)
    if "mean_prediction" in rates:  # a ratio of two tails, or of signed errors, says nothing
        without_ratio = gaps.index.isin(["demographic_parity", "mean_error"])
        gaps.loc[without_ratio, ["ratio", "relative"]] = np.nan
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
    if "mean_prediction" in rates:
        notes.append("Only means that are not negative have a ratio, and the mean error has none.")
    elif (np.isnan(gaps["ratio"].to_numpy()) & ~np.isnan(difference)).any():
        notes.append("A ratio is undefined where every group's rate is 0, or a mean is negative.")
    masked = (gaps["low"].to_numpy() > 0) & (difference <= gaps["noise_floor_95"].to_numpy())
    if masked.any():
        notes.append(
            f"The noise floor of {', '.join(gaps.index[masked])} comes from the rates with the "
            "fewest rows. Others, with more rows, differ by more than their own floor."
        )
    return notes
