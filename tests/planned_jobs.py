"""Jobs that the workflow plans, run in this process, with a pretend GPU for those that ask."""

import json
import shlex
from contextlib import chdir
from typing import NamedTuple

import pytest
from pretend_gpu import pretend_gpu

from fairteach.pipeline.runtime.runner import run
from fairteach.training.checkpoints import Checkpoint


class Job(NamedTuple):
    step: str
    settings: dict
    files: dict


def plan(project, *arguments):
    lines = project.run("snakemake", "--dry-run", "--quiet", "host", "-p", *arguments).splitlines()
    commands = [shlex.split(line.partition(" -m fairteach.pipeline ")[2]) for line in lines]
    return [Job(words[0], *map(json.loads, words[1:3])) for words in commands if words]


def resumed_once(self, total, loop):
    for current in range(total):
        yield current
        if current == 0:
            loop.restore(loop.state())


def run_here(project, jobs):
    """Each job that asked for a GPU, with what it ran there."""
    on_gpu = []
    with chdir(project.results), pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "__call__", resumed_once)
        # A job keeps its lock until its process ends, so it could not be run here again.
        patch.setattr("fairteach.pipeline.runtime.runner.wait_for", lambda path: None)
        for job in jobs:
            if job.files["gpus"]:
                with pretend_gpu() as counts:
                    run(*job)
                on_gpu.append((job, counts))
            else:
                run(*job)
    return on_gpu
