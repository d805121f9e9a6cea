"""Charts that are described as plain data and drawn as SVG.

A `Chart` is a row of panels that share the vertical axis, and a `Panel` holds marks: `Points`,
`Line`, `Bars` and `Band`. An axis is a `NumberAxis`, or a `NameAxis` whose names are at 0, 1, 2
and so on. A value that is not finite is left out, and a mark with a label is in the legend.

This module works out where everything goes, and templates/chart.svg draws it. The text stays
text, so the browser finds a font for any script.

Examples
--------
>>> rates = Line([0, 1, 2], [0.31, 0.28, 0.35], label="Women")
>>> panel = Panel([rates], x=NameAxis(["May", "June", "July"]))
>>> Chart([panel], y=NumberAxis("Flagged", percent=True)).to_svg()[:4]
'<svg'
"""

import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fairteach.metrics.intervals import Interval
from fairteach.report.render import TEMPLATES
from fairteach.report.text import printable

BLUE = "#0072B2"
RED = "#D55E00"
GREY = "#737373"
BLACK = "#1c2126"
GROUP_COLOURS = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#7f7f7f"),
    *("#bcbd22", "#17becf", "#1c2126", "#aec7e8", "#ffbb78", "#98df8a", "#ff9896", "#c5b0d5"),
    *("#c49c94", "#f7b6d2", "#dbdb8d", "#9edae5"),
)

# All lengths are in pixels.
WIDTH = 896  # that of a page's text
HALF_WIDTH = 420  # two fit side by side, and one fits a phone
FONT_SIZE = 13
LINE_HEIGHT = 22
MARGIN = 12
PANEL_GAP = 36
PLOT_HEIGHT = 330  # of a vertical axis of numbers
ROW_HEIGHT = 38  # for each name on a vertical axis
NAME_WIDTH = 220
SWATCH_WIDTH = 32  # of a mark in the legend, with the space after it
MIN_TICK_SPACING = 32
MAX_TICKS = 9


@dataclass(frozen=True, eq=False)
class Mark:
    """Something that a panel shows, in one colour. With a `label`, it is in the legend."""

    _: KW_ONLY
    label: str = ""
    colour: str = BLUE

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """Return all the x and all the y that are drawn, which the axes must reach."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Points(Mark):
    """A marker at each x and y. Where either is an `Interval`, a line joins its ends."""

    x: ArrayLike | Interval
    y: ArrayLike | Interval
    shape: Literal["dot", "ring", "square", "tick", "none"] = "dot"

    def defined(self) -> list[tuple[Interval, Interval]]:
        """Return the x and y of each point that has both."""
        pairs = zip(_intervals(self.x), _intervals(self.y), strict=True)
        return [(x, y) for x, y in pairs if x.defined and y.defined]

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the points and the ends of their intervals."""
        points = self.defined()
        return _finite([x for x, _ in points]), _finite([y for _, y in points])


@dataclass(frozen=True, eq=False)
class Line(Mark):
    """Small dots joined in their order, or with `dashed` a line of reference that has no dots."""

    x: ArrayLike
    y: ArrayLike
    dashed: bool = False

    def stretches(self) -> list[np.ndarray]:
        """Return each unbroken run of defined points, as rows of x and y."""
        points = np.column_stack([self.x, self.y]).astype(float)
        runs = itertools.groupby(points, key=lambda point: np.isfinite(point).all())
        return [np.array(list(run)) for is_defined, run in runs if is_defined]

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the defined points."""
        points = np.vstack([np.empty((0, 2)), *self.stretches()])
        return points[:, 0], points[:, 1]


@dataclass(frozen=True, eq=False)
class Bars(Mark):
    """A horizontal bar at each y. To stack bars, let them `start` where others end."""

    length: ArrayLike
    y: ArrayLike
    start: ArrayLike = 0.0

    def defined(self) -> np.ndarray:
        """Return the left end, the right end and the y of each bar that has all three."""
        start, length, y = np.broadcast_arrays(self.start, self.length, self.y)
        end = start + length
        bars = np.column_stack([np.minimum(start, end), np.maximum(start, end), y]).astype(float)
        return bars[np.isfinite(bars).all(axis=1)]

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """Return both ends of each bar."""
        bars = self.defined()
        return bars[:, :2].ravel(), bars[:, 2]


@dataclass(frozen=True, eq=False)
class Band(Mark):
    """A pale shade over the whole height of a panel, between two x."""

    start: float
    end: float

    def coordinates(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the two ends, and no y."""
        ends = np.array([self.start, self.end], float)
        if not np.isfinite(ends).all():
            return np.empty(0), np.empty(0)
        return ends, np.empty(0)


def _intervals(values: ArrayLike | Interval) -> list[Interval]:
    """Give one interval for each value. A plain number has undefined ends."""
    if not isinstance(values, Interval):
        values = Interval(values)
    rows = np.column_stack(np.broadcast_arrays(*values)).astype(float)
    return [Interval(*row) for row in rows]


def _finite(values: ArrayLike) -> np.ndarray:
    numbers = np.asarray(values, float)
    return numbers[np.isfinite(numbers)]


class Tick(NamedTuple):
    """A value on an axis, and what is written there."""

    value: float
    label: str


@dataclass(frozen=True)
class Scale:
    """An axis in its place: it maps the values `low` to `high` onto the pixels `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    ticks: list[Tick]

    def __call__(self, value: float) -> float:
        """Return the pixel of a value."""
        share = (value - self.low) / (self.high - self.low)
        return round(float(self.start + share * (self.end - self.start)), 2)


@dataclass(frozen=True)
class NumberAxis:
    """An axis that spans the marks' values, with a little room at each end.

    Parameters
    ----------
    title : str
        What the numbers are.
    percent : bool
        Whether the values are shares, to be labelled in per cent.
    with_zero : bool
        Whether the axis reaches 0, wherever the values are.
    bounds : (float, float)
        What the quantity cannot pass, and so where the room at the ends stops.
    """

    title: str = ""
    percent: bool = False
    with_zero: bool = False
    bounds: tuple[float, float] = (-math.inf, math.inf)

    def scale(self, values: np.ndarray, start: float, end: float) -> Scale:
        """Fit the axis to some finite values, between two pixels."""
        if self.with_zero or not len(values):
            values = np.append(values, 0)
        least = float(values.min())
        most = float(values.max())
        room = 0.06 * (most - least)
        if math.isclose(least, most, rel_tol=1e-6, abs_tol=1e-12):
            room = max(0.06 * abs(most), 0.05)
        low = min(least, max(least - room, self.bounds[0]))
        high = max(most, min(most + room, self.bounds[1]))
        return Scale(low, high, start, end, self._ticks(low, high, abs(end - start)))

    def _ticks(self, low: float, high: float, length: float) -> list[Tick]:
        """Take the finest round step whose labels have room, but keep two ticks at least."""
        ticks: list[Tick] = []
        for step in _round_steps((high - low) / MAX_TICKS):
            multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
            if len(multiples) < 2:
                break
            ticks = [Tick(n * step, self._label(n * step, step)) for n in multiples]
            widest = max(text_width(tick.label) for tick in ticks)
            if length * step / (high - low) >= max(MIN_TICK_SPACING, widest + MARGIN / 2):
                break
        return ticks

    def _label(self, value: float, step: float) -> str:
        if self.percent:
            return f"{100 * value:.9g}%"
        if step < 1e-5 or step >= 1e5:
            return np.format_float_scientific(value, 8, trim="-", exp_digits=1) if value else "0"
        decimals = max(0, -math.floor(math.log10(step) + 1e-9))
        return f"{value:,.{decimals}f}"


def _round_steps(least: float) -> Iterator[float]:
    """Yield 1, 2 and 5 times each power of ten, from `least` upwards."""
    for exponent in itertools.count(math.floor(math.log10(least))):
        for digit in (1, 2, 5):
            step = digit * 10.0**exponent
            if step >= least:
                yield step


@dataclass(frozen=True)
class NameAxis:
    """An axis of groups or periods. The first name is at 0, on the left or at the top.

    A name that is wider than `name_width` pixels is shortened.
    """

    names: Sequence[str]
    title: str = ""
    name_width: float = NAME_WIDTH

    def scale(self, values: np.ndarray, start: float, end: float) -> Scale:
        """Give each name an equal part of the axis, whatever the values are."""
        ticks = [Tick(n, shortened(name, self.name_width)) for n, name in enumerate(self.names)]
        last = max(len(ticks), 1) - 0.5
        if start > end:  # the axis is vertical
            return Scale(last, -0.5, start, end, ticks)
        widest = max((text_width(tick.label) for tick in ticks), default=0)
        stride = math.ceil((widest + MARGIN) * (last + 0.5) / (end - start))
        return Scale(-0.5, last, start, end, ticks[::stride])


def text_width(text: str) -> float:
    """Estimate a text's width in pixels. It is generous, since the browser picks the font."""
    return FONT_SIZE * sum(map(_letter_width, text))


def _letter_width(letter: str) -> float:
    if unicodedata.category(letter) in ("Mn", "Cf"):
        return 0.0
    if letter in " .,:;'|!()[]/-fijlrtI":
        return 0.36
    if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw@%…→—ЖШЩЮжшщю":
        return 1.05
    if letter.isupper() or not letter.isascii():
        return 0.76
    return 0.6


def shortened(name: str, width: float = NAME_WIDTH) -> str:
    """Put a name on one line that XML can hold, and cut out its middle if it is too wide.

    The end is kept because that is where the names of crossed groups differ.
    """
    name = re.sub("[\ud800-\udfff\ufffe\uffff]", "\ufffd", printable(name))
    if text_width(name) <= width:
        return name
    half = (width - text_width("…")) / 2
    head = _letters_within(name, half)
    tail = _letters_within(name[::-1], half)[::-1]
    return f"{head}…{tail}"


def _letters_within(text: str, width: float) -> str:
    widths = FONT_SIZE * np.cumsum([_letter_width(letter) for letter in text])
    return text[: np.count_nonzero(widths <= width)]


@dataclass(frozen=True)
class Panel:
    """Some marks over one horizontal axis. Later marks cover earlier ones."""

    marks: Sequence[Mark]
    x: NumberAxis | NameAxis
    title: str = ""


class LegendEntry(NamedTuple):
    """A mark in the legend, with the pixel at which its swatch starts."""

    mark: Mark
    label: str
    x: float
    y: float


@dataclass(frozen=True)
class Chart:
    """Panels side by side, which share the axis `y` and a legend.

    The legend is under an axis of names, and to the right of an axis of numbers.
    """

    panels: Sequence[Panel]
    y: NumberAxis | NameAxis
    width: int = WIDTH

    def to_svg(self) -> str:
        """Return the chart as one SVG image, which has no script and refers to no other file."""
        y = self._y_scale()
        left = MARGIN + max((text_width(tick.label) for tick in y.ticks), default=0) + MARGIN
        if self.y.title:
            left += LINE_HEIGHT
        bottom = y.start + LINE_HEIGHT
        if any(panel.x.title for panel in self.panels):
            bottom += LINE_HEIGHT

        right: float = self.width - 2 * MARGIN
        if isinstance(self.y, NameAxis):
            legend = _legend_in_rows(self._labelled_marks(), self.width, top=bottom + LINE_HEIGHT)
        else:
            middle = (y.start + y.end) / 2
            legend = _legend_in_column(self._labelled_marks(), self.width, middle)
            right = min([right, *(entry.x - 2 * MARGIN for entry in legend)])
        height = max([bottom, *(entry.y + LINE_HEIGHT / 2 for entry in legend)]) + MARGIN / 2

        return TEMPLATES.get_template("chart.svg").render(
            width=self.width,
            height=height,
            font_size=FONT_SIZE,
            swatch_width=SWATCH_WIDTH,
            panels=list(zip(self.panels, self._x_scales(left, right), strict=True)),
            y=y,
            y_title=self.y.title,
            legend=legend,
            shortened=shortened,
        )

    def _marks(self) -> list[Mark]:
        return [mark for panel in self.panels for mark in panel.marks]

    def _y_scale(self) -> Scale:
        top = MARGIN
        if any(panel.title for panel in self.panels):
            top += LINE_HEIGHT
        height = PLOT_HEIGHT
        if isinstance(self.y, NameAxis):
            height = ROW_HEIGHT * max(len(self.y.names), 3)
        values = np.concatenate([[], *(mark.coordinates()[1] for mark in self._marks())])
        return self.y.scale(values, top + height, top)

    def _x_scales(self, left: float, right: float) -> list[Scale]:
        pitch = (right - left + PANEL_GAP) / len(self.panels)
        scales = []
        for position, panel in enumerate(self.panels):
            start = round(left + position * pitch)
            values = np.concatenate([[], *(mark.coordinates()[0] for mark in panel.marks)])
            scales.append(panel.x.scale(values, start, round(start + pitch - PANEL_GAP)))
        return scales

    def _labelled_marks(self) -> list[Mark]:
        """Give one mark for each label, leaving out the marks that draw nothing."""
        by_label: dict[str, Mark] = {}
        for mark in self._marks():
            if mark.label and len(mark.coordinates()[0]):
                by_label.setdefault(mark.label, mark)
        return list(by_label.values())


def _entry_width(mark: Mark) -> float:
    return SWATCH_WIDTH + text_width(shortened(mark.label)) + MARGIN


def _legend_in_column(marks: list[Mark], width: int, middle: float) -> list[LegendEntry]:
    """Set the entries under each other, at the right edge."""
    x = round(width - max(map(_entry_width, marks), default=0))
    top = max(MARGIN, middle - LINE_HEIGHT * (len(marks) - 1) / 2)
    return [
        LegendEntry(mark, shortened(mark.label), x, top + position * LINE_HEIGHT)
        for position, mark in enumerate(marks)
    ]


def _legend_in_rows(marks: list[Mark], width: int, top: float) -> list[LegendEntry]:
    """Set the entries side by side, in as many centred rows as they need."""
    rows: list[list[Mark]] = [[]]
    for mark in marks:
        if sum(map(_entry_width, [*rows[-1], mark])) > width - 2 * MARGIN:
            rows.append([])
        rows[-1].append(mark)
    entries = []
    for position, row in enumerate(rows):
        x = (width - sum(map(_entry_width, row))) / 2
        y = top + position * LINE_HEIGHT
        for mark in row:
            entries.append(LegendEntry(mark, shortened(mark.label), round(x), y))
            x += _entry_width(mark)
    return entries
