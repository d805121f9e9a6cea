"""All that relies on Snakemake's insides. pyproject.toml caps its version for this module."""

import json
import shutil
from base64 import urlsafe_b64decode
from functools import cached_property
from pathlib import Path
from typing import Any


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


def is_output(workflow: Any, name: str) -> bool:
    bookkeeping = name.startswith(("logs/", "benchmarks/"))
    return not bookkeeping and any(rule.is_producer(name) for rule in workflow.rules)


def remove_locks(folder: Path) -> None:
    shutil.rmtree(folder / ".snakemake" / "locks", ignore_errors=True)


class Record:
    """How Snakemake made one output. A killed run may leave it empty."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _facts(self) -> dict[str, Any]:
        try:
            return json.loads(self.path.read_bytes())
        except ValueError:
            return {}

    @property
    def input_checksums(self) -> dict[str, str]:
        recorded = self._facts.get("input_checksums") or {}
        return {name: checksum.rpartition(":")[2] for name, checksum in recorded.items()}

    def has_parameter(self, value: str) -> bool:
        return repr(value) in (self._facts.get("params") or [])

    def mark_stale(self) -> None:
        """Snakemake reruns a job whose list of inputs has changed."""
        stale = {"record_format_version": 6, **self._facts, "input": ["(stale)"]}
        if stale != self._facts:
            self.path.write_text(json.dumps(stale))


def read_records(folder: Path) -> dict[str, Record]:
    return {name: Record(path) for name, path in _by_output(folder, "metadata").items()}


def unfinished_outputs(folder: Path) -> set[str]:
    return set(_by_output(folder, "incomplete"))


def _by_output(folder: Path, kind: str) -> dict[str, Path]:
    paths = (folder / ".snakemake" / kind).glob("[!.]*")
    return {urlsafe_b64decode(path.name).decode(): path for path in paths}
