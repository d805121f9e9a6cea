"""The CUDA path on every machine. The workflow plans the jobs, and they run in this process."""

import json
from collections import Counter
from contextlib import chdir

import numpy as np
import pytest
import torch
from planned_jobs import plan, run_here
from pretend_gpu import NAME, pretend_gpu
from project import Project
from torch import nn

from fairteach.data.storage import read_details
from fairteach.pipeline.runtime.fingerprints import all_steps, step_settings
from fairteach.pipeline.runtime.runner import run
from fairteach.training.device import Compute

PHASES = {
    "generator": {"epochs": 2, "steps_per_epoch": 1, "batch_size": 8},
    "adversary": {"epochs": 2},
    "finetune": {"epochs": 2, "egt": "minmax"},
}
TINY = PHASES | {
    "preset": "test",
    "device": "cuda",
    "deterministic": True,
    "images": PHASES
    | {
        "judge": {"epochs": 2},
        "student": {"epochs": 1},
        "gft": {"episodes": 2},
        "gft_tuned": {"generations": 1, "population": 16},
        "bias_levels": [0.9],
        "debias": {"pretraining_epochs": 1, "checks": 1},
    },
    "datasets": {
        "drawn": {"source": {"draw": 200}, "images": {"label": "bright", "group": "colour"}},
        "simulated": {},
    },
}
TABLE = "models/simulated/0/finetune.safetensors"
PLANS = {
    "fast": [
        TABLE,
        "data/drawn/0/predictions.parquet",
        "data/drawn/by_group/quality.parquet",
        "data/drawn/by_group/treatment.parquet",
        "training/drawn/bias/0.9-shares.parquet",
    ],
    "full": ["models/drawn/0/gft.safetensors"],
}


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """The results folder, and each job that asked for a GPU, with what it ran there."""
    project = Project.create(tmp_path_factory.mktemp("pretend"))
    (project.folder / "params.yaml").write_text(json.dumps(TINY))
    fast = plan(project, *PLANS["fast"], "--config", "images={route: fast}")
    full = plan(project, *PLANS["full"], "--config", "images={route: full}")
    teachers = [job for job in full if job.step == "teachers.learn_policy"]
    return project.results, run_here(project, fast + teachers)


@pytest.mark.slow
def test_every_step_that_takes_a_device_runs_on_it(ran):
    results, jobs = ran
    steps = [step for step in all_steps() if not step.startswith("egt.")]
    expected = {step for step in steps if {"hardware", "networks"} & set(step_settings(step))}
    assert {job.step for job, _ in jobs} == expected, "add a file that the step makes to PLANS"
    assert [job.step for job, counts in jobs if not counts["addmm"] + counts["convolution"]] == []
    total = sum((counts for _, counts in jobs), Counter())
    assert all(total[name] for name in ("convolution_backward", "_fused_adam_", "_fused_sgd_"))
    for model in (TABLE, "models/drawn/0/students/gft.safetensors"):
        assert read_details(results / model)["device"] == NAME


@pytest.mark.slow
def test_a_step_that_leaves_its_network_on_the_host_is_caught(ran, monkeypatch):
    results, jobs = ran
    job = next(job for job, _ in jobs if job.step == "students.teach_network")
    monkeypatch.setattr(Compute, "place", lambda self, module: module)
    monkeypatch.setattr("fairteach.pipeline.runtime.runner.wait_for", lambda path: None)
    with chdir(results), pretend_gpu(), pytest.raises(RuntimeError, match="two devices"):
        run(*job)


def step_with_a_transposed_gradient(x):
    weight = nn.Parameter(x.outer(x))
    weight.grad = x.outer(x).T
    torch.optim.SGD([weight], fused=True).step()


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + torch.ones(3),
        lambda x: x.to("cpu") * x,
        lambda x: nn.Linear(3, 1)(x),
        lambda x: torch.eye(3)[x.long()],
        lambda x: x[1:].numpy(),
        lambda x: np.asarray(x),
        lambda x: torch.rand(3, device=x.device, generator=torch.Generator()),
        step_with_a_transposed_gradient,
    ],
)
def test_it_refuses_what_cuda_refuses(fault):
    with pretend_gpu(), pytest.raises((RuntimeError, TypeError), match="cuda"):
        fault(torch.ones(3, device="cuda"))


def test_it_allows_what_cuda_allows():
    with pretend_gpu():
        host = torch.arange(3.0)
        x = host.cuda()
        assert (x.is_cuda, host.is_cuda) == (True, False)
        assert (x[torch.tensor([2])] * torch.tensor(2.0)).cpu().numpy() == [4]


def test_vggs_pooling_is_replaced_by_an_equal_one_for_determinism():
    maps = torch.randn(2, 3, 4, 9, generator=torch.Generator().manual_seed(0))
    network = nn.Sequential(nn.AdaptiveAvgPool2d((7, 7)))
    expected = network(maps)
    with pretend_gpu():
        compute = Compute.choose("cuda", deterministic=True)
        x = maps.cuda().requires_grad_()
        assert not torch.backends.cudnn.benchmark
        with pytest.raises(RuntimeError, match="deterministic"):
            network(x).sum().backward()
        pooled = compute.place(network)(x)
        pooled.sum().backward()
        torch.testing.assert_close(pooled.detach().cpu(), expected)
        Compute.choose("cuda")
        assert torch.backends.cudnn.benchmark
        assert not torch.are_deterministic_algorithms_enabled()
