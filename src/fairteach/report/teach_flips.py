"""What the report of `fairteach teach` says about flips, and about a limit on them."""

from collections.abc import Mapping

import pandas as pd

from fairteach.fit.assessment import Assessment
from fairteach.fit.flip_evidence import FlipRate, FlipRates, UnderLimits
from fairteach.report.blocks import Block, Paragraph, TextTable
from fairteach.report.teach_tables import error_title
from fairteach.report.text import listed, number, percent

CONFLICT = 0.01
"""The error that both limits must cost beyond the dearer one alone, to be said to conflict."""
FAR_FEWER = 2 / 3  # of the share that is flagged without the limit


def summary(assessment: Assessment) -> list[str]:
    """Under a limit on flips, give the test's result in a line, and what would settle it."""
    check = assessment.verdict.flips
    rates = assessment.flips
    if check is None:
        return []
    if isinstance(rates, str) or rates.after.failed:
        return findings(assessment)
    lines = [f"{_share(rates)}."]
    if check.outcome == "cannot_tell":
        lines.append(
            f"The rows leave a margin of {100 * (check.measured.high - check.measured.value):.1f} "
            "points on that. Teach with a limit that is so much lower, or get more rows of the "
            "smallest group."
        )
    return lines


def _share(rates: FlipRates) -> str:
    sentence = f"{_with_interval(rates.after)} of decisions would change in another group"
    if rates.before and not rates.before.failed:
        sentence += f", against {percent(rates.before.rate.value)} before teaching"
    return sentence


def findings(assessment: Assessment) -> list[str]:
    """Give the result of the flip test and what a limit cost, or the reason that there is none."""
    rates = assessment.flips
    if isinstance(rates, str):
        return [f"There is no flip test, as {rates}. See `fairteach counterfactuals`."]
    if rates.after.failed:
        return [
            f"The flip test failed: the groups' different predictions imply about "
            f"{percent(rates.after.floor)} of flips, and the counterfactuals show far fewer. They "
            "miss something that the model reads."
        ]
    sentences = [
        f"In a flip test, {_share(rates)}. Changing only the group changes "
        f"{percent(rates.after.column_only)}, and the groups' different predictions imply "
        f"{percent(rates.after.floor)}."
    ]
    if assessment.min_change:
        sentences.append(f"A change is a move of over {assessment.min_change:g}.")
    if rates.by_limits:
        sentences += [_second_reading(rates.reversed_order), _cost(assessment, rates.by_limits)]
    return sentences


def _with_interval(flips: FlipRate) -> str:
    rate = flips.rate
    return f"{percent(rate.value)} ({100 * rate.low:.1f} to {100 * rate.high:.1f})"


def _second_reading(flips: FlipRate | None) -> str:
    if flips is None:
        return "Under two columns move, so there is no other order for a second reading."
    second = "A second generator, which moves the columns in the opposite order,"
    if flips.failed:
        return f"{second} failed its test."
    return (
        f"{second} reads {_with_interval(flips)}. The limit was taught for the first order, which "
        "the rows suggest and cannot prove."
    )


def _without_flip_limit(by_limits: Mapping[str, UnderLimits]) -> UnderLimits:
    return by_limits.get("no_flip_limit", by_limits["plain"])


def _cost(assessment: Assessment, by_limits: Mapping[str, UnderLimits]) -> str:
    name = assessment.comparison.terms.measure.replace("_", " ")
    without = _without_flip_limit(by_limits)
    taught = by_limits["taught"]
    errors = f"from {percent(without.error)} to {percent(taught.error)}"
    gaps = f"from {number(without.gap, 3)} to {number(taught.gap, 3)}"
    return f"The flip limit takes the {name} {errors}, and the gap {gaps}."


def warnings(assessment: Assessment) -> list[str]:
    """Warn where a limit on flips conflicts with the tolerance, or far fewer are flagged by it."""
    if isinstance(assessment.flips, str) or not assessment.flips.by_limits:
        return []
    by_limits = assessment.flips.by_limits
    terms = assessment.comparison.terms
    taught = by_limits["taught"]
    without = _without_flip_limit(by_limits)
    alone = by_limits.get("no_gap_limit", taught)
    messages = []
    if taught.error > max(alone.error, without.error) + CONFLICT:
        messages.append(
            f"The flip limit and the tolerance conflict. The {terms.measure.replace('_', ' ')} is "
            f"{percent(taught.error)} with both, {percent(without.error)} with the tolerance "
            f"alone, and {percent(alone.error)} with the flip limit alone, which leaves a gap of "
            f"{number(alone.gap, 3)}. Leave out one of them, or loosen it."
        )
    for who, share, usual in [
        ("flagged", taught.flagged, without.flagged),
        ("left unflagged", 1 - taught.flagged, 1 - without.flagged),
    ]:
        if share < FAR_FEWER * usual:
            messages.append(
                f"Far fewer people are {who} under the flip limit: {percent(share)}, against "
                f"{percent(usual)} without it. --flag-rate holds that share."
            )
    return messages


def details(assessment: Assessment) -> list[Block]:
    """Give the findings, the table of what each limit costs, and how the test was made."""
    blocks: list[Block] = [Paragraph(text) for text in findings(assessment)]
    rates = assessment.flips
    if isinstance(rates, str):
        return blocks
    if rates.by_limits:
        blocks.append(_limits_table(rates.by_limits, assessment.comparison.terms.measure))
    return [*blocks, Paragraph(_method(rates))]


def _limits_table(by_limits: Mapping[str, UnderLimits], measure: str) -> TextTable:
    titles = {
        "plain": "No limit",
        "no_flip_limit": "The tolerance",
        "no_gap_limit": "The flip limit",
        "taught": "Both (this model)"
        if "no_gap_limit" in by_limits
        else "The flip limit (this model)",
    }
    rows = [
        {
            "Taught with": titles[name],
            error_title(measure): number(100 * model.error, 1),
            "Flagged %": number(100 * model.flagged, 1),
            "Gap": number(model.gap, 3),
            "Flips %": number(100 * model.flips, 1),
        }
        for name, model in by_limits.items()
    ]
    return TextTable(pd.DataFrame(rows), "What each limit costs, on held-out rows.")


def _method(rates: FlipRates) -> str:
    if rates.fixed:
        fixed = f"{listed([f'`{name}`' for name in rates.fixed])} stayed fixed."
    else:
        fixed = "--fixed keeps a column such as age as it is."
    return (
        f"{rates.rows:,} held-out rows were moved into each other group, together with the columns "
        f"that depend on the group, by a generator that had no part in teaching. {fixed} Equal "
        "rates do not prevent flips: a model that evens out the groups by reading the group can "
        "have more. The rate says nothing certain about any one person."
    )
