# Checks before a run, and its last words.

import time

STARTED, SERVERS = time.time(), []

if IS_MAIN:
    logger.addFilter(logs.worth_showing)
    for kept in ("raw", "private", "frontier"):  # DVC wants each of its outputs to exist
        (RESULTS / kept).mkdir(exist_ok=True)
    (RESULTS / "private" / ".gitignore").write_text("*\n")
    if UNDER_DVC and built_by_name():
        stop(
            f"{RESULTS} has results of {built_by_name()[0]}, which is under `skip`. DVC would "
            "record them, up to date or not. Take it out of `skip`, or move those results away."
        )
    try:
        snakemake_internals.check_results(workflow, RESULTS)
    except InputError as error:
        stop(error)


onstart:
    many = P.warm_start and snakemake_internals.local_jobs(workflow) > 15
    if many and sys.platform == "linux" and forkserver.ADDRESS not in os.environ:
        SERVERS.append(forkserver.start())
    snakemake_internals.tune_scheduler(workflow, gpus=len(gpus.visible()))
    snakemake_internals.mend_slurm(workflow, partial(cap, P))


onsuccess:
    print(f"The results are in {os.path.relpath(RESULTS, HOME)}.", file=sys.stderr)


onerror:
    for cause, path in logs.failures(Path("logs"), since=STARTED).items():
        print(f"\n{cause}\n(from {os.path.relpath(path, HOME)})", file=sys.stderr)
