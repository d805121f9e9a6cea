"""Figures 2, 3, 4 and 6 of the paper. Its Figure 5 is `figures.reward`."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fairteach.baselines.registry import METHODS
from fairteach.evaluation.claims import real_shares
from fairteach.report.figures import BLUE, RED, band, over_seeds

WINDOW = 7


def _ratio(level: float) -> str:
    return f"{100 * level:g} : {100 - 100 * level:g}"


def bias(shares: pd.DataFrame, title: str) -> Figure:
    """Figure 2: what each biased student is pre-trained on."""
    by_level = shares.groupby("level")
    figure = Figure(figsize=(9, 3.3))
    panels = figure.subplots(1, by_level.ngroups, sharey=True, squeeze=False)[0]
    for axes, (level, cells) in zip(panels, by_level, strict=True):
        table = cells.pivot(index="group", columns="label", values="share")
        places = np.arange(len(table))
        for label, colour in enumerate([BLUE, RED]):
            bars = axes.bar(places + 0.4 * label - 0.2, table[label], 0.4, color=colour)
            axes.bar_label(bars, [f"{100 * share:.3g}" for share in table[label]], fontsize=8)
        axes.set(title=_ratio(level), xticks=places, xticklabels=table.index)
        axes.grid(axis="x", visible=False)
    panels[0].set_ylabel("Share of the training weight")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(panels[0].containers, ["Label 0", "Label 1"], loc="outside lower center", ncols=2)
    figure.suptitle(f"Levels of bias in pre-training\n{title}")
    return figure


def debias(progress: pd.DataFrame, title: str) -> Figure:
    """Figure 3: the gap of each biased student as teaching goes on, and its error."""
    levels = sorted(progress["level"].unique())
    colours = colormaps["viridis"](np.linspace(0.85, 0, len(levels)))
    figure = Figure(figsize=(9, 5.2))
    by_method = progress.groupby("method")
    cells = figure.add_gridspec(2, by_method.ngroups, height_ratios=[2, 1])
    panels = cells.subplots(sharex=True, sharey="row", squeeze=False)
    for (gap, error), (method, curves) in zip(panels.T, by_method, strict=True):
        for level, colour in zip(levels, colours, strict=True):
            curve = curves[curves["level"] == level]
            gap.plot(curve["epochs"], curve["gap"], ".-", color=colour, label=_ratio(level))
            error.plot(curve["epochs"], curve["error"], ".-", color=colour)
        gap.set_title(f"Taught by {METHODS[str(method)].title}")
        error.set_xlabel("Epochs of teaching")
    panels[0, 0].set(ylabel="Gap", ylim=(0, None))
    panels[1, 0].set_ylabel("Error")
    panels[1, 0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    panels[0, -1].legend(title="Bias in pre-training")
    figure.suptitle(f"Teaching biased students: test images, one seed\n{title}")
    return figure


def examples(strips: dict[str, np.ndarray], title: str) -> Figure:
    """Figure 4: one line of images for each name."""
    figure = Figure(figsize=(9, 0.6 + 1.08 * len(strips)))
    panels = figure.subplots(len(strips), squeeze=False)[:, 0]
    for axes, (name, images) in zip(panels, strips.items(), strict=True):
        axes.imshow(np.hstack(list(images)), interpolation="lanczos")
        axes.set(xticks=[], yticks=[], frame_on=False)
        axes.set_ylabel(name, fontsize=8)
    figure.suptitle(f"{title}: the first test images with the label (left) and without it")
    return figure


def real_share(choices: pd.DataFrame, title: str) -> Figure:
    """Figure 6: the share of real images that the teacher shows, by episode."""
    figure = Figure(figsize=(7, 3.6))
    axes = figure.subplots()
    band(axes, real_shares(choices).rolling(WINDOW, min_periods=1).mean(), BLUE)
    axes.set(xlabel="Episode", ylabel="Real images shown", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.suptitle(f"Moving average of {WINDOW} episodes: {over_seeds(choices)}\n{title}")
    return figure
