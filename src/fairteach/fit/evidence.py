"""The predictions before and after teaching, compared on held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import bdtr

from fairteach.fit.performance import DRAWS, Performance, performance_of, ratio_of_sums
from fairteach.fit.terms import Tallies, Tally, Terms, sampling_of
from fairteach.fit.verdict import Verdict, reach_verdict
from fairteach.metrics.criteria import LABELS_BEHIND, outcome_of
from fairteach.metrics.gaps import Gap
from fairteach.metrics.intervals import (
    ALPHA,
    Interval,
    bootstrap,
    percentile_interval,
    ratio_intervals,
)
from fairteach.metrics.labels import TwoClasses

MOST_WARNINGS = 3  # of classes that a group lacks


@dataclass(frozen=True)
class RateChange:
    """How teaching changed one rate of one group."""

    before: Interval
    after: Interval
    newly_flagged: int
    no_longer_flagged: int
    beyond_chance: bool
    """Whether McNemar's exact test finds a change, allowing for the number of groups and rates."""


@dataclass(frozen=True)
class GroupChange:
    """How teaching changed one group's rates."""

    constrained: bool
    count: int
    positives: int = 0
    rates: Mapping[str, RateChange] = field(default_factory=dict)
    """This and `positives` are for two classes."""


@dataclass(frozen=True)
class GroupMove:
    """A group's share of favourable predictions, before and after."""

    group: str
    before: float
    after: float
    clear_change: int
    """1 for a rise, -1 for a fall, and 0 if the change is within chance."""


@dataclass(frozen=True)
class Levelling:
    """How the two groups at the ends of the gap before have moved, in the rate of that gap."""

    rate: str
    helped: bool
    """Whether the group that was behind surely gained."""
    harmed: bool
    """Whether the group that was ahead surely lost."""
    behind: GroupMove
    ahead: GroupMove


@dataclass(frozen=True)
class RatioChange:
    """A group's share of favourable predictions over that of the reference, before and after."""

    before: Interval
    after: Interval


@dataclass(frozen=True)
class BeforeAndAfter:
    """The taught model beside the one before, and beside a constant one."""

    terms: Terms
    n_rows: int
    before: Performance
    after: Performance
    constant: Performance
    constant_prediction: float
    """The better guess on the training rows."""
    verdict: Verdict
    """That on the taught model."""
    verdict_before: Verdict
    change: Mapping[str, Interval]
    """Each kind of error after, minus that before."""
    by_group: Mapping[str, GroupChange]
    levelling: Levelling | None
    """None if there was no gap before."""
    reference: str
    ratios: Mapping[str, Mapping[str, RatioChange]]
    """By group and rate, against the reference."""
    warnings: list[str]

    def reason_to_keep(self) -> Literal["meets_limits", "no_gain"] | None:
        """Say why the model before is as good a choice as the taught one, if it is.

        The taught one is better if it surely errs less, or is shown to keep the limits where the
        other is not, or is nearer to one. A nearly constant model is no choice.
        """
        if self.before.nearly_constant:
            return None
        change = self.change[self.terms.measure]
        before = self.verdict_before.excesses()
        if not change.bounded or change.high < 0 or np.isnan(before).any():
            return None
        if self.verdict_before.met:
            return "meets_limits"
        if self.verdict.met:
            return None
        return "no_gain" if (before <= self.verdict.excesses()).all() else None


def compare_predictions(
    rows: pd.DataFrame,
    terms: Terms,
    guess: float,
    reference: str | None = None,
    own: Tally | Tallies | None = None,
) -> BeforeAndAfter:
    """Compare two models' predictions. Errors are of all rows, and gaps of the constrained groups.

    Parameters
    ----------
    rows : DataFrame
        The held-out rows' `label` and `group`, their prediction `before`, and the taught model's
        `prediction`. Rows with the same `unit`, if there is that column, are one piece of evidence.
    terms : Terms
        What the taught model was asked for.
    guess : float
        What the constant model predicts: the best guess in training.
    reference : str, optional
        The group that the others are set against. By default it is the largest constrained one.
    own : Tally, optional
        With folds, the stored model's predictions on its training rows.
    """
    groups = terms.groups(rows)
    tally_before = terms.tally(rows, rows["before"])
    tally_after = terms.tally(rows, rows["prediction"])
    before = performance_of(rows, rows["before"].to_numpy(), terms)
    after = performance_of(rows, rows["prediction"].to_numpy(), terms)
    if own:
        bound = float(np.maximum(after.gap.high, terms.gap(own).high))
        after = replace(after, gap=after.gap._replace(high=bound))
    constant = performance_of(rows, np.full(len(rows), guess), terms)

    sizes = rows["group"].value_counts()
    reference = reference or max(terms.constrained, key=lambda name: sizes.get(name, 0))
    by_group = {
        name: GroupChange(name in terms.constrained, int(sizes.get(name, 0))) for name in groups
    }
    levelling = None
    ratios = {}
    if isinstance(tally_before, Tally) and isinstance(tally_after, Tally):
        level = ALPHA / (2 * len(sizes))  # two rates of each group are tested
        by_group = {name: _group_change(rows, name, before, after, level, terms) for name in groups}
        levelling = _levelling(before, by_group, terms)
        ratios = _ratios(tally_before, tally_after, groups, reference, terms.favourable)
    return BeforeAndAfter(
        terms=terms,
        n_rows=len(rows),
        before=before,
        after=after,
        constant=_as_constant(constant),
        constant_prediction=guess,
        verdict=reach_verdict(tally_after, terms, _gap_of(after), own),
        verdict_before=reach_verdict(tally_before, terms, _gap_of(before)),
        change=_change_in_errors(rows, terms),
        by_group=by_group,
        levelling=levelling,
        reference=reference,
        ratios=ratios,
        warnings=_warnings(tally_after, before, terms),
    )


def _as_constant(performance: Performance) -> Performance:
    """A constant model's balanced error is the same on any rows, so it has no margin."""
    if "balanced_error" not in performance.errors:
        return replace(performance, nearly_constant=True)
    half = performance.balanced_error.value
    errors = {**performance.errors, "balanced_error": Interval(half, half, half)}
    return replace(performance, errors=errors, nearly_constant=True)


def _gap_of(performance: Performance) -> Gap:
    return Gap(performance.gap, performance.noise_floor, performance.noise_floor_95)


def _change_in_errors(rows: pd.DataFrame, terms: Terms) -> dict[str, Interval]:
    """Measure after minus before, with intervals from a paired bootstrap of the units."""
    if not isinstance(terms.kind, TwoClasses):  # whose rows are not of a few kinds
        label, *predictions = (rows[name].to_numpy() for name in ("label", "before", "prediction"))
        old, new = (terms.kind.losses(label, each) for each in predictions)
        losses = {name: new[name]._replace(above=new[name].above - old[name].above) for name in new}
        return {name: ratio_of_sums(loss, sampling_of(rows)) for name, loss in losses.items()}
    label, before, after = np.indices((2, 2, 2)).reshape(3, -1)
    outcome = rows[["label", "before", "prediction"]].to_numpy(int) @ [4, 2, 1]
    # Units with the same number of rows of each outcome are of one kind.
    kinds = np.eye(8)
    sizes = np.bincount(outcome, minlength=8)
    if "unit" in rows:
        by_unit = [sampling_of(rows).by_unit(outcome == each) for each in range(8)]
        kinds, sizes = np.unique(np.column_stack(by_unit), axis=0, return_counts=True)
    # The rows themselves come first, and then their bootstrap samples.
    samples = np.vstack([sizes, bootstrap(sizes, DRAWS, np.random.default_rng(0))]) @ kinds

    def errors_of(prediction: np.ndarray) -> dict[str, np.ndarray]:
        cell_of_outcome = np.eye(4)[label * 2 + prediction]
        return terms.errors((samples @ cell_of_outcome).reshape(-1, 1, 2, 2))

    errors_before = errors_of(before)
    changes = {}
    for name, errors_after in errors_of(after).items():
        change = errors_after - errors_before[name]
        changes[name] = percentile_interval(change[0], change[1:])
    return changes


def _group_change(
    rows: pd.DataFrame,
    group: str,
    before: Performance,
    after: Performance,
    level: float,
    terms: Terms,
) -> GroupChange:
    members = rows[rows["group"] == group]
    rates = {}
    for name, labels in LABELS_BEHIND.items():
        behind = members[members["label"].isin(labels)]
        change = (behind["prediction"] - behind["before"]).to_numpy()
        up = int((change > 0).sum())
        down = int((change < 0).sum())
        effect = max((sampling_of(behind).by_unit(change) ** 2).sum() / max(up + down, 1), 1)
        p_value = 2 * bdtr(round(min(up, down) / effect), round((up + down) / effect), 0.5)
        rates[name] = RateChange(
            before.rates[group][name], after.rates[group][name], up, down, bool(p_value < level)
        )
    return GroupChange(group in terms.constrained, len(members), int(members["label"].sum()), rates)


def _levelling(
    before: Performance, by_group: Mapping[str, GroupChange], terms: Terms
) -> Levelling | None:
    if before.widest is None or before.gap.value == 0:
        return None
    rate, highest, lowest = before.widest

    def move_of(group: str) -> GroupMove:
        change = by_group[group].rates[rate]
        share_before = terms.two_classes.orient(change.before.value)
        share_after = terms.two_classes.orient(change.after.value)
        sign = int(np.sign(share_after - share_before)) if change.beyond_chance else 0
        return GroupMove(group, share_before, share_after, sign)

    behind = move_of(lowest if terms.favourable else highest)
    ahead = move_of(highest if terms.favourable else lowest)
    return Levelling(rate, behind.clear_change > 0, ahead.clear_change < 0, behind, ahead)


def _ratios(
    before: Tally, after: Tally, groups: list[str], reference: str, favourable: int
) -> dict[str, dict[str, RatioChange]]:
    if reference not in groups:  # none of its rows is held out
        return {}

    def all_ratios(tally: Tally, rate: str) -> Interval:
        by_prediction = tally.effective(rate)
        return ratio_intervals(by_prediction[:, favourable], by_prediction.sum(1))

    ratios: dict[str, dict[str, RatioChange]] = {name: {} for name in groups if name != reference}
    for rate in LABELS_BEHIND:
        ratios_before = all_ratios(before, rate)
        ratios_after = all_ratios(after, rate)
        for name in ratios:
            pair = (groups.index(name), groups.index(reference))
            ratios[name][rate] = RatioChange(ratios_before.at(pair), ratios_after.at(pair))
    return ratios


def _warnings(tally: Tally | Tallies, before: Performance, terms: Terms) -> list[str]:
    lacking = []
    if isinstance(tally, Tally):
        sizes = tally.counts[: len(terms.constrained)].sum(2)
        lacking = [(group, terms.label_words[label]) for group, label in np.argwhere(sizes == 0)]
    elif "tpr" in terms.compared:
        recalls = terms.rates(tally, names=["tpr"])
        undefined = np.argwhere(np.isnan(recalls.value))[:MOST_WARNINGS]
        lacking = [(group, outcome_of(recalls.outcomes[each])) for group, each in undefined]
    warnings = [
        f"No held-out row of `{terms.constrained[group]}` has `{label}`, so a rate is undefined."
        for group, label in lacking
    ]
    if lacking and not terms.is_binary:
        warnings[-1] += " Merge rare classes, or ask for demographic_parity."
    if before.nearly_constant:
        warnings.append("The model before teaching is nearly constant, so its gap says little.")
    return warnings
