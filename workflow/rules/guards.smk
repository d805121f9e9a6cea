# Checks before a run, and its last words.


SERVERS = []
is_output = partial(snakemake_internals.is_output, workflow)


def protect_results():
    if (HOME / "dvc.yaml").exists():
        versioning.protect(RESULTS)


if IS_MAIN:
    logger.addFilter(runner.worth_showing)
    if versioning.join_runs(RESULTS):
        snakemake_internals.remove_locks(RESULTS)  # no run that took them is alive
    versioning.prepare(RESULTS)
    unversioned = versioning.keep_from_dvc(RESULTS, P.datasets, P.tables)
    if UNDER_DVC and built_by_name():
        stop(
            f"{RESULTS} has results of {built_by_name()[0]}, which is under `skip`. DVC would "
            "record them, up to date or not. Take it out of `skip`, or move those results away."
        )
    moved = versioning.set_aside(RESULTS, is_output) if UNDER_DVC else []
    if moved:
        logger.warning(f"Moved to set-aside/, as no rule makes them now: {len(moved)} results.")
    or_stop(versioning.check_results, RESULTS, HOME, is_output, unversioned)


onstart:
    many = P.warm_start and snakemake_internals.local_jobs(workflow) > 15
    if many and sys.platform == "linux" and forkserver.ADDRESS not in os.environ:
        SERVERS.append(forkserver.start())
    snakemake_internals.tune_scheduler(workflow, gpus=len(gpus.visible()))
    snakemake_internals.mend_slurm(workflow, partial(cap, P))


onsuccess:
    protect_results()
    print(f"The results are in {os.path.relpath(RESULTS, HOME)}.", file=sys.stderr)


onerror:
    protect_results()
    for cause, path in runner.failures(Path("logs"), since=BEGAN).items():
        print(f"\n{cause}\n(from {os.path.relpath(path, HOME)})", file=sys.stderr)
