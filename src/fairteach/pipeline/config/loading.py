"""Combine the defaults, a preset, params.yaml and `--config` into checked settings."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from fairteach.errors import InputError
from fairteach.pipeline.config.schema import Params

Tree = dict[str, Any]
DEFAULTS = Path(__file__).with_name("defaults.yaml")
PRESETS = Path(__file__).with_name("presets.yaml")
UNION_BRANCH = re.compile(r"^(int|str|bool)$|\[")  # pydantic puts it in the path of a fault
STARTER = """\
# The pipeline's settings. Snakemake and DVC both read this file.
# docs/settings.md lists every key. Add those that you need; an unknown one is an error.
# A value here beats the preset. `null` leaves it to the preset, as a key that is left out does.

preset: default # default | quick | gpu | paper | confirm | test
results: results # Each preset has its own folder in it. It may be anywhere, such as a scratch disk.
seeds: null # such as [0, 1, 2]. A seed fixes the split and all training.
skip: null # data sets, or `generative`, that are built only when named, such as [celeba]
device: null # for networks: auto | cuda | cpu
criterion: null # equalized_odds | equal_opportunity | demographic_parity

generator: # of counterfactual rows
  epochs: null

gft: # the paper's teacher
  episodes: null
  fairness_weight: null # λ in Eq. 4, or `auto`: it follows from the data set's `max_gap`

methods: # Ours always run, and `{}` changes nothing in one. Add your own: docs/methods.md
  direct: {}
  reweighing: {}
  reductions: {}
  thresholds: {}
  relaxed_thresholds: {}
"""


def template() -> str:
    """Give the params.yaml that `fairteach init` writes: a few settings, and our data sets."""
    _, heading, datasets = DEFAULTS.read_text(encoding="utf-8").partition("\ndatasets:")
    return STARTER + heading + datasets


def load(path: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Params:
    """Read and check the settings.

    Later layers win: our defaults, the preset, the file, the overrides. A null leaves a value to
    the layers below.

    Parameters
    ----------
    path : Path, optional
        The user's params.yaml.
    overrides : mapping, optional
        Settings from the command line. Their values may be text in place of numbers.

    Raises
    ------
    InputError
        If a key is unknown or a value is wrong. The message names each.
    """
    defaults = read_yaml(DEFAULTS)
    user = read_yaml(path) if path else {}
    overrides = overrides or {}
    preset = overrides.get("preset") or user.get("preset") or defaults["preset"]
    presets = read_yaml(PRESETS)
    if not isinstance(preset, str) or preset not in presets:
        choices = ", ".join(sorted(presets))
        raise InputError(f"There is no preset `{preset}`. Choose from: {choices}.")

    shipped_datasets = defaults["datasets"]
    if isinstance(user.get("datasets"), dict):  # the user's list replaces ours
        defaults["datasets"] = {
            name: entry
            for name, entry in shipped_datasets.items()
            if _adjusts_ours(user["datasets"].get(name))
        }
    tree: Tree = {}
    for layer in (defaults, presets[preset], _with_seeds_everywhere(user)):
        tree = _merge(tree, layer)
    _validate(tree, "params.yaml", strict=True)
    # Snakemake hands over nested `--config` values as text, so these may be converted.
    params = _validate(_merge(tree, _with_seeds_everywhere(overrides)), "--config", strict=False)
    _require_known_datasets(params, {*shipped_datasets, *params.datasets})
    return _without_foreign_figures(params, shipped_datasets)


def read_yaml(path: Path) -> Tree:
    """Read a file of `key: value` lines. An empty one has no keys."""
    try:
        tree = YAML(typ="safe", pure=True).load(path)
    except (OSError, YAMLError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"line {mark.line + 1}: {getattr(error, 'problem', '')}" if mark else error
        raise InputError(f"Correct {path.name}, which cannot be read as YAML: {cause}") from error
    if not isinstance(tree, dict | None):
        raise InputError(f"{path.name} must hold `key: value` lines.")
    return tree or {}


def _adjusts_ours(entry: Any) -> bool:
    """Tell whether an entry gives no source, or only a folder, and so adjusts ours of its name."""
    if not isinstance(entry, dict):
        return False
    source = entry.get("source") or {}
    return isinstance(source, dict) and set(source) <= {"folder"}


def _with_seeds_everywhere(layer: Mapping[str, Any]) -> Tree:
    """Let the user's `seeds` beat the preset's under `images` and `egt`, unless they have some."""
    if not layer.get("seeds"):
        return _merge({}, layer)
    return _merge({section: {"seeds": layer["seeds"]} for section in ("images", "egt")}, layer)


def _merge(base: Tree, top: Mapping[str, Any]) -> Tree:
    """Lay `top` over `base`. A null under an unknown key stays, to be refused."""
    merged = dict(base)
    for key, value in top.items():
        if isinstance(value, Mapping):
            below = base.get(key)
            merged[key] = _merge(below if isinstance(below, dict) else {}, value)
        elif value is not None or key not in base:
            merged[key] = value
    return merged


def _require_known_datasets(params: Params, known: set[str]) -> None:
    unknown = set(params.skip) - known - {"generative"}
    if unknown:
        raise InputError(f"`skip` names {', '.join(sorted(unknown))}, which `datasets` lacks.")
    for name, method in params.methods.items():
        unknown = set(method.datasets or ()) - known
        if unknown:
            raise InputError(f"methods.{name} names {min(unknown)}, which `datasets` lacks.")


def _without_foreign_figures(params: Params, shipped_datasets: Tree) -> Params:
    """Drop the paper's figures from a data set that was given another label or group."""
    datasets = dict(params.datasets)
    for name in datasets.keys() & shipped_datasets.keys():
        task = datasets[name].layout or datasets[name].images
        published = shipped_datasets[name].get("layout") or shipped_datasets[name]["images"]
        if task and (task.label, task.group) != (published["label"], published["group"]):
            datasets[name] = datasets[name].model_copy(update={"paper": {}})
    return params.model_copy(update={"datasets": datasets})


def _validate(tree: Tree, origin: str, *, strict: bool) -> Params:
    try:
        return Params.model_validate_json(json.dumps(tree, default=str), strict=strict)
    except ValidationError as error:
        faults = "\n".join(f"  {fault}" for fault in _faults(error))
        raise InputError(f"Correct {origin}:\n{faults}") from error


def _faults(error: ValidationError) -> Iterator[str]:
    has_faulty_seeds = any(fault["loc"][:1] == ("seeds",) for fault in error.errors())
    for fault in error.errors():
        path = [str(part) for part in fault["loc"] if not UNION_BRANCH.search(str(part))]
        if has_faulty_seeds and path[1:2] == ["seeds"]:  # the sections' seeds are copies of those
            continue
        where = ".".join(path) or "settings"
        if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            yield f"{where}: unknown key. {_remedy_for_unknown(path[-1])}"
        elif fault["type"] == "missing":
            yield f"{where}: this key is missing. Add it."
        elif fault["type"] == "value_error":
            yield f"{where}: {fault['ctx']['error']}."
        else:
            yield f"{where}: {fault['msg']}, but it is {json.dumps(fault['input'])[:60]}."


def _remedy_for_unknown(key: str) -> str:
    schema = Params.model_json_schema()
    keys = set()
    for group in (schema, *schema["$defs"].values()):
        keys.update(group.get("properties", ()))
    near = difflib.get_close_matches(key, keys - {key}, n=1)
    return f"Did you mean `{near[0]}`?" if near else "Remove it, or check its indentation."
