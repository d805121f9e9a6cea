"""The paper's figures, and the style and fonts of every figure of the pipeline."""

import logging
import math
from collections.abc import Iterable
from functools import cache
from io import BytesIO
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager, get_font
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, PercentFormatter
from noto_cjk_sans_otc import FONT_PATH

from fairteach.baselines.registry import METHODS
from fairteach.pipeline.evaluation.claims import real_shares
from fairteach.pipeline.paper.about import NEARLY_CONSTANT, About
from fairteach.report.text import in_ascii, printable

log = logging.getLogger(__name__)
fontManager.addfont(str(FONT_PATH))
FAMILIES = ["DejaVu Sans", "Noto Sans CJK JP"]
"""Both come with the extra `pipeline`. The second has Chinese and Korean too."""


@cache
def _family_with(char: str) -> str | None:
    """Find a font with this letter: one of ours, or else any but the last resort, of boxes."""
    fonts = [font for font in fontManager.ttflist if not font.name.startswith("Last Resort")]
    fonts.sort(key=lambda font: (font.name not in FAMILIES, font.name))
    for font in fonts:
        upright = font.style == "normal" and font.weight == 400
        if upright and get_font(font.fname).get_char_index(ord(char)):
            return font.name
    return None


def _drawable(text: str) -> str:
    text = "\n".join(map(printable, text.split("\n")))
    missing = {char for char in text if not char.isascii() and not _family_with(char)}
    spelt = "".join(in_ascii(char) if char in missing else char for char in text)
    if missing:
        log.warning("No installed font can draw `%s`, so a figure has `%s`.", text, spelt)
    return spelt


def make_legible(figure: Figure) -> None:
    """Give each text the fonts that it needs, and spell in ASCII what no font has."""
    for axis in figure.findobj(Axis):
        labels = [label.get_text() for label in axis.get_ticklabels()]
        drawable = [_drawable(label) for label in labels]
        if drawable != labels:
            axis.set_ticks(axis.get_ticklocs(), drawable)  # or drawing would bring the old back
    for text in figure.findobj(Text):
        text.set_text(_drawable(text.get_text()))
        needed = {_family_with(char) for char in text.get_text() if not char.isascii()}
        text.set_fontfamily([*FAMILIES, *sorted(filter(None, needed - set(FAMILIES)))])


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
BLUE = "#0072B2"
RED = "#D55E00"


def save(figure: Figure, paths: list[Path]) -> None:
    """Write a figure to each path, in a form that does not depend on the date."""
    make_legible(figure)
    for path in paths:
        undated = {"CreationDate": None} if path.suffix == ".pdf" else None
        figure.savefig(path, dpi=140, metadata=undated)


def as_png(figure: Figure) -> bytes:
    """Return a figure as PNG."""
    make_legible(figure)
    png = BytesIO()
    figure.savefig(png, format="png", dpi=140)
    return png.getvalue()


GREEN = "#009E73"
SPARE_COLOURS = ["#332288", "#882255", "#999933", "#117733", "#8C510A"]
SPARE_MARKERS = ["*", "p", "h", "H"]
PHASES = {"a": "a: generator", "b": "b: adversary", "c": "c: fine-tuning"}
PHASE_COLOURS = {"a": BLUE, "b": GREEN, "c": RED}
MOVING_AVERAGE = 7
"""The episodes that Figure 6 averages over."""


def method_styles(methods: Iterable[str]) -> dict[str, tuple[str, str]]:
    """Give each method's colour and marker. One that has none in the registry gets spare ones."""
    styles = {name: method.mark for name, method in METHODS.items() if method.mark}
    spares = zip(cycle(SPARE_COLOURS), cycle(SPARE_MARKERS))
    for name in sorted(set(methods) - set(styles)):
        styles[name] = next(spares)
    return styles


def grid(n_panels: int, columns: int, height: float) -> tuple[Figure, list[Axes]]:
    """Make a figure with rows of panels, each `height` inches high. The last may not be full."""
    rows = math.ceil(n_panels / columns)
    figure = Figure(figsize=(9, height * rows))
    return figure, [figure.add_subplot(rows, columns, panel + 1) for panel in range(n_panels)]


def tradeoff(summary: pd.DataFrame, about: About) -> Figure:
    """Draw each method's error against its gap, with the paper's points hollow."""
    figure = Figure(figsize=(8, 4.4))
    axes = figure.subplots()
    styles = method_styles(summary["method"])
    floor = summary["noise_floor"].median()
    shade = axes.axvspan(0, floor, color="0.9", label="Below the median noise floor", zorder=0)
    legend: list[Artist] = [shade]  # given by hand, or a title that starts with _ is left out
    for row in summary.to_dict("records"):
        colour, marker = styles[row["method"]]
        title = about.title_of(row["method"])
        if row["method"] in about.nearly_constant:
            title += f" ({NEARLY_CONSTANT})"
        gap = row["gap"]
        error = 100 * row["error"]
        bar: dict[str, Any] = {"color": colour, "alpha": 0.3, "linewidth": 1}
        axes.plot([row["gap_low"], row["gap_high"]], [error, error], **bar)
        axes.plot([gap, gap], [100 * row["error_low"], 100 * row["error_high"]], **bar)
        legend += axes.plot(gap, error, marker, color=colour, markersize=8, label=title, zorder=3)
        paper_error = 100 * row["paper_error"]
        axes.plot(row["paper_gap"], paper_error, marker, color=colour, fillstyle="none")
    if summary["paper_gap"].notna().any():
        legend += axes.plot(
            [], [], "o", color="black", fillstyle="none", label="Hollow: in the paper"
        )
    axes.set(xlabel="Gap between groups", ylabel=f"Test {about.error_name} (%)")
    axes.set_xlim(left=0)
    figure.suptitle(f"{about.label}\n{about.with_intervals.capitalize()}")
    figure.legend(handles=legend, loc="outside right center")
    return figure


def reward(episodes: pd.DataFrame, title: str) -> Figure:
    """Draw Figure 5: the teacher's reward by episode, and the gap and the error behind it."""
    figure = Figure(figsize=(9, 3.4))
    panels = dict(zip(["reward", "gap", "error"], figure.subplots(1, 3), strict=True))
    for measure, axes in panels.items():
        _draw_band(axes, episodes.pivot(index="episode", columns="seed", values=measure), BLUE)
        axes.set(xlabel="Episode", title=measure.capitalize())
    panels["gap"].set_ylim(bottom=0)
    panels["error"].yaxis.set_major_formatter(PercentFormatter(1))
    figure.suptitle(f"The teacher's reward on validation rows: {_band_words(episodes)}\n{title}")
    return figure


def choices(counts: pd.DataFrame, title: str) -> Figure:
    """Draw how often the teacher shows a counterfactual, by episode, group and label."""
    cell = ["group", "label", "episode", "seed"]
    n_real = counts[counts["group"] == counts["version"]].groupby(cell)["count"].sum()
    n_shown = counts.groupby(cell)["count"].sum()
    share = (1 - n_real / n_shown).unstack("seed")
    groups = counts["group"].unique()
    figure, panels = grid(len(groups), columns=min(len(groups), 3), height=3.4)
    for axes, group in zip(panels, groups, strict=True):
        negatives = _draw_band(axes, share.xs((group, 0)), BLUE, "--")
        positives = _draw_band(axes, share.xs((group, 1)), RED)
        axes.set(xlabel="Episode", title=f"Rows of group {group}", ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    panels[0].set_ylabel("Shown as a counterfactual")
    figure.legend([negatives, positives], ["Label 0", "Label 1"], loc="outside right center")
    figure.suptitle(f"The teacher's choices: {_band_words(counts)}\n{title}")
    return figure


def losses(terms: pd.DataFrame, title: str) -> Figure:
    """Draw each of the generator's loss terms through the three phases."""
    lengths = terms.groupby("phase")["epoch"].max()
    epochs_before = lengths.cumsum() - lengths
    terms = terms.assign(epoch=terms["epoch"] + terms["phase"].map(epochs_before))
    by_term = terms.groupby("term", sort=False)
    figure, panels = grid(by_term.ngroups, columns=4, height=2)
    legend = {}
    for axes, (term, values) in zip(panels, by_term, strict=True):
        for phase, part in values.groupby("phase"):
            by_seed = part.pivot(index="epoch", columns="seed", values="value")
            legend[PHASES[str(phase)]] = _draw_band(axes, by_seed, PHASE_COLOURS[str(phase)])
        axes.set(title=str(term).replace("_", " "), xlim=(0, lengths.sum()))
    names = sorted(legend)
    figure.legend([legend[name] for name in names], names, loc="outside lower center", ncols=3)
    figure.suptitle(f"The generator's loss terms by epoch: {_band_words(terms)}\n{title}")
    return figure


def real_share(counts: pd.DataFrame, title: str) -> Figure:
    """Draw Figure 6: the share of real images that the teacher shows, by episode."""
    figure = Figure(figsize=(7, 3.6))
    axes = figure.subplots()
    _draw_band(axes, real_shares(counts).rolling(MOVING_AVERAGE, min_periods=1).mean(), BLUE)
    axes.set(xlabel="Episode", ylabel="Real images shown", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.suptitle(f"Moving average of {MOVING_AVERAGE} episodes: {_band_words(counts)}\n{title}")
    return figure


def _draw_band(axes: Axes, by_seed: pd.DataFrame, colour: str, style: str = "-") -> Line2D:
    """Draw the mean of the columns, within their range."""
    low = by_seed.min(axis=1)
    high = by_seed.max(axis=1)
    axes.fill_between(by_seed.index, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    (line,) = axes.plot(by_seed.mean(axis=1), style, color=colour, linewidth=1.3)
    return line


def _band_words(values: pd.DataFrame) -> str:
    """Say what a band shows of these values."""
    n_seeds = values["seed"].nunique()
    return f"mean and range of {n_seeds} seeds" if n_seeds > 1 else "one seed"


def bias(shares: pd.DataFrame, title: str) -> Figure:
    """Draw Figure 2: what each biased student is pre-trained on."""
    by_level = shares.groupby("level")
    figure = Figure(figsize=(9, 3.3))
    panels = figure.subplots(1, by_level.ngroups, sharey=True, squeeze=False)[0]
    for axes, (level, cells) in zip(panels, by_level, strict=True):
        table = cells.pivot(index="group", columns="label", values="share")
        places = np.arange(len(table))
        for label, colour in enumerate([BLUE, RED]):
            bars = axes.bar(places + 0.4 * label - 0.2, table[label], 0.4, color=colour)
            axes.bar_label(bars, [f"{100 * share:.3g}" for share in table[label]], fontsize=8)
        axes.set(title=_as_ratio(level), xticks=places, xticklabels=table.index)
        axes.grid(axis="x", visible=False)
    panels[0].set_ylabel("Share of the training weight")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(panels[0].containers, ["Label 0", "Label 1"], loc="outside lower center", ncols=2)
    figure.suptitle(f"Levels of bias in pre-training\n{title}")
    return figure


def debias(progress: pd.DataFrame, title: str) -> Figure:
    """Draw Figure 3: the gap of each biased student as teaching goes on, and its error."""
    levels = sorted(progress["level"].unique())
    colours = colormaps["viridis"](np.linspace(0.85, 0, len(levels)))
    by_method = progress.groupby("method")
    figure = Figure(figsize=(9, 5.2))
    cells = figure.add_gridspec(2, by_method.ngroups, height_ratios=[2, 1])
    gap_panels, error_panels = cells.subplots(sharex=True, sharey="row", squeeze=False)
    for gap, error, (method, curves) in zip(gap_panels, error_panels, by_method, strict=True):
        for level, colour in zip(levels, colours, strict=True):
            curve = curves[curves["level"] == level]
            gap.plot(curve["epochs"], curve["gap"], ".-", color=colour, label=_as_ratio(level))
            error.plot(curve["epochs"], curve["error"], ".-", color=colour)
        gap.set_title(f"Taught by {METHODS[str(method)].title}")
        error.set_xlabel("Epochs of teaching")
    gap_panels[0].set(ylabel="Gap", ylim=(0, None))
    error_panels[0].set_ylabel("Error")
    error_panels[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    gap_panels[-1].legend(title="Bias in pre-training")
    figure.suptitle(f"Teaching biased students: test images, one seed\n{title}")
    return figure


def _as_ratio(level: float) -> str:
    """Write a level of bias as in "90 : 10"."""
    return f"{100 * level:g} : {100 - 100 * level:g}"


def examples(strips: dict[str, np.ndarray], title: str) -> Figure:
    """Draw Figure 4: a line of images, [image, row, column, channel], for each name."""
    figure = Figure(figsize=(9, 0.6 + 1.08 * len(strips)))
    panels = figure.subplots(len(strips), squeeze=False)[:, 0]
    for axes, (name, images) in zip(panels, strips.items(), strict=True):
        axes.imshow(np.hstack(list(images)), interpolation="lanczos")
        axes.set(xticks=[], yticks=[], frame_on=False)
        axes.set_ylabel(name, fontsize=8)
    figure.suptitle(f"{title}: the first test images with the label (left) and without it")
    return figure
