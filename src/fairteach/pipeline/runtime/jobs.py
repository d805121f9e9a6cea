"""How a rule tells its step what to do, and which changes run it again.

What a job asks of a cluster: memory, time, GPUs, and the partition that has them.

What a job may be told: the settings as they apply to its data set and wildcards.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

from fairteach.baselines.registry import METHODS
from fairteach.baselines.settings import MethodSettings, Resources
from fairteach.fit.settings import BLIND
from fairteach.metrics.classification import SUMMED
from fairteach.pipeline.config.schema import Params, changed_settings
from fairteach.pipeline.runtime import fingerprints

Tree = dict[str, Any]
NO_RESULT_NEEDS = {"results", "skip", "threads", "checkpoint_seconds", "warm_start", "mem_mb"}
NO_RESULT_NEEDS |= {"minutes", "download_folder", "generative", "ablations", "refits"}
NO_RESULT_NEEDS |= {"max_minutes", "max_mem_mb", "egt"}


def dataset_settings(params: Params, name: str) -> Tree:
    """For images, the sections under `images` take the place of those of the same name."""
    dataset, plain = params.datasets[name], params.model_dump(mode="json")
    images, entry = plain.pop("images"), plain.pop("datasets")[name]
    methods, owner = params.methods_of(name), params.datasets[params.owner_of(name)]
    plain["methods"] = {method: plain["methods"][method] for method in methods}
    sections = plain | (images if dataset.images else {}) | {"dataset": entry}

    summed = dataset.summed_gap and params.criterion == "equalized_odds"
    criterion = SUMMED if summed else params.criterion
    device = params.device if dataset.gpu or params.device != "auto" else "cpu"
    hardware = {"device": device, "deterministic": params.deterministic and device != "cpu"}
    number_format = {"precision": images["precision"], "compile": images["compile"]}
    sizes = {key: images[key] for key in ("side", "route")}
    sizes |= {key: images["student"][key] for key in ("network", "epochs")}
    sizes["judge"] = images["backbones"]["judge"]
    titles = {key: method.title for key, method in METHODS.items()}
    return sections | {
        "params": {key: value for key, value in sections.items() if key not in NO_RESULT_NEEDS},
        "title": dataset.title or name,
        "titles": {key: method.title or titles.get(key, key) for key, method in methods.items()},
        "table_tolerances": table_tolerances(params, name),
        "paper": entry["paper"] if params.criterion == "equalized_odds" else {},
        "images": sizes if dataset.images else None,
        "criterion": criterion,
        "objective": dataset.objective,
        "goal": {
            "criterion": criterion,
            "max_gap": dataset.max_gap,
            "objective": dataset.objective,
        },
        "sees_group": bool(dataset.layout and not dataset.layout.hide_group),
        "mirror": bool(dataset.images and dataset.images.mirror),
        "crop": owner.images and owner.images.crop,
        "l2": params.logistic.l2,
        "max_samples": params.ablations.max_samples,
        "test_share": params.split.test,
        "hardware": hardware | (number_format if dataset.images else {}),
    }


def job_settings(settings: Tree, wildcards: Mapping[str, str]) -> Tree:
    """One generator of images serves every student's seed, and has the seed 0."""
    ablation = wildcards.get("ablation", "").removesuffix("/") or None
    seed = wildcards.get("seed") or wildcards.get("run", "")
    others = {key: value for key, value in wildcards.items() if key != "dataset"}
    own = {"ablation": ablation, "seed": int(seed) if seed.isdigit() else 0}
    return settings | changed_settings(ablation, settings) | others | own


def table_tolerances(params: Params, dataset: str) -> dict[str, str]:
    """What each method is asked for in the table. A peer's own units are named."""
    entry = params.datasets[dataset]
    aim, gft = f"{entry.max_gap:g}", params.images.gft if entry.images else params.gft
    said = {name: aim for name, method in METHODS.items() if method.teacher == "search"}
    said["gft"] = aim if gft.fairness_weight == "auto" else f"λ {gft.fairness_weight:g}"
    said["gft_published"] = f"λ {gft.published.fairness_weight:g}"
    for name, method in params.methods_of(dataset).items():
        if method.tolerance in method.parameters:
            said[name] = f"{method.tolerance} {method.parameters[method.tolerance]}"
        elif method.tolerance:
            said[name] = aim if name in METHODS else f"{method.tolerance} {aim}"
        elif name == "thresholds":
            said[name] = "0"
    return said


def methods_for(params: Params, dataset: str, purpose: str) -> list[str]:
    """The entries under `methods:` that run for a purpose.

    `methods` is the table. `curve` is for the claims: the entries that we ship, at every tolerance
    with the table's student. `frontier` is all that the frontier needs besides.
    """
    methods = params.methods_of(dataset)
    if purpose == "methods":
        return list(methods)
    names = [name for name in methods if methods[name].frontier and dataset in params.tables]
    return [name for name in names if purpose == "frontier" or name in METHODS]


def method_settings(params: Params, dataset: str, name: str, purpose: str) -> Tree:
    """For an entry under `methods:`. An aided peer runs at the tolerances of `direct`."""
    method, entry = params.methods[name], params.datasets[dataset]
    blind = "" if entry.layout and not entry.layout.hide_group else BLIND
    in_table = purpose == "methods"
    if method.predictions:
        return {"student": method.student + blind, "nearest": entry.max_gap if in_table else None}
    tolerances: list[Any] = [None]
    if method.tolerance and in_table:
        tolerances = [method.parameters.get(method.tolerance, entry.max_gap)]
    elif method.tolerance:
        tolerances = method.tolerances or params.frontier.tolerances
    students = [f"logistic{blind}"]
    if purpose == "frontier":
        done = students if name in methods_for(params, dataset, "curve") else []
        students = [student for student in params.frontier.students if student not in done]
    points = [{"name": name, "tolerance": at} for at in tolerances]
    for key, variant in METHODS.items():
        if variant.variant_of == name and method.tolerance and not in_table:
            ours = params.methods["direct"].tolerances or params.frontier.tolerances
            points += [{"name": key, "tolerance": at, "aids": variant.aids} for at in ours]
    return {
        "spec": {field.name: getattr(method, field.name) for field in fields(MethodSettings)},
        "students": students,
        "points": points,
        "on_scores": bool(entry.images),
    }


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
