"""The Slurm profile, on a real one-node cluster that lives on loopback for this test."""

import os
import shutil
import socket
import stat
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from fairteach.pipeline.runtime.forkserver import socket_place

MODELS = [f"models/simulated/0/{name}.safetensors" for name in ("gft_tuned", "fixed_mixes")]
ABLATED = "models/simulated/0/real_only/gft_tuned.safetensors"  # a wildcard with a slash
PROGRAMS = ["munged", "slurmctld", "slurmd", "sbatch", "setpriv"]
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
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=main Nodes=ALL Default=YES
PartitionName=cpus Nodes=ALL
PartitionName=gpus Nodes=ALL Hidden=YES
PartitionName=urgent Nodes=ALL PriorityTier=9
"""
# The cluster's GPUs are /dev/null. A job that holds one computes on the CPU.
STAND_IN = """
def choose_device(setting):
    assert gpus.given() == (setting != "cpu")
    return torch.device("cpu")
"""
# The first job to have a checkpoint stays in its second epoch until it is preempted.
STALL = """
def write_model(*arguments, write=write_model, **details):
    write(*arguments, **details)
    if details["done"] == 2 and not Path("stalled").exists():
        Path("stalled").touch()
        time.sleep(600)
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
    # Slurm hides no partition from root, so squeue is asked as a user would ask it.
    as_nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups"
    (folder / "squeue").write_text(f'#!/bin/sh\nexec {as_nobody} {shutil.which("squeue")} "$@"\n')
    for path in (folder, folder / "srun", folder / "squeue"):
        path.chmod(0o755)


@pytest.fixture(autouse=True)
def _needs_slurm():
    if not all(map(shutil.which, PROGRAMS)) or os.geteuid() != 0:
        give_up = pytest.fail if os.environ.get("REQUIRE_SLURM") else pytest.skip
        give_up(f"starting a cluster needs root and {', '.join(PROGRAMS)}; .ci/run installs them")


@pytest.fixture
def cluster(monkeypatch):
    with tempfile.TemporaryDirectory(dir=socket_place()) as name:
        folder = Path(name)
        configure(folder)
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
            wait_for(lambda: not slurm("squeue", "--all", "--noheader"))
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait(30)


def submitted():
    fields = {"name": "Comment", "state": "State", "partition": "Partition"}
    fields |= {"gpus": "tres-per-job", "memory": "MinMemory", "time": "TimeLimit"}
    layout = ",".join(f"{field}:|" for field in fields.values())
    lines = slurm("squeue", "-a", "--noheader", "--states=all", "--sort=i", f"--Format={layout}")
    jobs = pd.DataFrame([line.split("|")[:-1] for line in lines.splitlines()], columns=[*fields])
    return jobs[jobs.partition != "urgent"]


@pytest.mark.external
def test_jobs_land_on_their_partition_and_outlive_a_preemption(empty, cluster, tmp_path, request):
    empty.set(checkpoint_seconds=0, datasets__simulated__gpu=True, max_minutes=45, max_mem_mb=3000)
    for key, value in {"slurm_partition": "cpus", "gpu_partition": "gpus", "model": "fake"}.items():
        empty.edit("workflow/profiles/slurm/config.yaml", f"{key}: \"''\"", f"{key}: {value}")
    for name, text in {"device": STAND_IN, "checkpoints": STALL}.items():
        module = empty.folder / f"src/fairteach/training/{name}.py"
        module.write_text(module.read_text() + text)

    log = tmp_path / "run.log"
    command = ["snakemake", *MODELS, ABLATED, "--profile", "workflow/profiles/slurm", "--cores=4"]
    command += ["--slurm-init-seconds-before-status-checks", "1"]
    command = ["env", "-u", "FAIRTEACH_WARM", *command]  # jobs start as on a real node
    command = ["env", "SQUEUE_PARTITION=main", *command]  # as in a user's profile
    with log.open("w") as file, empty.start(*command, stdout=file) as run:
        try:
            wait_for(lambda: run.poll() is not None or (empty.results / "stalled").exists(), 600)
            assert run.poll() is None, log.read_text()
            assert "gpus" not in slurm("squeue", "--format=%P")
            assert "gpus" in slurm("squeue", "--format=%P", "--all")
            slurm("sbatch", "-p", "urgent", "--gpus=2", "--mem=1", "-o", os.devnull, "--wrap=true")
            assert run.wait(900) == 0, log.read_text()
        finally:
            run.kill()

    assert "is missing" not in log.read_text()
    jobs = submitted()
    trains = jobs.name.str.startswith("rule_generator")
    assert jobs[trains][["state", "memory", "time"]].to_numpy().tolist() == [
        ["PREEMPTED", "2000M", "30:00"],
        ["COMPLETED", "3000M", "45:00"],  # doubled, as far as the caps allow
        ["COMPLETED", "2000M", "30:00"],
        ["COMPLETED", "2000M", "30:00"],
    ]
    assert set(jobs[trains].partition) == {"gpus"}
    assert jobs[trains].gpus.str.endswith("gpu:fake:1").all()
    others = jobs[~trains]
    assert set(zip(others.state, others.partition, others.gpus, strict=True)) == {
        ("COMPLETED", "cpus", "N/A")
    }
    assert others.memory.str.removesuffix("M").astype(int).max() == 3000  # a group's sum, capped
    assert len(others) == 2  # short jobs go in groups
    assert "resuming after" in (empty.results / "logs/models/simulated/0/generator.log").read_text()

    local = request.getfixturevalue("built")
    for name in MODELS:
        there, here = (load_file(project.results / name) for project in (empty, local))
        np.testing.assert_equal(there, here)
