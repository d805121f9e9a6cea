"""The audits' summaries. Each names its groups, and gives each figure its own noise floor."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

import numpy as np

from fairteach.data.tabular.groups import name_of
from fairteach.metrics.audit import Audit
from fairteach.metrics.criteria import CRITERIA, TESTED
from fairteach.metrics.gaps import Difference
from fairteach.metrics.rates import ALPHA, least_ratio
from fairteach.report.text import number

if TYPE_CHECKING:  # scikit-learn takes seconds to import
    from fairteach.metrics.sample_audit import SampleAudit

MEASURES = {
    "js": "Jensen-Shannon",
    "tv": "Total variation",
    "kl": "KL",
    "reverse_kl": "Reverse KL",
    "precision": "Precision",
    "recall": "Recall",
}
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
    groups, gaps = found.by_group, found.gaps
    if found.shares_differ:
        worst = int(np.argmax((groups["real_share"] - groups["generated_share"]).abs()))
        shares = groups.iloc[worst]
        lines = [
            f"The generated shares differ from the real ones. {_group(groups.index[worst])} is "
            f"{shares['real_share']:.1%} of the real samples and {shares['generated_share']:.1%} "
            f"of the generated ones. The noise floor of the largest miss is "
            f"{100 * found.shares['floor']['mgo']:.1f} points."
        ]
    else:
        lines = ["The generated shares are not shown to differ from the real ones."]
    if len(lost := groups.index[groups["generated_count"] == 0]):
        lines.append(f"Never generated: {', '.join(map(_group, lost))}.")
    if len(invented := groups.index[groups["real_count"] == 0]):
        lines.append(f"Generated, but never real: {', '.join(map(_group, invented))}.")
    if found.unequal:
        lines.append(
            f"Treatment is unequal in: {', '.join(map(MEASURES.__getitem__, found.unequal))}."
        )
    elif gaps["delta"].isna().all():
        lines.append("Treatment cannot be compared: a group has too few samples.")
    else:
        lines.append("Treatment is not shown to be unequal.")
    for name in found.unequal:
        badness = groups[name] * (-1 if name in ("precision", "recall") else 1)
        worst, best = int(np.argmax(badness)), int(np.argmin(badness))
        values, floors = groups[name].to_numpy(), groups[f"{name}_floor"].to_numpy()
        if np.isnan(floors[worst]):  # one side has none of that group, which is said above
            continue
        lines.append(
            f"{MEASURES[name]} is worst for {_group(groups.index[worst])}, at {values[worst]:.3f}, "
            f"and best for {_group(groups.index[best])}, at {values[best]:.3f}. Real against real, "
            f"they show {number(floors[worst], 3)} and {number(floors[best], 3)}."
        )
    return lines
