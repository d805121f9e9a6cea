"""The figures. Each is a pure function of stored tables."""

from collections.abc import Iterable
from io import BytesIO
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fairteach.baselines.registry import METHODS
from fairteach.report.about import NEARLY_CONSTANT, About
from fairteach.report.fonts import FAMILIES, make_legible

STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
    "font.family": FAMILIES,
    "font.size": 10,
    "text.parse_math": False,  # a group may be called $x$
    "figure.constrained_layout.use": True,
}
styled = matplotlib.rc_context(STYLE)  # type: ignore[arg-type]
"""Decorates a function that draws and saves figures."""
BLUE, RED = "#0072B2", "#D55E00"
PHASES = {"a": "a: generator", "b": "b: adversary", "c": "c: fine-tuning"}


def save(figure: Figure, paths: list[Path]) -> None:
    make_legible(figure)
    for path in paths:
        undated = {"CreationDate": None} if path.suffix == ".pdf" else None
        figure.savefig(path, dpi=140, metadata=undated)


def as_png(figure: Figure) -> bytes:
    make_legible(figure)
    figure.savefig(png := BytesIO(), format="png", dpi=140)
    return png.getvalue()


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
