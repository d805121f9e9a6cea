"""The ablations. Each is the tuned mix with one thing changed, and a value of a wildcard."""

from typing import Any, get_args

from fairteach.metrics.classification import Notion

STAGES = ("generator", "adversary", "finetune", "counterfactuals", "teacher")
ABLATIONS = {
    "published": "generator",
    "no_finetuning": "counterfactuals",
    "egt": "finetune",
    "flip_only": "teacher",
    "real_only": "teacher",
    **dict.fromkeys(get_args(Notion), "teacher"),
}
"""The first stage that each changes. It shares the files of earlier ones with the plain run."""


def changes(ablation: str | None, stage: str) -> bool:
    return ablation is not None and STAGES.index(ABLATIONS[ablation]) <= STAGES.index(stage)


def changed_settings(ablation: str | None, settings: dict[str, Any]) -> dict[str, Any]:
    """The sections that differ. Other ablations differ in their inputs."""
    if ablation == "published":
        ours = settings["generator"]
        weights = ours["weights"] | {"categorical": 1.0, "mmd": 0.0, "proximity": 0.0}
        additions = dict.fromkeys(ours["additions"], False)
        return {"generator": ours | {"weights": weights, "additions": additions}}
    if ablation == "egt":
        return {"finetune": settings["finetune"] | {"egt": settings["ablations"]["egt"]}}
    if ablation in get_args(Notion):
        return {"goal": settings["goal"] | {"criterion": ablation}}
    return {}
