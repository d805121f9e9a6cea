"""The figures in the report of `fairteach teach`, as PNG."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from fairteach.metrics.intervals import Tree
from fairteach.report.figures import BLUE, RED, as_png, styled
from fairteach.report.teach_tables import error_title
from fairteach.report.text import RATES


@styled
def rates(report: Tree) -> bytes:
    groups = {name: group for name, group in report["by_group"].items() if group["constrained"]}
    figure = Figure(figsize=(9, 1.5 + 0.45 * len(groups)))
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (rate, title) in zip(panels, RATES.items(), strict=True):
        for side, colour, shift in [("before", "0.45", -0.15), ("after", RED, 0.15)]:
            found = [group[rate][side] for group in groups.values()]
            places = np.arange(len(groups)) + shift
            ends = np.array([share["interval"] or [np.nan] * 2 for share in found])
            axes.hlines(places, *ends.T, color=colour, linewidth=1)
            values = np.array([share["value"] for share in found], float)
            axes.plot(values, places, "o", color=colour, label=side.capitalize(), clip_on=False)
        axes.set_title(title)
        left, right = axes.get_xlim()
        axes.set_xlim(max(left, 0), min(right, 1))
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
    panels[0].set_yticks(range(len(groups)), [name[:30] for name in groups])
    panels[0].set_ylim(len(groups) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return as_png(figure)


@styled
def curve(report: Tree) -> bytes:
    """Error against gap at each tolerance, with the chosen model and the one before."""
    figure = Figure(figsize=(9, 3.8))
    axes = figure.subplots()
    points = pd.DataFrame(report["curve"], dtype=float).dropna()
    axes.axvspan(0, report["max_gap"], color="0.9", label="Within the tolerance", zorder=0)
    label = "Taught at other tolerances"
    axes.plot(points["gap"], 100 * points["error"], ".-", color=BLUE, linewidth=1, label=label)
    own = "Your model" if report["baseline"] or report["score"] else "Before teaching"
    chosen = f"Chosen: tolerance {report['max_gap']:g}"
    for side, label, style, colour in [("before", own, "s", "0.3"), ("after", chosen, "o", RED)]:
        gap, error = report[side]["gap"], report[side][report["measure"]]
        if gap["interval"] and error["interval"]:
            height, ends = 100 * error["value"], 100 * np.array(error["interval"])
            axes.hlines(height, *gap["interval"], color=colour, alpha=0.35, linewidth=1)
            axes.vlines(gap["value"], *ends, color=colour, alpha=0.35, linewidth=1)
            axes.plot(gap["value"], height, style, color=colour, markersize=8, label=label)
    axes.set(xlabel="Gap on held-out rows", ylabel=error_title(report), xlim=(0, None))
    figure.legend(loc="outside right center")
    return as_png(figure)


@styled
def calibration(report: Tree) -> bytes:
    figure = Figure(figsize=(6.5, 3.6))
    axes = figure.subplots()
    groups = {
        name: group["bins"]
        for name, group in report["calibration"].items()
        if report["by_group"][name]["constrained"]
    }
    colours = colormaps["tab10" if len(groups) <= 10 else "tab20"]
    lines = [
        axes.plot(bins["stated"], bins["observed"], ".-", color=colours(place), linewidth=1)[0]
        for place, bins in enumerate(groups.values())
    ]
    axes.axline((0, 0), slope=1, color="0.5", linestyle="--", linewidth=1)
    axes.set(xlabel="Probability", ylabel="Share with label 1", xlim=(0, None), ylim=(0, None))
    figure.legend(lines, [name[:30] for name in groups], loc="outside right center")
    return as_png(figure)
