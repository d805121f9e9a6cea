"""The generator audit in sentences. Each names its groups, and gives a figure with its floor."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from fairteach.data.image_table import list_some
from fairteach.data.selection import name_of
from fairteach.report.text import listed, number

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


def verdict_sentence(audit: "SampleAudit") -> str:
    """Give the verdict, and say what it means."""
    alike = "No group's generated samples can be told from its real ones as a whole"
    explanations = {
        "unequal": _worst_served(audit),
        "equally poor": "Every group's generated samples differ from its real ones, and none is "
        "clearly served worse than another.",
        "poor for some": f"The generated samples of {some_names(audit.poor)} differ from the real "
        "ones. Those of the other groups pass for real.",
        "copies": "The generator repeats real samples, so its low divergences earn no credit.",
        "shares differ": f"{alike}, but the groups are not generated as often as they occur.",
        "columns differ": f"{alike}, but single columns differ.",
        "too few samples": "A group has too few samples to be judged.",
        "fine": f"{alike}, and the shares match. A fault may be too small to show in so many.",
    }
    return f"Verdict: {audit.verdict}. {explanations[audit.verdict]}"


def _worst_served(audit: "SampleAudit") -> str:
    """Name the worst group. If the unequal measures disagree on it, name each one's."""
    first_measures: dict[Hashable, str] = {}
    for measure in audit.unequal:
        first_measures.setdefault(audit.badness(measure).idxmax(), MEASURE_TITLES[measure])
    if len(first_measures) > 1:
        worst = listed([f"{_quoted(group)} ({title})" for group, title in first_measures.items()])
        sentence = f"Which group is served worst depends on the measure: {worst}."
    else:
        sentence = f"The worst-served group is {_quoted(audit.worst_group)}."
    if len(audit.poor) == len(audit.by_group):
        sentence += " No group is served well."
    return sentence


def main_findings(audit: "SampleAudit") -> list[str]:
    """Give the few sentences after the verdict: the faults that were found, and what to do."""
    if audit.unequal and audit.unequal[0] not in LOWER_BOUNDS:
        lines = _worst_and_best(audit, audit.unequal[0])
    else:
        lines = _accuracies(audit, most=2)
    if audit.gaps["delta"].isna().all():
        lines += _treatment(audit)
    if audit.shares_differ:
        lines.append("The generated shares differ from the real ones.")
    if audit.columns is not None and not audit.columns.empty:
        columns = audit.columns.sort_values("distance", ascending=False, kind="stable")
        of_worst = columns[columns["group"] == name_of(audit.worst_group)]
        columns = columns if of_worst.empty else of_worst
        names = some_names(columns["column"].drop_duplicates())
        for_whom = "" if of_worst.empty else f" for {_quoted(audit.worst_group)}"
        lines.append(f"Columns that differ{for_whom}: {names}.")
    lines += _usefulness(audit)
    if audit.copies.beyond_chance or _has_stray_copies(audit):
        lines.append(_copies(audit))
    is_mendable = audit.verdict not in ("fine", "too few samples")
    if is_mendable and audit.by_group["generated_count"].all():
        lines.append("To keep the best samples of each group, run `fairteach select-samples`.")
    return lines


def summary(audit: "SampleAudit") -> list[str]:
    """List all findings of an audit, also where it found no fault."""
    return [
        *_accuracies(audit, most=MAX_NAMED_GROUPS),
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


def some_names(names: Iterable[Hashable]) -> str:
    """Name the first few groups or columns, and count the others."""
    return list_some([_quoted(name) for name in names])


def _quoted(name: Hashable) -> str:
    return f"`{name_of(name)}`"


def _all_quoted(names: Iterable[Hashable]) -> str:
    return ", ".join(map(_quoted, names))


def _accuracies(audit: "SampleAudit", most: int) -> list[str]:
    """Say how often real and generated are told apart, in the worst groups and in the best."""
    distances = audit.by_group.dropna(subset="kernel")["tv"].sort_values(ascending=False)
    if not audit.poor or distances.empty:
        return []
    if len(distances) > most:
        distances = distances.iloc[[*range(most - 1), -1]]
    accuracies = [f"{(1 + tv) / 2:.0%} for {_quoted(group)}" for group, tv in distances.items()]
    return [f"A classifier tells real from generated in {listed(accuracies)}. Chance is 50%."]


def _treatment(audit: "SampleAudit") -> list[str]:
    if not audit.unequal:
        if audit.gaps["delta"].isna().all():
            return ["Treatment cannot be compared: a group has too few samples."]
        return ["There is no sign of unequal treatment."]

    titles = [MEASURE_TITLES[measure] for measure in audit.unequal]
    lines = [f"Treatment is unequal in: {', '.join(titles)}."]
    if len(audit.poor) == len(audit.by_group):
        lines.append("No group is served well: each one's generated samples differ from the real.")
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
        lines = ["The generated shares match the real ones, within chance."]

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
        return ["No column clearly differs on its own. The fault may be in how they relate."]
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
    return ["Learning from generated samples raises no group's error beyond chance."]


def _has_stray_copies(audit: "SampleAudit") -> bool:
    """Say whether a generated sample equals a real one, though no two real ones are equal."""
    return audit.copies.share["exact"] > 0 and audit.copies.floor["exact"] == 0


def _copies(audit: "SampleAudit") -> str:
    share = audit.copies.share
    floor = audit.copies.floor
    if audit.copies.beyond_chance:
        return (
            f"Copies: {share['exact']:.1%} of the generated samples equal a real one, and "
            f"{share['near']:.1%} nearly do. Among the real samples, {floor['exact']:.1%} and "
            f"{floor['near']:.1%} do."
        )
    if _has_stray_copies(audit):
        n_exact = audit.copies.pairs["exact"].sum()
        return f"Generated samples that equal a real one: {n_exact:,}. No two real ones are equal."
    return "There is no sign that the generator copies these real samples."
