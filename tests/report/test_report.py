import io

import matplotlib
import numpy as np
import pandas as pd

from fairteach.report import figures, html, text

AWKWARD = ["<script>", "=1+1", "50% & more_", r"$\x$", "'=a|b", "NA", "007"]


def test_text_stays_text_in_csv(tmp_path):
    frame, path = pd.DataFrame({"group": AWKWARD, "value": -1.5}), tmp_path / "table.csv"
    text.write_csv(frame, path)
    assert "\n'=1+1,-1.5\n" in path.read_text()
    pd.testing.assert_frame_equal(text.read_csv(path), frame)


def test_text_stays_text_in_documents():
    frame = pd.DataFrame({"group": AWKWARD})
    assert "<script>" not in html.macros("parts.html").table(frame, "<script>")
    assert r"50\% \& more\_ \\" in text.latex(frame, "")
    assert r"\$\textbackslash{}x\$ \\" in text.latex(frame, "")
    assert r"| '=a\|b |" in text.markdown(frame, "")
    assert r"| \<script\> |" in text.markdown(frame, "")


def test_the_choices_figure_shows_the_counterfactual_share_whatever_groups_are_called():
    names = ["seed", "episode", "group", "label", "version"]
    index = pd.MultiIndex.from_product(
        [[0], [1, 2], AWKWARD[2:4], [0, 1], AWKWARD[2:4]], names=names
    )
    counts = index.to_frame(index=False)
    counts["count"] = np.where(counts["group"] == counts["version"], 3, 1)
    with matplotlib.rc_context(figures.STYLE):
        figure = figures.choices(counts, "Title")
        figure.savefig(io.BytesIO())
    assert {y for axes in figure.axes for line in axes.lines for y in line.get_ydata()} == {0.25}
