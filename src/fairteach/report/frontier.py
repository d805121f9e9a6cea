"""The frontier's tables and figure."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fairteach.baselines.registry import METHODS
from fairteach.evaluation.frontier import LEVELS, OURS, mean_points
from fairteach.metrics.uncertainty import FEWEST, Estimate
from fairteach.report.about import MISSED, NEARLY_CONSTANT, About
from fairteach.report.figures import marks
from fairteach.report.tables import Captioned
from fairteach.report.text import number, with_change
from fairteach.teaching.students.named import BLIND, student_title

ANSWERS, LINES = {0: "no", 1: "yes"}, {0: "-", 1: ":"}


def verdict_table(compared: pd.DataFrame, about: About) -> Captioned:
    def percent(error: float) -> str:
        return "out of reach" if np.isnan(error) else f"{100 * error:.2f}"

    lines = [
        {
            "Student": student_title(row["student"]),
            "Gap": number(row["gap"], 3),
            f"{about.title_of(OURS)}: {about.error_name} %": percent(row["error"]),
            "Best peer": about.title_of(row["peer"]) if pd.notna(row["peer"]) else "",
            f"Its {about.error_name} %": percent(row["peer_error"]),
            "Verdict": with_change(row["verdict"], Estimate.of(row), percent=True),
        }
        for row in compared.to_dict("records")
    ]
    caption = (
        f"{about.label}. Test {about.error_name} at equal mean gap, from the noise floor to "
        f"{LEVELS[-1]} times that, and at the least gap that both sides reach. Each method is "
        "read off the lower hull of its own test points, which flatters all a little. In "
        f"brackets: ours minus the best peer's on the same rows; {about.with_intervals}."
    )
    if about.seeds >= FEWEST:
        caption += " A tie is an interval that holds zero."
    if compared["student"].str.endswith(BLIND).any():
        caption += " Where the group is hidden, a peer that needs it to predict is not counted."
    caption += about.constant_note
    return Captioned(pd.DataFrame(lines), caption)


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
        "A teacher's is a gap, and is marked where the test gap is above it. A point is marked as "
        "nearly constant if it is for any split. The last two columns are about making a "
        f"prediction. {about.explain([])}"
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
            (line,) = axes.plot(
                means["gap"],
                100 * means["error"],
                linestyle=LINES.get(points["random"].max(), "--"),
                marker=marker,
                color=colour,
                markerfacecolor=colour if points["needs_group"].any() else "white",
                zorder=3 if method == OURS else 2,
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
