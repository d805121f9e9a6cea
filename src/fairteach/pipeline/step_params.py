"""How a rule tells its step what to do, and which changes run it again."""

import json
from collections.abc import Callable
from typing import Any

from fairteach.pipeline import fingerprints


def step_params(
    settings_of: Callable[[Any], dict[str, Any]],
    options: dict[str, Any],
    module: Any,
    more: Any = None,
    extras: Any = None,
    watch: Any = "",
) -> dict[str, Any]:
    """The `params` of a rule that runs `fairteach.pipeline.steps.<module>`. Rules call it `step`.

    The step is given those of its job's settings, and of `more`, that its `main` names. A change
    to them, to the step's code or to `watch` reruns it. A change to `extras` does not, so they hold
    what differs between machines. Each of the last four may be a function of the wildcards.
    """

    def value(item: Any, wildcards: Any) -> Any:
        return item(wildcards) if callable(item) else item

    def code(wildcards: Any) -> str:
        return fingerprints.step_hash(value(module, wildcards))

    def tracked(wildcards: Any) -> str:
        known = settings_of(wildcards) | (value(more, wildcards) or {})
        names = fingerprints.step_settings(value(module, wildcards))
        return json.dumps({name: known[name] for name in names if name in known}, sort_keys=True)

    # Snakemake does not track a parameter that is a function of `input` or `output`.
    def untracked(wildcards: Any, input: Any, output: Any, threads: int, resources: Any) -> str:
        job = {
            "inputs": dict(input.items()),
            "outputs": dict(output.items()),
            "extras": value(extras, wildcards) or {},
            "code": code(wildcards),
            "watch": value(watch, wildcards),
            "threads": threads,
            "gpus": resources.get("gpu", 0),
        }
        return json.dumps(job | options)

    return {"step": module, "code": code, "watch": watch, "settings": tracked, "files": untracked}
