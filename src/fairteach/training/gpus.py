"""This machine's GPUs, and which of them a job holds. Nothing here needs torch."""

import fcntl
import os
import subprocess
import tempfile
from itertools import count
from pathlib import Path

CLAIMED = "FAIRTEACH_GPUS"  # the environment variable that names the GPUs that `claim` took


def _nvidia_smi(*options: str) -> list[str]:
    """Return the lines that nvidia-smi prints, or none if it is missing or fails."""
    try:
        answer = subprocess.check_output(["nvidia-smi", *options], text=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return []
    return answer.splitlines()


def driver_version() -> str | None:
    """Return the version of the NVIDIA driver, or None if no driver answers."""
    versions = _nvidia_smi("--query-gpu=driver_version", "--format=csv,noheader")
    return versions[0] if versions else None


def visible() -> list[str]:
    """Return the GPUs that exist and may be used, as CUDA_VISIBLE_DEVICES names them."""
    listed = [line for line in _nvidia_smi("-L") if line.startswith("GPU ")]
    indices = [str(index) for index in range(len(listed))]
    if not indices or "CUDA_VISIBLE_DEVICES" not in os.environ:
        return indices
    names = []
    for entry in os.environ["CUDA_VISIBLE_DEVICES"].split(","):
        name = entry.strip()
        if name not in indices and not name.startswith(("GPU-", "MIG-")):
            break  # CUDA too stops at the first name that is no GPU's, such as -1
        if name not in names:
            names.append(name)
    return names


def claim(wanted: int) -> None:
    """Keep this process to `wanted` GPUs, free ones first. Call it before CUDA starts.

    A claim is a lock on a file, so it ends with the process, however that ends.
    """
    names = visible() if wanted else []
    if not names:
        return
    folder = Path(tempfile.gettempdir(), f"fairteach-gpus-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    claimed: list[str] = []
    for sharers in count():  # first the GPUs that no job holds, then those that one holds, ...
        for name in names:
            lock_file = folder / f"{name.replace('/', '-')}.{sharers}"
            if name not in claimed and _lock(lock_file):
                claimed.append(name)
            if len(claimed) == min(wanted, len(names)):
                os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(claimed)
                os.environ[CLAIMED] = ",".join(claimed)
                return


def _lock(path: Path) -> bool:
    """Try to lock `path` for as long as this process lives, and tell whether that worked."""
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return False
    return True


def given() -> bool:
    """Tell whether Slurm or `claim` holds a GPU for this process."""
    if any(os.environ.get(name) for name in (CLAIMED, "SLURM_JOB_GPUS", "SLURM_STEP_GPUS")):
        return True
    return os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0"
