"""Write each job's log and time, and choose what the terminal shows of them."""

import logging
import re
import resource
import sys
from datetime import timedelta
from pathlib import Path

LOG_LINE = "%(asctime)s %(levelname)s %(message)s"
ERROR_LINE = re.compile(r"(?m)^[\d\-]+ [\d:,]+ ERROR ")
CHATTER = re.compile(r"Select jobs|Execute \d+ jobs|Finished jobid|RuleException:\nCalledProcess")
log = logging.getLogger("fairteach")


def start_logging(step: str, path: Path | None = None) -> None:
    """Send progress to the terminal and the log file. The workflow quotes errors from the file."""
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
    """Write this process's time and memory in Snakemake's columns.

    Snakemake's own measures would see only a launcher of the fork server.
    """
    usage = resource.getrusage(resource.RUSAGE_SELF)
    units_per_megabyte = 2**20 if sys.platform == "darwin" else 2**10
    columns = {
        "s": f"{seconds:.2f}",
        "h:m:s": str(timedelta(seconds=round(seconds))),
        "max_rss": f"{usage.ru_maxrss / units_per_megabyte:.0f}",
        **dict.fromkeys(["max_vms", "max_uss", "max_pss", "io_in", "io_out", "mean_load"], "NA"),
        "cpu_time": f"{usage.ru_utime + usage.ru_stime:.2f}",
    }
    path = Path("benchmarks", *log_file.with_suffix(".tsv").parts[1:])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\t".join(columns) + "\n" + "\t".join(columns.values()) + "\n")


def worth_showing(record: logging.LogRecord) -> bool:
    """Filter Snakemake's lines: keep the count of finished steps, and no failed command's text."""
    return not CHATTER.match(record.getMessage())


def failures(folder: Path, since: float) -> dict[str, Path]:
    """Find each cause of a failure since a time, with the first log that has it."""
    causes: dict[str, Path] = {}
    for path in sorted(folder.rglob("*.log")):
        if path.stat().st_mtime < since:
            continue
        text = path.read_text()
        error = ERROR_LINE.search(text)
        if error:
            causes.setdefault(text[error.end() :].strip(), path)
    return causes
