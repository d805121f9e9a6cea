"""Figures 2, 3, 4 and 6 of the paper. Its Figure 5 is `figures.reward`.

The figures. Each is a pure function of stored tables.
"""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fairteach.baselines.registry import METHODS
from fairteach.pipeline.evaluation.claims import real_shares
from fairteach.pipeline.paper.about import NEARLY_CONSTANT, About
from fairteach.report.figures import BLUE, RED

PHASES = {"a": "a: generator", "b": "b: adversary", "c": "c: fine-tuning"}


def marks(methods: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Each method's colour and marker. Those that have none take turns with some more."""
    more = zip(cycle(["#332288", "#882255", "#999933", "#117733", "#8C510A"]), cycle("*phH"))
    own = {name: method.mark for name, method in METHODS.items() if method.mark}
    return own | dict(zip(sorted(set(methods) - set(own)), more, strict=False))


def tradeoff(summary: pd.DataFrame, about: About) -> Figure:
    """Error against gap, with the paper's points hollow."""
    figure = Figure(figsize=(8, 4.4))
    axes = figure.subplots()
    floor = summary["noise_floor"].median()
    shown: list[Artist] = []  # given by hand, or a title that starts with _ is left out
    shown.append(
        axes.axvspan(0, floor, color="0.9", label="Below the median noise floor", zorder=0)
    )
    for row in summary.to_dict("records"):
        colour, marker = marks(summary["method"])[row["method"]]
        point = row["gap"], 100 * row["error"]
        bar: dict[str, Any] = {"color": colour, "alpha": 0.3, "linewidth": 1}
        axes.plot([row["gap_low"], row["gap_high"]], [point[1]] * 2, **bar)
        axes.plot([point[0]] * 2, [100 * row["error_low"], 100 * row["error_high"]], **bar)
        title, paper = about.title_of(row["method"]), (row["paper_gap"], 100 * row["paper_error"])
        if row["method"] in about.nearly_constant:
            title += f" ({NEARLY_CONSTANT})"
        shown += axes.plot(*point, marker, color=colour, markersize=8, label=title, zorder=3)
        axes.plot(*paper, marker, color=colour, fillstyle="none")
    if summary["paper_gap"].notna().any():
        shown += axes.plot(
            [], [], "o", color="black", fillstyle="none", label="Hollow: in the paper"
        )
    axes.set(xlabel="Gap between groups", ylabel=f"Test {about.error_name} (%)")
    figure.suptitle(f"{about.label}\n{about.with_intervals.capitalize()}")
    axes.set_xlim(left=0)
    figure.legend(handles=shown, loc="outside right center")
    return figure


def over_seeds(values: pd.DataFrame) -> str:
    """What `band` shows of them."""
    seeds = values["seed"].nunique()
    return f"mean and range of {seeds} seeds" if seeds > 1 else "one seed"


def band(axes: Axes, by_seed: pd.DataFrame, colour: str, style: str = "-") -> Line2D:
    """The mean of the columns, within their range."""
    low, high = by_seed.min(axis=1), by_seed.max(axis=1)
    axes.fill_between(by_seed.index, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return axes.plot(by_seed.mean(axis=1), style, color=colour, linewidth=1.3)[0]


def reward(episodes: pd.DataFrame, title: str) -> Figure:
    """The teacher's reward by episode, and the gap and error behind it."""
    figure = Figure(figsize=(9, 3.4))
    names = {"reward": "Reward", "gap": "Gap", "error": "Error"}
    for axes, (measure, name) in zip(figure.subplots(1, 3), names.items(), strict=True):
        band(axes, episodes.pivot(index="episode", columns="seed", values=measure), BLUE)
        axes.set(xlabel="Episode", title=name)
    figure.axes[1].set_ylim(bottom=0)
    figure.axes[2].yaxis.set_major_formatter(PercentFormatter(1))
    figure.suptitle(f"The teacher's reward on validation rows: {over_seeds(episodes)}\n{title}")
    return figure


def choices(counts: pd.DataFrame, title: str) -> Figure:
    """How often the teacher shows a counterfactual, by episode, group and label."""
    cell = ["group", "label", "episode", "seed"]
    real = counts[counts["group"] == counts["version"]].groupby(cell)["count"].sum()
    share = (1 - real / counts.groupby(cell)["count"].sum()).unstack("seed")
    groups = counts["group"].unique()
    figure, panels = grid(len(groups), columns=min(len(groups), 3), height=3.4)
    for axes, group in zip(panels, groups, strict=True):
        lines = [
            band(axes, share.xs((group, label)), colour, style)
            for label, colour, style in [(0, BLUE, "--"), (1, RED, "-")]
        ]
        axes.set(xlabel="Episode", title=f"Rows of group {group}", ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_ylabel("Shown as a counterfactual")
    figure.legend(lines, ["Label 0", "Label 1"], loc="outside right center")
    figure.suptitle(f"The teacher's choices: {over_seeds(counts)}\n{title}")
    return figure


def losses(terms: pd.DataFrame, title: str) -> Figure:
    """Each of the generator's loss terms through the three phases."""
    lengths = terms.groupby("phase")["epoch"].max()
    terms = terms.assign(epoch=terms["epoch"] + terms["phase"].map(lengths.cumsum() - lengths))
    by_term, lines = terms.groupby("term", sort=False), {}
    colours = dict(zip(PHASES, [BLUE, "#009E73", RED], strict=True))
    figure, panels = grid(by_term.ngroups, columns=4, height=2)
    for axes, (term, values) in zip(panels, by_term, strict=True):
        for phase, part in values.groupby("phase"):
            by_seed = part.pivot(index="epoch", columns="seed", values="value")
            lines[PHASES[str(phase)]] = band(axes, by_seed, colours[str(phase)])
        axes.set(title=str(term).replace("_", " "), xlim=(0, lengths.sum()))
    names = sorted(lines)
    figure.legend([lines[name] for name in names], names, loc="outside lower center", ncols=3)
    figure.suptitle(f"The generator's loss terms by epoch: {over_seeds(terms)}\n{title}")
    return figure


def grid(panels: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    rows = int(np.ceil(panels / columns))
    figure = Figure(figsize=(9, height * rows))
    return figure, [figure.add_subplot(rows, columns, panel + 1) for panel in range(panels)]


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
