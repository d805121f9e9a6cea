import re
import shutil
import subprocess

import pandas as pd
import pytest

from fairteach.data.output import read_csv, write_csv
from fairteach.report import text
from fairteach.report.blocks import TextTable
from fairteach.report.render import Report, Section

AWKWARD = ["<script>", "=1+1", "50% & more_", r"$\x$", "'=a|b", "NA", "007"]


def html(table):
    return Report("", [Section("", [table])]).to_html()


def test_text_stays_text_in_csv(tmp_path):
    frame, path = pd.DataFrame({"group": AWKWARD, "value": -1.5}), tmp_path / "table.csv"
    write_csv(frame, path)
    assert "\n'=1+1,-1.5\n" in path.read_text()
    pd.testing.assert_frame_equal(read_csv(path), frame)


def test_text_stays_text_in_documents():
    frame = pd.DataFrame({"group": AWKWARD})
    marked = pd.DataFrame({"Gap": ["<script>, nearly constant"]})
    assert "&lt;script&gt;,<br> nearly" in html(TextTable(marked))
    assert "<script>" not in html(TextTable(frame, "<script>"))
    assert r"50\% \& more\_ \\" in TextTable(frame).to_latex()
    assert r"\$\textbackslash{}x\$ \\" in TextTable(frame).to_latex()
    assert r"| '=a\|b |" in TextTable(frame).to_markdown()
    assert r"| \<script\> |" in TextTable(frame).to_markdown()


def test_a_row_of_latex_does_not_start_with_an_option():
    frame = pd.DataFrame({"Method": ["[ours] a", "*b"]})
    assert not re.search(r"(\\\\|rule)\s*[\[*]", TextTable(frame).to_latex())


def test_latex_keeps_a_name_that_pdflatex_must_transliterate():
    assert text.escape_latex("Zoë 女") == r"Zoë {\ifdefined\Umathchar 女\else Nu\fi}"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_any_title(tmp_path):
    letters = "".join(map(chr, [*range(0x500), *range(0x2000, 0x2300)]))
    titles = [*AWKWARD, "[ours]", "*", "a\n\nb", "女性", "หญิง", "🙂", "e\u0301", "\ue000"]
    titles += [letters[start : start + 32] for start in range(0, len(letters), 32)]
    floats = [
        TextTable(pd.DataFrame({title: [title, title]}), title).to_latex() for title in titles
    ]
    head = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    source = head + "\\clearpage\n".join(floats) + r"\end{document}"
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-draftmode", "paper.tex"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert log.returncode == 0, re.findall(rb"^!.*", log.stdout, re.M)
