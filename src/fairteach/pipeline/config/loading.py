"""How the defaults, a preset, params.yaml and `--config` combine.

The params.yaml that `fairteach init` writes.
"""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import (
    ValidationError,
)
from ruamel.yaml import YAML, YAMLError

from fairteach.errors import InputError
from fairteach.pipeline.config.schema import Params

DEFAULTS = Path(__file__).with_name("defaults.yaml")
HEADER = """\
# Every setting of the pipeline. Snakemake and DVC both read this file.
# `null` leaves a value to the preset; the comment starts with that of the `default` preset.
# A value that you write here beats every preset. An unknown key is an error.
"""
SETTING = re.compile(r"(?m)^(?!preset:|results:)( *\w+): (?!#|null|\{)(.+?)(?: # (.*))?$")


def template() -> str:
    """Every key is there, for `dvc exp run -S`. Only the folders and the data sets have values."""

    def blank(match: re.Match[str]) -> str:
        key, value, comment = match.groups()
        return f"{key}: null # {value}" + (f" | {comment}" if comment else "")

    body = DEFAULTS.read_text(encoding="utf-8").partition("\n")[2]
    settings, key, datasets = body.partition("\ndatasets:")
    return HEADER + SETTING.sub(blank, settings) + key + datasets


Tree = dict[str, Any]
BRANCH = re.compile(r"^(int|str|bool)$|\[")  # of a union, in the path of a fault
PRESETS = Path(__file__).with_name("presets")


def load(path: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Params:
    """Later layers win: our defaults, presets, the file at `path`, `overrides`."""
    shipped, overrides = _read(DEFAULTS), overrides or {}
    user = _read(path) if path else {}
    preset = overrides.get("preset") or user.get("preset") or shipped["preset"]
    presets = sorted(file.stem for file in PRESETS.glob("*.yaml"))
    if preset not in presets:
        raise InputError(f"There is no preset `{preset}`. Choose from: {', '.join(presets)}.")

    ours = shipped["datasets"]
    if isinstance(entries := user.get("datasets"), dict):
        # The user's list replaces ours.
        shipped["datasets"] = {name: ours[name] for name in ours if _adjusts(entries.get(name))}
    sizes = _read(PRESETS / f"{preset}.yaml")
    tree = _merge(_merge(_merge({}, shipped), sizes), _seeds_for_images(user))
    _validate(tree, "params.yaml", strict=True)
    # Snakemake hands over nested `--config` values as text, so these may be converted.
    params = _validate(_merge(tree, _seeds_for_images(overrides)), "--config", strict=False)
    if unknown := set(params.skip) - set(ours) - {*params.datasets, "generative"}:
        raise InputError(f"`skip` names {', '.join(sorted(unknown))}, which `datasets` lacks.")
    for name, method in params.methods.items():
        if unknown := set(method.datasets or ()) - {*ours, *params.datasets}:
            raise InputError(f"methods.{name} names {min(unknown)}, which `datasets` lacks.")
    return _without_foreign_figures(params, ours)


def _adjusts(entry: Any) -> bool:
    """An entry that gives no source, or only a folder, adjusts ours of the same name."""
    source = (entry.get("source") or {}) if isinstance(entry, dict) else None
    return isinstance(source, dict) and set(source) <= {"folder"}


def _seeds_for_images(layer: Mapping[str, Any]) -> Tree:
    """The user's `seeds` beat the preset's for images too, unless these have their own."""
    seeds = {"images": {"seeds": layer["seeds"]}} if layer.get("seeds") else {}
    return _merge(seeds, layer)


def _without_foreign_figures(params: Params, ours: Tree) -> Params:
    """The paper's figures do not hold for another label or group."""
    datasets = dict(params.datasets)
    for name in datasets.keys() & ours.keys():
        task = datasets[name].layout or datasets[name].images
        theirs = ours[name].get("layout") or ours[name]["images"]
        if task and (task.label, task.group) != (theirs["label"], theirs["group"]):
            datasets[name] = datasets[name].model_copy(update={"paper": {}})
    return params.model_copy(update={"datasets": datasets})


def _read(path: Path) -> Tree:
    try:
        tree = YAML(typ="safe", pure=True).load(path)
    except (OSError, YAMLError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = f"line {mark.line + 1}: {getattr(error, 'problem', '')}" if mark else error
        raise InputError(f"Correct {path.name}, which cannot be read as YAML: {cause}") from error
    if not isinstance(tree, dict | None):
        raise InputError(f"{path.name} must hold `key: value` lines.")
    return tree or {}


def _merge(base: Tree, top: Mapping[str, Any]) -> Tree:
    """A null in `top` leaves the base's value. Under an unknown key it stays, to be refused."""
    merged = dict(base)
    for key, value in top.items():
        if isinstance(value, Mapping):
            below = base.get(key)
            merged[key] = _merge(below if isinstance(below, dict) else {}, value)
        elif value is not None or key not in base:
            merged[key] = value
    return merged


def _validate(tree: Tree, origin: str, *, strict: bool) -> Params:
    try:
        return Params.model_validate_json(json.dumps(tree, default=str), strict=strict)
    except ValidationError as error:
        faults = "\n".join(f"  {fault}" for fault in _faults(error))
        raise InputError(f"Correct {origin}:\n{faults}") from error


def _faults(error: ValidationError) -> Iterator[str]:
    schema = Params.model_json_schema()
    keys = {
        key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", ())
    }
    for fault in error.errors():
        path = [str(part) for part in fault["loc"] if not BRANCH.search(str(part))]
        where = ".".join(path) or "settings"
        if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            near = difflib.get_close_matches(path[-1], keys - {path[-1]}, n=1)
            remedy = (
                f"Did you mean `{near[0]}`?" if near else "Remove it, or check its indentation."
            )
            yield f"{where}: unknown key. {remedy}"
        elif fault["type"] == "missing":
            yield f"{where}: this key is missing. Add it."
        elif fault["type"] == "value_error":
            yield f"{where}: {fault['ctx']['error']}."
        else:
            yield f"{where}: {fault['msg']}, but it is {json.dumps(fault['input'])[:60]}."
