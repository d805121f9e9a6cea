"""The real Slurm plugin, against stand-ins for a cluster that loses jobs and fails to answer."""

import os
import subprocess
import sys

import pytest

SNAKEFILE = """
from fairteach.pipeline.runtime.snakemake_internals import mend_slurm

onstart:
    mend_slurm(workflow, lambda resource, first_try: first_try)

rule all:
    input: "forgotten", "vanished", "stale", "node_failed", "requeued",
        "hidden", "far", "far_failed"

rule make:
    output: "{name}"
    resources:
        cluster=lambda wildcards: "far" if wildcards.name.startswith("far") else ""
    shell: "false"
"""
# A job's number is that of its line in `submitted`. Any second try succeeds.
SBATCH = r"""
exec 9>lock; flock 9
name=$(echo "$*" | sed 's/.*wildcards_\([a-z_]*\).*/\1/')
echo "$name" >>submitted
number=$(wc -l <submitted)
case $name-$(grep -cx "$name" submitted) in
    forgotten-1) touch "$name" ;;
    vanished-1 | stale-1) ;;
    node_failed-1) echo "$number|NODE_FAIL" >>queue ;;
    requeued-1) touch "$name"; echo "$number|PREEMPTED" >>queue ;;
    hidden-1 | far-1) echo "$number|RUNNING" >>"$name.queue" ;;
    far_failed-1) echo "$number|NODE_FAIL" >>far.queue ;;
    *) touch "$name"; echo "$number|COMPLETED" >>queue ;;
esac
echo "$number"
"""
# A healthy job that is out of sight ends only once it has been seen running.
SQUEUE = """
[ -e down ] || { touch down; exit 1; }
exec 9>lock; flock 9
show() { cat "$1.queue" && touch "$1" && sed -i s/RUNNING/COMPLETED/ "$1.queue"; }
case "$*" in *--clusters=far*) echo "CLUSTER: far"; show far; exit 0 ;; esac
case "$*" in *--all*) show hidden ;; esac
cat queue
sed -i s/PREEMPTED/COMPLETED/ queue
"""
PROGRAMS = {"sbatch": SBATCH, "squeue": SQUEUE, "scancel": 'echo "$*" >>cancelled'}
PROGRAMS |= dict.fromkeys(["sinfo", "scontrol"], "") | {"sacct": "exit 1"}


@pytest.mark.slow
def test_no_job_is_awaited_for_ever_and_none_that_is_well_is_repeated_or_cancelled(tmp_path):
    (tmp_path / "bin").mkdir()
    for name, text in PROGRAMS.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    for name, text in {"Snakefile": SNAKEFILE, "stale": "", "queue": ""}.items():
        (tmp_path / name).write_text(text)
    command = [sys.executable, "-m", "snakemake", "--executor=slurm", "--jobs=9", "--retries=1"]
    command += ["--forceall", "--slurm-status-command=squeue", "--scheduler=greedy"]
    command += ["--slurm-requeue", "--slurm-init-seconds-before-status-checks=1"]
    environment = os.environ | {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    run = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=180
    )
    assert run.returncode == 0, run.stderr
    assert "Slurm does not say" in run.stderr
    submitted = (tmp_path / "submitted").read_text().split()
    retried = {name for name in submitted if submitted.count(name) == 2}
    assert retried == {"vanished", "stale", "node_failed", "far_failed"}
    cancelled = {}
    for line in (tmp_path / "cancelled").read_text().splitlines():
        run_name, *cluster, number = line.split()
        assert run_name.removeprefix("--name=") in run.stderr
        cancelled[submitted[int(number) - 1]] = cluster
    assert cancelled == {"node_failed": [], "far_failed": ["--clusters=far"]}
