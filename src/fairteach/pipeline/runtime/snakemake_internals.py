"""All that relies on the insides of Snakemake or its Slurm plugin. pyproject.toml caps both."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections import Counter
from collections.abc import AsyncIterator, Callable
from functools import cached_property
from pathlib import Path
from typing import Any


def is_main_process(workflow: Any) -> bool:
    """Tell the process that the user started from a cluster's jobs, which read the rules too."""
    return bool(workflow.is_main_process)


def requested_targets(workflow: Any) -> set[str]:
    """Give the targets. Only input functions may ask, since they run once the rules are read."""
    return set(workflow.dag_settings.targets) if workflow.dag_settings else set()


def is_rule(workflow: Any, name: str) -> bool:
    """Tell whether a rule has this name."""
    return bool(workflow.is_rule(name))


def local_jobs(workflow: Any) -> int:
    """Count the jobs that a run which has started will run on this machine."""
    return len(list(workflow.dag.needrun_jobs())) if workflow.local_exec else 0


def tune_scheduler(workflow: Any, gpus: int | None) -> None:
    """Start jobs as fast as they come, and no more on this machine's GPUs than there are."""
    # With a limit, each finished job adds a timer that wakes the scheduler every second for good.
    workflow.scheduler.job_rate_limiter = None
    if workflow.local_exec and gpus:
        for limits in (workflow.scheduler.global_resources, workflow.scheduler.resources):
            limits.setdefault("gpu", gpus)


def default_resource(workflow: Any, name: str, wildcards: Any, **job: Any) -> Any:
    """Evaluate what the profile's `default-resources` give a job, if anything."""
    resource = workflow.resource_settings._parsed_default_resources.get(name)
    return resource.evaluate(wildcards, rulename="", async_run=workflow.async_run, **job).value


def mend_slurm(workflow: Any, cap: Callable[[str, int], int]) -> None:
    """Put a SlurmWatch around the executor, if that is the Slurm plugin's."""
    executor = workflow.scheduler._executor
    if type(executor).__module__ == "snakemake_executor_plugin_slurm":
        SlurmWatch(executor, sys.modules[type(executor).__module__], cap)


class SlurmWatch:
    """Wraps the Slurm plugin's executor, so that no job is awaited for ever.

    Left alone, the plugin waits for a job that was preempted and not requeued, or that has left
    squeue's list, and it forgets all of its jobs when squeue fails. Nor does it ask squeue
    about hidden partitions or other clusters, where a healthy job would then seem to be lost.
    """

    ENDED = ("PREEMPTED", "NODE_FAIL", "CANCELLED", "MISSING")
    PATIENCE = 2
    """Answers in a row. A job may show such a state on its way back into the queue."""

    def __init__(self, executor: Any, plugin: Any, cap: Callable[[str, int], int]) -> None:
        self.executor = executor
        self.cap = cap
        self.states: dict[str, str] | None = None
        self.cluster_options: dict[str, list[str]] = {}
        self.doubts: Counter[str] = Counter()
        self.dates_before: dict[Any, list[int | None]] = {}
        self._submit = executor.run_job
        self._check = executor.check_active_jobs
        self._query = plugin.query_job_status
        executor.run_job = self.submit
        executor.check_active_jobs = self.check
        plugin.query_job_status = self.query
        plugin.get_min_job_age = lambda: sys.maxsize  # or it turns to sacct, database or none
        executor._preemption_warning = True  # it would promise that Slurm resumes the job

    def submit(self, job: Any) -> None:
        """Submit a job. A group asks for the sum of its members' needs, which no rule can cap."""
        if job.is_group():
            for name in {"runtime", "mem_mb"}.intersection(job.resources.keys()):
                most = self.cap(name, max(member.resources.get(name, 0) for member in job.jobs))
                job._resources[name] = min(job._resources[name], most)
        self.dates_before[job] = _dates(job)
        self._submit(job)

    async def query(self, command: str, logger: Any) -> tuple[dict[str, str], float]:
        """Ask each cluster for the jobs' states. Unless all of them answer, there is no news."""
        states: dict[str, str] = {}
        seconds = 0.0
        self.states = None
        for question, options in self._questions(command).items():
            answer, duration = await self._query(question, logger)
            if answer is None:
                logger.warning("Slurm does not say how the jobs are doing. It will be asked again.")
                return {}, seconds
            states |= answer
            seconds += duration
            self.cluster_options |= dict.fromkeys(answer, options)
        self.states = states
        return states, seconds

    def _questions(self, command: str) -> dict[str, list[str]]:
        """Give the commands that together list every job, each with its choice of cluster."""
        if not command.startswith("squeue"):
            return {command: []}  # sacct is asked about all clusters, and hides no partition
        # Such variables as SQUEUE_PARTITION would filter the list.
        unset = [f"-u{name}" for name in os.environ if name.startswith("SQUEUE_")]
        squeue = ["env", *unset, *shlex.split(command), "--all"]
        questions: dict[str, list[str]] = {shlex.join([*squeue, "--federation"]): []}
        clusters = {*self.executor._submitted_job_clusters, os.environ.get("SBATCH_CLUSTERS")}
        for cluster in filter(None, clusters):
            options = [f"--clusters={cluster}"]
            questions[shlex.join([*squeue, *options])] = options
        return questions

    async def check(self, submitted: list[Any]) -> AsyncIterator[Any]:
        """Yield the jobs that are still active, and choose how long to wait for them."""
        async for info in self._check(submitted):
            if not self.settle(info):
                yield info
        # The plugin backs off from 40 s to 180 s. Keep that ratio for any first wait.
        first = self.executor.workflow.executor_settings.init_seconds_before_status_checks
        longest = first if self.doubts else 4.5 * first
        wait = min(self.executor.next_seconds_between_status_checks, longest)
        self.executor.next_seconds_between_status_checks = wait
        active = {info.external_jobid for info in submitted}
        self.doubts = Counter({key: n for key, n in self.doubts.items() if key in active})

    def settle(self, info: Any) -> bool:
        """Report the end of a job that the plugin would go on waiting for."""
        number = info.external_jobid
        if self.states is None or info.job not in self.dates_before:  # the second is in an array
            return False
        state = self.states.get(number, "MISSING")
        if not state.startswith(self.ENDED):
            del self.doubts[number]
            return False
        self.doubts[number] += 1
        if self.doubts[number] < self.PATIENCE:
            return False
        # Slurm soon forgets a job that ended well, too. A step's outputs appear only if it did.
        dates = zip(self.dates_before[info.job], _dates(info.job), strict=True)
        if state == "MISSING" and all(now not in (None, before) for before, now in dates):
            self.executor.report_job_success(info)
            return True
        if state != "MISSING":
            self._cancel(number)
        self.executor.report_job_error(info, msg=f"Slurm job {number} is {state.lower()}. ")
        return True

    def _cancel(self, number: str) -> None:
        """Keep a job that Slurm lists as ended from being requeued beside its retry.

        On another cluster the number is another job's, so the run's name must match too.
        """
        options = [f"--name={self.executor.run_uuid}", *self.cluster_options[number]]
        subprocess.run(["scancel", *options, number], capture_output=True, check=False)


def _dates(job: Any) -> list[int | None]:
    paths = [Path(name) for name in job.output]
    return [path.stat().st_mtime_ns if path.exists() else None for path in paths]


def is_output(workflow: Any, name: str) -> bool:
    """Tell whether some rule makes this file, and as more than a log."""
    bookkeeping = name.startswith(("logs/", "benchmarks/"))
    return not bookkeeping and any(rule.is_producer(name) for rule in workflow.rules)


def remove_locks(folder: Path) -> None:
    """Remove the locks that Snakemake left in a results folder."""
    shutil.rmtree(folder / ".snakemake" / "locks", ignore_errors=True)


class Record:
    """Snakemake's record of how it made one output. A killed run may leave it empty."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _facts(self) -> dict[str, Any]:
        try:
            return json.loads(self.path.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    @property
    def input_checksums(self) -> dict[str, str]:
        """The SHA-256 that each input had."""
        recorded = self._facts.get("input_checksums") or {}
        return {name: checksum.rpartition(":")[2] for name, checksum in recorded.items()}

    def has_parameter(self, value: str) -> bool:
        """Tell whether one of the job's `params` had this value."""
        return repr(value) in (self._facts.get("params") or [])

    def mark_stale(self) -> None:
        """Have the job run again, as Snakemake does when its list of inputs has changed."""
        stale = {"record_format_version": 6, **self._facts, "input": ["(stale)"]}
        if stale != self._facts:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.write_text(json.dumps(stale))


def read_records(folder: Path) -> dict[str, Record]:
    """Give the record of each output in a results folder."""
    return {name: Record(path) for name, path in _by_output(folder, "metadata").items()}


def record_of(folder: Path, output: str) -> Record:
    """Give an output's record, which need not exist."""
    return Record(folder / ".snakemake" / "metadata" / urlsafe_b64encode(output.encode()).decode())


def unfinished_outputs(folder: Path) -> set[str]:
    """Name the outputs whose jobs began and did not end."""
    return set(_by_output(folder, "incomplete"))


def _by_output(folder: Path, kind: str) -> dict[str, Path]:
    paths = (folder / ".snakemake" / kind).glob("[!.]*")
    return {urlsafe_b64decode(path.name).decode(): path for path in paths}
