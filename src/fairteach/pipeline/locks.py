"""Locks that the system gives up when their process ends, however it ends."""

import fcntl
from contextlib import suppress
from pathlib import Path
from typing import IO

HELD: list[IO[str]] = []


def _open(path: Path) -> IO[str]:
    path.parent.mkdir(parents=True, exist_ok=True)
    HELD.append(path.open("a+"))
    return HELD[-1]


def wait_for(path: Path) -> None:
    with suppress(OSError):  # some cluster file systems have no locks
        fcntl.flock(_open(path), fcntl.LOCK_EX)


def join(path: Path) -> bool:
    """Holds the lock together with any other live process, and tells whether there is none."""
    file, alone = _open(path), False
    with suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        alone = True
    with suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_SH)
    return alone
