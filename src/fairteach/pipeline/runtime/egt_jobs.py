"""The experiments under `egt`, as the workflow plans them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairteach.baselines.settings import Resources
from fairteach.data.folder import folder_hash
from fairteach.errors import InputError
from fairteach.pipeline.config.schema import Params
from fairteach.pipeline.runtime.jobs import Tree, dataset_settings
from fairteach.pipeline.runtime.versioning import require_dvc_can_see


@dataclass(frozen=True)
class Plan:
    target: str
    dataset: str | None
    """None for texts."""
    models: list[str]
    """The first carries the table."""
    seeds: list[int]
    settings: Tree
    """What its steps may ask for."""
    request: Resources

    def job(self, wildcards: Any) -> Tree:
        seed = wildcards.get("seed", "0")
        return self.settings | {"model": wildcards.get("model"), "seed": int(seed)}


def plans(params: Params) -> dict[str, Plan]:
    """By the name of their files. One whose data set is not under `datasets` is left out."""
    plain = params.model_dump(mode="json")
    hardware = {"device": params.device, "deterministic": params.deterministic}
    found = {}

    def add(name: str, target: str, dataset: str | None, models: list[str], **more: Any) -> None:
        own = plain["egt"][target]
        facts = dataset_settings(params, dataset) if dataset else {}
        seeds = params.seeds_of(dataset) if dataset else params.images.seeds
        settings = own | {
            "experiment": own,
            "title": facts.get("title", "Your texts" if own.get("file") else "Multi30k"),
            "hardware": facts.get("hardware", hardware | {"precision": params.images.precision}),
            "test_share": params.split.test if dataset in params.tables else 0,
        }
        gpu, sizes = int(settings["hardware"]["device"] != "cpu"), params.images
        request = Resources(mem_mb=sizes.mem_mb, minutes=sizes.minutes, gpu=gpu)
        found[name] = Plan(target, dataset, models, seeds, settings | more, request)

    add("captions", "language", None, ["transformer"])
    if (table := params.egt.diffusion).dataset in params.tables:
        changes = plain["egt"]["diffusion"]["layouts"].get(table.dataset, {})
        layout = plain["datasets"][table.dataset]["layout"]
        layout |= {key: value for key, value in changes.items() if value}
        layout["min_group"] = 1  # the experiment has its own rule for small groups
        add(table.dataset, "diffusion", table.dataset, list(table.denoisers), layout=layout)
    if (images := params.egt.celeba_diffusion.dataset) in {*params.datasets} - {*params.tables}:
        add(images, "celeba_diffusion", images, ["unet"])
    return found


def pretrained_models(params: Params, plan: Plan, home: Path) -> Tree:
    """For texts, the two `models`: each a name on the hub, or the whole path of a folder."""
    names = {role: getattr(params.egt.language, role) for role in ("model", "embedder")}
    places = {role: home / Path(name).expanduser() for role, name in names.items()}
    found = {role: str(path) if path.is_dir() else names[role] for role, path in places.items()}
    return {"models": {} if plan.dataset else found}


def models_hash(params: Params, plan: Plan, home: Path) -> str:
    """A model in a folder counts by its content."""
    models = map(Path, pretrained_models(params, plan, home)["models"].values())
    return folder_hash(*filter(Path.is_absolute, models))


def text_files(params: Params, plan: Plan, home: Path) -> Tree:
    """The `extras` of the step that makes the parts. A file of the user's is `raw`."""
    if plan.dataset:
        return {}
    folder, file = params.download_folder, params.egt.language.file
    found = {"folder": folder and str(home / Path(folder).expanduser())}
    if file:
        if not (path := home / Path(file).expanduser()).is_file():
            raise InputError(f"There is no file {file}. Correct egt.language.file.")
        require_dvc_can_see(path, home, "data")
        found["raw"] = str(path)
    return found | pretrained_models(params, plan, home)


def texts_hash(params: Params, plan: Plan, home: Path) -> str:
    raw = text_files(params, plan, home).get("raw")
    return folder_hash(Path(raw)) if raw else ""
