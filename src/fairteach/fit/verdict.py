"""Whether a model keeps each limit of its goal, and what would settle it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from fairteach.fit.drift import Drift
from fairteach.fit.terms import ONE_SIDED, Tallies, Tally, Terms, gap_interval
from fairteach.metrics.gaps import Gap, GroupRates
from fairteach.metrics.intervals import Interval, critical_value, ratio_intervals, wilson_interval

Outcome = Literal["met", "not_met", "cannot_tell"]
BUDGET_SLACK = 0.01
"""How far the share that is flagged on held-out rows may be from the flag rate."""
POWER = 0.8
"""How often the rows that a model with no gap is said to need do show that it keeps the limit."""
SCALES = np.geomspace(1.05, 1000, 141)
"""The multiples of the rows that are tried, to settle a check."""


@dataclass(frozen=True)
class Check:
    """A measured figure against its limit."""

    measured: Interval
    limit: float
    outcome: Outcome
    rows_to_settle: int | None = None
    """If the outcome is open, about how many held-out rows would settle it."""


class Shortage(NamedTuple):
    """The group whose few rows keep even a model with no gap from showing the tolerance."""

    group: str
    rate: str
    n_rows: int
    """Those behind that rate or, if some are repeated, their effective number."""


@dataclass(frozen=True)
class GapCheck(Check):
    """The gap against the tolerance."""

    supposing: Literal["no_gap", "as_measured"] | None = None
    """What `rows_to_settle` takes the truth to be."""
    not_shown: Sequence[str] = ()
    """The groups that have a rate which is less sure than the tolerance."""
    among_shown: Check | None = None
    """The same check without those groups."""
    shortage: Shortage | None = None
    reachable: float | None = None
    """If the tolerance is not met, a looser one that these rows can show."""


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
    drift : Drift or None
        How the groups' differences move with a column of dates, if they surely do. The outcome is
        then never "met".
    """

    gap: GapCheck
    ratio: Check | None
    budget: Check | None
    nearly_constant: bool
    rows_left_out: int
    flips: Check | None = None
    drift: Drift | None = None

    def with_drift(self, drift: Drift) -> Self:
        """Add a drift. The bound on the gap must then hold in the latest period too."""
        latest = drift.periods[-1].gap
        gap = self.gap
        if gap.limit < 1 and gap.measured.bounded and latest.bounded:
            measured = gap.measured._replace(high=max(gap.measured.high, latest.high))
            is_missed = "not_met" in (gap.outcome, at_most(latest, gap.limit))
            gap = GapCheck(measured, gap.limit, "not_met" if is_missed else "cannot_tell")
        return replace(self, gap=gap, drift=drift)

    def with_flips(self, rate: Interval, limit: float) -> Self:
        """Add the check of a limit on flips."""
        return replace(self, flips=Check(rate, limit, at_most(rate, limit)))

    @property
    def outcome(self) -> Outcome:
        """The worst outcome of any check: "not_met", "cannot_tell" or "met".

        A nearly constant model keeps any tolerance by deciding nothing, so it is "not_met".
        """
        if self.nearly_constant:
            return "not_met"
        outcomes = [check.outcome for check in self._checks().values()]
        if self.drift:
            outcomes.append("cannot_tell")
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
            if check and check.outcome == "not_met" and check.measured.low > check.limit:
                bound = as_bound(check.measured).low
                sentences.append(f"With 95 % confidence, {name} is at least {bound:.3f}.")
            elif check and check.measured.bounded:
                bound = as_bound(check.measured).high
                sentences.append(f"With 95 % confidence, {name} is at most {bound:.3f}.")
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
        if self.drift:
            verdict = "Not met" if self.outcome == "not_met" else "Not demonstrated"
            return f"{verdict}: the gap drifts over time, along `{self.drift.column}`."
        if self.met and self.gap.limit >= 1 and not (self.ratio or self.budget or self.flips):
            return "Met, as no limit was set."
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
            "cannot_tell": f"Not demonstrated: the model may or may not keep {limits}.",
        }
        return openings[self.outcome]

    @property
    def _gap_check(self) -> Check | None:
        """There is none to speak of where something else is limited, and the gap is not."""
        has_other = self.flips or self.ratio or self.budget
        return None if has_other and self.gap.limit >= 1 else self.gap

    def _checks(self) -> dict[str, Check]:
        checks = {
            "the tolerance": self._gap_check,
            "the least ratio": self.ratio,
            "the flag rate": self.budget,
            "the flip limit": self.flips,
        }
        return {name: check for name, check in checks.items() if check}


def as_bound(interval: Interval) -> Interval:
    """Round an interval's ends outwards to three decimals, so that they are still bounds."""
    low = float(np.floor(interval.low * 1000 + 1e-9)) / 1000
    high = float(np.ceil(interval.high * 1000 - 1e-9)) / 1000
    return Interval(interval.value, low, high + 0.0)


def reach_verdict(
    tally: Tally | Tallies, terms: Terms, gap: Gap | None = None, own: Tally | Tallies | None = None
) -> Verdict:
    """Check each limit of the goal.

    Parameters
    ----------
    tally : Tally or Tallies
        The predictions.
    terms : Terms
        What the model was asked for.
    gap : Gap, optional
        Their gap with its noise floor, if that has been measured.
    own : Tally, optional
        If stand-ins for the model made the predictions, its own on its training rows. No bound is
        tighter than those allow.
    """
    goal = terms.goal
    ratio = budget = None
    if isinstance(tally, Tally) and not isinstance(own, Tallies):
        if goal.min_ratio is not None:
            ratio = _check_ratio(tally, own, goal.min_ratio, terms)
        if goal.flag_rate is not None:
            budget = _check_budget(tally, goal.flag_rate)
    return Verdict(
        gap=_check_gap(tally, terms, gap or Gap(terms.gap(tally), 0, 0)),
        ratio=ratio,
        budget=budget,
        nearly_constant=terms.is_nearly_constant(tally),
        rows_left_out=int(tally.sizes[len(terms.constrained) :].sum()),
    )


def _check_gap(tally: Tally | Tallies, terms: Terms, gap: Gap) -> GapCheck:
    limit = terms.goal.max_gap
    n_rows = tally.sizes.sum()
    rates = terms.rates(tally, draws=1000)
    each_rate = wilson_interval(rates.value * rates.size, rates.size, ONE_SIDED)
    shown = ((each_rate.high - each_rate.low) / 2 <= limit).all(1)
    among_shown = None
    if 2 <= shown.sum() < len(shown):
        partial = gap_interval(rates.among(shown))
        among_shown = Check(partial, limit, at_most(partial, limit))
    check = GapCheck(
        gap.difference,
        limit,
        at_most(gap.difference, limit),
        not_shown=np.array(terms.constrained)[~shown].tolist(),
        among_shown=among_shown,
    )
    if check.outcome == "met" or not gap.difference.defined:
        return check

    no_gap_bound, variance = _bound_with_no_gap(rates)
    if no_gap_bound > limit:
        group, rate = divmod(int(variance.argmax()), variance.shape[1])
        size = round(rates.size[group, rate])
        shortage = Shortage(terms.constrained[group], rates.outcomes[rate], size)
        reachable = math.ceil(100 * max(no_gap_bound, gap.difference.high)) / 100
        check = replace(check, shortage=shortage, reachable=reachable if reachable < 1 else None)
    if check.outcome == "not_met" or limit == 0:
        return check

    # A gap within its noise floor would not stay as it is on more rows.
    if check.shortage and gap.difference.value <= gap.noise_floor_95:
        needed = _rounded_up((no_gap_bound / limit) ** 2 * n_rows)
        return replace(check, rows_to_settle=needed, supposing="no_gap")

    def outcome_at(scale: float) -> Outcome:
        return at_most(gap_interval(replace(rates, size=rates.size * scale)), limit)

    return replace(
        check, rows_to_settle=_rows_to_settle(outcome_at, n_rows), supposing="as_measured"
    )


def _check_ratio(tally: Tally, own: Tally | None, least: float, terms: Terms) -> Check:
    """Check the lowest share of favourable predictions among the groups, over the highest."""

    def outcome_of(ratio: Interval) -> Outcome:
        return at_most(Interval(1 - ratio.value, 1 - ratio.high, 1 - ratio.low), 1 - least)

    ratio = _least_ratio(tally, terms)
    if own:
        ratio = ratio._replace(low=min(ratio.low, _least_ratio(own, terms).low))
    check = Check(ratio, least, outcome_of(ratio))
    if check.outcome != "cannot_tell" or not ratio.defined:
        return check
    needed = _rows_to_settle(
        lambda scale: outcome_of(_least_ratio(tally.scaled(scale), terms)), tally.counts.sum()
    )
    return replace(check, rows_to_settle=needed)


def _least_ratio(tally: Tally, terms: Terms) -> Interval:
    by_prediction = tally.effective("positive_rate")[: len(terms.constrained)]
    favoured = by_prediction[:, terms.favourable]
    sizes = by_prediction.sum(1)
    shares = wilson_interval(favoured, sizes).value
    value = float(shares.min() / shares.max()) if shares.max() > 0 else np.nan
    distinct_pairs = ~np.eye(len(sizes), dtype=bool)
    # As for a gap, only the bound that any pair could move by chance allows for all pairs.
    low = ratio_intervals(favoured, sizes, ONE_SIDED).low[distinct_pairs].min()
    high = ratio_intervals(favoured, sizes, critical_value(len(sizes))).high[distinct_pairs].min()
    return Interval(value, float(low), min(float(high), 1.0))


def _check_budget(tally: Tally, flag_rate: float) -> Check:
    """It is met if both one-sided bounds are within a point, and not met if none between is."""
    by_prediction = tally.counts.sum((0, 1)) / tally.flagged_effect

    def flagged_at(scale: float) -> Interval:
        return wilson_interval(scale * by_prediction[1], scale * by_prediction.sum(), ONE_SIDED)

    def outcome_at(scale: float) -> Outcome:
        _, low, high = flagged_at(scale).minus(flag_rate)
        if max(-low, high) <= BUDGET_SLACK:
            return "met"
        return "not_met" if max(low, -high) > BUDGET_SLACK else "cannot_tell"

    check = Check(flagged_at(1), flag_rate, outcome_at(1))
    if check.outcome != "cannot_tell":
        return check
    return replace(check, rows_to_settle=_rows_to_settle(outcome_at, tally.counts.sum()))


def at_most(measured: Interval, limit: float) -> Outcome:
    """Say whether an interval shows that its quantity is within a limit."""
    if measured.bounded and measured.high <= limit:
        return "met"
    if measured.bounded and measured.low > limit:
        return "not_met"
    return "cannot_tell"


def _bound_with_no_gap(rates: GroupRates) -> tuple[float, np.ndarray]:
    """Give the bound that a model with no gap would mostly keep, and the rates' variances then.

    That bound falls with the root of the rows.
    """
    pooled = ((rates.value * rates.size).sum(0) + 1) / (rates.size.sum(0) + 2)
    variance = pooled * (1 - pooled) / rates.size
    differences = rates.by_chance[:, :, None] - rates.by_chance[:, None]
    bounds = differences + ONE_SIDED * np.sqrt(variance[:, None] + variance)
    largest = bounds[:, ~np.eye(len(variance), dtype=bool)].max((1, 2))
    return float(np.quantile(largest, POWER)), variance


def _rows_to_settle(outcome_at: Callable[[float], Outcome], n_rows: float) -> int | None:
    """Return None if a thousand times the rows would not do."""
    for scale in SCALES:
        if outcome_at(scale) != "cannot_tell":
            return _rounded_up(scale * n_rows)
    return None


def _rounded_up(rows: float) -> int:
    """Round up to two significant digits."""
    step = 10 ** max(len(str(int(rows))) - 2, 0)
    return int(np.ceil(rows / step)) * step
