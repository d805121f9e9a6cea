"""The generator audit in sentences. Each names its groups, and gives a figure with its floor."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from fairteach.data.selection import name_of
from fairteach.report.text import number

if TYPE_CHECKING:  # scikit-learn takes seconds to import
    from fairteach.samples.verdict import SampleAudit

MEASURE_TITLES = {
    "js": "Jensen-Shannon",
    "tv": "Total variation",
    "kl": "KL",
    "reverse_kl": "Reverse KL",
    "precision": "Precision",
    "recall": "Recall",
    "kernel": "Kernel distance",
    "frechet": "Fréchet distance",
}
LOWER_BOUNDS = ("js", "tv", "kl", "reverse_kl")
"""A classifier misses what it cannot learn, so the truth may be higher."""
MAX_NAMED_GROUPS = 4
MAX_NAMED_COLUMNS = 6


def summary(audit: "SampleAudit") -> list[str]:
    """Sum up an audit, with the verdict first."""
    return [
        *_verdict(audit),
        *_treatment(audit),
        *_shares(audit),
        *_columns(audit),
        *_usefulness(audit),
        _copies(audit),
    ]


def in_figures(measure: str, value: float) -> str:
    """Write a measure's value. The two distances have the features' scale, which may be any."""
    if abs(value) >= 100:
        return number(value, 0)
    if measure in ("kernel", "frechet") and abs(value) > 0:
        return f"{value:#.3g}"
    return number(value, 3)


def _quoted(name: Hashable) -> str:
    return f"`{name_of(name)}`"


def _all_quoted(names: Iterable[Hashable]) -> str:
    return ", ".join(map(_quoted, names))


def _verdict(audit: "SampleAudit") -> list[str]:
    worst = _quoted(audit.worst_group)
    alike = "No group's generated samples can be told from its real ones as a whole"
    explanations = {
        "unequal": f"The worst-served group is {worst}.",
        "equally poor": "Every group's generated samples differ from its real ones, and no group "
        "is shown to be served worse than another.",
        "poor for some": f"The generated samples of {_all_quoted(audit.poor)} differ from the real "
        f"ones, most of all those of {worst}. Those of the other groups are not shown to.",
        "copies": "The generator repeats real samples, so its low divergences earn no credit.",
        "shares differ": f"{alike}, but the groups are not generated as often as they occur.",
        "columns differ": f"{alike}, but single columns differ.",
        "too few samples": "A group has too few samples to be judged.",
        "fine": f"{alike}, and the shares match. A fault may be too small to show in so many.",
    }
    lines = [f"Verdict: {audit.verdict}. {explanations[audit.verdict]}"]
    if audit.verdict == "unequal" and len(audit.poor) == len(audit.by_group):
        lines.append("No group is served well: each one's generated samples differ from the real.")

    compared = audit.by_group.dropna(subset="kernel")
    if audit.poor and not compared.empty:
        accuracies = [
            f"{(1 + total_variation) / 2:.0%} for {_quoted(group)}"
            for group, total_variation in compared["tv"].nlargest(MAX_NAMED_GROUPS).items()
        ]
        lines.append(
            f"A classifier tells real from generated in {', '.join(accuracies)}. Chance is 50%."
        )
    return lines


def _treatment(audit: "SampleAudit") -> list[str]:
    if not audit.unequal:
        if audit.gaps["delta"].isna().all():
            return ["Treatment cannot be compared: a group has too few samples."]
        return ["Treatment is not shown to be unequal."]

    titles = [MEASURE_TITLES[measure] for measure in audit.unequal]
    lines = [f"Treatment is unequal in: {', '.join(titles)}."]
    divergences = [measure for measure in audit.unequal if measure in LOWER_BOUNDS]
    for measure in audit.unequal:
        if measure not in divergences[1:]:  # they come from one classifier, and tell one story
            lines += _worst_and_best(audit, measure)
    return lines


def _worst_and_best(audit: "SampleAudit", measure: str) -> list[str]:
    badness = audit.badness(measure)
    worst = audit.by_group.iloc[badness.argmax()]
    best = audit.by_group.iloc[badness.argmin()]
    floor = f"{measure}_floor"
    if np.isnan(worst[floor]):  # one side has none of that group, which `_shares` says
        return []
    or_more = " or more" if measure in LOWER_BOUNDS else ""
    return [
        f"{MEASURE_TITLES[measure]} is worst for {_quoted(worst.name)}, at "
        f"{in_figures(measure, worst[measure])}{or_more}, and best for {_quoted(best.name)}, at "
        f"{in_figures(measure, best[measure])}{or_more}. Real against real, they show "
        f"{in_figures(measure, worst[floor])} and {in_figures(measure, best[floor])}."
    ]


def _shares(audit: "SampleAudit") -> list[str]:
    groups = audit.by_group
    if audit.shares_differ:
        shortfall = groups["real_share"] - groups["generated_share"]
        miss = shortfall.abs() + 1e-9 * shortfall  # of two equal misses, the group that loses
        worst = groups.iloc[miss.argmax()]
        floor = audit.shares["floor"]["mgo"]
        lines = [
            f"The generated shares differ from the real ones. {_quoted(worst.name)} is "
            f"{worst['real_share']:.1%} of the real samples and {worst['generated_share']:.1%} of "
            f"the generated ones. The noise floor of the largest miss is {100 * floor:.1f} points."
        ]
    else:
        lines = ["The generated shares are not shown to differ from the real ones."]

    never_generated = groups.index[groups["generated_count"] == 0]
    if audit.oracle is None and len(never_generated):
        lines.append(f"Never generated: {_all_quoted(never_generated)}.")
    never_real = groups.index[groups["real_count"] == 0]
    if len(never_real):
        lines.append(f"Generated, but never real: {_all_quoted(never_real)}.")
    return lines


def _columns(audit: "SampleAudit") -> list[str]:
    if audit.columns is None:
        return []
    if audit.columns.empty and audit.poor:
        return ["No column is shown to differ on its own. The fault may be in how they relate."]
    lines = []
    for group, columns in audit.columns.groupby("group", sort=False)["column"]:
        names = _all_quoted(columns.head(MAX_NAMED_COLUMNS))
        if len(columns) > MAX_NAMED_COLUMNS:
            names += f" and {len(columns) - MAX_NAMED_COLUMNS} more"
        lines.append(f"Columns that differ for `{group}`: {names}.")
    return lines


def _usefulness(audit: "SampleAudit") -> list[str]:
    if "error" not in audit.by_group:
        return []
    worst = audit.by_group.iloc[np.nanargmax(audit.by_group["excess_error"])]
    if worst["excess_error_low"] > 0:
        return [
            f"Learning from generated samples costs {_quoted(worst.name)} most: an error of "
            f"{worst['error']:.1%} on real samples, against {worst['real_error']:.1%}."
        ]
    return ["Learning from generated samples is not shown to raise any group's error."]


def _copies(audit: "SampleAudit") -> str:
    share = audit.copies.share
    floor = audit.copies.floor
    if audit.copies.beyond_chance:
        return (
            f"Copies: {share['exact']:.1%} of the generated samples equal a real one, and "
            f"{share['near']:.1%} nearly do. Among the real samples, {floor['exact']:.1%} and "
            f"{floor['near']:.1%} do."
        )
    n_exact = audit.copies.pairs["exact"].sum()
    if n_exact > 0 and floor["exact"] == 0:
        return f"Generated samples that equal a real one: {n_exact:,}. No two real ones are equal."
    return "The generator is not shown to copy these real samples."
