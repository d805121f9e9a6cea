"""The audits' summaries. Each names its groups, and gives each figure its own noise floor."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from fairteach.data.groups import name_of
from fairteach.metrics.audit import Audit
from fairteach.metrics.criteria import CRITERIA, TESTED
from fairteach.metrics.gaps import Difference
from fairteach.metrics.intervals import ALPHA
from fairteach.metrics.rates import least_ratio
from fairteach.report.text import number

if TYPE_CHECKING:  # scikit-learn takes seconds to import
    from fairteach.samples.verdict import SampleAudit

MEASURES = {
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
WORDS = {
    "balance_positive": "balance for the positives",
    "balance_negative": "balance for the negatives",
    "equalized_odds_sum": "summed equalized odds",
}


def classifier_summary(found: Audit) -> list[str]:
    sure = found.beyond_chance
    if sure:
        lead = f"Differences beyond chance: {', '.join(TESTED[rate] for rate in sure)}."
    else:
        lead = "No difference is shown to be beyond chance. The intervals say how large one may be."
    lines = [lead, *(_difference(found, rate, pair) for rate, pair in sure.items())]
    gaps = found.gaps
    above = gaps.index[gaps["difference"] > gaps["noise_floor_95"] + 1e-12]
    if not sure and len(above):
        lines.append(
            f"Above the noise floor, but not by enough to rule out chance among all the rates and "
            f"groups that are compared: {_in_words(above)}."
        )
    return [*lines, *_four_fifths(found)]


def _group(group: Hashable) -> str:
    return f"`{name_of(group)}`"


def _in_words(criteria: Iterable[str]) -> str:
    return ", ".join(WORDS.get(name, name.replace("_", " ")) for name in criteria)


def _difference(found: Audit, rate: str, pair: Difference) -> str:
    if rate.startswith("mean_score"):
        high, low, gap, floor = (
            f"{value:.3g}"
            for value in (*pair[2:4], pair.higher_rate - pair.lower_rate, pair.noise_floor_95)
        )
    else:
        high, low = f"{pair.higher_rate:.1%}", f"{pair.lower_rate:.1%}"
        gap = f"{100 * (pair.higher_rate - pair.lower_rate):.1f} points"
        floor = f"{100 * pair.noise_floor_95:.1f}"
    criteria = [name for name in found.gaps.index if rate in CRITERIA[name].rates]
    criterion = min(criteria, key=lambda name: len(CRITERIA[name].rates))
    return (
        f"The {TESTED[rate]} is {high} for {_group(pair.higher)} and {low} for "
        f"{_group(pair.lower)}, which breaks {_in_words([criterion])}. That is {gap} apart, and "
        f"these two groups' noise floor is {floor}."
    )


def _four_fifths(found: Audit) -> list[str]:
    rates, outcome = found.rates["positive_rate"], f"the favourable outcome, `{found.pos_label}`"
    shares, ratio = found.by_group["positive_rate"], found.gaps["ratio"]["demographic_parity"]
    if found.four_fifths is None:
        why = "a group has no weight" if shares.isna().any() else f"nobody gets {outcome}"
        return [f"The four-fifths rule is undefined: {why}."]
    order = np.argsort(shares.to_numpy(), kind="stable")
    lowest, highest = shares.index[order[[0, -1]]]
    line = (
        f"The four-fifths rule is {'met' if found.four_fifths else 'not met'}: {_group(lowest)} "
        f"gets {outcome}, in {shares.min():.1%} of cases and {_group(highest)} in "
        f"{shares.max():.1%}, a ratio of {ratio:.3f}."
    )
    floor = np.quantile(least_ratio(rates.fair), ALPHA)
    if not np.isnan(floor):
        line += f" Equal groups of these sizes show ratios down to {floor:.3f} by chance."
    if not found.four_fifths and "positive_rate" not in found.beyond_chance:
        line += " The shortfall is not shown to be beyond chance."
    if not found.assumed:
        return [line]
    other = float(least_ratio(1 - rates.value))
    verdict = (
        ""
        if np.isnan(other)
        else f", and the rule is {'met' if other >= 0.8 - 1e-12 else 'not met'}"
    )
    return [
        line,
        f"If the other outcome is the favourable one, the ratio is {number(other, 3)}{verdict}.",
    ]


def generator_summary(found: "SampleAudit") -> list[str]:
    parts = (_verdict, _treatment, _shares, _columns, _usefulness, _copies)
    return [line for part in parts for line in part(found)]


def in_figures(measure: str, value: float) -> str:
    """The two distances have the scale of the features, which may be any."""
    if measure in ("kernel", "frechet") and 0 < abs(value) < 100:
        return f"{value:#.3g}"
    return number(value, 0 if abs(value) >= 100 else 3)


def _verdict(found: "SampleAudit") -> list[str]:
    poor, worst = ", ".join(map(_group, found.poor)), _group(found.worst_group)
    alike = "No group's generated samples can be told from its real ones as a whole"
    said = {
        "unequal": f"The worst-served group is {worst}.",
        "equally poor": "Every group's generated samples differ from its real ones, and no group "
        "is shown to be served worse than another.",
        "poor for some": f"The generated samples of {poor} differ from the real ones, most of all "
        f"those of {worst}. Those of the other groups are not shown to.",
        "copies": "The generator repeats real samples, so its low divergences earn no credit.",
        "shares differ": f"{alike}, but the groups are not generated as often as they occur.",
        "columns differ": f"{alike}, but single columns differ.",
        "too few samples": "A group has too few samples to be judged.",
        "fine": f"{alike}, and the shares match. A fault may be too small to show in so many.",
    }
    lines = [f"Verdict: {found.verdict}. {said[found.verdict]}"]
    if found.verdict == "unequal" and len(found.poor) == len(found.by_group):
        lines.append("No group is served well: each one's generated samples differ from the real.")
    if (
        found.poor
        and np.isfinite(tv := found.by_group["tv"][found.by_group["kernel"].notna()]).any()
    ):
        told = ", ".join(f"{(1 + tv[g]) / 2:.0%} for {_group(g)}" for g in tv.nlargest(4).index)
        lines.append(f"A classifier tells real from generated in {told}. Chance is 50%.")
    return lines


def _treatment(found: "SampleAudit") -> list[str]:
    groups = found.by_group
    if not found.unequal:
        if found.gaps["delta"].isna().all():
            return ["Treatment cannot be compared: a group has too few samples."]
        return ["Treatment is not shown to be unequal."]
    lines = [f"Treatment is unequal in: {', '.join(map(MEASURES.__getitem__, found.unequal))}."]
    alike = [name for name in found.unequal if name in LOWER_BOUNDS][1:]
    for name in (name for name in found.unequal if name not in alike):
        ends = [int(pick(found.badness(name))) for pick in (np.argmax, np.argmin)]
        worst, best = map(_group, groups.index[ends])
        values, floors = (groups[column].to_numpy()[ends] for column in (name, f"{name}_floor"))
        if np.isnan(floors[0]):  # one side has none of that group, which `_shares` says
            continue
        high, low, *chance = (in_figures(name, value) for value in (*values, *floors))
        more = " or more" if name in LOWER_BOUNDS else ""
        lines.append(
            f"{MEASURES[name]} is worst for {worst}, at {high}{more}, and best for {best}, at "
            f"{low}{more}. Real against real, they show {chance[0]} and {chance[1]}."
        )
    return lines


def _shares(found: "SampleAudit") -> list[str]:
    groups = found.by_group
    if found.shares_differ:
        miss = groups["real_share"] - groups["generated_share"]
        worst = int(np.argmax(miss.abs() + 1e-9 * miss))  # of two groups, the one that loses
        shares = groups.iloc[worst]
        lines = [
            f"The generated shares differ from the real ones. {_group(groups.index[worst])} is "
            f"{shares['real_share']:.1%} of the real samples and {shares['generated_share']:.1%} "
            f"of the generated ones. The noise floor of the largest miss is "
            f"{100 * found.shares['floor']['mgo']:.1f} points."
        ]
    else:
        lines = ["The generated shares are not shown to differ from the real ones."]
    if found.oracle is None and len(lost := groups.index[groups["generated_count"] == 0]):
        lines.append(f"Never generated: {', '.join(map(_group, lost))}.")
    if len(invented := groups.index[groups["real_count"] == 0]):
        lines.append(f"Generated, but never real: {', '.join(map(_group, invented))}.")
    return lines


def _columns(found: "SampleAudit") -> list[str]:
    if found.columns is None:
        return []
    if found.columns.empty and found.poor:
        return ["No column is shown to differ on its own. The fault may be in how they relate."]
    return [
        f"Columns that differ for `{group}`: {', '.join(map(_group, names[:6]))}"
        + (f" and {len(names) - 6} more." if len(names) > 6 else ".")
        for group, names in found.columns.groupby("group", sort=False)["column"].agg(list).items()
    ]


def _usefulness(found: "SampleAudit") -> list[str]:
    if "error" not in found.by_group:
        return []
    worst = found.by_group.iloc[np.nanargmax(found.by_group["excess_error"])]
    if not worst["excess_error_low"] > 0:
        return ["Learning from generated samples is not shown to raise any group's error."]
    return [
        f"Learning from generated samples costs {_group(worst.name)} most: an error of "
        f"{worst['error']:.1%} on real samples, against {worst['real_error']:.1%}."
    ]


def _copies(found: "SampleAudit") -> list[str]:
    share, floor = found.copies.share, found.copies.floor
    if found.copies.beyond_chance:
        return [
            f"Copies: {share['exact']:.1%} of the generated samples equal a real one, and "
            f"{share['near']:.1%} nearly do. Among the real samples, {floor['exact']:.1%} and "
            f"{floor['near']:.1%} do."
        ]
    if (exact := found.copies.pairs["exact"].sum()) and not floor["exact"]:
        return [f"Generated samples that equal a real one: {exact:,}. No two real ones are equal."]
    return ["The generator is not shown to copy these real samples."]
