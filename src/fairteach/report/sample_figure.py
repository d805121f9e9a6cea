"""The figure of the generator audit: each group's share, and how far it is from the real."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fairteach.data.tabular.groups import name_of
from fairteach.metrics.sample_verdict import SampleAudit
from fairteach.report.figures import BLUE, RED, as_png, styled

PANELS = {
    "generated_share": ("Share", "real_share"),
    "js": ("Jensen-Shannon, at least", "js_floor"),
    "kernel": ("Kernel distance", "kernel_floor"),
    "frechet": ("Fréchet distance", "frechet_floor"),
}
"""Each one's title, and the column that a perfect generator would match."""


@styled
def by_group(found: SampleAudit) -> bytes:
    groups, places = found.by_group, np.arange(len(found.by_group))
    worst = np.array([group == found.worst_group for group in groups.index])
    figure = Figure(figsize=(9, 1.4 + 0.35 * len(groups)))
    panels = figure.subplots(1, len(PANELS), sharey=True)
    for axes, (name, (title, ideal)) in zip(panels, PANELS.items(), strict=True):
        axes.plot(groups[ideal], places, "|", color="0.2", ms=16, label="A perfect generator")
        for rows, colour, label in [(~worst, BLUE, "Generated"), (worst, RED, "Worst served")]:
            if rows.any():
                value, low, high = (groups[name + end][rows] for end in ("", "_low", "_high"))
                axes.hlines(places[rows], low, high, color=colour)
                axes.plot(value, places[rows], "o", color=colour, label=label)
        axes.update_datalim([(0, 0)])
        axes.margins(x=0.08)
        axes.set_title(title, fontsize=10)
        axes.xaxis.set_major_locator(MaxNLocator(3))
    panels[0].xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    panels[0].set_yticks(places, [name_of(group)[:30] for group in groups.index])
    panels[0].set_ylim(len(groups) - 0.5, -0.5)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return as_png(figure)
