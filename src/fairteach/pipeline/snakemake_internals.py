"""All that relies on Snakemake's insides. pyproject.toml caps its version for this module."""

import json
import os
import re
from base64 import urlsafe_b64decode
from functools import cache
from pathlib import Path
from typing import Any

from fairteach.data.checksums import file_hash
from fairteach.errors import InputError

RAW_AND_PRIVATE = re.compile(r"private/\w+/")


def is_main_process(workflow: Any) -> bool:
    """A cluster's jobs read the Snakefile too."""
    return bool(workflow.is_main_process)


def requested_targets(workflow: Any) -> set[str]:
    """Known only once the Snakefile is read, so to input functions."""
    return set(workflow.dag_settings.targets) if workflow.dag_settings else set()


def is_rule(workflow: Any, name: str) -> bool:
    return bool(workflow.is_rule(name))


def local_jobs(workflow: Any) -> int:
    """How many jobs a run that has started will run on this machine."""
    return len(list(workflow.dag.needrun_jobs())) if workflow.local_exec else 0


def tune_scheduler(workflow: Any, gpus: int | None) -> None:
    # With a limit, each finished job adds a timer that wakes the scheduler every second for good.
    workflow.scheduler.job_rate_limiter = None
    if workflow.local_exec and gpus:
        for limits in (workflow.scheduler.global_resources, workflow.scheduler.resources):
            limits.setdefault("gpu", gpus)


def check_results(workflow: Any, folder: Path) -> None:
    """Hold the files in a results folder to Snakemake's records of how they were made.

    Snakemake takes an output with no record to be current, so that is refused. And it compares an
    input's checksum only if the input is the newer file, which a checkout or a copy can undo, so
    outputs whose inputs have changed are dated back. Nor does it look behind an input that is gone,
    as after a failed job, unless that is a target, so the record is made to show a change.
    """

    def is_output(name: str) -> bool:
        bookkeeping = name.startswith(("logs/", "benchmarks/"))
        return not bookkeeping and any(rule.is_producer(name) for rule in workflow.rules)

    records = _records(folder / ".snakemake" / "metadata")
    known = records | _records(folder / ".snakemake" / "incomplete")
    files = (path.relative_to(folder).as_posix() for path in folder.glob("[!.]*/**/[!.]*"))
    found = [*files, *(path.name for path in folder.glob("*.json"))]
    if unknown := sorted(name for name in found if name not in known and is_output(name)):
        more = f" and {len(unknown) - 1} more" if unknown[1:] else ""
        raise InputError(
            f"{folder} holds results with no record of the settings that made them: "
            f"{unknown[0]}{more}.\n"
            "Restore its .snakemake/metadata (`dvc checkout` does), or delete those results."
        )

    checksum = cache(lambda name: file_hash(folder / name))
    for name, record in records.items():
        if not (folder / name).exists():
            continue
        facts = json.loads(record.read_text())
        inputs = facts.get("input_checksums") or {}
        gone = {source for source in inputs if not (folder / source).exists()}
        if any(checksum(key) != inputs[key].rpartition(":")[2] for key in inputs.keys() - gone):
            os.utime(folder / name, (1, 1))
        # A clone has no private raw files, and needs none.
        if any(not RAW_AND_PRIVATE.match(source) for source in gone):
            record.write_text(json.dumps(facts | {"input": []}))


def _records(folder: Path) -> dict[str, Path]:
    return {urlsafe_b64decode(path.name).decode(): path for path in folder.glob("[!.]*")}
