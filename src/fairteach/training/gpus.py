"""This machine's GPUs, and which of them a job has. It needs no torch."""

import fcntl
import os
import subprocess
import tempfile
from itertools import count, takewhile
from pathlib import Path

CLAIMED = "FAIRTEACH_GPUS"


def _nvidia_smi(*options: str) -> list[str]:
    try:
        answer = subprocess.check_output(["nvidia-smi", *options], text=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return []
    return answer.splitlines()


def driver_version() -> str | None:
    return next(iter(_nvidia_smi("--query-gpu=driver_version", "--format=csv,noheader")), None)


def visible() -> list[str]:
    """The GPUs that exist and may be used, as CUDA_VISIBLE_DEVICES names them."""
    indices = list(map(str, range(sum(line.startswith("GPU ") for line in _nvidia_smi("-L")))))
    if not indices or "CUDA_VISIBLE_DEVICES" not in os.environ:
        return indices
    names = dict.fromkeys(name.strip() for name in os.environ["CUDA_VISIBLE_DEVICES"].split(","))
    # CUDA too stops at the first name that is no GPU's, such as -1.
    return list(takewhile(lambda name: name in indices or name.startswith(("GPU-", "MIG-")), names))


def claim(wanted: int) -> None:
    """Keep this process to `wanted` GPUs, free ones first. Call it before CUDA starts.

    A claim is a lock on a file, so it ends with the process, however that ends.
    """
    names = visible() if wanted else []
    if not names:
        return
    folder = Path(tempfile.gettempdir(), f"fairteach-gpus-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    mine: list[str] = []
    for sharers in count():
        for name in names:
            if name not in mine and _lock(folder / f"{name.replace('/', '-')}.{sharers}"):
                mine.append(name)
            if len(mine) == min(wanted, len(names)):
                os.environ["CUDA_VISIBLE_DEVICES"] = os.environ[CLAIMED] = ",".join(mine)
                return


def _lock(path: Path) -> bool:
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return False
    return True


def given() -> bool:
    """Whether Slurm or `claim` holds a GPU for this process."""
    named = any(map(os.environ.get, [CLAIMED, "SLURM_JOB_GPUS", "SLURM_STEP_GPUS"]))
    return named or os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0"
