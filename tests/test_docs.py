import importlib
import re
import runpy
from functools import reduce

import nbformat
import pytest

from fairteach.locations import ROOT

publish = runpy.run_path(str(ROOT / "scripts" / "publish.py"))
each_page = pytest.mark.parametrize("page", publish["pages"](), ids=lambda path: path.name)


@each_page
def test_tables_in_the_docs_are_the_published_ones(page):
    assert publish["with_current_tables"](page.read_text()) == page.read_text()


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_method_page_names_code_that_exists():
    names = re.findall(r"`([\w/]+)\.py:([\w.]+)`", (ROOT / "docs" / "method.md").read_text())
    assert len(names) > 15
    for path, name in names:
        module = importlib.import_module(f"fairteach.{path.replace('/', '.')}")
        assert callable(reduce(getattr, name.split("."), module))


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebooks_are_committed_without_outputs(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, as_version=4).cells)


@pytest.mark.parametrize("number", range(3))
def test_the_examples_on_the_audits_page_run(number):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "audits.md").read_text(), re.S)
    assert len(examples) == 3
    names = {}
    exec(examples[number], names)
    assert len(names["found"].gaps) if "found" in names else names["divergences"].grad.any()
