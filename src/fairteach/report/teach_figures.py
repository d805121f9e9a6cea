"""The figures in the report of `fairteach teach`, as SVG."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from fairteach.fit.assessment import Assessment
from fairteach.fit.evidence import Performance
from fairteach.metrics.intervals import Interval
from fairteach.report.charts import (
    GREY,
    GROUP_COLOURS,
    RED,
    Band,
    Chart,
    Line,
    NameAxis,
    NumberAxis,
    Panel,
    Points,
)
from fairteach.report.teach_tables import RATE_TITLES, error_title


def rates(assessment: Assessment) -> str:
    """Draw each constrained group's rates, before and after."""
    groups = assessment.comparison.terms.constrained
    places = np.arange(len(groups))
    panels = []
    for rate, title in RATE_TITLES.items():
        before = _rates_of(assessment.before, rate, groups)
        after = _rates_of(assessment.after, rate, groups)
        marks = [
            Points(before, places - 0.15, label="Before", colour=GREY),
            Points(after, places + 0.15, label="After", colour=RED),
        ]
        panels.append(Panel(marks, NumberAxis(percent=True, bounds=(0, 1)), title))
    return Chart(panels, NameAxis(groups)).to_svg()


def _rates_of(model: Performance, rate: str, groups: Sequence[str]) -> Interval:
    by_group = np.array([model.rates[group][rate] for group in groups])
    return Interval(*by_group.T)


def curve(assessment: Assessment) -> str:
    """Draw the error against the gap at each tolerance, with the models before and after."""
    terms = assessment.comparison.terms
    tolerance = terms.goal.max_gap
    points = assessment.curve.dropna()
    before = assessment.before
    after = assessment.after
    error_before = before.errors[terms.measure].scaled(100)
    error_after = after.errors[terms.measure].scaled(100)
    label_before = "Your model" if assessment.setup.before_is_yours else "Before teaching"
    marks = [
        Band(0, tolerance, label="Within the tolerance", colour=GREY),
        Line(points["gap"], 100 * points["error"], label="Taught at other tolerances"),
        Points(before.gap, error_before, "square", label=label_before, colour=GREY),
        Points(after.gap, error_after, label=f"Chosen: tolerance {tolerance:g}", colour=RED),
    ]
    panel = Panel(marks, NumberAxis("Gap on held-out rows", bounds=(0, np.inf)))
    return Chart([panel], NumberAxis(error_title(terms.measure), bounds=(0, 100))).to_svg()


def calibration(assessment: Assessment) -> str:
    """Draw each constrained group's share of label 1 against its probability."""
    constrained = assessment.comparison.terms.constrained
    groups = [name for name in assessment.calibration if name in constrained]
    lines = []
    largest = 0.0
    for name, colour in zip(groups, cycle(GROUP_COLOURS)):
        bins = assessment.calibration[name].bins
        lines.append(Line(bins.stated, bins.observed, label=name, colour=colour))
        largest = np.nanmax([largest, *bins.stated])
    diagonal = Line([0, largest], [0, largest], dashed=True, colour=GREY)
    panel = Panel([diagonal, *lines], NumberAxis("Probability", bounds=(0, 1)))
    return Chart([panel], NumberAxis("Share with label 1", bounds=(0, 1))).to_svg()
