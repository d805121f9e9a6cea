"""Run one step: `python -m fairteach.pipeline STEP SETTINGS FILES [LOG]`, with two JSON objects.

A step is a function of a module under `steps`, such as `data.split`. It takes by name whatever is
in SETTINGS and in the `inputs`, `outputs` and `extras` of FILES, and `checkpointer` if it has a
long loop. Its outputs get their real names only once it has succeeded.
"""

import atexit
import gc
import json
import os
import signal
import sys
from pathlib import Path

from fairteach.pipeline.runtime import forkserver


def main() -> None:
    """Run the step that the command line names, here or in the fork server."""
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a job with no traceback
    step = sys.argv[1]
    settings = json.loads(sys.argv[2])
    files = json.loads(sys.argv[3])
    log_file = Path(sys.argv[4]) if len(sys.argv) == 5 else None

    threads = files.get("threads", 1)
    os.environ.update(dict.fromkeys(forkserver.THREADS, str(threads)))
    if threads == 1:
        forkserver.hand_over()
    # Collecting garbage among torch's objects, on import and on exit, would take 2 s a job.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    # Only now: NumPy reads the limit on threads as it loads, and the server has it loaded.
    from fairteach.pipeline.runtime.runner import run_job

    run_job(step, settings, files, log_file)


if __name__ == "__main__":
    main()
