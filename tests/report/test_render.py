import json

import numpy as np
import pandas as pd

from fairteach.report.blocks import (
    Bullets,
    Folded,
    Headline,
    Note,
    Paragraph,
    Picture,
    Span,
    TextTable,
)
from fairteach.report.render import Report, Section

HOSTILE = "<script> *a* 5% \x1b[2J"


def everywhere(text):
    table = TextTable(pd.DataFrame({text: [text]}), text)
    blocks = [Headline(text), Note(f"`{text}`"), Bullets([text]), table, Picture(b"", text)]
    blocks += [Paragraph([text, Span(text, "bold")]), Folded(text, [table])]
    return Report(text, [Section(text, blocks)])


def test_text_stays_text_in_every_format():
    report = everywhere(HOSTILE)
    assert "<script>" not in report.to_html()
    assert "\x1b" not in report.to_text() + report.to_latex()
    assert "5%" not in report.to_latex()
    outside_code = report.to_markdown().replace(f"`{HOSTILE}`", "")
    assert "<script>" not in outside_code
    assert "*a*" not in outside_code
    assert json.loads(report.to_json())["sections"][0]["blocks"][0]["text"] == HOSTILE


def test_markdown_starts_no_heading_or_list_by_accident():
    assert Paragraph("# a").to_markdown() == "\\# a\n"
    assert Paragraph("1. a `b_` c").to_markdown() == "1\\. a `b_` c\n"


def test_the_terminal_has_the_answer_first_and_detail_only_if_verbose():
    def never_drawn():
        raise AssertionError

    table = TextTable(pd.DataFrame({"A": ["1"], "Why": ["long"]}), "Caption", ["Why"])
    sections = [
        Section("", [Paragraph("Introduction")], only="page"),
        Section("", [Headline("Answer"), Note("Note"), Picture(never_drawn, "")]),
        Section("Numbers", [table]),
        Section("More", [table, Paragraph("Detail")], detail=True),
    ]
    report = Report("Title", sections)
    assert report.to_text() == "Answer\nNote\n\nNumbers\n  A\n  1"
    assert report.to_text(verbose=True) == report.to_text() + "\n\nMore\n  A\n  1\nDetail"


def test_a_page_has_what_is_not_for_the_terminal_only():
    sections = [
        Section("Short", [Paragraph("Brief")], only="terminal"),
        Section("Empty", []),
        Section("On `x`", [Paragraph(["See ", Span("this", link="a.html"), "."])], detail=True),
    ]
    report = Report("", sections)
    fragment = (
        '<details class="section"><summary><h3>On <code>x</code></h3></summary> '
        '<p>See <a href="a.html">this</a>.</p> </details>'
    )
    assert report.to_html_fragment(3).split() == fragment.split()
    assert report.to_html().startswith("<!doctype html>")
    assert report._repr_html_() in report.to_html()


def test_json_holds_the_data_with_null_for_what_is_undefined():
    report = Report("", [], {"a": [np.nan, np.inf, np.int64(1)], "b": (np.True_,)})
    assert json.loads(report.to_json()) == {"a": [None, "inf", 1], "b": [True]}
