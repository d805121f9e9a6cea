"""What a job asks of a cluster: memory, time, GPUs, and the partition that has them."""

from collections.abc import Callable
from typing import Any

from fairteach.baselines.settings import Resources
from fairteach.config.schema import Params

USUAL_CAPS = {"runtime": 1440, "mem_mb": 64_000}


def cap(params: Params, resource: str, first_try: int) -> int:
    """The user's cap binds every try. The usual one only stops a request from growing."""
    chosen = {"runtime": params.max_minutes, "mem_mb": params.max_mem_mb}[resource]
    return chosen or max(USUAL_CAPS[resource], first_try)


def rule_resources(
    first_try: Callable[[Any], Resources], params: Params, profile: Callable[..., Any]
) -> dict[str, Callable[..., Any]]:
    """A rule's `resources`, from what the first try of a job with given wildcards needs.

    `profile(name, wildcards, ...)` is one of the profile's default resources, or None.
    """

    def doubled(resource: str, field: str) -> Callable[..., int]:
        def amount(wildcards: Any, attempt: int) -> int:
            first = getattr(first_try(wildcards), field)
            return min(first * 2 ** (attempt - 1), cap(params, resource, first))

        return amount

    def by_device(on_gpu: list[str], on_cpu: list[str]) -> Callable[..., str | None]:
        def name(wildcards: Any, input: Any, attempt: int, threads: int) -> str | None:
            keys = on_gpu if first_try(wildcards).gpu else on_cpu
            job = {"input": input, "attempt": attempt, "threads": threads}
            values = (profile(key, wildcards, **job) for key in keys)
            return next((str(value) for value in values if value), None)

        return name

    return {
        "mem_mb": doubled("mem_mb", "mem_mb"),
        "runtime": doubled("runtime", "minutes"),
        "gpu": lambda wildcards: first_try(wildcards).gpu,
        "slurm_partition": by_device(["gpu_partition", "slurm_partition"], ["slurm_partition"]),
        # The plugin would ask for `--gpus=MODEL:0` for a job on CPUs.
        "gpu_model": by_device(["gpu_model"], []),
    }
