"""The figures of the audits: each group's rates, and rates and gaps by period."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from fairteach.data.selection import name_of
from fairteach.metrics.audit_result import Audit
from fairteach.metrics.criteria import CRITERIA, figure_in_words, outcome_of, rate_of
from fairteach.metrics.gaps import figures_of
from fairteach.metrics.intervals import Interval, Z
from fairteach.metrics.periods import watched_among
from fairteach.report import charts
from fairteach.report.audit_summary import Wording, is_share, leading_rate
from fairteach.report.blocks import Block, Paragraph, Picture
from fairteach.report.charts import Band, Line, Mark, NameAxis, NumberAxis, Panel, Points
from fairteach.report.render import TEMPLATES

NARROW_WIDTH = 480  # in pixels. A phone shrinks it by a quarter, and its words stay legible.
NARROW_HEIGHT = 220  # of a vertical axis of numbers
NAME_WIDTH = 150
MAX_ROWS = 8  # groups in the figure of rates
MAX_LINES = 6  # groups in the figure of periods
STYLES: dict[str, tuple[str, Literal["dot", "square", "ring"]]] = {
    "positive_rate": (charts.BLACK, "dot"),
    "tpr": (charts.BLUE, "square"),
    "fpr": (charts.RED, "ring"),
    "mean_prediction": (charts.BLACK, "dot"),
}


@dataclass(frozen=True)
class NarrowChart:
    """One panel with the legend under it, which fits a first screen and can be read on a phone."""

    panel: Panel
    y: NumberAxis | NameAxis

    def to_svg(self) -> str:
        """Return the chart as one SVG image."""
        marks = [mark for mark in self.panel.marks if mark.coordinates()[0].size]
        across = np.concatenate([[], *(mark.coordinates()[0] for mark in marks)])
        up = np.concatenate([[], *(mark.coordinates()[1] for mark in marks)])
        top = charts.MARGIN + (charts.LINE_HEIGHT if self.panel.title else 0)
        height = NARROW_HEIGHT
        if isinstance(self.y, NameAxis):
            height = charts.ROW_HEIGHT * max(len(self.y.names), 3)
        y = self.y.scale(up, top + height, top)
        widest = max((charts.text_width(tick.label) for tick in y.ticks), default=0)
        x = self.panel.x.scale(across, round(widest) + 2 * charts.MARGIN, NARROW_WIDTH - 30)

        bottom = y.start + charts.LINE_HEIGHT * (2 if self.panel.x.title else 1)
        legend = _legend([mark for mark in marks if mark.label], bottom + charts.LINE_HEIGHT)
        return TEMPLATES.get_template("chart.svg").render(
            width=NARROW_WIDTH,
            height=max([bottom, *(entry.y for entry in legend)]) + charts.MARGIN,
            font_size=charts.FONT_SIZE,
            swatch_width=charts.SWATCH_WIDTH,
            panels=[(self.panel, x)],
            y=y,
            y_title="",
            legend=legend,
            shortened=charts.shortened,
        )


def _legend(marks: Sequence[Mark], top: float) -> list[charts.LegendEntry]:
    """Set the entries side by side from the left, and start a new row where one does not fit."""
    room = NARROW_WIDTH - charts.SWATCH_WIDTH - 2 * charts.MARGIN
    entries = []
    x: float = charts.MARGIN
    y = top
    for mark in marks:
        label = charts.shortened(mark.label, room)
        width = charts.SWATCH_WIDTH + charts.text_width(label) + charts.MARGIN
        if x + width > NARROW_WIDTH:
            x = charts.MARGIN
            y += charts.LINE_HEIGHT
        entries.append(charts.LegendEntry(mark, label, round(x), y))
        x += width
    return entries


def _plain(words: str) -> str:
    bare = words.replace("`", "")
    return bare[:1].upper() + bare[1:]


def _drawn(result: Audit, most: int) -> list[int]:
    """Choose groups by position: those that a finding names, and then the largest."""
    named: list[Hashable] = []
    for drift in result.drift.values():
        named += [drift.group, drift.other]
    for rate in [leading_rate(result), *result.beyond_chance]:
        if rate in result.beyond_chance:
            named += [result.beyond_chance[rate].higher, result.beyond_chance[rate].lower]
    groups = list(result.compared.index)
    by_size = np.argsort(-result.compared["count"].to_numpy(), kind="stable").tolist()
    return sorted(list(dict.fromkeys([*map(groups.index, named), *by_size]))[:most])


def _with_caption(picture: Picture, n_drawn: int, n_groups: int) -> list[Block]:
    if n_drawn == n_groups:
        return [picture]
    caption = f"{n_drawn} of the {n_groups} groups: those that differ most, and the largest."
    return [picture, Paragraph(caption)]


def groups_figure(audits: Mapping[str, Audit], wording: Wording) -> list[Block]:
    """Show the watched rates of the groups of some audits, whose keys come before their names."""
    most = max(MAX_ROWS // len(audits), 2)
    drawn = {name: _drawn(result, most) for name, result in audits.items()}
    first = next(iter(audits.values()))
    if first.task == "regression":
        figures = ["mean_prediction"]
        description = "Each group's mean prediction"
    else:  # of many classes, the one in which the groups differ most
        leading = leading_rate(first)
        watched = watched_among(first.by_group.columns)
        figures = [name for name in watched if outcome_of(name) == outcome_of(leading)]
        description = f"The share of each group that is {wording.decision_in(leading)}"
    picture = Picture(
        partial(_draw_groups, audits, drawn, figures, wording),
        description.replace("`", ""),
        half=True,
    )
    n_groups = sum(len(result.compared) for result in audits.values())
    return _with_caption(picture, sum(map(len, drawn.values())), n_groups)


def _draw_groups(
    audits: Mapping[str, Audit],
    drawn: Mapping[str, list[int]],
    figures: list[str],
    wording: Wording,
) -> str:
    are_shares = is_share(figures[0])
    bounds = (0, 1) if are_shares else (-np.inf, np.inf)
    names = []
    shares: dict[str, list[Interval]] = {}
    for attribute, result in audits.items():
        rates = figures_of(result.rates)
        for position in drawn[attribute]:
            name = name_of(result.compared.index[position])
            is_plain = not attribute or name.removeprefix("not ") == attribute  # as `age<=25` is
            names.append(name if is_plain else f"{attribute}: {name}")
            for rate in figures:
                value = rates[rate].value[position, 0]
                below, above = (margin[position, 0] for margin in rates[rate].margins(Z))
                share = Interval(value, value - below, value + above).within(*bounds)
                shares.setdefault(rate, []).append(share)
    marks = []
    for order, (rate, intervals) in enumerate(shares.items()):
        colour, shape = STYLES[rate_of(rate)]
        places = np.arange(len(names)) + 0.13 * (order - (len(shares) - 1) / 2)
        label = _plain(f"of {wording.rows_behind(rate)}") if len(shares) > 1 else ""
        values = Interval(*np.transpose(intervals))
        marks.append(Points(values, places, shape, label=label, colour=colour))
    x = NumberAxis(
        "Lines are 95 % intervals", percent=are_shares, with_zero=are_shares, bounds=bounds
    )
    title = wording.decision_in(figures[0]) if are_shares else figure_in_words(figures[0])
    panel = Panel(marks, x, _plain(title))
    return NarrowChart(panel, NameAxis(names, name_width=NAME_WIDTH)).to_svg()


def periods_figure(result: Audit, wording: Wording) -> list[Block]:
    """Show each group's leading rate by period. The periods of a drift are shaded."""
    rate = leading_rate(result)
    drawn = _drawn(result, MAX_LINES)
    title = _plain(figure_in_words(rate))
    if is_share(rate):
        title = _plain(f"{wording.decision_in(rate)}, of {wording.rows_behind(rate)}")
    picture = Picture(
        partial(_draw_periods, result, rate, drawn, title), f"{title}, by period", half=True
    )
    return _with_caption(picture, len(drawn), len(result.compared))


def _draw_periods(result: Audit, rate: str, drawn: list[int], title: str) -> str:
    names = list(result.periods)
    marks: list[Mark] = []
    if rate in result.drift:
        change = result.drift[rate].change
        ends = names.index(change.first) - 0.5, names.index(change.last) + 0.5
        marks.append(Band(*ends, label="The gap is different here", colour=charts.GREY))
    for colour, group in zip(charts.GROUP_COLOURS, result.compared.index[drawn], strict=False):
        values = [period.by_group[rate].get(group, np.nan) for period in result.periods.values()]
        marks.append(Line(range(len(names)), values, label=name_of(group), colour=colour))
    y = NumberAxis(percent=True, with_zero=True, bounds=(0, 1)) if is_share(rate) else NumberAxis()
    return NarrowChart(Panel(marks, NameAxis(names), title), y).to_svg()


def gap_figure(result: Audit, criterion: str, limit: float | None) -> Picture:
    """Show one criterion's gap in each period, with its interval and any limit."""
    title = f"Gap in {CRITERIA[criterion].words}"
    return Picture(
        partial(_draw_gap, result, criterion, limit, title), f"{title}, by period", half=True
    )


def _draw_gap(result: Audit, criterion: str, limit: float | None, title: str) -> str:
    names = list(result.periods)
    gaps = Interval(*np.transpose([period.gap(criterion) for period in result.periods.values()]))
    marks: list[Mark] = [Points(range(len(names)), gaps, label="Gap, with its 95 % interval")]
    if limit is not None:
        ends = [-0.5, len(names) - 0.5]
        marks.append(Line(ends, [limit, limit], dashed=True, label="Limit", colour=charts.RED))
    y = NumberAxis(with_zero=True, bounds=(0, np.inf))
    return NarrowChart(Panel(marks, NameAxis(names), title), y).to_svg()
