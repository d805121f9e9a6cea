"""The schema of params.yaml, and how its layers combine."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    ValidationError,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError

from fairteach.baselines.settings import MethodEntry
from fairteach.counterfactual.settings import (
    AdversarySettings,
    FinetuneSettings,
    GeneratorSettings,
    ImageGeneratorSettings,
)
from fairteach.data.settings import Download, ImageLayout, Layout, SplitSettings
from fairteach.errors import InputError
from fairteach.locations import DEFAULTS, ROOT
from fairteach.methods import PEERS, TITLES, Method
from fairteach.metrics.classification import Notion, Objective
from fairteach.teaching.classifiers import FrontierStudent
from fairteach.teaching.settings import (
    DebiasSettings,
    NetworkSettings,
    RefitSettings,
    SearchSettings,
    TeacherSettings,
)

Tree = dict[str, Any]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=40)]
BRANCH = re.compile(r"^(int|str|bool)$|\[")  # of a union, in the path of a fault
PRESETS = ROOT / "workflow" / "presets"


def _distinct(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("the list has the same value twice")
    return values


Seeds = Annotated[
    list[Annotated[int, Field(ge=0, lt=2**32)]], Field(min_length=1), AfterValidator(_distinct)
]
Levels = Annotated[
    list[Annotated[float, Field(ge=0.5, lt=1)]], Field(min_length=1), AfterValidator(_distinct)
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Source(Section):
    download: Download | None = None
    file: str | None = None
    simulate: int | None = Field(None, ge=100)
    folder: str | None = None
    draw: int | None = Field(None, ge=100)


class Dataset(Section):
    title: str | None = None
    source: Source
    layout: Layout | None = None
    images: ImageLayout | None = None
    summed_gap: bool = False
    max_gap: float = Field(0.05, ge=0, le=1)
    objective: Objective = "error"
    gpu: bool = False
    paper: dict[Method, tuple[float, float]] = {}

    @model_validator(mode="after")
    def _table_or_images(self) -> Self:
        if bool(self.layout) == bool(self.images):
            raise ValueError("give `layout` for a table or `images` for images, and not both")
        kinds = ("download", "folder", "draw") if self.images else ("download", "file", "simulate")
        given = {kind for kind, value in self.source if value}
        if not given <= set(kinds) or len(given - {"folder"} or given) != 1:
            raise ValueError(f"under source, give exactly one of: {', '.join(kinds)}")
        return self


class Logistic(Section):
    l2: PositiveFloat


class Generative(Section):
    steps: PositiveInt
    weight: NonNegativeFloat
    dataset: str
    score: str
    threshold: float


class Ablations(Section):
    egt: Literal["minmax", "regularised"]
    max_samples: int = Field(ge=30)


class Frontier(Section):
    students: Annotated[list[FrontierStudent], Field(min_length=1), AfterValidator(_distinct)]
    tolerances: Annotated[list[NonNegativeFloat], Field(min_length=1), AfterValidator(_distinct)]


class Images(Section):
    seeds: Seeds
    side: int = Field(ge=32, le=512, multiple_of=32)
    precision: Literal["auto", "fp32", "bf16"]
    compile: bool
    mem_mb: PositiveInt
    minutes: PositiveInt
    edit_all: bool
    generator: ImageGeneratorSettings
    adversary: AdversarySettings
    finetune: FinetuneSettings
    judge: NetworkSettings
    student: NetworkSettings
    route: Literal["fast", "full"]
    head_rows: int = Field(ge=100)
    gft: TeacherSettings
    gft_tuned: SearchSettings
    bias_levels: Levels
    debias: DebiasSettings

    @model_validator(mode="after")
    def _few_features(self) -> Self:
        if self.judge.network != "small_cnn":
            raise ValueError("judge.network must be small_cnn: the teachers need few features")
        return self


class Params(Section):
    preset: str
    results: str = Field(min_length=1)
    seeds: Seeds
    skip: list[str]
    device: Literal["auto", "cpu", "cuda"]
    checkpoint_seconds: NonNegativeFloat
    warm_start: bool
    download_folder: str | None = None
    criterion: Notion
    split: SplitSettings
    generator: GeneratorSettings
    adversary: AdversarySettings
    finetune: FinetuneSettings
    gft: TeacherSettings
    gft_tuned: SearchSettings
    refits: RefitSettings
    logistic: Logistic
    images: Images
    generative: Generative
    ablations: Ablations
    frontier: Frontier
    methods: dict[Name, MethodEntry]
    datasets: dict[Name, Dataset]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.datasets:
            raise ValueError("`datasets` is empty")
        for name in self.methods.keys() & TITLES.keys() - set(PEERS):
            raise ValueError(f"`{name}` is a method of ours. Give yours another name")
        return self

    @property
    def built(self) -> list[str]:
        """The data sets of the target `all`. If every one is skipped, none is."""
        return [name for name in self.datasets if name not in self.skip] or list(self.datasets)

    def methods_of(self, dataset: str) -> dict[str, MethodEntry]:
        return {
            name: method
            for name, method in self.methods.items()
            if self.datasets[dataset].layout
            and (method.datasets is None or dataset in method.datasets)
        }

    def seeds_of(self, dataset: str) -> list[int]:
        return self.images.seeds if self.datasets[dataset].images else self.seeds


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
    sizes = _merge(_read(PRESETS / "default.yaml"), _read(PRESETS / f"{preset}.yaml"))
    tree = _merge(_merge(_merge({}, shipped), sizes), _seeds_for_images(user))
    _validate(tree, "params.yaml", strict=True)
    # Snakemake hands over nested `--config` values as text, so these may be converted.
    params = _validate(_merge(tree, _seeds_for_images(overrides)), "--config", strict=False)
    if unknown := set(params.skip) - set(ours) - {*params.datasets, "generative"}:
        raise InputError(f"`skip` names {', '.join(sorted(unknown))}, which `datasets` lacks.")
    for name, method in params.methods.items():
        for unknown_name in set(method.datasets or ()) - {*ours, *params.datasets}:
            raise InputError(f"methods.{name} names {unknown_name}, which `datasets` lacks.")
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
