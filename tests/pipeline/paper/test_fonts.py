import io

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fairteach.pipeline.paper import figures
from fairteach.pipeline.paper.figures import STYLE, as_png, save, styled
from fairteach.report import text

AWKWARD = ["50% & more_", r"$\x$"]


def test_the_choices_figure_shows_the_counterfactual_share_whatever_groups_are_called():
    names = ["seed", "episode", "group", "label", "version"]
    index = pd.MultiIndex.from_product([[0], [1, 2], AWKWARD, [0, 1], AWKWARD], names=names)
    counts = index.to_frame(index=False)
    counts["count"] = np.where(counts["group"] == counts["version"], 3, 1)
    with matplotlib.rc_context(STYLE):
        figure = figures.choices(counts, "Title")
        figure.savefig(io.BytesIO())
    assert {y for axes in figure.axes for line in axes.lines for y in line.get_ydata()} == {0.25}


def named(name):
    figure = Figure(figsize=(2, 1))
    axes = figure.subplots()
    axes.bar([name], [1], label=name)
    axes.set_title(name)
    figure.legend()
    return figure


@styled
def test_names_in_other_scripts_are_drawn(tmp_path):
    """A missing glyph is a warning, and so an error here."""
    figure = named(name := "女性 여성 Жен أنثى")
    save(figure, [tmp_path / "figure.png", tmp_path / "figure.pdf"])
    assert figure.axes[0].get_title() == name


@styled
def test_a_name_that_no_font_has_is_spelt_out_with_a_warning(caplog):
    figure = named("a\t\U000e0fff")
    as_png(figure)
    assert figure.axes[0].get_xticklabels()[0].get_text() == "a U+E0FFF"
    assert "No installed font" in caplog.text
    assert text.in_ascii("महिला") == "mhila"
