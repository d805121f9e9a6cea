"""The figures in the report of `fairteach teach`, as PNG."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fairteach.fit.assessment import Assessment
from fairteach.fit.evidence import Performance
from fairteach.report.figures import BLUE, RED, as_png, styled
from fairteach.report.teach_tables import RATE_TITLES, error_title

NAME_LENGTH = 30


@styled
def rates(assessment: Assessment) -> bytes:
    """Draw each constrained group's rates, before and after."""
    groups = assessment.comparison.terms.constrained
    models = [("Before", assessment.before, "0.45", -0.15), ("After", assessment.after, RED, 0.15)]
    figure = Figure(figsize=(9, 1.5 + 0.45 * len(groups)))
    panels = figure.subplots(1, len(RATE_TITLES), sharey=True)
    for axes, (rate, title) in zip(panels, RATE_TITLES.items(), strict=True):
        for label, model, colour, shift in models:
            value, low, high = np.array([model.rates[group][rate] for group in groups]).T
            places = np.arange(len(groups)) + shift
            axes.hlines(places, low, high, color=colour, linewidth=1)
            axes.plot(value, places, "o", color=colour, label=label, clip_on=False)
        axes.set_title(title)
        left, right = axes.get_xlim()
        axes.set_xlim(max(left, 0), min(right, 1))
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    panels[0].set_yticks(range(len(groups)), [name[:NAME_LENGTH] for name in groups])
    panels[0].set_ylim(len(groups) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return as_png(figure)


@styled
def curve(assessment: Assessment) -> bytes:
    """Draw the error against the gap at each tolerance, with the models before and after."""
    terms = assessment.comparison.terms
    tolerance = terms.goal.max_gap
    points = assessment.curve.dropna()
    figure = Figure(figsize=(9, 3.8))
    axes = figure.subplots()
    axes.axvspan(0, tolerance, color="0.9", label="Within the tolerance", zorder=0)
    others = "Taught at other tolerances"
    axes.plot(points["gap"], 100 * points["error"], ".-", color=BLUE, linewidth=1, label=others)
    before = "Your model" if assessment.setup.before_is_yours else "Before teaching"
    _mark(axes, assessment.before, terms.measure, before, "s", "0.3")
    _mark(axes, assessment.after, terms.measure, f"Chosen: tolerance {tolerance:g}", "o", RED)
    axes.set(xlabel="Gap on held-out rows", ylabel=error_title(terms.measure), xlim=(0, None))
    figure.legend(loc="outside right center")
    return as_png(figure)


def _mark(
    axes: Axes, model: Performance, measure: str, label: str, marker: str, colour: str
) -> None:
    """Mark a model's gap and error, with a bar for the interval of each."""
    gap = model.gap
    error = model.errors[measure].scaled(100)
    if gap.bounded and error.bounded:
        axes.hlines(error.value, gap.low, gap.high, color=colour, alpha=0.35, linewidth=1)
        axes.vlines(gap.value, error.low, error.high, color=colour, alpha=0.35, linewidth=1)
        axes.plot(gap.value, error.value, marker, color=colour, markersize=8, label=label)


@styled
def calibration(assessment: Assessment) -> bytes:
    """Draw each constrained group's share of label 1 against its probability."""
    constrained = assessment.comparison.terms.constrained
    groups = [name for name in assessment.calibration if name in constrained]
    colours = colormaps["tab10" if len(groups) <= 10 else "tab20"]
    figure = Figure(figsize=(6.5, 3.6))
    axes = figure.subplots()
    lines = []
    for position, name in enumerate(groups):
        bins = assessment.calibration[name].bins
        lines += axes.plot(bins.stated, bins.observed, ".-", color=colours(position), linewidth=1)
    axes.axline((0, 0), slope=1, color="0.5", linestyle="--", linewidth=1)
    axes.set(xlabel="Probability", ylabel="Share with label 1", xlim=(0, None), ylim=(0, None))
    figure.legend(lines, [name[:NAME_LENGTH] for name in groups], loc="outside right center")
    return as_png(figure)
