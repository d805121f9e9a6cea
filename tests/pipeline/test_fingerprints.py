import pytest

from fairteach.pipeline.project import PACKAGE
from fairteach.pipeline.runtime.fingerprints import (
    RUNNER,
    all_steps,
    code_hash,
    imported_files,
    method_files,
    source_hash,
    used_code,
)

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
    assert PACKAGE / "fit/classifier.py" not in found


def used_by(step):
    return used_code([f"fairteach.pipeline.steps.{step}"])


def test_a_template_counts_for_the_pages_and_for_no_result():
    pages = {step for step in all_steps() if any(name.endswith(".html") for name in used_by(step))}
    assert {"reports.render_notebook", "reports.write_index"} <= pages
    assert {step for step in pages if not step.startswith(("reports.", "lecture."))} <= {
        "quality.draw_faces"
    }
    assert "reports.draw_figures" not in pages


def test_no_step_counts_for_another():
    names = {f"fairteach.pipeline.steps.{step}" for step in all_steps()}
    for step in all_steps():
        assert names & used_by(step).keys() == {f"fairteach.pipeline.steps.{step}"}


def test_a_new_export_or_another_log_line_reruns_nothing():
    used = used_code([RUNNER])
    assert "fairteach.pipeline.runtime.runner.run" in used
    assert [name for name in used if name.endswith(("HOMES", "LOG_LINE"))] == []


def test_the_kernel_counts_only_for_the_policy_and_its_calibration():
    kernel = "fairteach.gft.policy.engines.exp_minus"
    users = [step for step in all_steps() if kernel in used_by(step)]
    assert users == ["students.teach_network", "teachers.learn_policy"]


LIBRARY = {
    "lib/__init__.py": "",
    "lib/stage.py": """
import numpy as np
from lib import tools
from lib.tools import Model as Renamed, spare
LIMIT = 1
TABLE = {}
TABLE["key"] = 2
OTHER = {}
OTHER["key"] = 3
def step(sibling):
    from lib.late import slow
    return np.exp(_helper(sibling)), Renamed, tools.direct(), slow, TABLE
def _helper(x): return LIMIT
def sibling(): return spare(OTHER)
""",
    "lib/tools.py": """
import warnings
from lib.late import passed_on as direct
warnings.simplefilter("error")
class Model:
    def fit(self): return _inner()
    def _repr_html_(self): return spare()
def _inner(): return 4
def spare(): return 5
def register(function): return function
@register
def registered(): return 6
quiet = warnings.deprecated("old")
@quiet
def wrapped(): return 1
""",
    "lib/late.py": "def slow(): return 7\ndef passed_on(): return 8\ndef unused(): return 9",
}


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("LIMIT = 1", "LIMIT = 0", True),
        ("numpy as np", "torch as np", True),
        ('"key"] = 2', '"key"] = 0', True),
        ("return 4", "return 0", True),
        ("return 6", "return 0", True),
        ("return 7", "return 0", True),
        ("return 8", "return 0", True),
        ('"error"', '"ignore"', True),
        ("Model as Renamed", "spare as Renamed", True),
        ('"key"] = 3', '"key"] = 0', False),
        ("spare(OTHER)", "0", False),
        ("return 5", "return 0", False),
        ("return 1", "return 0", False),
        ("return 9", "return 0", False),
        ("import numpy as np", "import json\nimport numpy as np", False),
    ],
)
def test_a_step_counts_what_it_uses_and_nothing_else(tmp_path, old, new, counts):
    for name, source in LIBRARY.items():
        for root, text in {"before": source, "after": source.replace(old, new)}.items():
            (tmp_path / root / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / root / name).write_text(text)
    assert any(old in source for source in LIBRARY.values())
    before = code_hash(["lib.stage.step"], tmp_path / "before")
    assert (code_hash(["lib.stage.step"], tmp_path / "after") != before) == counts


def test_a_library_that_is_installed_beside_the_package_is_not_followed(tmp_path, monkeypatch):
    for package, source in {"fairteach": "import large\nx = large.y", "large": "y = 1"}.items():
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text(source)
    assert list(used_code(["fairteach.x"], tmp_path)) == ["fairteach.x"]
    monkeypatch.setattr("fairteach.pipeline.runtime.fingerprints.PACKAGE", tmp_path / "fairteach")
    assert imported_files(["fairteach"]) == [tmp_path / "fairteach/__init__.py"]
