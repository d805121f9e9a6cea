"""The frontier's tables and figure."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairteach.baselines.registry import METHODS, judged
from fairteach.fit.settings import BLIND, student_title
from fairteach.metrics.intervals import FEWEST, Interval
from fairteach.pipeline.evaluation.frontier import HOLE, mean_points
from fairteach.pipeline.paper.about import MISSED, NEARLY_CONSTANT, About
from fairteach.pipeline.paper.figures import marks
from fairteach.pipeline.paper.tables import BEST_PEER
from fairteach.report.render import Captioned
from fairteach.report.text import number, with_change

ANSWERS, LINES = {0: "no", 1: "yes"}, {0: "-", 1: ":"}


def _percent(error: float) -> str:
    return "out of reach" if np.isnan(error) else f"{100 * error:.2f}"


def _verdict(row: dict[Any, Any]) -> str:
    return with_change(row["verdict"], Interval.of(row), percent=True)


def _by_level(lines: dict[tuple[str, float], dict[str, str]]) -> pd.DataFrame:
    rows = [
        {"Student": student_title(student), "Gap": number(level, 3), **cells}
        for (student, level), cells in lines.items()
    ]
    return pd.DataFrame(rows).fillna("")


def _how_compared(compared: pd.DataFrame, about: About) -> str:
    said = f"on the same rows; {about.with_intervals}."
    if about.seeds >= FEWEST:
        said += " A tie is an interval that holds zero."
    if (compared["verdict"] == HOLE).any():
        said += f" With {HOLE}, a win would rest on a blend of two distant points of the peer."
    if compared["student"].str.endswith(BLIND).any():
        said += " Where the group is hidden, a peer that needs it to predict is not counted."
    return said


def verdict_table(compared: pd.DataFrame, about: About) -> Captioned:
    """The first method in full. Each of the others has one column."""
    lines: dict[tuple[str, float], dict[str, str]] = defaultdict(dict)
    for row in compared.to_dict("records"):
        line, title = lines[row["student"], row["gap"]], about.title_of(row["method"])
        if row["method"] == compared["method"].iloc[0]:
            line[f"{title}: {about.error_name} %"] = _percent(row["error"])
            line["Best peer"] = about.title_of(row["peer"]) if pd.notna(row["peer"]) else ""
            line[f"Its {about.error_name} %"] = _percent(row["peer_error"])
            line["Verdict"] = _verdict(row)
        else:
            line[f"{title}: verdict"] = _verdict(row)
    caption = (
        f"{about.label}. Test {about.error_name} at equal mean gap, from the noise floor up. Each "
        "method is read off the lower hull of its own test points, which flatters all a little. "
        f"{BEST_PEER} In brackets: the method's {about.error_name} minus the best peer's, "
        f"{_how_compared(compared, about)}{about.constant_note}"
    )
    return Captioned(_by_level(lines), caption)


def peers_table(each: pd.DataFrame, about: About) -> Captioned:
    lines: dict[tuple[str, float], dict[str, str]] = defaultdict(dict)
    for row in each.to_dict("records"):
        lines[row["student"], row["gap"]][about.title_of(row["peer"])] = _verdict(row)
    if not lines:
        return Captioned(pd.DataFrame(columns=["Student", "Gap"]), "No peer was run.")
    caption = (
        f"{about.label}. {about.title_of(each['method'].iloc[0])} against each peer, at equal mean "
        f"gap. In brackets: its test {about.error_name} minus the peer's, "
        f"{_how_compared(each, about)}"
    )
    return Captioned(_by_level(lines), caption)


def points_table(runs: pd.DataFrame, about: About) -> Captioned:
    def marked_gap(row: dict[Any, Any]) -> str:
        said = [number(row["gap"], 3)]
        if row["nearly_constant"] == 1:
            said.append(NEARLY_CONSTANT)
        ours = row["method"] in METHODS and METHODS[row["method"]].teacher
        if ours and row["gap"] > row["tolerance"]:
            said.append(MISSED)
        return ", ".join(said)

    points = mean_points(runs)
    lines = [
        {
            "Student": student_title(student),
            "Method": about.title_of(row["method"]),
            "Tolerance": f"{row['tolerance']:g}".replace("nan", ""),
            about.error_column: number(100 * row["error"], 2),
            "Gap": marked_gap(row),
            "At random": ANSWERS.get(row["random"], "not known"),
            "Needs the group": ANSWERS.get(row["needs_group"], "not known"),
        }
        for student in points["student"].unique()
        for row in points[points["student"] == student].to_dict("records")
    ]
    caption = (
        f"{about.label}. Test rows; {about.averaged}. A tolerance is in its method's own units. "
        "That of a teacher or a cautious peer is a gap. A teacher is marked where the test gap is "
        "above it. A point is marked as nearly constant if it is for any split. The last two "
        f"columns are about making a prediction. {about.explain([])}"
    )
    frame = pd.DataFrame([*lines, *about.constant_lines()]).fillna("")
    return Captioned(frame, caption.strip())


def figure(runs: pd.DataFrame, floor: float, about: About) -> Figure:
    students, styles = mean_points(runs).groupby("student", sort=False), marks(runs["method"])
    drawing = Figure(figsize=(1 + 3 * students.ngroups, 4.6))
    handles: dict[str, Line2D] = {}
    panels = drawing.subplots(1, students.ngroups, squeeze=False)[0]
    for axes, (student, of_student) in zip(panels, students, strict=True):
        shade = axes.axvspan(0, floor, color="0.9", zorder=0)
        for method, points in of_student.groupby("method", sort=False):
            means = points.sort_values("tolerance")
            colour, marker = styles[str(method)]
            ours = bool(judged([str(method)]))
            (line,) = axes.plot(
                means["gap"],
                100 * means["error"],
                linestyle=LINES.get(points["random"].max(), "--"),
                marker=marker,
                color=colour,
                markerfacecolor=colour if points["needs_group"].any() else "white",
                zorder=3 if ours else 2,
                linewidth=1.8 if ours else 1,
                markersize=7 if ours else 3.5,
            )
            handles.setdefault(about.title_of(str(method)), line)
        axes.set(xlabel="Gap between groups", title=student_title(str(student)))
        axes.set_xlim(left=0)
        axes.locator_params(axis="x", nbins=5)
    panels[0].set_ylabel(f"Test {about.error_name} (%)")
    unknown = "; dashed: not known" if runs["random"].isna().any() else ""
    drawing.legend(
        [*handles.values(), shade],
        [*handles, "Below the noise floor"],
        loc="outside lower center",
        ncols=min(students.ngroups, 3),
        title=f"Dotted: predicts at random{unknown}. Filled: needs the group to predict.",
    )
    drawing.suptitle(f"{about.label}: {about.averaged}")
    return drawing
