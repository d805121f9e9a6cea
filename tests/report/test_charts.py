"""The charts are read back as a person reads them: by the labels on their axes."""

import re
import subprocess
import sys
from base64 import b64decode
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from fairteach.metrics.intervals import Interval
from fairteach.report import flips, samples
from fairteach.report.blocks import Picture
from fairteach.report.charts import Band, Bars, Chart, Line, NameAxis, NumberAxis, Panel, Points
from fairteach.report.render import Report, Section


def parsed(svg):
    root = ElementTree.fromstring(svg.encode())
    for element in root.iter():
        element.tag = element.tag.removeprefix("{http://www.w3.org/2000/svg}")
        assert not re.search(r"\b(nan|inf)\b", " ".join(element.attrib.values()))
    return root


def drawn(marks, x=None, y=None):
    return parsed(Chart([Panel(marks, x or NumberAxis())], y or NumberAxis()).to_svg())


def labels(parent, axis):
    return parent.findall(f".//g[@class='{axis}-labels']/text")


def pixels(elements, attribute):
    return [float(element.get(attribute)) for element in elements]


def number_in(label):
    if label.endswith("%"):
        return float(label[:-1]) / 100
    return float(label.replace(",", ""))


def read_off(parent, axis, places):
    """Turn pixels into values, by the straight line through the axis's labels."""
    ticks = labels(parent, axis)
    values = [number_in(tick.text) for tick in ticks]
    assert len(set(values)) == len(values) >= 2
    line = np.polynomial.Polynomial.fit(pixels(ticks, axis), values, 1)
    assert line(np.array(pixels(ticks, axis))) == pytest.approx(values, abs=1e-3 * np.ptp(values))
    return line(np.array(places))


def shapes(parent, tag):
    return parent.findall(f".//g[@class='mark']//{tag}")


def legend(root):
    return [text.text for text in root.findall("g[@class='legend']/text")]


@pytest.mark.parametrize("percent", [False, True])
@pytest.mark.parametrize(
    ("origin", "unit"), [(0, 1), (0, 1e-8), (0, 3e11), (-5, 2), (0.5, 1e-4), (1e6, 7)]
)
def test_points_and_their_intervals_are_where_the_axes_say(origin, unit, percent):
    x = origin + unit * np.array([0.1, 0.7, 0.4])
    y = origin + unit * np.array([0.9, 0.2, 0.3])
    axis = NumberAxis(percent=percent)
    root = drawn([Points(Interval(x, x - unit / 10, x + unit / 5), y)], axis, axis)
    close = {"abs": unit / 1000, "rel": 0}
    dots = shapes(root, "circle")
    lines = shapes(root, "line")
    assert read_off(root, "x", pixels(dots, "cx")) == pytest.approx(x, **close)
    assert read_off(root, "y", pixels(dots, "cy")) == pytest.approx(y, **close)
    assert read_off(root, "x", pixels(lines, "x1")) == pytest.approx(x - unit / 10, **close)
    assert read_off(root, "x", pixels(lines, "x2")) == pytest.approx(x + unit / 5, **close)
    assert np.argmin(pixels(dots, "cy")) == np.argmax(y)


def test_a_band_and_a_vertical_interval():
    root = drawn([Band(0.1, 0.3), Points(0.5, Interval(12, 10, 15))])
    [band] = shapes(root, "rect")
    [line] = shapes(root, "line")
    left = float(band.get("x"))
    right = left + float(band.get("width"))
    assert read_off(root, "x", [left, right]) == pytest.approx([0.1, 0.3], abs=1e-3)
    ends = pixels([line], "y1") + pixels([line], "y2")
    assert read_off(root, "y", ends) == pytest.approx([10, 15], abs=1e-2)


@pytest.mark.parametrize("undefined", [np.nan, np.inf])
def test_what_is_undefined_is_left_out(undefined):
    root = drawn(
        [
            Points(Interval([5, undefined, 6], 4, [7, 7, undefined]), [1, 2, 3], label="Some"),
            Points([undefined], [1], label="No point"),
            Points([], [], label="Empty"),
            Bars([undefined], [1], label="No bar"),
            Band(0, undefined, label="No band"),
        ]
    )
    dots = shapes(root, "circle")
    assert read_off(root, "x", pixels(dots, "cx")) == pytest.approx([5, 6], abs=1e-2)
    assert len(shapes(root, "line")) == 1
    assert not shapes(root, "rect")
    assert legend(root) == ["Some"]


def test_a_line_breaks_at_an_undefined_value():
    root = drawn([Line(range(5), [3, 4, np.nan, 6, 5])])
    heights = [re.findall(r",(\S+)", line.get("points")) for line in shapes(root, "polyline")]
    values = read_off(root, "y", np.array(heights, float))
    assert values == pytest.approx(np.array([[3, 4], [6, 5]]), abs=1e-2)


@pytest.mark.parametrize("value", [0, 1, 0.3, 1.5, np.nan])
def test_an_axis_of_one_value_or_none_has_a_scale(value):
    root = drawn([Points(value, value)], NumberAxis(bounds=(0, 1)))
    expected = [] if np.isnan(value) else [value]
    places = pixels(shapes(root, "circle"), "cx")
    assert list(read_off(root, "x", places)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        *[(name, name) for name in ["</text><script>", "a &amp; b", '"{{ 1 }}', "女性 أنثى"]],
        ("a\x00b\nc\x1b", "a b c "),
        ("a\ud800\uffff", "a\ufffd\ufffd"),
    ],
)
def test_a_name_stays_text(name, shown):
    panel = Panel([Points(0, 0, label=name)], NameAxis([name], title=name), title=name)
    root = parsed(Chart([panel], NameAxis([name])).to_svg())
    assert [text.text for text in root.iter("text")] == [shown] * 5


@pytest.mark.parametrize("letter", "aW女")
def test_twelve_long_names_stay_distinct_and_in_the_picture(letter):
    names = [f"{letter * 200} {number}" for number in range(12)]
    marks = [Points(row, row, label=name) for row, name in enumerate(names)]
    for y in [NumberAxis(), NameAxis(names)]:
        root = drawn(marks, y=y)
        assert len(set(legend(root))) == 12
        for entry in root.findall("g[@class='legend']"):
            left, top = map(float, re.findall(r"[-\d.]+", entry.get("transform")))
            assert 0 < left < float(root.get("width")) - 200
            assert 0 < top < float(root.get("height"))
    assert pixels(shapes(root, "circle"), "cy") == sorted(pixels(labels(root, "y"), "y"))


def test_periods_are_labelled_as_often_as_there_is_room():
    months = [f"Month {number}" for number in range(60)]
    root = drawn([Line(range(60), np.arange(60) % 7)], NameAxis(months))
    dots = pixels(shapes(root, "circle"), "cx")
    ticks = labels(root, "x")
    assert pixels(ticks, "x") == [dots[months.index(tick.text)] for tick in ticks]
    assert np.diff(pixels(ticks, "x")).min() > 55


def test_the_figure_of_flips_stacks_the_two_directions():
    columns = ["to_positive", "to_negative", "rate", "low", "high", "column_only", "floor"]
    rows = [[0.1, 0.05, 0.15, 0.12, 0.18, 0.01, 0.04], [0.02, 0.2, 0.22, 0.2, 0.25, 0.03, 0.07]]
    moves = pd.MultiIndex.from_tuples([("a", "b"), ("b", "a")])
    directions = {"to_positive": "gain hired", "to_negative": "lose it"}
    root = parsed(flips._draw(pd.DataFrame(rows, moves, columns), directions))
    bars = shapes(root, "rect")
    ends = np.add(pixels(bars, "x"), pixels(bars, "width"))
    assert read_off(root, "x", pixels(bars, "x")) == pytest.approx([0, 0, 0.1, 0.02], abs=1e-4)
    assert read_off(root, "x", ends) == pytest.approx([0.1, 0.02, 0.15, 0.22], abs=1e-4)
    lines = read_off(root, "x", pixels(shapes(root, "line"), "x2"))
    assert lines == pytest.approx([0.18, 0.25], abs=1e-4)
    assert [label.text for label in labels(root, "y")] == ["a\u200e → b", "b\u200e → a"]


def test_the_figure_of_samples_has_a_scale_for_each_panel():
    by_group = pd.DataFrame(index=["a", "b"])
    for power, (column, (_, ideal)) in enumerate(samples.PANELS.items()):
        values = np.array([0.3, 0.7]) * 10**power
        by_group[column] = values
        by_group[f"{column}_low"] = values / 2
        by_group[f"{column}_high"] = values * 1.2
        by_group[ideal] = 0.1
    root = parsed(samples._draw_groups(SimpleNamespace(by_group=by_group, worst_group=None)))
    for panel, column in zip(root.findall("g[@class='panel']"), samples.PANELS, strict=True):
        values = read_off(panel, "x", pixels(shapes(panel, "circle"), "cx"))
        assert values == pytest.approx(by_group[column].to_numpy(), rel=1e-2)
    assert legend(root) == ["A perfect generator", "Generated"]


@pytest.mark.parametrize(
    ("image", "kind", "content"),
    [
        (lambda: "<svg>女</svg>", "svg+xml", "<svg>女</svg>".encode()),
        (b"\x89PNG", "png", b"\x89PNG"),
    ],
)
def test_a_page_holds_a_picture_of_either_kind(image, kind, content):
    page = Report("", [Section("", [Picture(image, "Words")])]).to_html()
    [(written_kind, data)] = re.findall(r'<img alt="Words" src="data:image/(.*);base64,(.*)"', page)
    assert written_kind == kind
    assert b64decode(data) == content


def test_the_reports_do_not_import_matplotlib():
    modules = ", ".join(
        f"fairteach.report.{name}" for name in ["audit", "teach", "flips", "samples"]
    )
    code = f"import sys, {modules}; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
