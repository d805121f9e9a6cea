"""The SVG figures in the report of `fairteach teach`."""

from itertools import cycle

import numpy as np

from fairteach.fit.assessment import Assessment
from fairteach.fit.performance import Performance
from fairteach.metrics.criteria import MEANS, RATES
from fairteach.metrics.intervals import Interval
from fairteach.report.charts import (
    BLUE,
    GREY,
    GROUP_COLOURS,
    HALF_WIDTH,
    RED,
    Band,
    Chart,
    Line,
    NameAxis,
    NumberAxis,
    Panel,
    Points,
)
from fairteach.report.teach_sentences import predicted, rows_behind
from fairteach.report.teach_tables import error_title


def rate(assessment: Assessment, name: str) -> str:
    """Draw a figure of each constrained group, before and after: a share, or a mean."""
    terms = assessment.comparison.terms
    groups = terms.constrained
    places = np.arange(len(groups))

    def favoured(model: Performance) -> Interval:
        value, low, high = np.array([model.rates[group][name] for group in groups]).T
        return (
            Interval(value, low, high)
            if terms.favourable
            else Interval(1 - value, 1 - high, 1 - low)
        )

    before = "Your model" if assessment.setup.before_is_yours else "Before"
    marks = [
        Points(favoured(assessment.before), places - 0.15, "ring", label=before, colour=GREY),
        Points(favoured(assessment.after), places + 0.15, label="After teaching", colour=BLUE),
    ]
    if name in MEANS:
        panel = Panel(marks, NumberAxis(assessment.setup.label), RATES[name].words.capitalize())
    else:
        rows = rows_behind(name, terms).replace("`", "").removeprefix("rows")
        axis_title = f"Predicted {predicted(name, terms)[1:-1]}"
        x = NumberAxis(axis_title, percent=True, bounds=(0, 1))
        panel = Panel(marks, x, f"Rows{rows}" if rows else "All rows")
    return Chart([panel], NameAxis(groups, name_width=130), HALF_WIDTH).to_svg()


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
    label_after = f"Chosen: tolerance {tolerance:g}" if terms.goal.limits_gap else "Chosen: none"
    band = Band(0, tolerance, label="Within the tolerance", colour=GREY)
    marks = [
        *([band] if terms.goal.limits_gap else []),
        Line(points["gap"], 100 * points["error"], label="Taught at other tolerances"),
        Points(before.gap, error_before, "square", label=label_before, colour=GREY),
        Points(after.gap, error_after, label=label_after, colour=RED),
    ]
    panel = Panel(marks, NumberAxis("Gap on held-out rows", bounds=(0, np.inf)))
    return Chart([panel], NumberAxis(error_title(terms.measure), bounds=(0, 100))).to_svg()


def calibration(assessment: Assessment) -> str:
    """Draw each constrained group's share of label 1 against its probability."""
    terms = assessment.comparison.terms
    groups = [name for name in assessment.calibration if name in terms.constrained]
    lines = []
    largest = 0.0
    for name, colour in zip(groups, cycle(GROUP_COLOURS)):
        bins = assessment.calibration[name].bins
        lines.append(Line(bins.stated, bins.observed, label=name, colour=colour))
        largest = np.nanmax([largest, *bins.stated])
    diagonal = Line([0, largest], [0, largest], dashed=True, colour=GREY)
    panel = Panel([diagonal, *lines], NumberAxis("Probability", bounds=(0, 1)))
    return Chart([panel], NumberAxis(f"Share with {terms.label_words[1]}", bounds=(0, 1))).to_svg()
