"""Locks that the system gives up when their process ends, however it ends.

Each job's log and time, and what the terminal shows of them.
"""

import fcntl
import logging
import re
import resource
import sys
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import IO

LOG_LINE = "%(asctime)s %(levelname)s %(message)s"
CHATTER = re.compile(r"Select jobs|Execute \d+ jobs|Finished jobid|RuleException:\nCalledProcess")
log = logging.getLogger("fairteach")


def start_logging(step: str, path: Path | None = None) -> None:
    """Progress goes to the terminal and the log file. The workflow quotes errors from the file."""
    label = " ".join(path.with_suffix("").parts[1:]) if path else step
    terminal = logging.StreamHandler()
    terminal.setFormatter(logging.Formatter(f"[{label}] %(message)s"))
    log.addHandler(terminal)
    terminal.setLevel(logging.INFO)
    log.setLevel(logging.DEBUG)
    if path:
        logging.basicConfig(filename=path, encoding="utf-8", format=LOG_LINE)
        logging.captureWarnings(capture=True)
        terminal.addFilter(lambda record: record.levelno < logging.ERROR)


def write_benchmark(log_file: Path, seconds: float) -> None:
    """In Snakemake's columns. Its own measures would see only a launcher of the fork server."""
    used = resource.getrusage(resource.RUSAGE_SELF)
    megabytes = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    unmeasured = ["max_vms", "max_uss", "max_pss", "io_in", "io_out", "mean_load"]
    line = {"s": f"{seconds:.2f}", "h:m:s": str(timedelta(seconds=round(seconds)))}
    line |= {"max_rss": f"{megabytes:.0f}", **dict.fromkeys(unmeasured, "NA")}
    line["cpu_time"] = f"{used.ru_utime + used.ru_stime:.2f}"
    path = Path("benchmarks", *log_file.with_suffix(".tsv").parts[1:])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\t".join(line) + "\n" + "\t".join(line.values()) + "\n")


def worth_showing(record: logging.LogRecord) -> bool:
    """Of Snakemake's lines, the count of finished steps stays. A failed command's text does not."""
    return not CHATTER.match(record.getMessage())


def failures(folder: Path, since: float) -> dict[str, Path]:
    """Each cause of a failure, with the first log that has it."""
    causes: dict[str, Path] = {}
    for path in sorted(folder.rglob("*.log")):
        parts = re.split(r"(?m)^[\d\-]+ [\d:,]+ ERROR ", path.read_text(), maxsplit=1)
        if path.stat().st_mtime >= since and parts[1:]:
            causes.setdefault(parts[1].strip(), path)
    return causes


HELD: list[IO[str]] = []


def _open(path: Path) -> IO[str]:
    path.parent.mkdir(parents=True, exist_ok=True)
    HELD.append(path.open("a+"))
    return HELD[-1]


def join(path: Path) -> bool:
    """Holds the lock together with any other live process, and tells whether there is none."""
    file, alone = _open(path), False
    with suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        alone = True
    with suppress(OSError):
        fcntl.flock(file, fcntl.LOCK_SH)
    return alone
