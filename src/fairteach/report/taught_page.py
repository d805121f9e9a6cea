"""The HTML report of `fairteach teach`."""

from importlib.metadata import version

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fairteach.evaluation.held_out import Tree
from fairteach.report import taught
from fairteach.report.figures import RED, as_png, styled
from fairteach.report.html import render
from fairteach.report.tables import Captioned

SHOWN_COLUMNS = 7


def html(report: Tree, mix: pd.DataFrame, examples: pd.DataFrame | None) -> str:
    """`mix` has a `weight` and a `swapped` share for each group and label.

    `examples` holds real rows, so there are none unless the user asks.
    """
    return render(
        "taught.html",
        title=f"A model taught on {report['file']['name']}",
        report=report,
        taught=taught,
        rates_figure=_rates_figure(report),
        mix=_mix_table(mix),
        examples=None if examples is None else _examples_table(examples),
        version=version("fairteach"),
    )


@styled
def _rates_figure(report: Tree) -> bytes:
    groups = {name: group for name, group in report["by_group"].items() if group["constrained"]}
    figure = Figure(figsize=(9, 1.5 + 0.45 * len(groups)))
    panels = figure.subplots(1, 3, sharey=True)
    for axes, (rate, title) in zip(panels, taught.RATES.items(), strict=True):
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


def _mix_table(mix: pd.DataFrame) -> Captioned:
    frame = pd.DataFrame(
        {
            "Weight of a row": mix["weight"].map("{:.2f}".format),
            "Of that, on counterfactuals": mix["swapped"].map("{:.0%}".format),
        }
    )
    caption = "The mix. taught.csv has these rows and weights, for any other learner."
    return Captioned(frame.rename_axis(["Group", "Label"]).reset_index(), caption)


def _examples_table(examples: pd.DataFrame) -> Captioned:
    """Of a wide table, the columns that change most often."""
    changes = examples.groupby(level=0).nunique().sum().sort_values(ascending=False, kind="stable")
    kept = examples.loc[:, examples.columns.isin(changes.index[:SHOWN_COLUMNS])]
    caption = (
        "Real rows of the file: the first training rows of each constrained group, as the model "
        "sees them, each with its counterfactuals."
    )
    if kept.shape != examples.shape:
        caption += f" Of {examples.shape[1]} columns, the {SHOWN_COLUMNS} that change most here."
    return Captioned(kept.reset_index(allow_duplicates=True), caption)
