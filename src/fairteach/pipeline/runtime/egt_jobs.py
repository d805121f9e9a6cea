"""Plan the experiments under `egt`: their files, models, seeds and settings."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairteach.baselines.plugins import Resources
from fairteach.data.folder import folder_hash
from fairteach.errors import InputError
from fairteach.pipeline.config.schema import Params
from fairteach.pipeline.runtime.jobs import Tree, dataset_settings
from fairteach.pipeline.runtime.versioning import require_dvc_can_see


@dataclass(frozen=True)
class Plan:
    """One experiment, as the rules need it."""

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


def plans(params: Params) -> dict[str, Plan]:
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


def _plan(params: Params, target: str, dataset: str | None, models: list[str]) -> Plan:
    experiment = params.egt.model_dump(mode="json")[target]
    settings = experiment | {"experiment": experiment, "test_share": 0}
    if dataset:
        seeds = params.seeds_of(dataset)
        of_dataset = dataset_settings(params, dataset)
        settings["title"] = of_dataset["title"]
        settings["hardware"] = of_dataset["hardware"]
        if dataset in params.tables:
            settings["test_share"] = params.split.test
            changes = experiment["layouts"].get(dataset, {})
            settings["layout"] = _layout(of_dataset["dataset"]["layout"], changes)
    else:
        seeds = params.images.seeds
        settings["title"] = "Your texts" if experiment["file"] else "Multi30k"
        settings["hardware"] = {
            "device": params.device,
            "deterministic": params.deterministic,
            "precision": params.images.precision,
        }
    gpus = 0 if settings["hardware"]["device"] == "cpu" else 1
    request = Resources(mem_mb=params.images.mem_mb, minutes=params.images.minutes, gpu=gpus)
    return Plan(target, dataset, models, seeds, settings, request)


def _layout(of_dataset: Tree, changes: Tree) -> Tree:
    """Change a data set's layout for an experiment, which has its own rule for small groups."""
    return of_dataset | {key: value for key, value in changes.items() if value} | {"min_group": 1}


def pretrained_models(params: Params, plan: Plan, home: Path) -> Tree:
    """Give the extra `models`. Texts have two, each a name on the hub or a folder's whole path."""
    models = {}
    if plan.dataset is None:
        for role in ("model", "embedder"):
            name = getattr(params.egt.language, role)
            folder = home / Path(name).expanduser()
            models[role] = str(folder) if folder.is_dir() else name
    return {"models": models}


def models_hash(params: Params, plan: Plan, home: Path) -> str:
    """Hash the content of the models that are folders."""
    models = map(Path, pretrained_models(params, plan, home)["models"].values())
    return folder_hash(*filter(Path.is_absolute, models))


def text_files(params: Params, plan: Plan, home: Path) -> Tree:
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


def texts_hash(params: Params, plan: Plan, home: Path) -> str:
    """Hash the user's file of texts, if there is one."""
    raw = text_files(params, plan, home).get("raw")
    return folder_hash(Path(raw)) if raw else ""
