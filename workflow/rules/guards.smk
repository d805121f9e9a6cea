# Checks before a run, and its last words.

import shutil
import time

from fairteach.pipeline import forkserver
from fairteach.pipeline.records import check_results

STARTED, SERVERS = time.time(), []
CHATTER = re.compile(r"Select jobs|Execute \d+ jobs|Finished jobid|RuleException:\nCalledProcess")


def is_output(name):
    bookkeeping = name.startswith(("logs/", "benchmarks/"))
    return not bookkeeping and any(made_by.is_producer(name) for made_by in workflow.rules)


def worth_showing(record):
    """Leaves the count of finished steps. `onerror` gives a failure's cause, not its command."""
    return not CHATTER.match(record.getMessage())


if workflow.is_main_process:
    logger.addFilter(worth_showing)
    for folder in ("raw", "private", "frontier"):  # DVC wants each of its outputs to exist
        (RESULTS / folder).mkdir(exist_ok=True)
    (RESULTS / "private" / ".gitignore").write_text("*\n")
    for name in built_by_name() if UNDER_DVC else []:
        stop(
            f"{RESULTS} has results of {name}, which is under `skip`. DVC would record them, "
            "up to date or not. Take it out of `skip`, or move those results away."
        )
    try:
        check_results(RESULTS, is_output)
    except InputError as error:
        stop(error)


onstart:
    many = P.warm_start and len(list(workflow.dag.needrun_jobs())) > 15
    if (
        many
        and workflow.local_exec
        and sys.platform == "linux"
        and forkserver.ADDRESS not in os.environ
    ):
        SERVERS.append(forkserver.start())
    # With a limit, each finished job adds a timer that wakes the scheduler every second for good.
    workflow.scheduler.job_rate_limiter = None
    if workflow.local_exec and shutil.which("nvidia-smi"):  # jobs would fill the GPU's memory
        for limits in (workflow.scheduler.global_resources, workflow.scheduler.resources):
            limits.setdefault("gpu", 1)


onsuccess:
    print(f"The results are in {os.path.relpath(RESULTS, HOME)}.", file=sys.stderr)


onerror:
    causes = {}
    for path in sorted(Path("logs").rglob("*.log")):
        parts = re.split(r"(?m)^[\d\-]+ [\d:,]+ ERROR ", path.read_text(), maxsplit=1)
        if path.stat().st_mtime >= STARTED and parts[1:]:
            causes.setdefault(parts[1].strip(), os.path.relpath(path, HOME))
    for cause, path in causes.items():
        print(f"\n{cause}\n(from {path})", file=sys.stderr)
