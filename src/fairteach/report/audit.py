"""The report of a classifier audit, and the tables that it shares with the generator audit.

`audit_summary` writes the first screen, and this module the detail under it. There each sentence
names its groups, and gives each figure its own noise floor.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairteach.data.selection import name_of
from fairteach.metrics.audit_result import Audit
from fairteach.metrics.criteria import CRITERIA, MEANS, Task, figure_in_words
from fairteach.metrics.gaps import ROUNDING, Difference, least_ratio, meets_four_fifths
from fairteach.metrics.intervals import ALPHA, Interval
from fairteach.metrics.limits import LimitCheck
from fairteach.report import audit_charts
from fairteach.report.audit_periods import period_sections
from fairteach.report.audit_summary import (
    TOGETHER,
    Wording,
    broken_limits,
    criterion_of,
    first_screen,
    is_share,
    leading_part,
    named_parts,
    quoted,
    shortfall_is_sure,
)
from fairteach.report.blocks import Block, Bullets, Note, Paragraph, TextTable
from fairteach.report.render import Report, Section
from fairteach.report.text import amount, in_units, number, percent

ABBREVIATIONS = ("tp", "fp", "fn", "tn", "tpr", "tnr", "fpr", "fnr", "npv")
HEADINGS = {
    **{name: name.upper() for name in ABBREVIATIONS},
    "count": "Rows",
    "mean_score_positive": "Mean score of positives",
    "mean_score_negative": "Mean score of negatives",
}
FAMILIES = {
    "independence": "Predictions should not depend on the group. A difference is the highest "
    "group's rate minus the lowest's, with its 95 % interval; a ratio is the lowest over the "
    "highest. The noise floor is the mean (and 95th percentile) of the difference that equal "
    "groups of these sizes show by chance.",
    "separation": "Among rows with the same label, predictions should not depend on the group.",
    "sufficiency": "A prediction should mean the same in every group.",
    "other": "Equal accuracy can hide errors of different kinds.",
}
"""The caption of each family of criteria."""
COMPARED_IN = {
    "multiclass": "Each class is taken against the rest, and the largest difference counts. ",
    "regression": "The positive rate is the share above a value, at the value where groups differ "
    "most: the Kolmogorov distance. Means are in the label's units. ",
}


class Reference(NamedTuple):
    """One group, and for each rate the other groups' differences from it."""

    group: str
    tables: dict[str, pd.DataFrame]


def audit_report(
    result: Audit,
    title: str = "",
    subject: str = "",
    reference: Reference | None = None,
    reading_notes: Sequence[str] = (),
    *,
    wording: Wording | None = None,
    checks: Sequence[LimitCheck] = (),
) -> Report:
    """Make the report of a classifier audit.

    Parameters
    ----------
    result : Audit
        What `fairteach.audit` returned.
    title, subject : str
        The heading of the page, and a sentence that says what was audited.
    reference : Reference, optional
        Adds a table of every group against this one.
    reading_notes : sequence of str
        How the file was read. They are for the page and the JSON: a command prints them apart.
    wording : Wording, optional
        The user's words for the positive outcome. By default, they are the positive label.
    checks : sequence of LimitCheck
        The gaps against their limits.
    """
    wording = wording or Wording.of_label(result.pos_label)
    if result.periods:
        figure = audit_charts.periods_figure(named_parts(result)[leading_part(result)], wording)
    else:
        figure = audit_charts.groups_figure(result.attributes or {"": result}, wording)
    sections = [
        Section("", [Paragraph(subject)] if subject else [], only="page"),
        Section("", first_screen(result, wording, checks)),
        Section("", [*figure, *map(Note, broken_limits(checks))], only="page"),
        Section("Limits", _limit_blocks(checks), detail=True),
        *period_sections(result, wording, checks),
    ]
    if result.attributes:
        sections += _attribute_sections(result, wording)
    else:
        sections += _detail_sections(result, wording, with_figure=bool(result.periods))
    if reference:
        table = _reference_table(reference)
        sections.append(Section(f"Against {reference.group}", [table]))
    sections += [
        Section("Notes", _bullets(result.notes), detail=True),
        Section("How the file was read", _bullets(reading_notes), detail=True, only="page"),
    ]
    return Report(title, sections, _data(result, reference, reading_notes, checks))


def _bullets(sentences: Sequence[str]) -> list[Block]:
    return [Bullets(sentences)] if sentences else []


def _detail_sections(result: Audit, wording: Wording, with_figure: bool) -> list[Section]:
    figure = audit_charts.groups_figure({"": result}, wording) if with_figure else []
    sections = [
        Section("All findings", [Bullets(classifier_summary(result)), *figure]),
        *_group_sections(result, wording),
        *_criterion_sections(result.gaps, result.task),
    ]
    return [replace(section, detail=True) for section in sections]


def _attribute_sections(result: Audit, wording: Wording) -> list[Section]:
    """Give each attribute, and their intersections, one section with all of its detail."""
    sections = []
    for name, part in named_parts(result).items():
        details = _detail_sections(part, wording, with_figure=True)
        blocks = [block for section in details for block in section.blocks]
        notes = [] if part is result else _bullets(part.notes)
        sections.append(Section(f"By {name}", [*blocks, *notes], detail=True))
    return sections


def _limit_blocks(checks: Sequence[LimitCheck]) -> list[Block]:
    rows = []
    for check in checks:
        row = {"Criterion": check.criterion}
        if any(each.attribute for each in checks):
            row["By"] = check.attribute or TOGETHER
        row["Limit"] = f"{check.limit:g}"
        row["Difference"] = str(check.gap)
        row["Verdict"] = check.verdict.replace("_", " ")
        if check.by_period:
            row["Broken in"] = ", ".join(check.broken_periods) or "no period"
            row["Unsettled in"] = ", ".join(check.unsettled_periods) or "no period"
        rows.append(row)
    if not rows:
        return []
    caption = (
        "A limit is broken if the difference is above it or undefined, and met if the whole 95 % "
        "interval is within it."
    )
    if checks[0].by_period:
        caption += (
            " A period breaks it if its difference is above the limit and beyond chance. Any other "
            "that is above it, or undefined, is unsettled."
        )
    return [TextTable(pd.DataFrame(rows), caption)]


def classifier_summary(result: Audit) -> list[str]:
    """Say which differences are beyond chance, and whether the four-fifths rule is met."""
    if result.beyond_chance:
        rates = ", ".join(map(figure_in_words, result.beyond_chance))
        sentences = [f"Differences beyond chance: {rates}."]
        sentences += [_difference(rate, pair) for rate, pair in result.beyond_chance.items()]
        return sentences + _four_fifths(result)

    sentences = ["A difference is not demonstrated. The intervals say how large one may be."]
    gaps = result.gaps
    above_floor = gaps.index[gaps["difference"] > gaps["noise_floor_95"] + ROUNDING]
    if len(above_floor):
        sentences.append(
            "Above the noise floor, but not by enough to rule out chance among all the rates and "
            f"groups that are compared: {', '.join(CRITERIA[name].words for name in above_floor)}."
        )
    return sentences + _four_fifths(result)


def _difference(rate: str, pair: Difference) -> str:
    distance = pair.higher_rate - pair.lower_rate
    if is_share(rate):
        higher = percent(pair.higher_rate)
        lower = percent(pair.lower_rate)
        apart = f"{100 * distance:.1f} points"
        floor = f"{100 * pair.noise_floor_95:.1f}"
    else:
        higher = amount(pair.higher_rate)
        lower = amount(pair.lower_rate)
        apart = amount(distance)
        floor = amount(pair.noise_floor_95)
    return (
        f"The {figure_in_words(rate)} is {higher} for {quoted(pair.higher)} and {lower} for "
        f"{quoted(pair.lower)}, which breaks {criterion_of(rate).words}. "
        f"That is {apart} apart, and these two groups' noise floor is {floor}."
    )


def _four_fifths(result: Audit) -> list[str]:
    if result.task != "binary":
        return []
    shares = result.compared["positive_rate"]
    ratio = result.gaps["ratio"]["demographic_parity"]
    outcome = f"the favourable outcome, `{result.pos_label}`"
    if np.isnan(ratio):
        why = "a group has no weight" if shares.isna().any() else f"nobody gets {outcome}"
        return [f"The four-fifths rule is undefined: {why}."]
    if result.four_fifths is None:
        return [
            "The four-fifths rule has no verdict until you say which outcome is favourable, with "
            f"--favourable. If it is `{result.pos_label}`, {_ratio_and_rule(ratio)}. "
            f"{_if_the_other_outcome(result)}"
        ]

    ranked = shares.sort_values(kind="stable").index
    finding = (
        f"The four-fifths rule is {_met_or_not(ratio)}: {quoted(ranked[0])} gets {outcome}, in "
        f"{percent(shares.min())} of cases and {quoted(ranked[-1])} in {percent(shares.max())}, "
        f"a ratio of {ratio:.3f}."
    )
    floor = np.quantile(least_ratio(result.rates["positive_rate"].by_chance), ALPHA)
    if not np.isnan(floor):
        finding += f" Equal groups of these sizes show ratios down to {floor:.3f} by chance."
    if not result.four_fifths and not shortfall_is_sure(result):
        finding += " That the shortfall is more than chance is not demonstrated."
    return [finding, _if_the_other_outcome(result)] if result.assumed else [finding]


def _if_the_other_outcome(result: Audit) -> str:
    ratio = result.unfavourable_ratio
    return f"If the other outcome is the favourable one, {_ratio_and_rule(ratio)}."


def _ratio_and_rule(ratio: float) -> str:
    if np.isnan(ratio):
        return "nobody gets it"
    return f"the ratio is {ratio:.3f}, and the rule is {_met_or_not(ratio)}"


def _met_or_not(ratio: float) -> str:
    return "met" if meets_four_fifths(ratio) else "not met"


def in_cell(value: Any) -> str:
    """Write a count with commas, and any other number with three decimals."""
    return f"{value:,}" if isinstance(value, int | np.integer) else number(value, 3)


def group_table(by_group: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Write some columns of an audit's `by_group` as text, after the groups' names."""
    cells = {"Group": [name_of(group) for group in by_group.index]}
    for name in columns:
        heading = HEADINGS.get(name, name.replace("_", " ").capitalize())
        cells[heading] = list(map(amount if name in MEANS else in_cell, by_group[name]))
    return pd.DataFrame(cells)


def _group_sections(result: Audit, wording: Wording) -> list[Section]:
    groups = result.by_group
    if result.task == "regression":
        means = group_table(groups, ["count", *filter(groups.__contains__, MEANS)])
        return [Section("Groups", [TextTable(means, "An error is prediction minus label.")])]
    if result.task == "multiclass":
        return _class_sections(result)
    caption = f"The positive rate is the share that is {wording.decision}."
    if "tp" not in groups:
        counts = group_table(groups, ["count", "positive_rate"])
        return [Section("Groups", [TextTable(counts, caption)])]

    counts = group_table(
        groups, ["count", "tp", "fp", "fn", "tn", "base_rate", "positive_rate", "accuracy"]
    )
    caption += (
        f" The base rate is the share of {wording.positives}. TP, FP, FN, TN: true and false "
        "positives, false and true negatives."
    )
    rates = TextTable(
        group_table(groups, ["tpr", "fpr", "tnr", "precision", "npv"]),
        "TPR and TNR are the recall of the positives and of the negatives; precision and NPV are "
        "the share of right answers among positive and negative predictions. FPR is 1 - TNR.",
    )
    sections = [Section("Groups", [TextTable(counts, caption)]), Section("Rates", [rates])]
    of_scores = [name for name in groups if "score" in name or name == "calibration_error"]
    if of_scores:
        scores = TextTable(
            group_table(groups, of_scores),
            "Scores from 0 to 1 also have a calibration error: how far they are, on average, from "
            "the share of positives.",
        )
        sections.append(Section("Scores", [scores]))
    return sections


def _class_sections(result: Audit) -> list[Section]:
    overall = [name for name in ("count", "accuracy") if name in result.by_group]
    tables = {
        name: group_table(rates.droplevel("class"), list(rates))
        for name, rates in result.by_class.groupby("class", sort=False)
    }
    classes = pd.concat(tables, names=["Class"]).reset_index("Class")
    caption = (
        "Each class against the rest. The positive rate is the share that is predicted it, the "
        "base rate the share that has it, and TPR its recall."
    )
    return [
        Section("Groups", [TextTable(group_table(result.by_group, overall))]),
        Section("Classes", [TextTable(classes, caption)]),
    ]


def _criterion_sections(gaps: pd.DataFrame, task: Task) -> list[Section]:
    sections: list[Section] = []
    for family, caption in FAMILIES.items():
        rows = []
        for name, gap in gaps[gaps["family"] == family].to_dict("index").items():
            written = amount if name in MEANS else in_cell
            floor = written(gap["noise_floor"])
            if not np.isnan(gap["noise_floor_95"]):
                floor += f" ({written(gap['noise_floor_95'])})"
            rows.append(
                {
                    "Criterion": name,
                    "Compares": CRITERIA[str(name)].compares,
                    "Difference": (in_units if name in MEANS else str)(Interval.of(gap)),
                    "Ratio": in_cell(gap["ratio"]),
                    "Noise floor": floor,
                }
            )
        if rows:
            about = "" if sections else COMPARED_IN.get(task, "")
            table = TextTable(pd.DataFrame(rows), about + caption, wide_columns=["Compares"])
            sections.append(Section(family.capitalize(), [table]))
    return sections


def _reference_table(reference: Reference) -> TextTable:
    rows = [
        {
            "Rate": figure_in_words(rate).replace("`", ""),
            "Group": name_of(group),
            "Difference": (in_units if rate in MEANS else str)(Interval.of(row)),
            "Ratio": in_cell(row["ratio"]),
            "Noise floor": (amount if rate in MEANS else in_cell)(row["noise_floor_95"]),
        }
        for rate, table in reference.tables.items()
        for group, row in table.iterrows()
    ]
    return TextTable(
        pd.DataFrame(rows),
        "Each group's rate minus the reference's, and over it. A rate's 95 % intervals hold for "
        "all groups at once. The noise floor is the 95th percentile for that pair, if equal.",
    )


def records(frame: pd.DataFrame, name: Callable[[Any], str] = str) -> dict[str, Any]:
    """Turn a table into a dict for each row, with its `low` and `high` as one `interval`."""
    rows = {}
    for key, row in zip(frame.index, frame.to_dict("records"), strict=True):
        if "low" in row:
            ends = [row.pop("low"), row.pop("high")]
            row["interval"] = None if pd.isna(ends).any() else ends
        rows[name(key)] = row
    return rows


def _data(
    result: Audit,
    reference: Reference | None,
    reading_notes: Sequence[str],
    checks: Sequence[LimitCheck],
) -> dict[str, Any]:
    """Return what `fairteach audit --json` prints."""
    data = _audit_data(result)
    data["task"] = result.task
    if result.task == "binary":
        data["favourable"] = {"outcome": str(result.pos_label), "assumed": result.assumed}
    if checks:
        data["limits"] = [_limit_data(check) for check in checks]
    if reference:
        rates = {rate: records(table, name_of) for rate, table in reference.tables.items()}
        data["reference"] = {"group": reference.group, "rates": rates}
    data["notes"] += reading_notes
    return data


def _audit_data(result: Audit) -> dict[str, Any]:
    """Give the keys that a whole audit shares with that of one attribute, or of one period."""
    data: dict[str, Any] = {
        "verdict": result.verdict,
        "by_group": records(result.by_group, name_of),
        "gaps": records(result.gaps),
        "four_fifths": result.four_fifths,
        "beyond_chance": {
            rate: pair._replace(higher=name_of(pair.higher), lower=name_of(pair.lower))._asdict()
            for rate, pair in result.beyond_chance.items()
        },
        "notes": list(result.notes),
    }
    if result.typos:
        data["typos"] = {name_of(group): typo._asdict() for group, typo in result.typos.items()}
    if result.periods:
        data["drift"] = {
            rate: {"group": name_of(group), "other": name_of(other), **change._asdict()}
            for rate, (group, other, change) in result.drift.items()
        }
        data["shift"] = result.shift and result.shift._asdict()
        data["periods"] = {name: _audit_data(part) for name, part in result.periods.items()}
    if result.attributes:
        data["attributes"] = {name: _audit_data(part) for name, part in result.attributes.items()}
    return data


def _limit_data(check: LimitCheck) -> dict[str, Any]:
    return {
        "criterion": check.criterion,
        "attribute": check.attribute,
        "limit": check.limit,
        "difference": check.gap.to_dict(),
        "verdict": check.verdict,
        "broken_periods": check.broken_periods,
        "unsettled_periods": check.unsettled_periods,
    }
