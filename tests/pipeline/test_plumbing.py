import json
import os
import socket
import subprocess
import sys
import tempfile

import nbformat
import numpy as np
import pytest

from fairteach.data.storage import read_model, write_model
from fairteach.errors import InputError
from fairteach.pipeline.project import PACKAGE
from fairteach.pipeline.runtime import forkserver, versioning
from fairteach.pipeline.steps.reports import _execute
from fairteach.training.checkpoints import Checkpoint

STEPS = [path.stem for path in PACKAGE.glob("pipeline/steps/[a-z]*.py")]


class Counter:
    total = 0

    def state(self):
        return {"total": np.array(self.total)}

    def restore(self, state):
        self.total = int(state["total"])


def count(checkpoint, stop_at=None):
    loop, visited = Counter(), []
    for current in checkpoint(5, loop):
        if current == stop_at:
            break
        loop.total += current
        visited.append(current)
    return visited, loop.total


def test_a_checkpoint_resumes_only_under_the_same_key(tmp_path):
    path = tmp_path / "saved.safetensors"
    count(Checkpoint(path, "one", seconds=0), stop_at=3)
    assert count(Checkpoint(path, "other", seconds=99)) == ([0, 1, 2, 3, 4], 10)
    assert count(Checkpoint(path, "one", seconds=99)) == ([3, 4], 10)
    path.write_bytes(path.read_bytes()[:20])
    assert count(Checkpoint(path, "one", seconds=99)) == ([0, 1, 2, 3, 4], 10)


def test_a_model_of_a_later_format_is_refused(tmp_path):
    write_model(tmp_path / "model", {}, format=2)
    with pytest.raises(InputError, match="Upgrade fairteach"):
        read_model(tmp_path / "model")


@pytest.mark.slow
def test_a_step_runs_alone_and_leaves_nothing_if_it_fails(tmp_path):
    def step(name, settings, **files):
        command = [sys.executable, "-m", "fairteach.pipeline", name, json.dumps(settings)]
        return subprocess.run(
            [*command, json.dumps(files)], cwd=tmp_path, capture_output=True, text=True
        )

    (tmp_path / "raw.csv").write_text("x,g,y\n" + "1,a,0\n2,a,1\n1,b,0\n2,b,1\n" * 25)
    made = step(
        "data.preprocess",
        {"layout": {"label": "y", "group": "g", "features": ["x"]}},
        inputs={"raw": "raw.csv"},
        outputs={"table": "table", "summary": "summary"},
    )
    assert made.returncode == 0
    failed = step(  # after it has written the training rows
        "data.split",
        {"split": {"test": 0.25, "validation": 0.01}, "seed": 0},
        inputs={"table": "table"},
        outputs={part: f"parts/{part}" for part in ("known", "train", "validation", "test")},
    )
    assert failed.returncode == 1
    assert failed.stderr.startswith("[data.split] No validation row of group")
    assert list((tmp_path / "parts").iterdir()) == []


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        (STEPS, {"snakemake", "dvc"}),
        (["generator", "teachers", "students"], {"sklearn", "torchvision"}),
        (["data", "teachers", "tables"], {"torch", "sklearn", "numba"}),
    ],
)
@pytest.mark.slow
def test_steps_import_only_what_they_need(modules, unwanted):
    imports = ", ".join(f"fairteach.pipeline.steps.{module}" for module in modules)
    command = [sys.executable, "-c", f"import sys, {imports}; print(*sys.modules)"]
    assert not unwanted & set(subprocess.check_output(command, text=True).split())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # papermill's own
@pytest.mark.slow
def test_a_notebook_with_a_strangers_kernel_runs_with_an_awkward_parameter(
    tmp_path, monkeypatch, long_tmpdir
):
    for variable in ("JUPYTER_PATH", "IPYTHONDIR"):
        monkeypatch.setenv(variable, "")  # so that they are put back afterwards
    cells = [
        nbformat.v4.new_code_cell("results = ''", metadata={"tags": ["parameters"]}),
        nbformat.v4.new_code_cell("print(results)"),
    ]
    kernel = {"name": "conda-env-theirs", "display_name": "Theirs"}
    path = tmp_path / "theirs.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    assert _execute(path, {"results": 'a=b "c"'}).cells[-1].outputs[0].text == 'a=b "c"\n'


@pytest.fixture
def long_tmpdir(tmp_path, monkeypatch):
    folder = tmp_path / ("é" * 60)
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)


def test_the_fork_server_gets_an_address_that_fits_under_a_long_tmpdir(long_tmpdir, monkeypatch):
    monkeypatch.setenv(forkserver.ADDRESS, "")
    with forkserver.start(), socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{os.environ[forkserver.ADDRESS]}2")


def test_the_fork_server_notices_an_edit_and_another_copy_of_the_package(tmp_path, monkeypatch):
    module = tmp_path / "pipeline" / "runtime" / "forkserver.py"
    module.parent.mkdir(parents=True)
    module.touch()
    monkeypatch.setattr(forkserver, "__file__", str(module))
    preloaded = forkserver._code_on_disk()
    assert forkserver._code_on_disk() == preloaded
    (tmp_path / "defaults.yaml").write_text("seeds: [0]")
    edited = forkserver._code_on_disk()
    assert edited != preloaded
    monkeypatch.setattr(sys, "path", [*sys.path, "elsewhere"])
    assert forkserver._code_on_disk() != edited


def test_images_whose_data_set_was_removed_are_still_kept_from_dvc(tmp_path):
    for name in ("removed", "adult"):
        (tmp_path / f"private/{name}-images").mkdir(parents=True)
    versioning.keep_from_dvc(tmp_path, ["adult", "scans"], ["adult"])
    ignored = (tmp_path / ".dvcignore").read_text()
    assert "/splits/scans.*" in ignored
    assert "/predictions/removed.*" in ignored
    assert "adult" not in ignored
