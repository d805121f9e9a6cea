import importlib
import json
import re
import runpy
import shlex
from functools import reduce

import nbformat
import pytest
import sklearn
from helpers import fairteach

from fairteach import teach
from fairteach.data.simulate import simulate
from fairteach.pipeline.project import ROOT
from fairteach.report import teach as teach_report

publish = runpy.run_path(str(ROOT / "scripts" / "publish.py"))
each_page = pytest.mark.parametrize("page", publish["pages"](), ids=lambda path: path.name)


@each_page
def test_tables_in_the_docs_are_the_published_ones(page):
    assert publish["with_current_tables"](page.read_text()) == page.read_text()


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@each_page
def test_links_to_a_heading_find_it(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text()):
        headings = re.findall(r"(?m)^#+ (.*)", (page.parent / (file or page.name)).read_text())
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_api_page_is_that_of_the_docstrings():
    written = runpy.run_path(str(ROOT / "scripts" / "generate.py"))["api_page"]()
    assert (ROOT / "docs" / "api.md").read_text() == written


def test_the_method_page_names_code_that_exists():
    names = re.findall(r"`([\w/]+)\.py:([\w.]+)`", (ROOT / "docs" / "method.md").read_text())
    assert len(names) > 15
    for path, name in names:
        module = importlib.import_module(f"fairteach.{path.replace('/', '.')}")
        assert callable(reduce(getattr, name.split("."), module))


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks_are_committed_without_outputs(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, as_version=4).cells)


@pytest.mark.parametrize("number", range(2))
def test_the_examples_on_the_audits_page_run(number):
    exec(examples("docs/audits.md", "python")[number], names := {})
    assert len(names["found"].gaps)


def test_the_training_loop_of_the_docs_lowers_the_loss():
    exec(examples("docs/egt.md", "python")[0], names := {})
    assert names["losses"].mean() < 0.7


def test_the_readmes_flip_test_is_five_lines_and_sees_a_proxy():
    source = examples("README.md", "python")[1]
    assert len(source.splitlines()) == 5
    exec(source, names := {})
    assert names["result"].column_only == 0
    assert names["result"].rate > 0.4


def test_the_section_of_the_contributors_guide_appears_in_the_report(monkeypatch):
    monkeypatch.setattr(teach_report, "SECTIONS", [])
    source = next(each for each in examples("CONTRIBUTING.md", "python") if "@section" in each)
    exec(source, dict(vars(teach_report)))
    result = teach(simulate(400, 0), label="hired", group="team")
    assert "Predicted 1, %" in result.report.to_markdown()


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.S)


@pytest.mark.slow
def test_the_readmes_session_and_its_python_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for line in examples("README.md", "sh")[1].splitlines():
        program, *arguments = shlex.split(line)
        if program == "python":
            exec(arguments[1], {})
        else:
            assert fairteach(*arguments).exit_code == 0
    report = json.loads((tmp_path / "model/report.json").read_text())
    assert report["verdict"] == "met"
    assert report["after"]["gap"]["value"] < report["before"]["gap"]["value"] / 2
    exec(examples("README.md", "python")[0], {})
    assert f"{report['after']['gap']['value']:.3f}" in capsys.readouterr().out


@pytest.mark.slow
def test_the_examples_on_your_own_data_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    with sklearn.config_context():
        for source in examples("docs/own-data.md", "python"):
            exec(source, names)
    assert names["search"].best_params_["max_gap"] < 1
