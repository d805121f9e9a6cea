"""The sections of an audit's report that give rates and gaps by period."""

from collections.abc import Sequence

import pandas as pd

from fairteach.data.selection import name_of
from fairteach.metrics.audit_result import Audit
from fairteach.metrics.criteria import CRITERIA, RATES, outcome_of, rate_of
from fairteach.metrics.limits import LimitCheck
from fairteach.metrics.periods import watched_among
from fairteach.report import audit_charts
from fairteach.report.audit_summary import (
    Wording,
    drift_sentence,
    leading_part,
    leading_rate,
    named_parts,
)
from fairteach.report.blocks import Block, Bullets, TextTable
from fairteach.report.render import Section
from fairteach.report.text import listed, number

USUAL_CRITERIA = ("demographic_parity", "equalized_odds")
MAX_PRINTED_PERIODS = 12  # unless the terminal is verbose


def period_sections(result: Audit, wording: Wording, checks: Sequence[LimitCheck]) -> list[Section]:
    """Give a short table for the terminal, and the detail for each attribute and for all."""
    if not result.periods:
        return []
    limits = {check.criterion: check.limit for check in checks}
    usual = [name for name in USUAL_CRITERIA if name in result.gaps.index]
    criteria = list(dict.fromkeys([*limits, *usual]))
    sections = [_latest_gaps(result, list(limits) or usual)]
    for name, part in named_parts(result).items():
        blocks: list[Block] = []
        if part.drift:
            blocks.append(
                Bullets([drift_sentence(*each, part, wording) for each in part.drift.items()])
            )
        if name != leading_part(result):  # whose figure is on the first screen
            blocks += audit_charts.periods_figure(part, wording)
        blocks += [audit_charts.gap_figure(part, each, limits.get(each)) for each in criteria]
        blocks.append(_gap_table(part, criteria))
        by_name = f" and {name}" if name else ""
        sections.append(Section(f"Gaps by period{by_name}", blocks, detail=True))
        sections.append(
            Section(f"Rates by period{by_name}", [_rate_table(part, wording)], detail=True)
        )
    return sections


def _rows_in(period: Audit) -> str:
    return f"{period.by_group['count'].sum():,}"


def _latest_gaps(result: Audit, criteria: list[str]) -> Section:
    attribute = leading_part(result)
    rows = []
    for name, period in list(named_parts(result)[attribute].periods.items())[-MAX_PRINTED_PERIODS:]:
        row = {"Period": name, "Rows": _rows_in(period)}
        for criterion in criteria:
            gap = period.gap(criterion)
            mark = " *" if gap.low > 0 else ""
            row[CRITERIA[criterion].words.capitalize()] = number(gap.value, 3) + mark
        rows.append(row)
    between = f" by {attribute}" if attribute else ""
    latest = f", in the last {len(rows)} periods" if len(rows) < len(result.periods) else ""
    title = f"Gaps{between}{latest} (those without * may be chance)"
    return Section(title, [TextTable(pd.DataFrame(rows))], only="terminal")


def _gap_table(result: Audit, criteria: list[str]) -> TextTable:
    rows = []
    for name, period in result.periods.items():
        row = {"Period": name, "Rows": _rows_in(period)}
        for criterion in criteria:
            row[CRITERIA[criterion].words.capitalize()] = str(period.gap(criterion))
        if result.task == "binary":
            row["Four-fifths ratio"] = number(period.gaps["ratio"]["demographic_parity"], 3)
        rows.append(row)
    caption = (
        "Each gap has its 95 % interval, whose lower end allows for all the periods. A group with "
        "no row in a period is left out of its gaps."
    )
    return TextTable(pd.DataFrame(rows), caption)


def _rate_table(result: Audit, wording: Wording) -> TextTable:
    leading = leading_rate(result)  # of many classes, only its class is shown
    watched = watched_among(result.by_group.columns)
    rates = [rate for rate in watched if outcome_of(rate) == outcome_of(leading)]
    rows = []
    for name, period in result.periods.items():
        for group, values in period.by_group.to_dict("index").items():
            row = {"Period": name, "Group": name_of(group), "Rows": f"{values['count']:,}"}
            for rate in rates:
                row[RATES[rate_of(rate)].words.capitalize()] = number(values[rate], 3)
            rows.append(row)
    if result.task == "regression":
        return TextTable(pd.DataFrame(rows))
    behind = listed([f"of {wording.rows_behind(rate)}" for rate in rates])
    caption = f"The share that is {wording.decision_in(leading)}, {behind}."
    return TextTable(pd.DataFrame(rows), caption)
