"""The schema of params.yaml, and how its layers combine."""

import difflib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    StringConstraints,
    ValidationError,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError

from fairteach.counterfactual.settings import AdversarySettings, FinetuneSettings, GeneratorSettings
from fairteach.data.settings import Download, Layout, SplitSettings
from fairteach.errors import InputError
from fairteach.locations import ROOT
from fairteach.methods import Method
from fairteach.metrics.classification import Criterion
from fairteach.teaching.settings import SearchSettings, TeacherSettings

Tree = dict[str, Any]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=40)]
PRESETS = ROOT / "workflow" / "presets"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Source(Section):
    download: Download | None = None
    file: str | None = None
    simulate: int | None = Field(None, ge=100)

    @model_validator(mode="after")
    def _exactly_one(self) -> Self:
        if [self.download, self.file, self.simulate].count(None) != 2:
            raise ValueError("give exactly one of download, file and simulate")
        return self


class Dataset(Section):
    title: str | None = None
    source: Source
    layout: Layout
    max_gap: float = Field(0.05, ge=0, le=1)
    gpu: bool = False
    paper: dict[Method, tuple[float, float]] = {}


class Logistic(Section):
    l2: PositiveFloat


class Params(Section):
    preset: str
    results: str = Field(min_length=1)
    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field(min_length=1)
    skip: list[str]
    device: Literal["auto", "cpu", "cuda"]
    checkpoint_seconds: NonNegativeFloat
    download_folder: str | None = None
    criterion: Criterion
    split: SplitSettings
    generator: GeneratorSettings
    adversary: AdversarySettings
    finetune: FinetuneSettings
    gft: TeacherSettings
    gft_tuned: SearchSettings
    logistic: Logistic
    datasets: dict[Name, Dataset]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("`seeds` has the same seed twice")
        if not self.built:
            raise ValueError("`skip` leaves no data set to build")
        return self

    @property
    def built(self) -> list[str]:
        """The data sets of the target `all`."""
        return [name for name in self.datasets if name not in self.skip]


def load(path: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Params:
    """Later layers win: shipped params.yaml, presets, the file at `path`, `overrides`."""
    shipped, overrides = _read(ROOT / "params.yaml"), overrides or {}
    user = _read(path) if path else {}
    preset = overrides.get("preset") or user.get("preset") or shipped["preset"]
    presets = sorted(file.stem for file in PRESETS.glob("*.yaml"))
    if preset not in presets:
        raise InputError(f"There is no preset `{preset}`. Choose from: {', '.join(presets)}.")

    known = set(shipped["datasets"])
    if isinstance(entries := user.get("datasets"), dict):
        # The user's list replaces ours. An entry with no source adjusts ours of the same name.
        shipped["datasets"] = {
            name: entry
            for name, entry in shipped["datasets"].items()
            if isinstance(entries.get(name), dict) and "source" not in entries[name]
        }
    sizes = _merge(_read(PRESETS / "default.yaml"), _read(PRESETS / f"{preset}.yaml"))
    tree = _merge(_merge(_merge({}, shipped), sizes), user)
    _validate(tree, "params.yaml", strict=True)
    # Snakemake hands over nested `--config` values as text, so these may be converted.
    params = _validate(_merge(tree, overrides), "--config", strict=False)
    if unknown := set(params.skip) - known - set(params.datasets):
        raise InputError(f"`skip` names {', '.join(sorted(unknown))}, which `datasets` lacks.")
    return params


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
        # Leave out the parts that name a branch of a union, such as `int` or `literal['all']`.
        path = [str(part) for part in fault["loc"] if part != "int" and "[" not in str(part)]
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
