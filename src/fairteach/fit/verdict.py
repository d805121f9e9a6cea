"""Whether a model keeps each limit of its goal, and how many more rows would settle it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from fairteach.fit.settings import Goal
from fairteach.metrics.criteria import LABELS_BEHIND, FairnessCriterion, criterion_named
from fairteach.metrics.gaps import ROUNDING, Gap, GroupRates, largest_difference
from fairteach.metrics.intervals import (
    Interval,
    Z,
    critical_value,
    ratio_intervals,
    wilson_interval,
)
from fairteach.metrics.labels import LabelKind, TwoClasses

Outcome = Literal["met", "not_met", "cannot_tell"]
BUDGET_SLACK = 0.01
"""How far the share that is flagged on held-out rows may be from the flag rate."""
POWER = 0.8
"""How often the rows that a model with no gap is said to need do show that it keeps the limit."""
SCALES = np.geomspace(1.05, 1000, 141)
"""The multiples of the rows that are tried, to settle a check."""


@dataclass(frozen=True)
class Terms:
    """What a model was asked for, as measures of its predictions."""

    goal: Goal
    constrained: Sequence[str]
    """The groups that the limits hold between."""
    favourable: int = 1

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

    def counts(self, rows: pd.DataFrame, prediction: ArrayLike) -> np.ndarray:
        """Count the rows by [group, label, prediction], in the order of `groups`."""
        groups = self.groups(rows)
        code = pd.Index(groups).get_indexer(pd.Index(rows["group"]))
        label = rows["label"].to_numpy()
        return self.kind.counts(label, np.asarray(prediction, int), code, len(groups))

    def errors(self, counts: np.ndarray) -> dict[str, np.ndarray]:
        """Compute each kind of error. If weighted, a row with label 1 counts `cost_ratio` times."""
        errors = {
            "error": self.kind.loss(counts),
            "balanced_error": self.kind.loss(counts, "balanced_error"),
        }
        if self.goal.cost_ratio is not None:
            errors["weighted_error"] = self.kind.loss(counts, cost_ratio=self.goal.cost_ratio)
        return errors

    def rates(self, counts: np.ndarray, draws: int = 1) -> GroupRates:
        """Compute the rates of the gap, by [constrained group, compared rate]."""
        constrained = counts[: len(self.constrained)]
        sums = np.stack([constrained[:, LABELS_BEHIND[name]].sum(1) for name in self.compared], 1)
        return GroupRates.of_counts(sums, sums, draws, np.random.default_rng(0))


def gap_interval(rates: GroupRates) -> Interval:
    """Return the largest difference in a rate. It is undefined if any group's rate is."""
    return Interval(np.nan) if np.isnan(rates.value).any() else largest_difference([rates])


@dataclass(frozen=True)
class Check:
    """A measured figure against its limit."""

    measured: Interval
    limit: float
    outcome: Outcome
    rows_to_settle: int | None = None
    """If the outcome is open, about how many held-out rows would settle it."""


@dataclass(frozen=True)
class GapCheck(Check):
    """The gap against the tolerance."""

    supposing: Literal["no_gap", "as_measured"] | None = None
    """What `rows_to_settle` takes the truth to be."""
    not_shown: Sequence[str] = ()
    """The groups that have a rate which is less sure than the tolerance."""
    among_shown: Check | None = None
    """The same check without those groups."""


@dataclass(frozen=True, repr=False)
class Verdict:
    """Whether a model keeps the limits that it was given, as far as the held-out rows can tell.

    It prints as a sentence, and is true only if it is `met`.

    Attributes
    ----------
    gap : GapCheck
        The gap against the tolerance, `max_gap`.
    ratio, budget, flips : Check or None
        The checks of `min_ratio`, of `flag_rate` and of `max_flips`, if they were set.
    nearly_constant : bool
        Whether the model nearly always predicts the same, which makes the outcome "not_met".
    rows_left_out : int
        The held-out rows in groups that are not constrained.
    """

    gap: GapCheck
    ratio: Check | None
    budget: Check | None
    nearly_constant: bool
    rows_left_out: int
    flips: Check | None = None

    def with_flips(self, rate: Interval, limit: float) -> Self:
        """Add the check of a limit on flips."""
        return replace(self, flips=Check(rate, limit, _at_most(rate, limit)))

    @property
    def outcome(self) -> Outcome:
        """The worst outcome of any check: "not_met", "cannot_tell" or "met".

        A nearly constant model keeps any tolerance by deciding nothing, so it is "not_met".
        """
        if self.nearly_constant:
            return "not_met"
        outcomes = [check.outcome for check in self._checks().values()]
        return min(outcomes, key=["not_met", "cannot_tell", "met"].index)

    @property
    def met(self) -> bool:
        """Whether a model that is not nearly constant is shown to keep every limit."""
        return self.outcome == "met"

    def excesses(self) -> np.ndarray:
        """Give how far each figure is beyond its limit. A budget is missed only beyond chance."""
        excesses = [self.gap.measured.value - self.gap.limit]
        if self.ratio:
            excesses.append(self.ratio.limit - self.ratio.measured.value)
        if self.budget:
            distance = abs(self.budget.measured.value - self.budget.limit)
            excesses.append(distance if self.budget.outcome == "not_met" else 0)
        if self.flips:
            excesses.append(self.flips.measured.value - self.flips.limit)
        return np.clip(excesses, 0, None)

    def __bool__(self) -> bool:
        return self.met

    def __repr__(self) -> str:
        sentences = [self._opening()]
        for name, check in [("the gap", self._gap_check), ("the share that flips", self.flips)]:
            if check and check.measured.bounded:
                bound = upper_bound(check.measured)
                sentences.append(f"With 95 % confidence, {name} is at most {bound}.")
            elif check:
                sentences.append(f"{name.capitalize()} is undefined on the held-out rows.")
        if self.rows_left_out:
            sentences.append(
                f"This leaves out {self.rows_left_out:,} held-out rows in groups that are not "
                "constrained."
            )
        return " ".join(sentences)

    def _opening(self) -> str:
        if self.nearly_constant:
            return "Not met: the model is nearly constant, so a small gap says little."
        deciding = [
            f"{name} of {check.limit:g}"
            for name, check in self._checks().items()
            if check.outcome == self.outcome
        ]
        limits = deciding[-1]
        if len(deciding) > 1:
            limits = f"{', '.join(deciding[:-1])} and {limits}"
        openings = {
            "met": f"Met: the model keeps {limits}.",
            "not_met": f"Not met: the model misses {limits}.",
            "cannot_tell": f"Cannot tell whether the model keeps {limits}.",
        }
        return openings[self.outcome]

    @property
    def _gap_check(self) -> Check | None:
        """There is none to speak of where flips are limited, and the gap is not."""
        return None if self.flips and self.gap.limit >= 1 else self.gap

    def _checks(self) -> dict[str, Check]:
        checks = {
            "the tolerance": self._gap_check,
            "the least ratio": self.ratio,
            "the flag rate": self.budget,
            "the flip limit": self.flips,
        }
        return {name: check for name, check in checks.items() if check}


def upper_bound(interval: Interval) -> str:
    """Write an interval's upper end, rounded up so that it is still a bound."""
    return f"{math.ceil(interval.high * 1000 - 1e-9) / 1000:.3f}"


def reach_verdict(counts: np.ndarray, gap: Gap, nearly_constant: bool, terms: Terms) -> Verdict:
    """Check each limit of the goal, from a model's counts and its gap as the audit measures it."""
    goal = terms.goal
    return Verdict(
        gap=_check_gap(counts, gap, terms),
        ratio=None if goal.min_ratio is None else _check_ratio(counts, goal.min_ratio, terms),
        budget=None if goal.flag_rate is None else _check_budget(counts, goal.flag_rate),
        nearly_constant=nearly_constant,
        rows_left_out=int(counts[len(terms.constrained) :].sum()),
    )


def _check_gap(counts: np.ndarray, gap: Gap, terms: Terms) -> GapCheck:
    limit = terms.goal.max_gap
    rates = terms.rates(counts, draws=1000)
    each_rate = wilson_interval(rates.value * rates.size, rates.size)
    shown = ((each_rate.high - each_rate.low) / 2 <= limit).all(1)
    among_shown = None
    if 2 <= shown.sum() < len(shown):
        partial = gap_interval(replace(rates, value=rates.value[shown], size=rates.size[shown]))
        among_shown = Check(partial, limit, _at_most(partial, limit))
    check = GapCheck(
        gap.difference,
        limit,
        _at_most(gap.difference, limit),
        not_shown=np.array(terms.constrained)[~shown].tolist(),
        among_shown=among_shown,
    )
    if check.outcome != "cannot_tell" or not gap.difference.defined or limit == 0:
        return check

    # A gap within its noise floor would not stay as it is on more rows.
    if gap.difference.value <= gap.noise_floor_95:
        scale = _scale_for_no_gap(rates, limit)
        if scale > 1:
            needed = _rounded_up(scale * counts.sum())
            return replace(check, rows_to_settle=needed, supposing="no_gap")

    def outcome_at(scale: float) -> Outcome:
        return _at_most(gap_interval(replace(rates, size=rates.size * scale)), limit)

    return replace(
        check, rows_to_settle=_rows_to_settle(outcome_at, counts), supposing="as_measured"
    )


def _check_ratio(counts: np.ndarray, least: float, terms: Terms) -> Check:
    """Check the lowest share of favourable predictions among the groups, over the highest."""
    by_prediction = counts[: len(terms.constrained)].sum(1)
    favoured = by_prediction[:, terms.favourable]
    sizes = by_prediction.sum(1)
    shares = wilson_interval(favoured, sizes).value
    value = float(shares.min() / shares.max()) if shares.max() > 0 else np.nan
    distinct_pairs = ~np.eye(len(sizes), dtype=bool)

    def ratio_at(scale: float) -> Interval:
        # As for a gap, only the bound that any pair could move by chance allows for all pairs.
        one_pair = ratio_intervals(favoured * scale, sizes * scale)
        all_pairs = ratio_intervals(favoured * scale, sizes * scale, critical_value(len(sizes)))
        low = float(one_pair.low[distinct_pairs].min())
        high = float(all_pairs.high[distinct_pairs].min())
        return Interval(value, low, min(high, 1.0))

    def outcome_at(scale: float) -> Outcome:
        ratio = ratio_at(scale)
        shortfall = Interval(1 - ratio.value, 1 - ratio.high, 1 - ratio.low)
        return _at_most(shortfall, 1 - least)

    check = Check(ratio_at(1), least, outcome_at(1))
    if check.outcome == "cannot_tell" and check.measured.defined:
        return replace(check, rows_to_settle=_rows_to_settle(outcome_at, counts))
    return check


def _check_budget(counts: np.ndarray, flag_rate: float) -> Check:
    """It is met if the share flagged is within a point, and not met if none of its interval is."""
    flagged = wilson_interval(counts[..., 1].sum(), counts.sum())
    if abs(flagged.value - flag_rate) <= BUDGET_SLACK + ROUNDING:
        return Check(flagged, flag_rate, "met")
    if flagged.low > flag_rate + BUDGET_SLACK or flagged.high < flag_rate - BUDGET_SLACK:
        return Check(flagged, flag_rate, "not_met")
    return Check(flagged, flag_rate, "cannot_tell")


def _at_most(measured: Interval, limit: float) -> Outcome:
    if measured.bounded and measured.high <= limit:
        return "met"
    if measured.bounded and measured.low > limit:
        return "not_met"
    return "cannot_tell"


def _scale_for_no_gap(rates: GroupRates, limit: float) -> float:
    """Give the multiple of the rows on which a model with no gap would be shown to keep the limit.

    Such a model's upper bound falls with the root of the rows.
    """
    pooled = ((rates.value * rates.size).sum(0) + 1) / (rates.size.sum(0) + 2)
    variance = pooled * (1 - pooled) / rates.size
    differences = rates.by_chance[:, :, None] - rates.by_chance[:, None]
    bounds = differences + Z * np.sqrt(variance[:, None] + variance)
    largest = bounds[:, ~np.eye(len(variance), dtype=bool)].max((1, 2))
    return float(np.quantile(largest, POWER) / limit) ** 2


def _rows_to_settle(outcome_at: Callable[[float], Outcome], counts: np.ndarray) -> int | None:
    """Return None if a thousand times the rows would not do."""
    for scale in SCALES:
        if outcome_at(scale) != "cannot_tell":
            return _rounded_up(scale * counts.sum())
    return None


def _rounded_up(rows: float) -> int:
    """Round up to two significant digits."""
    step = 10 ** max(len(str(int(rows))) - 2, 0)
    return int(np.ceil(rows / step)) * step
