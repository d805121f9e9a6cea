"""What a job asks of a cluster. workflow/test_slurm.py submits such requests."""

import pytest

from fairteach.baselines.plugins import Resources
from fairteach.pipeline.runtime.jobs import rule_resources


@pytest.mark.parametrize(
    ("cap", "first", "tries"),
    [
        (None, 500, [500, 1000, 1440]),
        (None, 2880, [2880, 2880, 2880]),
        (720, 1440, [720, 720, 720]),
        (5000, 1440, [1440, 2880, 5000]),
    ],
)
def test_retries_double_as_far_as_the_cap(params, cap, first, tries):
    capped = params.model_copy(update={"max_minutes": cap})
    runtime = rule_resources(lambda _: Resources(minutes=first), capped, None)["runtime"]
    assert [runtime(None, attempt) for attempt in (1, 2, 3)] == tries


@pytest.mark.parametrize("others", [{}, {"gpu_partition": "", "gpu_model": ""}])
def test_a_profile_with_one_partition_sends_gpu_jobs_there_too(params, others):
    profile = {"slurm_partition": "main"} | others
    asks = rule_resources(
        lambda _: Resources(gpu=1), params, lambda key, *_, **__: profile.get(key)
    )
    assert asks["slurm_partition"](None, [], 1, 1) == "main"
    assert asks["gpu_model"](None, [], 1, 1) is None
