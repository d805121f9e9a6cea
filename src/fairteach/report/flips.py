"""The report of a flip test: its words, its tables, its figure and its JSON."""

import json
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairteach.flips.result import FlipTest
from fairteach.metrics.intervals import Interval
from fairteach.report.blocks import (
    Block,
    Folded,
    Headline,
    Note,
    Paragraph,
    Picture,
    Span,
    TextTable,
)
from fairteach.report.charts import (
    BLACK,
    RED,
    Bars,
    Chart,
    NameAxis,
    NumberAxis,
    Panel,
    Points,
    shortened,
)
from fairteach.report.render import Report, Section
from fairteach.report.text import number, percent

MAX_LISTED_FLIPS = 1000  # on the page
MAX_DRAWN_PAIRS = 30  # of groups, in the figure
GROUP_NAME_WIDTH = 180  # in pixels, in the figure
CAVEAT = (
    "A counterfactual is a statistical match between groups. The rate describes these people "
    "together. It cannot show what would have happened to any one of them, or that anyone was "
    "wronged."
)


def flip_report(result: FlipTest, file_name: str, prediction: str) -> Report:
    """Build the report of the flip test of a file, whose decisions `prediction` selected."""
    opening = [
        Section("", [_introduction(prediction)], only="page"),
        Section("", _overview(result)),
    ]
    realism = Section("How realistic", [_realism_table(result.by_group)])
    findings = [
        Section("By group and direction", [_group_table(result.by_group)]),
        realism,
        Section("Which columns carried it", _column_table(result.columns)),
        Section("Who flips", _list_of_flips(result), detail=True),
    ]
    sections = [*opening, realism] if result.failed else [*opening, *findings]
    return Report(f"Flip test of {file_name}", sections, data=_data(result))


def _introduction(prediction: str) -> Paragraph:
    return Paragraph(
        [
            f"A decision is positive where {prediction} holds. Each person was moved into each "
            "other group, together with the columns that depend on the group. A decision ",
            Span("flips", "italic"),
            " if the model then decides otherwise.",
        ]
    )


def _overview(result: FlipTest) -> list[Block]:
    """Give the rate, what explains it, the notes and the figure."""
    if result.failed:
        failure, *others = result.warnings
        return [Headline(failure, "bad"), *map(Note, [*result.notes, *others])]
    low, high = result.interval
    headline = (
        f"{percent(result.rate)} of decisions would change, had the person been in another group "
        f"(95 % interval: {100 * low:.1f} to {percent(high)})."
    )
    return [
        Headline(headline),
        *map(Paragraph, _explanations(result)),
        Paragraph(CAVEAT),
        *map(Note, result.notes),
        *map(Note, result.warnings),
        Picture(
            partial(_draw, result.by_group),
            "The share of decisions that flip, for each move from one group to another",
        ),
    ]


def _explanations(result: FlipTest) -> list[str]:
    """Say what the rate compares with, between which groups it is highest, and by which columns."""
    sentences = [
        f"Changing only the group's own column changes {percent(result.column_only)}. The groups' "
        f"different shares of positive decisions alone imply about {percent(result.floor)}."
    ]
    if result.rate > 0:
        pair = result.by_group.reset_index().nlargest(1, "rate").iloc[0]
        sentences.append(
            f"Flips are commonest from `{pair['from']}` to `{pair['to']}`: "
            f"{percent(pair['to_positive'])} of those people would gain a positive decision, and "
            f"{percent(pair['to_negative'])} would lose one."
        )
    carriers = result.columns[result.columns >= 0.1].head(3)
    if len(carriers):
        listed = ", ".join(f"`{name}` ({100 * share:.0f} %)" for name, share in carriers.items())
        sentences.append(
            f"Holding one column at its real value undoes the most flips for {listed}."
        )
    return sentences


def _group_table(by_group: pd.DataFrame) -> TextTable:
    rows = []
    for (origin, target), pair in by_group.to_dict("index").items():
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
        "proxy. Floor: the two groups' difference in positive decisions; counterfactuals that "
        "match the new group cannot flip fewer, unless fixed columns explain the difference. The "
        "95 % intervals cover the choice of people, and the generator's error."
    )
    return TextTable(pd.DataFrame(rows), caption)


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
    caption = "`row` counts the data rows of the original table from 0."
    if len(flips) > MAX_LISTED_FLIPS:
        caption += f" These are the first {MAX_LISTED_FLIPS:,}; --json gives all."
    table = TextTable(flips.head(MAX_LISTED_FLIPS), caption)
    return [Paragraph(advice), Folded(f"{len(flips):,} flips", [table])]


def _flips(result: FlipTest) -> pd.DataFrame:
    """Give the moves that flip."""
    return result.rows[result.rows["flipped"]].drop(columns="flipped")


def _draw(by_group: pd.DataFrame) -> str:
    """Draw a bar of flips for each pair of groups, with its interval and its two references."""
    pairs = by_group.nlargest(MAX_DRAWN_PAIRS, "rate").sort_index()
    places = np.arange(len(pairs))
    gained = pairs["to_positive"]
    marks = [
        Bars(gained, places, label="To a positive decision"),
        Bars(pairs["to_negative"], places, start=gained, label="To a negative one", colour=RED),
        Points(Interval.of(pairs, "rate"), places, "none", label="95 % interval", colour=BLACK),
        Points(pairs["column_only"], places, "ring", label="Column only", colour=BLACK),
        Points(pairs["floor"], places, "tick", label="Floor", colour=BLACK),
    ]
    x = NumberAxis("Decisions that flip", percent=True, with_zero=True, bounds=(0, 1))
    moves = [_move_label(origin, target) for origin, target in pairs.index]
    return Chart([Panel(marks, x)], NameAxis(moves, name_width=np.inf)).to_svg()


def _move_label(origin: object, target: object) -> str:
    """Name a move. The mark after `origin` keeps Arabic or Hebrew names from changing sides."""
    start = shortened(str(origin), GROUP_NAME_WIDTH)
    end = shortened(str(target), GROUP_NAME_WIDTH)
    return f"{start}\N{LEFT-TO-RIGHT MARK} → {end}"


def _data(result: FlipTest) -> dict[str, Any]:
    """Give what `--json` prints."""
    return {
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
