"""A flip test in words, tables and a figure."""

import json
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fairteach.flips.result import FlipTest
from fairteach.metrics.intervals import Interval
from fairteach.report.audit import Findings
from fairteach.report.figures import BLUE, RED, as_png, styled
from fairteach.report.render import Captioned, render
from fairteach.report.text import number

LISTED, DRAWN = 1000, 30  # people on the page, and pairs of groups in the figure
LIMIT = (
    "A counterfactual is a statistical match between groups. The rate describes these people "
    "together. It cannot show what would have happened to any one of them, or that anyone was "
    "wronged."
)


def percent(share: float) -> str:
    return f"{100 * share:.1f} %"


def summary(found: FlipTest) -> list[str]:
    low, high = found.interval
    said = [
        f"{percent(found.rate)} of decisions would change, had the person been in another group "
        f"(95 % interval: {100 * low:.1f} to {percent(high)}).",
        f"Changing only the group's own column changes {percent(found.column_only)}. The groups' "
        f"different shares of positive decisions alone imply about {percent(found.floor)}.",
    ]
    if found.rate:
        most = found.by_group.reset_index().nlargest(1, "rate").iloc[0]
        said.append(
            f"Flips are commonest from `{most['from']}` to `{most['to']}`: "
            f"{percent(most['to_positive'])} of those people would gain a positive decision, and "
            f"{percent(most['to_negative'])} would lose one."
        )
    if len(carriers := found.columns[found.columns >= 0.1].head(3)):
        listed = ", ".join(f"`{name}` ({100 * share:.0f} %)" for name, share in carriers.items())
        said.append(f"Holding one column at its real value undoes the most flips for {listed}.")
    return said


def findings(found: FlipTest) -> Findings:
    sections = {"By group and direction": _by_group(found), "How realistic": _realism(found)}
    if len(found.columns):
        frame = pd.DataFrame({"Flips undone %": (100 * found.columns).map("{:.0f}".format)})
        caption = (
            "On a sample of the flips: the share that is undone if this column alone keeps its "
            "real value. A flip may need several columns, so the shares need not add up to 100."
        )
        sections["Which columns carried it"] = Captioned(
            frame.rename_axis("Column").reset_index(), caption
        )
    return Findings([*summary(found), LIMIT], sections, [*found.notes, *found.warnings])


def _by_group(found: FlipTest) -> Captioned:
    def share(pair: dict, name: str, prefix: str) -> str:
        mean, low, high = (100 * value for value in Interval.of(pair, name, prefix))
        return f"{mean:.1f} ({low:.1f} to {high:.1f})"

    lines = [
        {
            "From": str(pair["from"]),
            "To": str(pair["to"]),
            "People": f"{pair['rows']:,}",
            "Flips %": share(pair, "rate", ""),
            "To positive %": share(pair, "to_positive", "to_positive_"),
            "To negative %": share(pair, "to_negative", "to_negative_"),
            "Column only %": number(100 * pair["column_only"], 1),
            "Floor %": number(100 * pair["floor"], 1),
        }
        for pair in found.by_group.reset_index().to_dict("records")
    ]
    caption = (
        "Column only: the flips if nothing but the group's column changes, which misses every "
        "proxy. Floor: the two groups' difference in positive decisions; counterfactuals that "
        "match the new group cannot flip fewer, unless fixed columns explain the difference. The "
        "95 % intervals cover the choice of people, and not the generator's own error."
    )
    return Captioned(pd.DataFrame(lines), caption)


def _realism(found: FlipTest) -> Captioned:
    by_target = found.by_group[["realism", "separation"]].groupby("to").max()
    frame = by_target.map(lambda auc: number(auc, 2)).rename(index=str).reset_index()
    caption = (
        "Realism: how well boosted trees tell the rows that were moved into a group from its real "
        "rows; 0.5 is ideal. Separation: how well they tell its real rows from those of the group "
        "least like it; near 1, the groups hardly overlap. Either is undefined for very few rows."
    )
    return Captioned(frame.set_axis(["Into", "Realism AUC", "Separation AUC"], axis=1), caption)


@styled
def figure(found: FlipTest) -> bytes:
    pairs = found.by_group.nlargest(DRAWN, "rate").sort_index()
    places = np.arange(len(pairs))
    drawing = Figure(figsize=(9, 1.6 + 0.42 * len(pairs)))
    axes = drawing.subplots()
    axes.barh(places, pairs["to_positive"], 0.6, color=BLUE, label="To a positive decision")
    axes.barh(
        places,
        pairs["to_negative"],
        0.6,
        pairs["to_positive"],
        color=RED,
        label="To a negative one",
    )
    axes.hlines(places, pairs["low"], pairs["high"], color="black", label="95 % interval")
    marks: dict[str, Any] = {"color": "black", "clip_on": False, "linestyle": "none"}
    axes.plot(pairs["column_only"], places, marker="o", mfc="white", label="Column only", **marks)
    axes.plot(pairs["floor"], places, marker="|", markersize=22, label="Floor", **marks)
    axes.set_yticks(places, [f"{str(a)[:25]} → {str(b)[:25]}" for a, b in pairs.index])
    axes.set(xlabel="Decisions that flip", xlim=(0, None), ylim=(len(pairs) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    drawing.legend(loc="outside lower center", ncols=5)
    return as_png(drawing)


def as_html(found: FlipTest, title: str, subject: str) -> str:
    flipped = found.rows[found.rows["flipped"]].drop(columns="flipped")
    caption = "`row` counts the data rows of the original table from 0."
    if len(flipped) > LISTED:
        caption += f" These are the first {LISTED:,}; --json gives all."
    return render(
        "flips.html",
        title=title,
        subject=subject,
        found=findings(found),
        png=figure(found),
        count=len(flipped),
        people=Captioned(flipped.head(LISTED), caption.replace("`", "")),
    )


def as_json(found: FlipTest) -> str:
    def records(frame: pd.DataFrame) -> list:
        return json.loads(frame.to_json(orient="records"))

    said = ("rate", "interval", "column_only", "floor", "warnings", "notes")
    tables = {
        "by_group": records(found.by_group.reset_index()),
        "columns": found.columns.to_dict(),
        "flipped": records(found.rows[found.rows["flipped"]].drop(columns="flipped")),
    }
    return json.dumps({name: getattr(found, name) for name in said} | tables, indent=2)
