import pytest

from fairteach.pipeline.project import PACKAGE
from fairteach.pipeline.runtime.fingerprints import imported_files, method_files, source_hash

SOURCE = """
class A(B, key=1):
    def f(self, a, /, b=(), *c, d: "é\\U0001fae8" = None, **e):
        try:
            yield f"{a['x']!r:>{b}} and {f'{d}'}" "more", {**e, 1: b"2"}, u"3", ...
        except* ValueError:
            match a:
                case [1, *rest] | {"k": None}: return lambda: -1.5j
"""


@pytest.fixture
def hashed(tmp_path):
    def _hashed(source):
        (tmp_path / "one.py").write_text(source, encoding="utf-8")
        return source_hash([tmp_path / "one.py"])

    return _hashed


def test_every_python_gives_the_same_hash(hashed):
    """Or a colleague who pulls the results would train everything again."""
    assert hashed(SOURCE) == "37987b96cd124d15"


def test_only_what_runs_counts(hashed):
    assert hashed('"""Words."""\nx = [ 1,\n 2]  # and more') == hashed("x = [1, 2]")
    others = ["x = [1, 2]", "x = [2, 1]", "x = [[1], 2]", "x = [[1, 2]]", "x = ['1', 2]", "x = ''"]
    others += [
        "x = None",
        "x[1:]",
        "x[:1]",
        "{**a, b: c}",
        "{b: a, **c}",
        "if a:\n b\n c",
        "if a:\n b\nc",
    ]
    assert len(set(map(hashed, others))) == len(others)


def test_packages_and_relative_imports_are_followed(tmp_path):
    files = {
        "plug/__init__.py": "from . import first",
        "plug/first.py": "",
        "plug/inner/__init__.py": "from .. import second",
        "plug/second.py": "",
        "plug/inner/model.py": "def fit():\n    from .helper import cut",
        "plug/inner/helper.py": "",
        "plug/unused.py": "",
    }
    for name, source in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(source)
    found = method_files("plug.inner.model", tmp_path)
    assert set(found) == {tmp_path / name for name in files if name != "plug/unused.py"}


def test_an_export_leads_to_its_module_and_to_no_other():
    found = imported_files(["fairteach.audit"])
    assert {PACKAGE / "__init__.py", PACKAGE / "metrics/audit.py"} <= set(found)
    assert PACKAGE / "estimator/classifier.py" not in found


def test_a_template_counts_for_the_pages_and_for_no_result():
    template = PACKAGE / "report/templates/results.html"
    files = imported_files(["fairteach.report.page"])
    assert source_hash(files) != source_hash(path for path in files if path != template)
    assert template not in imported_files(["fairteach.pipeline.steps.report.tables"])
