"""Work out what each job is told, which changes run it again, and what it asks of a cluster."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from fairteach.baselines.plugins import MethodSettings, Resources
from fairteach.baselines.registry import METHODS
from fairteach.data.folder import folder_hash
from fairteach.egt.settings import ImageGenerator, TableGenerator, TextGenerator
from fairteach.errors import InputError
from fairteach.fit.settings import BLIND
from fairteach.metrics.criteria import SUMMED
from fairteach.pipeline.config.schema import DatasetSettings, Params, changed_settings
from fairteach.pipeline.runtime import fingerprints
from fairteach.pipeline.runtime.versioning import require_dvc_can_see

Tree = dict[str, Any]
LEFT_OUT_OF_PROVENANCE = {
    *("results", "skip", "download_folder", "threads", "checkpoint_seconds", "warm_start"),
    *("mem_mb", "minutes", "max_mem_mb", "max_minutes"),
    *("generative", "egt", "ablations", "refits"),
}
"""The settings on which no table of a data set depends."""
USUAL_CAPS = {"runtime": 1440, "mem_mb": 64_000}
GENERATORS = {
    "diffusion": TableGenerator,
    "celeba_diffusion": ImageGenerator,
    "language": TextGenerator,
}


def dataset_settings(params: Params, name: str) -> Tree:
    """Give all that the steps of a data set may ask for, by the names of their parameters.

    For images, the sections under `images` take the place of those of the same name.
    """
    dataset = params.datasets[name]
    methods = params.methods_of(name)
    sections = params.model_dump(mode="json")
    images = sections.pop("images")
    entry = sections.pop("datasets")[name]
    sections["methods"] = {method: sections["methods"][method] for method in methods}
    if dataset.images:
        sections |= images
    sections["dataset"] = entry

    is_odds = params.criterion == "equalized_odds"
    criterion = SUMMED if is_odds and dataset.summed_gap else params.criterion
    shipped_titles = {key: method.title for key, method in METHODS.items()}
    owner = params.datasets[params.owner_of(name)]
    return sections | {
        "params": {key: sections[key] for key in sections if key not in LEFT_OUT_OF_PROVENANCE},
        "title": dataset.title or name,
        "titles": {key: methods[key].title or shipped_titles.get(key, key) for key in methods},
        "table_tolerances": table_tolerances(params, name),
        "paper": entry["paper"] if is_odds else {},
        "images": _image_sizes(params) if dataset.images else None,
        "on_images": bool(dataset.images),
        "criterion": criterion,
        "objective": dataset.objective,
        "goal": {
            "criterion": criterion,
            "max_gap": dataset.max_gap,
            "objective": dataset.objective,
        },
        "sees_group": _sees_group(dataset),
        "mirror": bool(dataset.images and dataset.images.mirror),
        "crop": owner.images.crop if owner.images else None,
        "l2": params.logistic.l2,
        "max_samples": params.ablations.max_samples,
        "test_share": params.split.test,
        "hardware": _hardware(params, dataset),
    }


def _sees_group(dataset: DatasetSettings) -> bool:
    return dataset.layout is not None and not dataset.layout.hide_group


def _image_sizes(params: Params) -> Tree:
    """Give what the captions say of a run on images."""
    images = params.images
    return {
        "side": images.side,
        "route": images.route,
        "network": images.student.network,
        "epochs": images.student.epochs,
        "judge": images.backbones.judge,
    }


def _hardware(params: Params, dataset: DatasetSettings) -> Tree:
    device = params.device
    if device == "auto" and not dataset.gpu:
        device = "cpu"
    hardware: Tree = {"device": device, "deterministic": params.deterministic and device != "cpu"}
    if dataset.images:
        hardware["precision"] = params.images.precision
        hardware["compile"] = params.images.compile
    return hardware


def job_settings(settings: Tree, wildcards: Mapping[str, str]) -> Tree:
    """Add a job's wildcards to its data set's settings, and apply its ablation.

    One generator of images serves every student's seed, and has the seed 0.
    """
    ablation = wildcards.get("ablation", "").removesuffix("/") or None
    seed = wildcards.get("seed") or wildcards.get("run", "")
    of_job: Tree = {key: value for key, value in wildcards.items() if key != "dataset"}
    of_job["ablation"] = ablation
    of_job["seed"] = int(seed) if seed.isdigit() else 0
    return settings | changed_settings(ablation, settings) | of_job


def table_tolerances(params: Params, dataset: str) -> dict[str, str]:
    """Say in words what each method is asked for in the table. A peer's own units are named."""
    entry = params.datasets[dataset]
    max_gap = f"{entry.max_gap:g}"
    gft = params.images.gft if entry.images else params.gft
    words = {name: max_gap for name, method in METHODS.items() if method.teacher}
    words["gft"] = max_gap if gft.fairness_weight == "auto" else f"λ {gft.fairness_weight:g}"
    words["gft_published"] = f"λ {gft.published.fairness_weight:g}"
    for name, method in params.methods_of(dataset).items():
        if method.tolerance in method.parameters:
            words[name] = f"{method.tolerance} {method.parameters[method.tolerance]}"
        elif method.tolerance:
            words[name] = max_gap if name in METHODS else f"{method.tolerance} {max_gap}"
        elif name == "thresholds":
            words[name] = "0"
    return words


def methods_for(params: Params, dataset: str, purpose: str) -> list[str]:
    """Name the entries under `methods:` that run for a purpose.

    `methods` is the table. `curve` is for the claims: the entries that we ship, at every tolerance
    with the table's student. `frontier` is all that the frontier needs besides.
    """
    methods = params.methods_of(dataset)
    if purpose == "methods":
        return list(methods)
    if dataset not in params.tables:
        return []
    names = [name for name, method in methods.items() if method.frontier]
    if purpose == "curve":
        return [name for name in names if name in METHODS]
    return names


def method_settings(params: Params, dataset: str, name: str, purpose: str) -> Tree:
    """Give the settings of the job that runs an entry under `methods:` for a purpose."""
    method = params.methods[name]
    entry = params.datasets[dataset]
    suffix = "" if _sees_group(entry) else BLIND
    if method.predictions:
        nearest = entry.max_gap if purpose == "methods" else None
        return {"student": method.student + suffix, "nearest": nearest}

    students = [f"logistic{suffix}"]
    if purpose == "frontier":
        on_curve = students if name in methods_for(params, dataset, "curve") else []
        students = [student for student in params.frontier.students if student not in on_curve]
    return {
        "spec": {field.name: getattr(method, field.name) for field in fields(MethodSettings)},
        "students": students,
        "points": _points(params, entry, name, purpose),
    }


def _points(params: Params, dataset: DatasetSettings, name: str, purpose: str) -> list[Tree]:
    """List an entry's fits. On a curve, an aided peer runs at the tolerances of `direct` too."""
    method = params.methods[name]
    if not method.tolerance:
        return [{"name": name, "tolerance": None}]
    if purpose == "methods":
        tolerance = method.parameters.get(method.tolerance, dataset.max_gap)
        return [{"name": name, "tolerance": tolerance}]
    tolerances = method.tolerances or params.frontier.tolerances
    points: list[Tree] = [{"name": name, "tolerance": at} for at in tolerances]
    of_direct = params.methods["direct"].tolerances or params.frontier.tolerances
    for key, variant in METHODS.items():
        if variant.variant_of == name:
            points += [{"name": key, "tolerance": at, "aids": variant.aids} for at in of_direct]
    return points


def cap(params: Params, resource: str, first_try: int) -> int:
    """Give the most that a job may ask for.

    The user's cap binds every try. The usual one only stops a request from growing.
    """
    users_cap = {"runtime": params.max_minutes, "mem_mb": params.max_mem_mb}[resource]
    return users_cap or max(USUAL_CAPS[resource], first_try)


def rule_resources(
    first_try: Callable[[Any], Resources], params: Params, profile: Callable[..., Any]
) -> dict[str, Callable[..., Any]]:
    """Make a rule's `resources`, from what the first try of a job with given wildcards needs.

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
    step: Any,
    more: Any = None,
    extras: Any = None,
    watch: Any = "",
) -> dict[str, Any]:
    """Make the `params` of a rule that runs a step. Rules call this `step`, without the first two.

    Each of the last four may be a function of the wildcards.

    Parameters
    ----------
    settings_of : callable
        From the wildcards to the job's settings. The step is given those that it names, and a
        change to one of these reruns it, as does a change to its code.
    options : dict
        What the runner needs, and which changes no result.
    step : str
        Such as `data.split`.
    more : dict, optional
        Further settings.
    extras : dict, optional
        Arguments whose change reruns nothing, since they differ between machines.
    watch : str, optional
        A change to it reruns the step. It is usually the hash of a file in `extras`.
    """

    def value(item: Any, wildcards: Any) -> Any:
        return item(wildcards) if callable(item) else item

    def code(wildcards: Any) -> str:
        return fingerprints.step_hash(value(step, wildcards))

    def tracked(wildcards: Any) -> str:
        known = settings_of(wildcards) | (value(more, wildcards) or {})
        names = fingerprints.step_settings(value(step, wildcards))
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

    return {"step": step, "code": code, "watch": watch, "settings": tracked, "files": untracked}


@dataclass(frozen=True)
class ExperimentPlan:
    """One experiment under `egt`, as the rules need it."""

    target: str
    """Its key under `egt`."""
    dataset: str | None
    """None for texts."""
    models: list[str]
    """The first carries the table."""
    seeds: list[int]
    settings: Tree
    """What its steps may ask for."""
    request: Resources

    def job(self, wildcards: Any) -> Tree:
        """Give the settings of the job with these wildcards."""
        seed = int(wildcards.get("seed", "0"))
        return self.settings | {"model": wildcards.get("model"), "seed": seed}


def plan_experiments(params: Params) -> dict[str, ExperimentPlan]:
    """Plan each experiment whose data set is under `datasets`, by the name of its files."""
    by_name = {"captions": _plan(params, "language", None, ["transformer"])}
    table = params.egt.diffusion.dataset
    if table in params.tables:
        denoisers: list[str] = list(params.egt.diffusion.denoisers)
        by_name[table] = _plan(params, "diffusion", table, denoisers)
    images = params.egt.celeba_diffusion.dataset
    if images in params.datasets and images not in params.tables:
        by_name[images] = _plan(params, "celeba_diffusion", images, ["unet"])
    return by_name


def _plan(params: Params, target: str, dataset: str | None, models: list[str]) -> ExperimentPlan:
    experiment = params.egt.model_dump(mode="json")[target]
    settings = experiment | {
        "experiment": experiment,
        "generator": {field.name: experiment[field.name] for field in fields(GENERATORS[target])},
        "draws": params.egt.draws,
        "test_share": 0,
    }
    if dataset:
        of_dataset = dataset_settings(params, dataset)
        settings["title"] = of_dataset["title"]
        settings["hardware"] = of_dataset["hardware"]
        if dataset in params.tables:
            settings["test_share"] = params.split.test
            changes = experiment["layouts"].get(dataset, {})
            settings["layout"] = _layout(of_dataset["dataset"]["layout"], changes)
    else:
        settings["title"] = "Your texts" if experiment["file"] else "Multi30k"
        settings["hardware"] = {
            "device": params.device,
            "deterministic": params.deterministic,
            "precision": params.images.precision,
        }
    gpus = 0 if settings["hardware"]["device"] == "cpu" else 1
    request = Resources(mem_mb=params.images.mem_mb, minutes=params.images.minutes, gpu=gpus)
    return ExperimentPlan(target, dataset, models, params.egt.seeds, settings, request)


def _layout(of_dataset: Tree, changes: Tree) -> Tree:
    """Change a data set's layout for an experiment, which has its own rule for small groups."""
    return of_dataset | {key: value for key, value in changes.items() if value} | {"min_group": 1}


def pretrained_models(params: Params, plan: ExperimentPlan, home: Path) -> Tree:
    """Give the extra `models`. Texts have two, each a name on the hub or a folder's whole path."""
    models = {}
    if plan.dataset is None:
        for role in ("model", "embedder"):
            name = getattr(params.egt.language, role)
            folder = home / Path(name).expanduser()
            models[role] = str(folder) if folder.is_dir() else name
    return {"models": models}


def models_hash(params: Params, plan: ExperimentPlan, home: Path) -> str:
    """Hash the content of the models that are folders."""
    models = map(Path, pretrained_models(params, plan, home)["models"].values())
    return folder_hash(*filter(Path.is_absolute, models))


def text_files(params: Params, plan: ExperimentPlan, home: Path) -> Tree:
    """Give the extras of the step that splits texts. A file of the user's is `raw`."""
    if plan.dataset:
        return {}
    extras = pretrained_models(params, plan, home) | {"folder": None}
    if params.download_folder:
        extras["folder"] = str(home / Path(params.download_folder).expanduser())
    file = params.egt.language.file
    if file:
        path = home / Path(file).expanduser()
        if not path.is_file():
            raise InputError(f"There is no file {file}. Correct egt.language.file.")
        require_dvc_can_see(path, home, "data")
        extras["raw"] = str(path)
    return extras


def texts_hash(params: Params, plan: ExperimentPlan, home: Path) -> str:
    """Hash the user's file of texts, if there is one."""
    raw = text_files(params, plan, home).get("raw")
    return folder_hash(Path(raw)) if raw else ""
