"""The report of a flip test: its words, its tables, its figure and its JSON."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairteach.flips.result import FlipTest
from fairteach.metrics.intervals import Interval
from fairteach.report.audit_charts import NarrowChart
from fairteach.report.audit_summary import some
from fairteach.report.blocks import (
    Block,
    Bullets,
    Headline,
    Note,
    Paragraph,
    Picture,
    Span,
    TextTable,
)
from fairteach.report.charts import (
    BLACK,
    BLUE,
    RED,
    Bars,
    Mark,
    NameAxis,
    NumberAxis,
    Panel,
    Points,
    shortened,
)
from fairteach.report.render import Report, Section
from fairteach.report.text import amount, number, percent

MAX_LISTED_FLIPS = 1000  # on the page
MAX_NAMED_COLUMNS = 8
MAX_DRAWN_PAIRS = 8  # of groups, in the figure
GROUP_NAME_WIDTH = 90  # in pixels, in the figure
CAVEAT = "These are statistical matches between groups, and prove nothing about any one person."


def counterfactuals_report(
    written: str,
    *,
    moving: Sequence[str],
    left_out: pd.Series,
    file_notes: Sequence[str],
    details: Sequence[str],
) -> Report:
    """Say what `fairteach counterfactuals` wrote, and what to do next.

    Parameters
    ----------
    written : str
        A sentence on the file.
    moving : sequence of str
        The columns that move with the group.
    left_out : pandas.Series
        The number of rows of each group that has no counterfactuals.
    file_notes, details : sequence of str
        How the files were read and written, and all else, which only a verbose terminal prints.
    """
    moves = "Only the group is changed: it shows in no column that can be learnt and may move."
    if moving:
        columns = some([f"`{name}`" for name in moving], MAX_NAMED_COLUMNS)
        moves = (
            f"These move with the group: {columns}. "
            "Give --fixed for any that the group cannot have caused."
        )
    blocks: list[Block] = [Headline(written), Paragraph(moves)]
    if len(left_out):
        groups = some([f"`{name}` ({size:,} rows)" for name, size in left_out.items()])
        blocks.append(Note(f"Not examined, as too small or likely typos: {groups}."))
    next_step = (
        "Next, add your model's decision on each line, keep the flip_ columns, and run "
        "`fairteach flip-test`."
    )
    sections = [
        Section("", [*blocks, Paragraph(next_step)]),
        Section("", [Bullets(file_notes)]),
        Section("Detail", [Bullets(details)], detail=True),
    ]
    return Report("", sections)


def flip_report(result: FlipTest, file_name: str, prediction: str) -> Report:
    """Build the report of the flip test of a file, whose decisions `prediction` selected."""
    answer = Section("", _answer(result, prediction))
    realism = Section("How realistic", [_realism_table(result.by_group)])
    remarks = [*result.warnings, *result.notes]
    notes = Section("Warnings and notes", [Bullets(remarks)] if remarks else [])
    opening = [Section("", [_introduction(prediction)], only="page"), answer]
    details = [realism, notes]
    if not result.failed:
        opening.append(Section("", _figure(result, prediction), only="page"))
        details = [
            Section("By group and direction", [Paragraph(_floor(result)), _group_table(result)]),
            Section("Which columns carried it", _column_table(result.columns)),
            Section("Who flips", _list_of_flips(result), only="page"),
            *details,
        ]
    sections = [*opening, *(replace(section, detail=True) for section in details)]
    return Report(f"Flip test of {file_name}", sections, data=_data(result))


def _introduction(prediction: str) -> Paragraph:
    return Paragraph(
        [
            "Each person was moved into each other group, with the columns that depend on the "
            f"group. A decision, `{prediction}`, ",
            Span("flips", "italic"),
            " if the model then decides otherwise.",
        ]
    )


def _answer(result: FlipTest, prediction: str) -> list[Block]:
    """Give the rate, what explains it, and the first reason to doubt it."""
    if result.failed:
        verdict, _, reason = result.warnings[0].partition(". ")
        return [Headline(f"{verdict}.", "bad"), Paragraph(reason)]
    low, high = result.interval
    headline = (
        f"{percent(result.rate)} of decisions would change, had the person been in another group "
        f"(95 % interval: {100 * low:.1f} to {percent(high)})."
    )
    blocks: list[Block] = [
        Headline(headline, "bad" if low > 0 else None),
        Bullets(_explanations(result, prediction)),
        Paragraph(CAVEAT),
    ]
    if result.warnings:
        n_others = len(result.warnings) - 1
        more = f" The detail has {n_others} more of these warnings." if n_others else ""
        blocks.append(Note(result.warnings[0] + more))
    return blocks


def _explanations(result: FlipTest, prediction: str) -> list[str]:
    """Say between which groups the rate is highest, and which columns carry it."""
    sentences = []
    if result.task == "regression":
        sentences.append(
            f"A change is a move of over {result.min_change:g}. --min-change sets that."
        )
    if result.interval[0] == 0 and result.column_only == 0:
        sentences.append("That decisions depend on the group is not demonstrated.")
    if result.rate > 0:
        pair = result.by_group.reset_index().nlargest(1, "rate").iloc[0]
        how = ", and ".join(
            f"{percent(pair[column])} would {words}"
            for column, words in _directions(result, f"`{prediction}`").items()
        )
        sentences.append(f"Flips are commonest from `{pair['from']}` to `{pair['to']}`: {how}.")
    carriers = result.columns[result.columns >= 0.1].head(3)
    if len(carriers):
        columns = ", ".join(f"`{name}` ({100 * share:.0f} %)" for name, share in carriers.items())
        sentences.append(f"Flips undone if one column keeps its real value: {columns}.")
    sentences.append(f"Changing only the group's own column changes {percent(result.column_only)}.")
    return sentences


def _directions(result: FlipTest, prediction: str) -> dict[str, str]:
    """Say what the people do whom some columns of `by_group` count. Together they are all flips."""
    if result.task == "multiclass":
        return {"rate": "get another class"}
    if result.task == "regression":
        return {"to_positive": f"get a higher {prediction}", "to_negative": "get a lower one"}
    return {"to_positive": f"gain {prediction}", "to_negative": "lose it"}


def _floor(result: FlipTest) -> str:
    return (
        f"The floor, which is how far the groups' shares of each prediction differ, is "
        f"{percent(result.floor)}. Chance and fixed columns may account for some of it."
    )


def _figure(result: FlipTest, prediction: str) -> list[Block]:
    by_group = result.by_group
    picture = Picture(
        partial(_draw, by_group, _directions(result, prediction)),
        "The share of decisions that flip, for each move from one group to another",
        half=True,
    )
    if len(by_group) <= MAX_DRAWN_PAIRS:
        return [picture]
    caption = f"The {MAX_DRAWN_PAIRS} of the {len(by_group)} moves that flip most often."
    return [picture, Paragraph(caption)]


def _group_table(result: FlipTest) -> TextTable:
    rows = []
    for (origin, target), pair in result.by_group.to_dict("index").items():
        flips = Interval.of(pair, "rate")
        to_positive = Interval.of(pair, "to_positive", "to_positive_")
        to_negative = Interval.of(pair, "to_negative", "to_negative_")
        rows.append(
            {
                "From": str(origin),
                "To": str(target),
                "People": f"{pair['rows']:,}",
                "Flips %": f"{flips.scaled(100):.1f}",
                "To positive %": f"{to_positive.scaled(100):.1f}",
                "To negative %": f"{to_negative.scaled(100):.1f}",
                "Column only %": number(100 * pair["column_only"], 1),
                "Floor %": number(100 * pair["floor"], 1),
            }
        )
    caption = (
        "Column only: the flips if nothing but the group's column changes, which misses every "
        "proxy. Floor: the two groups' difference in predictions; counterfactuals that "
        "match the new group cannot flip fewer, unless fixed columns explain the difference. The "
        "95 % intervals cover the choice of people, and the generator's error."
    )
    table = pd.DataFrame(rows)
    if result.task == "multiclass":
        table = table.drop(columns=["To positive %", "To negative %"])
    if result.task == "regression":
        table = table.rename(columns={"To positive %": "Up %", "To negative %": "Down %"})
        table["Mean change"] = list(map(amount, result.by_group["mean_change"]))
    return TextTable(table, caption)


def _realism_table(by_group: pd.DataFrame) -> TextTable:
    worst = by_group[["realism", "separation"]].groupby("to").max()
    cells = {
        "Into": [str(target) for target in worst.index],
        "Realism AUC": [number(auc, 2) for auc in worst["realism"]],
        "Separation AUC": [number(auc, 2) for auc in worst["separation"]],
    }
    caption = (
        "Realism: how well boosted trees tell the rows that were moved into a group from its real "
        "rows; 0.5 is ideal. Separation: how well they tell its real rows from those of the group "
        "least like it; near 1, the groups hardly overlap. Either is undefined for very few rows."
    )
    return TextTable(pd.DataFrame(cells), caption)


def _column_table(undone: pd.Series) -> list[Block]:
    """Give the table of the columns that carried the flips, if there were any flips."""
    if undone.empty:
        return []
    cells = {"Column": undone.index, "Flips undone %": [f"{100 * share:.0f}" for share in undone]}
    caption = (
        "On a sample of the flips: the share that is undone if this column alone keeps its real "
        "value. A flip may need several columns, so the shares need not add up to 100."
    )
    return [TextTable(pd.DataFrame(cells), caption)]


def _list_of_flips(result: FlipTest) -> list[Block]:
    flips = _flips(result)
    if flips.empty:
        return []
    advice = (
        "These cases are worth a look. None is proof about its person: another generator, as "
        "realistic as this one, would name partly other people."
    )
    caption = f"{len(flips):,} flips. `row` counts the data rows of the original table from 0."
    if len(flips) > MAX_LISTED_FLIPS:
        caption += f" These are the first {MAX_LISTED_FLIPS:,}; --json gives all."
    table = TextTable(flips.head(MAX_LISTED_FLIPS), caption)
    return [Paragraph(advice), table]


def _flips(result: FlipTest) -> pd.DataFrame:
    """Give the moves that flip."""
    return result.rows[result.rows["flipped"]].drop(columns="flipped")


def _draw(by_group: pd.DataFrame, directions: dict[str, str]) -> str:
    """Draw a bar of flips for each pair of groups, with its interval."""
    pairs = by_group.nlargest(MAX_DRAWN_PAIRS, "rate").sort_index()
    places = np.arange(len(pairs))
    marks: list[Mark] = []
    start = np.zeros(len(pairs))
    for (column, words), colour in zip(directions.items(), [BLUE, RED], strict=False):
        marks.append(Bars(pairs[column], places, start, label=f"Would {words}", colour=colour))
        start = start + pairs[column].to_numpy()
    rate = Interval.of(pairs, "rate")
    marks.append(Points(rate, places, "none", label="95 % interval", colour=BLACK))
    x = NumberAxis("Decisions that flip", percent=True, with_zero=True, bounds=(0, 1))
    moves = [_move_label(origin, target) for origin, target in pairs.index]
    return NarrowChart(Panel(marks, x), NameAxis(moves, name_width=np.inf)).to_svg()


def _move_label(origin: object, target: object) -> str:
    """Name a move. The mark after `origin` keeps Arabic or Hebrew names from changing sides."""
    start = shortened(str(origin), GROUP_NAME_WIDTH)
    end = shortened(str(target), GROUP_NAME_WIDTH)
    return f"{start}\N{LEFT-TO-RIGHT MARK} → {end}"


def _data(result: FlipTest) -> dict[str, Any]:
    """Give what `--json` prints."""
    return {
        "task": result.task,
        "min_change": result.min_change,
        "rate": result.rate,
        "interval": result.interval,
        "failed": result.failed,
        "column_only": result.column_only,
        "floor": result.floor,
        "warnings": result.warnings,
        "notes": result.notes,
        "by_group": _records(result.by_group.reset_index()),
        "columns": result.columns.to_dict(),
        "flipped": _records(_flips(result)),
    }


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Give a frame's rows with plain values, and numbers rounded to ten decimals."""
    return json.loads(frame.to_json(orient="records"))
