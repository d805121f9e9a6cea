# The settings, and the helpers that the rules share.

import json
import os
import re
import sys
from functools import reduce
from pathlib import Path

# A checkout runs its own code, even with another copy installed, as in `dvc exp run --temp`.
SOURCE = Path(workflow.basedir, "src")
if (SOURCE / "fairteach").is_dir():
    sys.path.insert(0, str(SOURCE))
    os.environ["PYTHONPATH"] = os.pathsep.join(
        filter(None, [str(SOURCE), os.environ.get("PYTHONPATH")])
    )

from fairteach.config import loading, schema
from fairteach.data.images.folder import folder_hash
from fairteach.data.settings import PARTS
from fairteach.errors import InputError
from fairteach.data.checksums import file_hash
from fairteach.pipeline.fingerprints import notebook_hash
from fairteach.pipeline.fingerprints import step_hash
from fairteach.data.checksums import text_hash
from fairteach.pipeline.locations import PACKAGE
from fairteach.baselines.registry import METHODS, taught_methods

NETWORKS, TITLES = list(taught_methods(images=True)), {k: m.title for k, m in METHODS.items()}
from fairteach.metrics.classification import SUMMED


def stop(message):
    """End with a message. Any exception would be shown with a traceback."""
    print(message, file=sys.stderr, flush=True)
    os._exit(1)


def read_params():
    """Cluster jobs get the settings that the run began with, whatever is edited meanwhile."""
    if not workflow.is_main_process:
        return schema.Params.model_validate_json(os.environ["FAIRTEACH_PARAMS"])
    file = HOME / "params.yaml"
    overrides = {"preset": os.environ.get("FAIRTEACH_PRESET"), **config}
    try:
        params = loading.load(file if file.exists() else None, overrides)
    except InputError as error:
        stop(error)
    os.environ["FAIRTEACH_PARAMS"] = params.model_dump_json()
    return params


def resolve(path):
    return HOME / Path(path).expanduser()


if workflow.is_main_process:
    os.environ["FAIRTEACH_HOME"] = os.getcwd()
HOME = Path(os.environ["FAIRTEACH_HOME"])
P = read_params()
PLAIN = P.model_dump(mode="json")
RESULTS = resolve(P.results) / P.preset
UNDER_DVC = "DVC_ROOT" in os.environ
PYTHON = sys.executable
STEP = "{PYTHON:q} -m fairteach.pipeline {params.step} {params.settings:q} {params.files:q}"


def any_of(names):
    return "|".join(re.escape(str(name)) for name in names) or "(?!)"


TABLES = any_of(name for name, dataset in P.datasets.items() if dataset.layout)
IMAGES = any_of(name for name, dataset in P.datasets.items() if dataset.images)
WITH_LECTURE = "generative" not in P.skip
CHANGES = ["published", "no_finetuning", "egt"]  # to the generator, in the ablations
NOTEBOOKS = {"results": "results", "training": "generator and teachers"}


wildcard_constraints:
    dataset=any_of(P.datasets),
    seed=r"\d+",
    attribute=r"\w+",
    change=any_of(CHANGES),
    level=r"0\.\d+",
    method=any_of(NETWORKS),
    notebook=any_of(NOTEBOOKS),
    part=any_of(PARTS),
    role="guide|judge",
    variant="plain|egt",


def dig(tree, *keys):
    return reduce(dict.__getitem__, keys, tree)


def step(module, *sections, label=None, extras=None, watch=None, **settings):
    """The `params` of a rule that runs `fairteach.pipeline.<module>`.

    The step is given the named `sections` of params.yaml (`a.b` as `b`), and `settings`. A change to
    any of them, to the step's code or to `watch` reruns it. A change to `extras` does not, so
    they hold what differs between machines. Each may be a function of the wildcards.
    """

    def value(item, wildcards):
        return item(wildcards) if callable(item) else item

    def tracked(wildcards):
        chosen = {name.split(".")[-1]: dig(PLAIN, *name.split(".")) for name in sections}
        chosen |= {name: value(item, wildcards) for name, item in settings.items()}
        return json.dumps(chosen, sort_keys=True)

    # Snakemake does not track a parameter that is a function of `input` or `output`.
    def untracked(wildcards, input, output):
        return json.dumps(
            {
                "inputs": dict(input.items()),
                "outputs": dict(output.items()),
                "extras": value(extras, wildcards) or {},
                "label": " ".join([label or module.partition('.')[2], *wildcards]),
                "log": f"logs/{'/'.join([label or module.partition('.')[2], *wildcards])}.log",
                "checkpoint_seconds": P.checkpoint_seconds,
            }
        )

    return {
        "step": module,
        "code": lambda wildcards: step_hash(module),
        "watch": watch or "",
        "settings": tracked,
        "files": untracked,
    }


def needs(mem_mb, minutes, gpu=False):
    """A rule's `resources`, doubled on each retry."""
    resources = {
        "mem_mb": lambda wildcards, attempt: mem_mb * 2 ** (attempt - 1),
        "runtime": lambda wildcards, attempt: minutes * 2 ** (attempt - 1),
    }
    if gpu:
        resources["gpu"] = lambda wildcards: int(device(wildcards) != "cpu")
    return resources


def entry(*keys):
    """A function from the wildcards to one value in their data set's entry."""
    return lambda wildcards: dig(PLAIN["datasets"][wildcards.dataset], *keys)


def criterion(wildcards):
    summed = P.datasets[wildcards.dataset].summed_gap and P.criterion == "equalized_odds"
    return SUMMED if summed else P.criterion


def goal(wildcards):
    dataset = P.datasets[wildcards.dataset]
    return {
        "criterion": criterion(wildcards),
        "max_gap": dataset.max_gap,
        "objective": dataset.objective,
    }


def sees_group(wildcards):
    layout = P.datasets[wildcards.dataset].layout
    return bool(layout and not layout.hide_group)


def seeds(wildcards):
    return P.seeds_of(wildcards.dataset)


def seed(wildcards):
    return int(wildcards.seed)


# The settings of a search for a mix, besides its own section.
TUNING = {"goal": goal, "l2": P.logistic.l2, "sees_group": sees_group, "seed": seed}


def title(wildcards):
    return P.datasets[wildcards.dataset].title or wildcards.dataset


def device(wildcards):
    asks = P.device != "auto" or P.datasets[wildcards.dataset].gpu
    return P.device if asks else "cpu"


def filled(patterns, name):
    """A data set's files: `patterns` with every value that its target gives to each wildcard."""
    values = {
        "seed": P.seeds_of(name),
        "attribute": ["group"],
        "change": CHANGES,
        "level": P.images.bias_levels,
        "method": NETWORKS,
        "name": list(P.methods_of(name)),
        "notebook": list(NOTEBOOKS),
        "purpose": ["methods"],
        "part": PARTS,
        "role": ["guide", "judge"],
        "variant": ["plain", "egt"],
    }
    return expand(list(map(str, patterns)), dataset=name, **values)


def every(*patterns, images=None):
    """An input function for `filled`. Image data sets take the patterns in `images`, if given."""

    def files(wildcards):
        other = images is not None and P.datasets[wildcards.dataset].images
        return filled(images if other else patterns, wildcards.dataset)

    return files


def figure_files(name):
    return [f"figures/{{dataset}}-{name}.{kind}" for kind in ("pdf", "png")]


def rules_of(name):
    """The rules that make the files of a data set's target."""
    return [
        made_by
        for made_by in workflow.rules
        if "dataset" in made_by.wildcard_names
        and not made_by.name.startswith(("ablation", "frontier"))
        and re.fullmatch(made_by.wildcard_constraints.get("dataset", ".*"), name)
    ]


def target_name(dataset):
    if workflow.is_rule(dataset):
        stop(f"`{dataset}` is the name of a rule. Give that data set another name in params.yaml.")
    return dataset


def dataset_files(name):
    """All that a data set's target builds.

    Snakemake restores a deleted file only if it is asked for. Private raw files are not, or a
    clone that pulled everything else would download them and then train again.
    """
    files = [
        path
        for made_by in rules_of(name)
        for path in filled(getattr(rules, made_by.name).output, name)
        if made_by.is_producer(path)
    ]
    files += [path for path in raw_files(name) if not path.startswith("private/")]
    return sorted({*files, *frontier_files(name)})
