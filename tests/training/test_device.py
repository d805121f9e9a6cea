"""Which GPU a job takes, and what it says of one that it cannot use. nvidia-smi is a stand-in."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest
import torch
from pretend_gpu import pretend_gpu

from fairteach.errors import InputError
from fairteach.training import gpus
from fairteach.training.device import choose_device

GIVEN = [gpus.CLAIMED, "SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE"]
NVIDIA_SMI = """#!/bin/sh
[ "$1" = -L ] || exec echo 470.82.01
for n in 0 1 2; do echo "GPU $n: Tesla V100 (UUID: GPU-$n)"; done
"""
JOB = """
import os, sys
from fairteach.training import gpus
gpus.claim(int(sys.argv[1]))
print(os.environ["CUDA_VISIBLE_DEVICES"] if gpus.given() else "none", flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def nvidia_smi(tmp_path, monkeypatch):
    for name in [*GIVEN, "CUDA_VISIBLE_DEVICES"]:
        monkeypatch.delenv(name, raising=False)
    program = tmp_path / "nvidia-smi"
    program.write_text(NVIDIA_SMI)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return program


def fail_with(monkeypatch, error, available=False, built=True):
    def fail(*arguments, **named):
        raise error

    monkeypatch.setattr(torch, "ones", fail)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: available)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)


def test_auto_takes_a_gpu_if_there_is_one(monkeypatch):
    with pretend_gpu():
        chosen = [choose_device(name).type for name in ("auto", "cuda", "cpu")]
    assert chosen == ["cuda", "cuda", "cpu"]
    fail_with(monkeypatch, RuntimeError("Found no NVIDIA driver"))
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "0")
    assert choose_device("auto").type == "cpu"
    with pytest.raises(InputError, match=r"`device` is cuda, but .* finds no GPU"):
        choose_device("cuda")


@pytest.mark.parametrize("variable", GIVEN)
def test_a_job_that_holds_a_gpu_with_an_old_driver_fails_and_names_it(variable, monkeypatch):
    fail_with(monkeypatch, RuntimeError("The NVIDIA driver on your system is too old"))
    monkeypatch.setenv(variable, "1")
    with pytest.raises(InputError, match=r"(?s)given a GPU.*CUDA.*driver 470\.82\.01.*too old"):
        choose_device("auto")
    assert choose_device("cpu").type == "cpu"


def test_a_build_that_cannot_use_the_gpu_is_named(monkeypatch):
    fail_with(monkeypatch, AssertionError("Torch not compiled with CUDA enabled"), built=False)
    with pytest.raises(InputError, match="is a build without CUDA"):
        choose_device("cuda")
    fail_with(monkeypatch, RuntimeError("CUDA error: no kernel image is available"), available=True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80"])
    with pytest.raises(InputError, match=r"Tesla V100 \(sm_70.*kernels for sm_75, sm_80"):
        choose_device("auto")


@pytest.mark.parametrize(
    ("allowed", "expected"),
    [
        ("2, 0", ["2", "0"]),
        ("", []),
        ("-1", []),
        ("1,7,0", ["1"]),
        ("GPU-1,MIG-a", ["GPU-1", "MIG-a"]),
    ],
)
def test_only_visible_gpus_count(allowed, expected, nvidia_smi, monkeypatch):
    assert gpus.visible() == ["0", "1", "2"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", allowed)
    assert gpus.visible() == expected
    nvidia_smi.write_text("#!/bin/sh\necho 'No devices were found'; exit 6\n")
    assert gpus.visible() == []


def test_local_jobs_take_free_gpus_first(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as running:

        def start(wanted):
            command = [sys.executable, "-c", JOB, str(wanted)]
            job = running.enter_context(subprocess.Popen(command, **pipes))
            return job, job.stdout.readline().strip()

        jobs, taken = zip(*map(start, [1, 1, 0]), strict=True)
        assert taken == ("2", "1", "none")
        jobs[1].kill()
        jobs[1].wait()
        assert [start(wanted)[1] for wanted in (1, 1, 2)] == ["1", "2", "1,2"]
