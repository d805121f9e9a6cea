import doctest
import importlib
import re
import runpy
import shlex
import subprocess
import sys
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


@pytest.mark.parametrize("name", ["api", "commands"])
def test_a_generated_page_is_that_of_the_source(name):
    written = runpy.run_path(str(ROOT / "scripts" / "generate.py"))[f"{name}_page"]()
    assert (ROOT / "docs" / f"{name}.md").read_text() == written


def test_the_headline_is_that_of_the_published_tables():
    assert (ROOT / "results/published/tables/headline.md").read_text() == publish["headline"]()


def test_the_method_page_names_code_that_exists():
    names = re.findall(r"`([\w/]+)\.py:([\w.]+)`", (ROOT / "docs" / "method.md").read_text())
    assert len(names) > 15
    for path, name in names:
        module = importlib.import_module(f"fairteach.{path.replace('/', '.')}")
        assert callable(reduce(getattr, name.split("."), module))


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks_are_committed_without_outputs(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, as_version=4).cells)


def test_the_example_on_the_audits_page_runs():
    exec(examples("docs/audits.md", "python")[0], names := {})
    assert names["found"].by_group["tpr"].tolist() == [0.5, 1]


def test_the_flip_tests_example_sees_a_proxy():
    exec(examples("docs/flip-test.md", "python")[0], names := {})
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


def assert_reads_as(printed, shown):
    """The words must be the same. Another processor may move a number a little."""
    number = r"\d[\d,]*(?:\.\d+)?"
    assert re.sub(number, "0", printed).split() == re.sub(number, "0", shown).split()
    actual, expected = (
        [float(each.replace(",", "")) for each in re.findall(number, text)]
        for text in (printed, shown)
    )
    assert actual == pytest.approx(expected, rel=0.02, abs=0.004)


@pytest.mark.slow
def test_the_readmes_python_prints_what_it_shows(capsys):
    exec(examples("README.md", "python")[0], {})
    assert_reads_as(capsys.readouterr().out, examples("README.md", "text")[0])


@pytest.mark.slow
def test_the_readmes_commands_and_then_the_flip_tests_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, file in enumerate(["data.csv", "new.csv"]):
        simulate(600, seed).to_csv(file, index=False)
    commands = re.findall(r"\| `(fairteach [^`]* --[^`]*)`", (ROOT / "README.md").read_text())
    commands += examples("docs/flip-test.md", "sh")[0].splitlines()
    assert len(commands) == 7
    for command in commands:
        assert fairteach(*shlex.split(command, comments=True)[1:]).exit_code == 0, command


@pytest.mark.slow
def test_the_reasons_and_the_rule_are_as_shown():
    names = {}
    for step in doctest.DocTestParser().get_examples(
        "".join(examples("docs/deploying.md", "pycon"))
    ):
        if step.want:
            assert_reads_as(str(eval(step.source, names)), step.want)
        else:
            exec(step.source, names)


@pytest.mark.external
def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, *download = shlex.split(examples("docs/tutorial.md", "sh")[0])
    subprocess.run([sys.executable, *download], check=True)
    subprocess.run([sys.executable, "-c", examples("docs/tutorial.md", "python")[0]], check=True)
    for step in examples("docs/tutorial.md", "console"):
        command, _, shown = step.partition("\n")
        ran = fairteach(*shlex.split(command)[2:])
        assert ran.exit_code == 0
        assert_reads_as(ran.output, shown)


@pytest.mark.slow
def test_the_examples_on_your_own_data_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    with sklearn.config_context():
        for source in examples("docs/own-data.md", "python"):
            exec(source, names)
    assert names["search"].best_params_["max_gap"] < 1
