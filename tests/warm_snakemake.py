"""Snakemake, forked from a process that has imported it: that is most of a short run's time.

This module imports none of ours, so that a project runs its own copy of the code.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    ["snakemake.cli", "snakemake_executor_plugin_slurm", "pydantic.type_adapter", "ruamel.yaml"]
)


def snakemake(arguments, folder, environment):
    """Its exit status, and all that it printed."""
    with tempfile.NamedTemporaryFile() as log:
        process = CONTEXT.Process(target=_main, args=(arguments, folder, environment, log.name))
        process.start()
        process.join(600)
        process.kill()
        process.join()
        return process.exitcode, Path(log.name).read_text()


def _main(arguments, folder, environment, log):
    from snakemake.cli import main

    file = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(file, 1)
    os.dup2(file, 2)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["snakemake", *arguments]
    main()
