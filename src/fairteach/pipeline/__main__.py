"""Runs one step: `python -m fairteach.pipeline STEP SETTINGS FILES [LOG]`, with two JSON objects.

A step is the `main` of a module under `steps`, such as `data.split`. It takes by name
whatever is in SETTINGS and in the `inputs`, `outputs` and `extras` of FILES, and `checkpointer` if
it has a long loop. Its outputs get their real names only once it has succeeded.
"""

import atexit
import gc
import importlib
import json
import logging
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any, get_args, get_type_hints

from fairteach.data.folder import folder_hash
from fairteach.data.storage import file_hash, text_hash
from fairteach.errors import InputError
from fairteach.pipeline.runtime import forkserver, logs, receipts
from fairteach.pipeline.runtime import logs as locks
from fairteach.pipeline.runtime.fingerprints import notebook_hash, step_hash
from fairteach.training import gpus

log = logging.getLogger("fairteach")


def build(hint: Any, value: Any) -> Any:
    """A JSON value as the type that a step asks for. Snakemake gives one file as no list."""
    from pydantic import TypeAdapter  # a job that the fork server takes does not wait for it

    many = list[Path] in (hint, *get_args(hint))
    return TypeAdapter(hint).validate_python(listed(value) if many else value)


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def paths(files: dict[str, Any]) -> list[Path]:
    return [Path(path) for value in files.values() for path in listed(value)]


def unfinished(path: Any) -> Any:
    """The name under which an output, or each of a list, is written."""
    if isinstance(path, list):
        return [unfinished(item) for item in path]
    return Path(path).with_name(f".unfinished.{Path(path).name}")


def require_unchanged(step: str, files: dict[str, Any]) -> None:
    """The workflow records the code and the user's files as they were when the run began."""
    ours = [m.__file__ for name, m in sys.modules.items() if name.startswith("fairteach.")]
    touched = max(Path(file).stat().st_ctime for file in ours if file) > files["began"]
    if touched and step_hash(step) != files["code"]:
        raise InputError("The code was edited during this run. Start it again.")
    notebook = files["extras"].get("notebook")
    if notebook and notebook_hash(Path(notebook)) != files["watch"]:
        raise InputError(f"{notebook} was edited during this run. Start it again.")
    source = files["extras"].get("raw") or files["extras"].get("file")
    if source and folder_hash(Path(source)) != files["watch"]:
        raise InputError(f"{source} was changed during this run. Start it again.")


def run(step: str, settings: dict[str, Any], files: dict[str, Any]) -> None:
    main = importlib.import_module(f"fairteach.pipeline.steps.{step}").main
    planned = []
    if "code" in files:  # it is a job of the workflow
        require_unchanged(step, files)
        planned = [files["code"], files["watch"], json.dumps(settings)]
    hints, inputs, outputs = get_type_hints(main), files.get("inputs", {}), paths(files["outputs"])
    staged = {name: unfinished(value) for name, value in files["outputs"].items()}
    given = settings | inputs | staged | files.get("extras", {})
    given.pop("unnamed", None)  # inputs that the step finds by itself
    arguments = {name: build(hints[name], value) for name, value in given.items()}
    saved = Path("checkpoints", text_hash(*map(str, outputs))).with_suffix(".safetensors")
    locks.wait_for(Path(".snakemake", "jobs", saved.stem))  # a killed run's job may still be at it
    if "checkpointer" in hints:
        from fairteach.training import checkpoints  # loads NumPy, after the thread limits

        key = text_hash(step_hash(step), json.dumps(settings), *map(file_hash, paths(inputs)))
        arguments["checkpointer"] = checkpoints.Checkpoint(
            saved, key, files.get("checkpoint_seconds", 30)
        )
    try:
        for output in outputs:
            output.parent.mkdir(parents=True, exist_ok=True)
        main(**arguments)
        for output in outputs:
            receipts.write(output, unfinished(output), planned)
            unfinished(output).replace(output)
        saved.unlink(missing_ok=True)
    finally:
        for output in outputs:
            unfinished(output).unlink(missing_ok=True)


if __name__ == "__main__":
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a job with no traceback
    step, settings, files = sys.argv[1], json.loads(sys.argv[2]), json.loads(sys.argv[3])
    threads = files.get("threads", 1)
    os.environ.update(dict.fromkeys(forkserver.THREADS, str(threads)))
    if threads == 1:
        forkserver.hand_over()
    # Collecting garbage among torch's objects, on import and on exit, would take 2 s a job.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    logs.start_logging(step, *sys.argv[4:])
    started = time.monotonic()
    try:
        gpus.claim(files.get("gpus", 0))
        run(step, settings, files)
    except (InputError, OSError) as error:
        log.error("%s", error)
        sys.exit(1)
    except Exception:
        log.exception("The step crashed.")
        sys.exit(1)
    if sys.argv[4:]:
        logs.write_benchmark(Path(sys.argv[4]), time.monotonic() - started)
