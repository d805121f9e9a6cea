"""Run one step as a job: call it with its arguments, and keep its log and its time.

A job that fails or is killed leaves no output.
"""

import fcntl
import importlib
import json
import logging
import os
import re
import resource
import sys
import time
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, get_args, get_type_hints

from pydantic import TypeAdapter

from fairteach.data.folder import folder_hash
from fairteach.data.storage import file_hash, text_hash
from fairteach.errors import InputError, MissingExtraError
from fairteach.pipeline.project import PACKAGE
from fairteach.pipeline.runtime.fingerprints import notebook_hash, step_hash
from fairteach.pipeline.runtime.versioning import write_receipt
from fairteach.training import gpus
from fairteach.training.checkpoints import Checkpoint

LOG_LINE = "%(asctime)s %(levelname)s %(message)s"
ERROR_LINE = re.compile(r"(?m)^[\d\-]+ [\d:,]+ ERROR ")
CHATTER = re.compile(r"Select jobs|Execute \d+ jobs|Finished jobid|RuleException:\nCalledProcess")
log = logging.getLogger("fairteach")


def run_job(
    step: str, settings: dict[str, Any], files: dict[str, Any], log_file: Path | None
) -> None:
    """Run a step as the one job of this process. Log any failure, and exit with 1 for it."""
    start_logging(step, log_file)
    started = time.monotonic()
    try:
        gpus.claim(files.get("gpus", 0))
        run(step, settings, files)
    except (InputError, MissingExtraError, OSError) as error:
        log.error("%s", error)
        sys.exit(1)
    except Exception:
        log.exception("The step crashed.")
        sys.exit(1)
    if log_file:
        write_benchmark(log_file, time.monotonic() - started)


def run(step: str, settings: dict[str, Any], files: dict[str, Any]) -> None:
    """Call a step in this process, and give its outputs their names if it succeeds.

    Parameters
    ----------
    step : str
        Its module and function, such as `data.split`.
    settings : dict
        The arguments that are not files, as JSON values.
    files : dict
        `outputs`, and optionally `inputs` and `extras`, each a dict of arguments. A job of the
        workflow also has what `runtime.jobs.step_params` adds.
    """
    stage, _, name = step.partition(".")
    function = getattr(importlib.import_module(f"fairteach.pipeline.steps.{stage}"), name)
    planned = []
    if "code" in files:  # it is a job of the workflow
        _require_unchanged(step, files)
        planned = [files["code"], files["watch"], json.dumps(settings)]

    inputs = files.get("inputs", {})
    outputs = _paths(files["outputs"])
    staged = {key: _unfinished(value) for key, value in files["outputs"].items()}
    values = settings | inputs | staged | files.get("extras", {})
    values.pop("unnamed", None)  # inputs that the step finds by itself
    hints = get_type_hints(function)
    arguments = {key: _convert(value, hints[key]) for key, value in values.items()}

    job = text_hash(*map(str, outputs))
    wait_for(Path(".snakemake", "jobs", job))  # a killed run's job may still be at it
    checkpoint = Path("checkpoints", f"{job}.safetensors")
    if "checkpointer" in hints:
        key = text_hash(step_hash(step), json.dumps(settings), *map(file_hash, _paths(inputs)))
        arguments["checkpointer"] = Checkpoint(checkpoint, key, files.get("checkpoint_seconds", 30))
    try:
        for output in outputs:
            output.parent.mkdir(parents=True, exist_ok=True)
        function(**arguments)
        for output in outputs:
            write_receipt(output, _unfinished(output), planned)
            _unfinished(output).replace(output)
        checkpoint.unlink(missing_ok=True)
    finally:
        for output in outputs:
            _unfinished(output).unlink(missing_ok=True)


def _convert(value: Any, hint: Any) -> Any:
    """Give a JSON value the type that a step asks for."""
    if list[Path] in (hint, *get_args(hint)):
        value = _as_list(value)  # Snakemake gives one file as no list
    return TypeAdapter(hint).validate_python(value)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _paths(files: dict[str, Any]) -> list[Path]:
    return [Path(path) for value in files.values() for path in _as_list(value)]


def _unfinished(path: Any) -> Any:
    """Give the name under which an output, or each of a list, is written."""
    if isinstance(path, list):
        return [_unfinished(item) for item in path]
    return Path(path).with_name(f".unfinished.{Path(path).name}")


def _require_unchanged(step: str, files: dict[str, Any]) -> None:
    """Refuse code or files of the user's that are not as the workflow recorded them."""
    last_edit = max(path.stat().st_ctime for path in PACKAGE.rglob("*.py"))
    if last_edit > files["began"] and step_hash(step) != files["code"]:
        raise InputError("The code was edited during this run. Start it again.")
    notebook = files["extras"].get("notebook")
    if notebook and notebook_hash(Path(notebook)) != files["watch"]:
        raise InputError(f"{notebook} was edited during this run. Start it again.")
    source = files["extras"].get("raw") or files["extras"].get("file")
    if source and folder_hash(Path(source)) != files["watch"]:
        raise InputError(f"{source} was changed during this run. Start it again.")


def wait_for(lock: Path) -> None:
    """Take a lock, which the system gives up when this process ends, however it ends."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with suppress(OSError):  # some cluster file systems have no locks
        fcntl.flock(os.open(lock, os.O_RDWR | os.O_CREAT, 0o666), fcntl.LOCK_EX)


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
