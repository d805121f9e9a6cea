"""Programs written against a release keep working, and what it stored still opens."""

import json
import runpy
import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file

HERE = Path(__file__).parent
RELEASES = ["025b118", "89e81fa"]
PROGRAMS = {name: runpy.run_path(str(HERE / name / "program.py")) for name in RELEASES}
EXPECTED = {name: json.loads((HERE / name / "expected.json").read_text()) for name in RELEASES}
PARTS = [
    pytest.param(release, part, id=f"{release}-{part.__name__}")
    for release, program in PROGRAMS.items()
    for part in program["PARTS"]
]
EXTRA_MODULES = {
    "egt_loss": ["torch"],
    "stored_image_model": ["torch", "transformers"],
    "peers": ["fairlearn"],
    "settings_and_targets": ["snakemake", "torch"],
}
EXACT = 1e-6
TOLERANCES = {
    "stored_image_model": 1e-3,  # a network in float32 rounds differently on each processor
    "stored_counterfactuals": 0.25,  # a number with one decimal is drawn from within its rounding
    "stored_flip_test": 0.02,  # so a few people at the cut-off may fall on either side
}


def assert_keeps(promised, actual, tolerance=EXACT, where="result"):
    """Later releases may add keys."""
    if isinstance(promised, dict):
        for key, value in promised.items():
            assert key in actual, f"{where} lacks {key}"
            assert_keeps(value, actual[key], tolerance, f"{where}.{key}")
    elif isinstance(promised, list):
        for value, other in zip(promised, actual, strict=True):
            assert_keeps(value, other, tolerance, where)
    elif promised is not None:
        assert actual == pytest.approx(promised, abs=tolerance), where


def with_rows(command):
    """Follow the changelog: a program that reads heldout.csv or taught.csv gives `--rows DIR`."""

    def upgraded(name, *options):
        if name != "teach":
            return command(name, *options)
        output = command(name, *options, "--rows", "rows")
        shutil.copytree("rows", "model", dirs_exist_ok=True)  # where that program looks for them
        return output

    return upgraded


@pytest.mark.slow
@pytest.mark.parametrize(("release", "part"), PARTS)
def test_a_program_of_a_release_gives_what_it_gave(release, part, tmp_path, monkeypatch):
    name = part.__name__
    for module in EXTRA_MODULES.get(name, []):
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)
    if (release, name) == ("025b118", "teach_and_predict"):
        monkeypatch.setitem(part.__globals__, "command", with_rows(PROGRAMS[release]["command"]))
    assert_keeps(EXPECTED[release][name], part(), TOLERANCES.get(name, EXACT))


def test_a_run_has_the_files_and_pages_of_the_first_release(built):
    assert_keeps(EXPECTED["025b118"]["results"], PROGRAMS["025b118"]["results"](built.results))


@pytest.mark.parametrize("path", sorted(HERE.glob("025b118/models/*")), ids=lambda path: path.stem)
def test_the_pipelines_models_of_format_1_open_whole(path):
    """Outside its results folder, no command opens such a file, so this calls their reader."""
    from fairteach.data.storage import read_model

    arrays, details = read_model(path)
    assert details["format"] == 1
    assert arrays.keys() == load_file(path).keys()
