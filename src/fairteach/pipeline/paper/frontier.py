"""The frontier's tables and figure."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairteach.baselines.registry import METHODS, judged
from fairteach.fit.settings import BLIND, student_title
from fairteach.metrics.intervals import Interval
from fairteach.pipeline.evaluation.frontier import HOLE, mean_points
from fairteach.pipeline.paper.about import MISSED, NEARLY_CONSTANT, About, join_sentences
from fairteach.pipeline.paper.figures import method_styles
from fairteach.pipeline.paper.tables import BEST_PEER_NOTE
from fairteach.report.blocks import TextTable
from fairteach.report.text import number, with_change

# By the value of a flag, which may also be unknown:
ANSWERS = {0: "no", 1: "yes"}
LINE_STYLES = {0: "-", 1: ":"}

CellsByLevel = dict[tuple[str, float], dict[str, str]]
"""The cells of a table's line, by its student and gap."""


def verdict_table(compared: pd.DataFrame, about: About) -> TextTable:
    """Tabulate the verdicts against the best peer: the first method in full, the others briefly."""
    cells: CellsByLevel = defaultdict(dict)
    for row in compared.to_dict("records"):
        line = cells[row["student"], row["gap"]]
        title = about.title_of(row["method"])
        if row["method"] == compared["method"].iloc[0]:
            line[f"{title}: {about.error_name} %"] = _error(row["error"])
            line["Best peer"] = about.title_of(row["peer"]) if pd.notna(row["peer"]) else ""
            line[f"Its {about.error_name} %"] = _error(row["peer_error"])
            line["Verdict"] = _verdict(row)
        else:
            line[f"{title}: verdict"] = _verdict(row)
    caption = join_sentences(
        f"{about.label}. Test {about.error_name} at equal mean gap, from the noise floor up. Each "
        "method is read off the lower hull of its own test points, which flatters all a little.",
        BEST_PEER_NOTE,
        f"In brackets: the method's {about.error_name} minus the best peer's, "
        f"{_how_compared(compared, about)}",
        about.constant_note,
    )
    return TextTable(_by_level(cells), caption)


def peers_table(compared: pd.DataFrame, about: About) -> TextTable:
    """Tabulate one method's verdicts, with a column for each peer."""
    if compared.empty:
        return TextTable(pd.DataFrame(columns=["Student", "Gap"]), "No peer was run.")
    cells: CellsByLevel = defaultdict(dict)
    for row in compared.to_dict("records"):
        line = cells[row["student"], row["gap"]]
        line[about.title_of(row["peer"])] = _verdict(row)
    title = about.title_of(compared["method"].iloc[0])
    caption = (
        f"{about.label}. {title} against each peer, at equal mean gap. In brackets: its test "
        f"{about.error_name} minus the peer's, {_how_compared(compared, about)}"
    )
    return TextTable(_by_level(cells), caption)


def _error(error: float) -> str:
    return "out of reach" if np.isnan(error) else f"{100 * error:.2f}"


def _verdict(row: Mapping[Any, Any]) -> str:
    return with_change(row["verdict"], Interval.of(row), percent=True)


def _by_level(cells: CellsByLevel) -> pd.DataFrame:
    lines = [
        {"Student": student_title(student), "Gap": number(level, 3), **line}
        for (student, level), line in cells.items()
    ]
    return pd.DataFrame(lines).fillna("")


def _how_compared(compared: pd.DataFrame, about: About) -> str:
    words = f"on the same rows; {about.with_intervals}."
    if about.has_intervals:
        words += " A tie is an interval that holds zero."
    if (compared["verdict"] == HOLE).any():
        words += f" With {HOLE}, a win would rest on a blend of two distant points of the peer."
    if compared["student"].str.endswith(BLIND).any():
        words += " Where the group is hidden, a peer that needs it to predict is not counted."
    return words


def points_table(runs: pd.DataFrame, about: About) -> TextTable:
    """Tabulate every point of the figure."""
    lines = []
    for student, points in mean_points(runs).groupby("student", sort=False):
        for point in points.to_dict("records"):
            tolerance = point["tolerance"]
            lines.append(
                {
                    "Student": student_title(str(student)),
                    "Method": about.title_of(point["method"]),
                    "Tolerance": "" if np.isnan(tolerance) else f"{tolerance:g}",
                    about.error_column: number(100 * point["error"], 2),
                    "Gap": _marked_gap(point),
                    "At random": ANSWERS.get(point["random"], "not known"),
                    "Needs the group": ANSWERS.get(point["needs_group"], "not known"),
                }
            )
    caption = join_sentences(
        f"{about.label}. Test rows; {about.averaged}. A tolerance is in its method's own units. "
        "That of a teacher or a cautious peer is a gap. A teacher is marked where the test gap is "
        "above it. A point is marked as nearly constant if it is for any split. The last two "
        "columns are about making a prediction.",
        about.explain(marks=[]),
    )
    frame = pd.DataFrame([*lines, *about.constant_lines()]).fillna("")
    return TextTable(frame, caption)


def _marked_gap(point: Mapping[Any, Any]) -> str:
    parts = [number(point["gap"], 3)]
    if point["nearly_constant"] == 1:
        parts.append(NEARLY_CONSTANT)
    is_teacher = point["method"] in METHODS and METHODS[point["method"]].teacher
    if is_teacher and point["gap"] > point["tolerance"]:
        parts.append(MISSED)
    return ", ".join(parts)


def draw_curves(runs: pd.DataFrame, floor: float, about: About) -> Figure:
    """Draw error against gap, with a panel for each student and a curve for each method."""
    by_student = mean_points(runs).groupby("student", sort=False)
    styles = method_styles(runs["method"])
    figure = Figure(figsize=(1 + 3 * by_student.ngroups, 4.6))
    panels = figure.subplots(1, by_student.ngroups, squeeze=False)[0]
    legend: dict[str, Line2D] = {}
    for axes, (student, student_points) in zip(panels, by_student, strict=True):
        shade = axes.axvspan(0, floor, color="0.9", zorder=0)
        for method, points in student_points.groupby("method", sort=False):
            colour, marker = styles[str(method)]
            line = _draw_curve(axes, points, colour, marker, bold=bool(judged([str(method)])))
            legend.setdefault(about.title_of(str(method)), line)
        axes.set(xlabel="Gap between groups", title=student_title(str(student)))
        axes.set_xlim(left=0)
        axes.locator_params(axis="x", nbins=5)
    panels[0].set_ylabel(f"Test {about.error_name} (%)")
    unknown = "; dashed: not known" if runs["random"].isna().any() else ""
    figure.legend(
        [*legend.values(), shade],
        [*legend, "Below the noise floor"],
        loc="outside lower center",
        ncols=min(by_student.ngroups, 3),
        title=f"Dotted: predicts at random{unknown}. Filled: needs the group to predict.",
    )
    figure.suptitle(f"{about.label}: {about.averaged}")
    return figure


def _draw_curve(axes: Axes, points: pd.DataFrame, colour: str, marker: str, bold: bool) -> Line2D:
    points = points.sort_values("tolerance")
    (line,) = axes.plot(
        points["gap"],
        100 * points["error"],
        linestyle=LINE_STYLES.get(points["random"].max(), "--"),
        marker=marker,
        color=colour,
        markerfacecolor=colour if points["needs_group"].any() else "white",
        zorder=3 if bold else 2,
        linewidth=1.8 if bold else 1,
        markersize=7 if bold else 3.5,
    )
    return line
