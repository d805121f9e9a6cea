"""The predictions before and after teaching, compared on held-out rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtr

from fairteach.fit.terms import Tally, Terms, sampling_of
from fairteach.fit.verdict import Verdict, as_bound, reach_verdict
from fairteach.metrics.criteria import LABELS_BEHIND
from fairteach.metrics.gaps import Gap, beyond_chance, measure_gap
from fairteach.metrics.intervals import (
    ALPHA,
    Interval,
    bootstrap,
    percentile_interval,
    ratio_intervals,
    wilson_interval,
)

DRAWS = 2000


class WidestRate(NamedTuple):
    """The rate in which the constrained groups differ most, and the two groups at its ends."""

    rate: str
    highest: str
    lowest: str


@dataclass(frozen=True, repr=False)
class Performance:
    """How one model does on the held-out rows.

    Each figure is an `Interval`, with a `value` and the `low` and `high` ends of its 95 % interval.
    What is undefined is NaN.

    Attributes
    ----------
    errors : mapping of str to Interval
        On all rows: "error", "balanced_error" and, with a cost ratio, "weighted_error".
    flagged : Interval
        The share of the rows that is predicted 1.
    gap : Interval
        The largest difference between two constrained groups, in any rate of the criterion. Its
        `high` is the one-sided 95 % bound that the verdict goes by.
    noise_floor, noise_floor_95 : float
        The mean, and the 95th percentile, of the gap that a perfectly fair model shows by chance.
    widest : WidestRate or None
        Where the gap is.
    rates : mapping
        By group, and then by "tpr", "fpr" and "positive_rate". `by_group` has them as a table.
    nearly_constant : bool
        Whether the model nearly always predicts the same.
    auc : Interval or None
        That of the model's score, if it has one.
    """

    errors: Mapping[str, Interval]
    flagged: Interval
    gap: Interval
    noise_floor: float
    noise_floor_95: float
    widest: WidestRate | None
    rates: Mapping[str, Mapping[str, Interval]]
    nearly_constant: bool
    auc: Interval | None = None

    @property
    def error(self) -> Interval:
        """The share of wrong predictions."""
        return self.errors["error"]

    @property
    def balanced_error(self) -> Interval:
        """The mean of the errors on the two labels."""
        return self.errors["balanced_error"]

    @property
    def by_group(self) -> pd.DataFrame:
        """Each group's rates and their intervals, in columns such as `tpr` and `tpr_low`."""
        rows = []
        for rates in self.rates.values():
            row: dict[str, float] = {}
            for name, rate in rates.items():
                row |= {name: rate.value, f"{name}_low": rate.low, f"{name}_high": rate.high}
            rows.append(row)
        return pd.DataFrame(rows, pd.Index(list(self.rates), name="group"))

    def __repr__(self) -> str:
        return f"error {self.error:.1%}, gap {as_bound(self.gap)}"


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
    positives: int
    rates: Mapping[str, RateChange]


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
    constant_prediction: int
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
    base_rate: float,
    reference: str | None = None,
    own: Tally | None = None,
) -> BeforeAndAfter:
    """Compare two models' predictions. Errors are of all rows, and gaps of the constrained groups.

    Parameters
    ----------
    rows : DataFrame
        The held-out rows' `label` and `group`, their prediction `before`, and the taught model's
        `prediction`. Rows with the same `unit`, if there is that column, are one piece of evidence.
    terms : Terms
        What the taught model was asked for.
    base_rate : float
        The share of label 1 in training, which decides what the constant model predicts.
    reference : str, optional
        The group that the others are set against. By default it is the largest constrained one.
    own : Tally, optional
        With folds, the stored model's predictions on its training rows.
    """
    groups = terms.groups(rows)
    tally_before = terms.tally(rows, rows["before"])
    tally_after = terms.tally(rows, rows["prediction"])
    before = _performance(rows, rows["before"].to_numpy(), terms)
    after = _performance(rows, rows["prediction"].to_numpy(), terms)
    if own:
        bound = float(np.maximum(after.gap.high, terms.gap(own).high))
        after = replace(after, gap=after.gap._replace(high=bound))
    guess = int(base_rate * (terms.goal.cost_ratio or 1) > 1 - base_rate)
    constant = _performance(rows, np.full(len(rows), guess), terms)

    sizes = rows["group"].value_counts()
    level = ALPHA / (2 * len(sizes))  # two rates of each group are tested
    by_group = {name: _group_change(rows, name, before, after, level, terms) for name in groups}
    reference = reference or max(terms.constrained, key=lambda name: sizes.get(name, 0))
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
        levelling=_levelling(before, by_group, terms),
        reference=reference,
        ratios=_ratios(tally_before, tally_after, groups, reference, terms.favourable),
        warnings=_warnings(tally_after.counts, before, terms),
    )


def _performance(rows: pd.DataFrame, prediction: np.ndarray, terms: Terms) -> Performance:
    tally = terms.tally(rows, prediction)
    rates = {name: terms.rates(tally, DRAWS, [name]) for name in LABELS_BEHIND}
    sure = beyond_chance(rates, pd.Index(terms.constrained))
    gap = measure_gap(rates, terms.compared, sure)
    groups = terms.groups(rows)
    return Performance(
        errors=_errors(rows, prediction, terms.goal.cost_ratio),
        flagged=sampling_of(rows).share(prediction),
        gap=gap.difference._replace(high=terms.gap(tally).high),
        noise_floor=gap.noise_floor,
        noise_floor_95=gap.noise_floor_95,
        widest=_widest_rate(tally, terms) if gap.difference.defined else None,
        rates={name: _group_rates(tally, position) for position, name in enumerate(groups)},
        nearly_constant=terms.kind.nearly_constant(tally.counts, terms.goal.flag_rate),
    )


def _errors(
    rows: pd.DataFrame, prediction: np.ndarray, cost_ratio: float | None
) -> dict[str, Interval]:
    label = rows["label"].to_numpy()
    wrong = prediction != label
    sampling = sampling_of(rows)
    sizes = np.bincount(label, minlength=2)
    effects = sampling.design_effects(wrong, label, 2)
    by_label = wilson_interval(np.bincount(label, wrong, 2) / effects, sizes / effects)
    errors = {
        "error": sampling.share(wrong),
        "balanced_error": _weighted_mean(by_label, np.ones(2)),
    }
    if cost_ratio is not None:
        errors["weighted_error"] = _weighted_mean(by_label, sizes * np.array([1, cost_ratio]))
    return errors


def _weighted_mean(shares: Interval, weights: np.ndarray) -> Interval:
    """Average two shares, and add their margins in squares, which is Newcombe's rule."""
    value, low, high = np.array(shares) * weights / weights.sum()
    mean = float(value.sum())
    below = float(np.hypot(*(value - low)))
    above = float(np.hypot(*(high - value)))
    return Interval(mean, mean - below, mean + above)


def _widest_rate(tally: Tally, terms: Terms) -> WidestRate:
    values = terms.rates(tally).value
    widest = np.ptp(values, axis=0).argmax()
    return WidestRate(
        rate=terms.compared[widest],
        highest=terms.constrained[int(values[:, widest].argmax())],
        lowest=terms.constrained[int(values[:, widest].argmin())],
    )


def _group_rates(tally: Tally, group: int) -> dict[str, Interval]:
    by_rate = {name: tally.effective(name)[group] for name in LABELS_BEHIND}
    return {name: wilson_interval(counts[1], counts.sum()) for name, counts in by_rate.items()}


def _as_constant(performance: Performance) -> Performance:
    """A constant model's balanced error is one half on any rows, so it has no margin."""
    half = performance.balanced_error.value
    errors = {**performance.errors, "balanced_error": Interval(half, half, half)}
    return replace(performance, errors=errors, nearly_constant=True)


def _gap_of(performance: Performance) -> Gap:
    return Gap(performance.gap, performance.noise_floor, performance.noise_floor_95)


def _change_in_errors(rows: pd.DataFrame, terms: Terms) -> dict[str, Interval]:
    """Measure after minus before, with intervals from a paired bootstrap of the units."""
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
        share_before = terms.kind.orient(change.before.value)
        share_after = terms.kind.orient(change.after.value)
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


def _warnings(counts: np.ndarray, before: Performance, terms: Terms) -> list[str]:
    sizes = counts[: len(terms.constrained)].sum(2)
    warnings = [
        f"No held-out row of `{terms.constrained[group]}` has `{terms.label_words[label]}`, so a "
        "rate is undefined."
        for group, label in np.argwhere(sizes == 0)
    ]
    if before.nearly_constant:
        warnings.append("The model before teaching is nearly constant, so its gap says little.")
    return warnings
