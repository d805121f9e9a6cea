"""Programs written against a release keep working, and what it stored still opens."""

import json
import runpy
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from fairteach.data.storage import read_model

RELEASE = Path(__file__).parent / "025b118"
PROGRAM = runpy.run_path(str(RELEASE / "program.py"))
EXPECTED = json.loads((RELEASE / "expected.json").read_text())


def assert_keeps(promised, found, where="result"):
    """Later releases may add keys."""
    if isinstance(promised, dict):
        for key, value in promised.items():
            assert key in found, f"{where} lacks {key}"
            assert_keeps(value, found[key], f"{where}.{key}")
    elif isinstance(promised, list):
        for value, other in zip(promised, found, strict=True):
            assert_keeps(value, other, where)
    elif promised is not None:
        assert found == pytest.approx(promised, abs=1e-6), where


@pytest.mark.slow
@pytest.mark.usefixtures("small_generator")
@pytest.mark.parametrize("part", PROGRAM["PARTS"], ids=lambda part: part.__name__)
def test_a_program_of_the_release_gives_what_it_gave(part, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_keeps(EXPECTED[part.__name__], part())


def test_a_run_has_the_files_and_pages_of_the_release(built):
    assert_keeps(EXPECTED["results"], PROGRAM["results"](built.results))


@pytest.mark.parametrize("path", sorted(RELEASE.glob("models/*")), ids=lambda path: path.stem)
def test_the_pipelines_models_of_format_1_open_whole(path):
    arrays, details = read_model(path)
    assert details["format"] == 1
    assert arrays.keys() == load_file(path).keys()
