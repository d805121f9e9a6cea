"""The Slurm profile, on a real one-node cluster that lives on loopback for this test."""

import os
import shutil
import socket
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd
import pytest

TARGET = "data/simulated/0/predictions.parquet"
PROGRAMS = ["munged", "slurmctld", "slurmd", "sbatch"]
CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MinJobAge=1200
KillWait=2
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=16 RealMemory=32000 Gres=gpu:fake:2
PartitionName=main Nodes=ALL Default=YES State=UP
"""


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return found


def configure(folder):
    with socket.socket() as first, socket.socket() as second:
        for listener in (first, second):
            listener.bind(("127.0.0.1", 0))
        ports = [listener.getsockname()[1] for listener in (first, second)]
    host = socket.gethostname().partition(".")[0]
    (folder / "slurm.conf").write_text(CONFIG.format(host=host, ports=ports, folder=folder))
    (folder / "gres.conf").write_text(f"Name=gpu Type=fake File={folder}/gpu[0-1]\n")
    for gpu in ("gpu0", "gpu1"):
        os.mknod(folder / gpu, stat.S_IFCHR | 0o666, os.makedev(1, 3))  # /dev/null, twice
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "munge.key").chmod(0o600)
    # The job-step plugin drops SLURM_CONF before it calls srun.
    srun = f'#!/bin/sh\nSLURM_CONF={folder}/slurm.conf exec {shutil.which("srun")} "$@"\n'
    (folder / "srun").write_text(srun)
    (folder / "srun").chmod(0o755)


@pytest.fixture(autouse=True)
def _needs_slurm():
    if not all(map(shutil.which, PROGRAMS)) or os.geteuid() != 0:
        give_up = pytest.fail if os.environ.get("REQUIRE_SLURM") else pytest.skip
        give_up(f"starting a cluster needs root and {', '.join(PROGRAMS)}; .ci/run installs them")


@pytest.fixture
def cluster(monkeypatch):
    with tempfile.TemporaryDirectory() as name:  # short, as a socket's path must be
        folder = Path(name)
        configure(folder)
        monkeypatch.delenv("FAIRTEACH_WARM")  # jobs start as on a real node
        monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        monkeypatch.setenv("PATH", name, prepend=os.pathsep)
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        munged = ["munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files]
        daemons = [subprocess.Popen(munged)]
        try:
            wait_for((folder / "munge.socket").exists)
            daemons += [subprocess.Popen([daemon, "-D"]) for daemon in ("slurmctld", "slurmd")]
            wait_for(lambda: slurm("sinfo", "--noheader", "--format=%T") == "idle")
            yield
            slurm("scancel", "--user=root")
            wait_for(lambda: not slurm("squeue", "--noheader"))
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait(30)


def submitted():
    fields = {"id": "JobID", "name": "Comment", "state": "State", "tres": "tres-alloc"}
    fields |= {"memory": "MinMemory", "time": "TimeLimit"}
    layout = ",".join(f"{field}:|" for field in fields.values())
    lines = slurm("squeue", "--noheader", "--states=all", "--sort=i", f"--Format={layout}")
    return [dict(zip(fields, line.split("|"), strict=False)) for line in lines.splitlines()]


def test_a_cluster_run_with_a_cancelled_job_predicts_as_a_local_run(empty, tmp_path, request):
    empty.set(generator__epochs=30, checkpoint_seconds=0, datasets__simulated__gpu=True)
    local = empty.copy(tmp_path / "local")
    local.set(device="cpu")
    local.run("snakemake", TARGET)

    request.getfixturevalue("cluster")
    log = tmp_path / "run.log"
    options = [TARGET, "--profile", "slurm", "--slurm-init-seconds-before-status-checks", "1"]
    with log.open("w") as file, empty.start("fairteach", "run", *options, stdout=file) as run:
        try:
            saved = empty.results / "checkpoints"
            wait_for(lambda: run.poll() is not None or list(saved.glob("*.safetensors")), 300)
            assert run.poll() is None, log.read_text()
            slurm("scancel", *[job["id"] for job in submitted() if "generator" in job["name"]])
            assert run.wait(900) == 0, log.read_text()
        finally:
            run.kill()

    there, here = (pd.read_parquet(project.results / TARGET) for project in (empty, local))
    pd.testing.assert_frame_equal(there, here, check_exact=True)
    assert "resuming after" in (empty.results / "logs/models/simulated/0/generator.log").read_text()
    jobs = submitted()
    tries = [(j["state"], j["memory"], j["time"]) for j in jobs if "generator" in j["name"]][:2]
    assert tries == [("CANCELLED", "2000M", "30:00"), ("COMPLETED", "4000M", "1:00:00")]
    gpus = slurm("scontrol", "--oneliner", "show", "job").count("TresPerJob=gres:gpu:1")
    assert gpus == 4  # three phases, one of them twice
    assert not any("simulate_" in job["name"] for job in jobs)
    assert len(jobs) <= 8  # for 10 steps, one of them twice
