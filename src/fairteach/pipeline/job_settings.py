"""What a job may be told: the settings as they apply to its data set and wildcards."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from fairteach.baselines.registry import METHODS
from fairteach.baselines.settings import Estimator
from fairteach.config.ablations import changed_settings
from fairteach.config.schema import Params
from fairteach.metrics.classification import SUMMED
from fairteach.teaching.students.named import BLIND

Tree = dict[str, Any]
NO_RESULT_NEEDS = {"results", "skip", "threads", "checkpoint_seconds", "warm_start", "mem_mb"}
NO_RESULT_NEEDS |= {"minutes", "download_folder", "generative", "ablations", "frontier", "refits"}
NO_RESULT_NEEDS |= {"max_minutes", "max_mem_mb"}


def dataset_settings(params: Params, name: str) -> Tree:
    """For images, the sections under `images` take the place of those of the same name."""
    dataset, plain = params.datasets[name], params.model_dump(mode="json")
    images, entry = plain.pop("images"), plain.pop("datasets")[name]
    methods = params.methods_of(name)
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


def method_settings(params: Params, dataset: str, name: str, purpose: str) -> Tree:
    """For an entry under `methods:`, in the tables or on the frontier."""
    method, entry = params.methods[name], params.datasets[dataset]
    blind = "" if entry.layout and not entry.layout.hide_group else BLIND
    on_frontier = purpose == "frontier"
    if method.predictions:
        return {
            "student": method.student + blind,
            "nearest": None if on_frontier else entry.max_gap,
        }
    tolerances: list[Any] = [None]
    if method.tolerance and on_frontier:
        tolerances = method.tolerances or params.frontier.tolerances
    elif method.tolerance:
        tolerances = [method.parameters.get(method.tolerance, entry.max_gap)]
    return {
        "spec": {field.name: getattr(method, field.name) for field in fields(Estimator)},
        "students": params.frontier.students if on_frontier else [f"logistic{blind}"],
        "tolerances": tolerances,
        "on_scores": bool(entry.images),
    }
