"""The first screen of a classifier audit: the verdict, the figures behind it, and what to do."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fairteach.data.selection import name_of
from fairteach.metrics.audit_result import Audit
from fairteach.metrics.criteria import (
    CRITERIA,
    RATES,
    FairnessCriterion,
    figure_in_words,
    outcome_of,
    rate_of,
)
from fairteach.metrics.gaps import Difference, meets_four_fifths
from fairteach.metrics.limits import LimitCheck
from fairteach.metrics.periods import WATCHED_RATES, Change, Drift, watched_among
from fairteach.report.blocks import Block, Bullets, Headline, Note
from fairteach.report.text import amount, listed, number, percent

MAX_NAMED = 3  # groups, periods or criteria in one sentence
TOGETHER = "intersections"
"""What the combinations of all attributes are called, beside each attribute alone."""


@dataclass(frozen=True)
class Wording:
    """The user's own words for the positive outcome."""

    decision: str
    """What a row with a positive prediction is, as in "predicted `hired`"."""
    positives: str
    """The rows whose label is positive, as in "rows with `hired`"."""
    negatives: str

    @classmethod
    def of_label(cls, pos_label: object) -> Self:
        """Take the value of the positive label."""
        label = f"the label `{pos_label}`"
        return cls(f"predicted `{pos_label}`", f"rows with {label}", f"rows without {label}")

    @classmethod
    def of_columns(cls, label: str | None, prediction: str, favourable: int) -> Self:
        """Take columns or comparisons. If `favourable` is 0, they hold for the bad outcome."""
        name = label or prediction
        outcome = name if favourable else f"not {name}"
        decision = f"predicted `{outcome}`" if label else f"given `{outcome}`"
        holds = f"rows with `{name}`"
        fails = f"rows without `{name}`"
        return cls(decision, holds, fails) if favourable else cls(decision, fails, holds)

    def decision_in(self, figure: str) -> str:
        """Say what the rows that a figure counts are predicted."""
        return f"predicted `{outcome_of(figure)}`" if outcome_of(figure) else self.decision

    def rows_behind(self, figure: str) -> str:
        """Name the rows of which a figure of the `WATCHED_RATES` is a share."""
        rows = {"positive_rate": "all rows", "tpr": self.positives, "fpr": self.negatives}
        if outcome := outcome_of(figure):
            rows |= {"tpr": f"rows with `{outcome}`", "fpr": f"rows without `{outcome}`"}
        return rows[rate_of(figure)]


def first_screen(result: Audit, wording: Wording, checks: Sequence[LimitCheck]) -> list[Block]:
    """Give the verdicts, the findings behind them, and a note for each thing that needs action."""
    findings = _changes(result, wording)
    if result.attributes:
        findings += [_attribute(name, part, wording) for name, part in named_parts(result).items()]
    else:
        findings += _differences(result, wording, in_brief=bool(result.periods))
        findings += _four_fifths(result)
    return [
        *_limits(checks),
        _verdict(result),
        Bullets(findings),
        *map(Note, _actions(result, wording)),
    ]


def named_parts(result: Audit) -> dict[str, Audit]:
    """Give each attribute's audit and then that of their intersections, or else the one audit."""
    if not result.attributes:
        return {"": result}
    parts = {f"`{name}`": part for name, part in result.attributes.items()}
    return parts | {f"their {TOGETHER}": result}


def leading_part(result: Audit) -> str:
    """Pick from `named_parts` the attribute that drifts most, or else the whole audit."""
    *attributes, (whole, _) = named_parts(result).items()
    drifts = {
        name: max(_size(drift.change) for drift in part.drift.values())
        for name, part in attributes
        if part.drift
    }
    return max(drifts, key=drifts.__getitem__, default=whole)


def leading_rate(result: Audit) -> str:
    """Name the watched figure that drifts most or else differs most, or else the first."""
    if result.drift:
        return max(result.drift, key=lambda rate: _size(result.drift[rate].change))
    watched = watched_among(result.by_group.columns)
    sure = [rate for rate in watched if rate in result.beyond_chance]
    return max(sure, key=lambda rate: _apart(result.beyond_chance[rate]), default=watched[0])


def is_share(figure: str) -> bool:
    """Say whether a figure is a share of rows, and no mean in the user's units."""
    return RATES[rate_of(figure)].is_share


def criterion_of(figure: str) -> FairnessCriterion:
    """Find the narrowest criterion that a difference in this figure breaks."""
    rate = rate_of(figure)
    broken = [criterion for criterion in CRITERIA.values() if rate in criterion.distinct_rates]
    return min(broken, key=lambda criterion: len(criterion.rates))


def quoted(group: Hashable) -> str:
    """Name a group, as code."""
    return f"`{name_of(group)}`"


def some(names: Sequence[str], most: int = MAX_NAMED) -> str:
    """List the first few names, and count the others."""
    if len(names) <= most:
        return listed(names)
    return f"{', '.join(names[:most])} and {len(names) - most} more"


def _points(difference: float) -> str:
    return f"{100 * difference:.1f} points"


def _apart(pair: Difference) -> float:
    return pair.higher_rate - pair.lower_rate


def _size(change: Change) -> float:
    return abs(change.within - change.elsewhere)


def _verdict(result: Audit) -> Headline:
    if result.verdict == "unequal":
        return Headline("Unequal: the groups differ by more than chance explains.", "bad")
    return Headline("A difference between the groups is not demonstrated.")


def _limits(checks: Sequence[LimitCheck]) -> list[Block]:
    def named(chosen: list[LimitCheck]) -> str:
        limits = [
            f"the limit of {check.limit:g} on {CRITERIA[check.criterion].words}" for check in chosen
        ]
        return listed(list(dict.fromkeys(limits)))

    broken = [check for check in checks if check.verdict == "broken"]
    unsure = [check for check in checks if check.verdict == "not_demonstrated"]
    if broken:
        why = ""
        if not any(check.gap.defined or check.broken_periods for check in broken):
            why = " The gap is undefined."
        elif not any(check.gap.low > 0 or check.broken_periods for check in broken):
            why = " That may be chance."
        return [Headline(f"Broken: {named(broken)}.{why}", "bad")]
    if unsure:
        return [Headline(f"Not demonstrated, though not broken: {named(unsure)}.")]
    return [Headline(f"Met: {named(list(checks))}.", "good")] if checks else []


def broken_limits(checks: Sequence[LimitCheck]) -> list[str]:
    """Give a sentence for each limit that is broken, with the gap that breaks it."""
    is_one_of_several = any(check.attribute for check in checks)
    sentences = []
    for check in checks:
        subject = check.criterion
        if is_one_of_several:
            subject += f" by `{check.attribute}`" if check.attribute else f" by {TOGETHER}"
        gaps = [number(check.gap.value, 4)] if check.broken_overall else []
        if check.broken_periods:
            worst = max(check.broken_periods, key=lambda name: check.by_period[name].value)
            gaps.append(f"{check.by_period[worst].value:.4f} in `{worst}`")
        if not gaps:
            continue
        sentence = f"{subject} is {' overall and '.join(gaps)}, and its limit is {check.limit:g}."
        if len(check.broken_periods) > 1:
            sentence += f" It is broken in {len(check.broken_periods)} periods."
        sentences.append(sentence)
    return sentences


def _compared(rate: str, pair: Difference, wording: Wording) -> str:
    """Say, as a clause, how two groups differ in a figure."""
    if rate_of(rate) not in WATCHED_RATES:
        return (
            f"the {figure_in_words(rate)} is {amount(pair.higher_rate)} in group "
            f"{quoted(pair.higher)} and {amount(pair.lower_rate)} in {quoted(pair.lower)}"
        )
    return (
        f"of {wording.rows_behind(rate)}, {percent(pair.higher_rate)} in group "
        f"{quoted(pair.higher)} and {percent(pair.lower_rate)} in {quoted(pair.lower)} are "
        f"{wording.decision_in(rate)}"
    )


def _widest(figures: list[str], sure: Mapping[str, Difference]) -> str:
    """Pick the share that differs most, or else the first mean."""
    shares = filter(is_share, figures)
    return max(shares, key=lambda rate: _apart(sure[rate]), default=figures[0])


def _differences(result: Audit, wording: Wording, in_brief: bool) -> list[str]:
    """Give the watched rates that differ, or the one that differs most, and name the others."""
    sure = result.beyond_chance
    if not sure:
        return [f"Over all rows, {_possible_gap(result)}."]
    shown = watched_among(sure) or [next(iter(sure))]
    if in_brief:
        shown = [_widest(shown, sure)]
    sentences = [
        f"{criterion_of(rate).words.capitalize()}: {_compared(rate, sure[rate], wording)}."
        for rate in shown
    ]
    others = [rate for rate in sure if rate not in shown]
    if others and not in_brief:
        sentences.append(f"Also unequal in {_criteria(others)}.")
    return sentences


def _criteria(rates: Iterable[str]) -> str:
    shares_first = sorted(rates, key=lambda rate: not is_share(rate))
    return some([criterion_of(rate).words for rate in shares_first])


def _possible_gap(result: Audit) -> str:
    """Say, as a clause, how large a gap the rows leave room for."""
    for criterion in ("equalized_odds", "demographic_parity"):
        if criterion in result.gaps.index and result.gap(criterion).defined:
            gap = result.gap(criterion)
            return (
                f"the gap in {CRITERIA[criterion].words} is {_points(gap.value)}, which may be "
                f"chance. The true one may be up to {_points(gap.high)}"
            )
    return "the gaps are undefined"


def _attribute(name: str, part: Audit, wording: Wording) -> str:
    """Give one attribute's largest difference, and whether it fails the four-fifths rule."""
    sure = part.beyond_chance
    if watched := watched_among(sure):
        rate = _widest(watched, sure)
        finding = _compared(rate, sure[rate], wording)
    elif sure:
        finding = f"unequal in {_criteria(sure)}"
    elif part.periods:
        finding = "a difference over all rows is not demonstrated"
    else:
        finding = "a difference is not demonstrated"
    rule = f" Four-fifths rule {_shortfall(part)}." if part.four_fifths is False else ""
    return f"By {name}: {finding}.{rule}"


def shortfall_is_sure(result: Audit) -> bool:
    """Say whether two groups that surely differ fail the four-fifths rule."""
    pair = result.beyond_chance.get("positive_rate")
    return pair is not None and not meets_four_fifths(pair.lower_rate / pair.higher_rate)


def _shortfall(result: Audit) -> str:
    return "not met" if shortfall_is_sure(result) else "not met, which may be chance"


def _four_fifths(result: Audit) -> list[str]:
    if result.four_fifths is None:
        return []
    ratio = result.gaps["ratio"]["demographic_parity"]
    verdict = "met" if result.four_fifths else _shortfall(result)
    if not result.periods:
        return [f"The four-fifths rule is {verdict}: the ratio is {ratio:.3f}."]
    sentence = f"Over all rows, the four-fifths rule is {verdict}: the ratio is {ratio:.3f}."
    failing = [f"`{name}`" for name, period in result.periods.items() if shortfall_is_sure(period)]
    if result.four_fifths and failing:
        sentence += f" It is not met in {some(failing, 2)}."
    return [sentence]


def _changes(result: Audit, wording: Wording) -> list[str]:
    """Say what changes over the periods: the gap that drifts most, and the positive rate."""
    if not result.periods:
        return []
    parts = named_parts(result).values()
    leading = named_parts(result)[leading_part(result)]
    if leading.drift:
        rate = leading_rate(leading)
        sentences = [drift_sentence(rate, leading.drift[rate], result, wording)]
    else:
        sentences = ["A drift in the gaps is not demonstrated."]
        unequal = [
            f"`{name}`"
            for name in result.periods
            if any(part.periods[name].beyond_chance for part in parts)
        ]
        if unequal and not any(part.beyond_chance for part in parts):
            sentences.append(f"The groups differ in {some(unequal)}.")
    if result.shift:
        within, elsewhere = _when(result.shift, result)
        sentences.append(
            f"The share that is {wording.decision} shifts: {percent(result.shift.within)} "
            f"{within}, against {percent(result.shift.elsewhere)} {elsewhere}."
        )
    return sentences


def drift_sentence(rate: str, drift: Drift, result: Audit, wording: Wording) -> str:
    """Say when two groups' difference in a rate changes, and by how much."""
    within, elsewhere = _when(drift.change, result)
    if not is_share(rate):
        return (
            f"The gap drifts: the {figure_in_words(rate)} of {quoted(drift.group)} minus that of "
            f"{quoted(drift.other)} is {amount(drift.change.within)} {within}, against "
            f"{amount(drift.change.elsewhere)} {elsewhere}."
        )
    return (
        f"The gap drifts: of {wording.rows_behind(rate)}, {quoted(drift.group)} is "
        f"{wording.decision_in(rate)} {_more_or_less(drift.change.within)} often than "
        f"{quoted(drift.other)} {within}, against {_more_or_less(drift.change.elsewhere)} "
        f"{elsewhere}."
    )


def _more_or_less(difference: float) -> str:
    return f"{_points(abs(difference))} {'less' if difference < 0 else 'more'}"


def _when(change: Change, result: Audit) -> tuple[str, str]:
    """Name the periods of a change, and the others."""
    if change.first != change.last:
        return f"from `{change.first}` on", "before"
    is_last = change.last == list(result.periods)[-1]
    return f"in `{change.first}`", "before" if is_last else "in the other periods"


def _actions(result: Audit, wording: Wording) -> list[str]:
    parts = named_parts(result)
    actions = []
    undecided = [
        name
        for name, part in parts.items()
        if part.four_fifths is None and not np.isnan(part.gaps["ratio"]["demographic_parity"])
    ]
    if undecided and result.task == "binary":
        by_name = f" by {listed(undecided)}" if result.attributes else ""
        actions.append(
            f"The four-fifths rule has no verdict{by_name} until you say whether being "
            f"{wording.decision} is good for a person: give --favourable 1, or 0."
        )
    shares = result.compared.get("positive_rate")
    undefined = result.gaps.index[result.gaps["difference"].isna()]
    if shares is not None and ((shares == 0).all() or (shares == 1).all()):
        who = "Every" if shares.all() else "No"
        actions.append(f"{who} row is {wording.decision}. Check the prediction.")
    elif len(undefined):
        figures = result.compared
        if result.task == "multiclass":  # a class that no group has leaves no gap undefined
            figures = figures.dropna(axis=1, how="all")
        lacking = [quoted(group) for group in figures.index[figures.isna().any(axis=1)]]
        between = f" between {TOGETHER}" if result.attributes else ""
        actions.append(
            f"Undefined{between}: {some([CRITERIA[name].words for name in undefined], 1)}, for "
            f"want of rows in {some(lacking or ['each stratum'], 2)}. Merge groups, or add rows."
        )
    typos = [f"`{typo.written}`" for part in parts.values() for typo in part.typos.values()]
    if typos:
        actions.append(f"Not compared, as likely typos: {', '.join(dict.fromkeys(typos))}.")
    return actions
