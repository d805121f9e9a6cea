"""The ablations. Each is the tuned mix with one thing changed, and a value of a wildcard.

The schema of params.yaml.
"""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    model_validator,
)

from fairteach.baselines.registry import METHODS
from fairteach.baselines.settings import MethodEntry
from fairteach.data.settings import Download, ImageLayout, Layout, SplitSettings
from fairteach.egt.settings import ImageExperiment, TableExperiment, TextExperiment
from fairteach.fit.settings import FrontierStudent
from fairteach.gft.settings import (
    AdversarySettings,
    DebiasSettings,
    FinetuneSettings,
    GeneratorSettings,
    ImageGeneratorSettings,
    JudgeSettings,
    NetworkSettings,
    RefitSettings,
    SearchSettings,
    TeacherSettings,
)
from fairteach.metrics.classification import CriterionName, Objective

Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=40)]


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


class SourceSettings(Section):
    download: Download | None = None
    file: str | None = None
    simulate: int | None = Field(None, ge=100)
    folder: str | None = None
    draw: int | None = Field(None, ge=100)
    images_of: Name | None = None


class DatasetSettings(Section):
    title: str | None = None
    source: SourceSettings
    layout: Layout | None = None
    images: ImageLayout | None = None
    summed_gap: bool = False
    max_gap: float = Field(0.05, ge=0, le=1)
    objective: Objective = "error"
    gpu: bool = False
    paper: dict[str, tuple[float, float]] = {}

    @model_validator(mode="after")
    def _table_or_images(self) -> Self:
        if bool(self.layout) == bool(self.images):
            raise ValueError("give `layout` for a table or `images` for images, and not both")
        kinds = ["download"]
        kinds += ["folder", "draw", "images_of"] if self.images else ["file", "simulate"]
        given = {kind for kind, value in self.source if value}
        if not given <= set(kinds) or len(given - {"folder"} or given) != 1:
            raise ValueError(f"under source, give exactly one of: {', '.join(kinds)}")
        if self.images and self.source.images_of:
            own = [
                key for key in ("table", "part", "crop", "subset_of") if getattr(self.images, key)
            ]
            if own := [*own, *given - {"images_of"}]:
                raise ValueError(
                    f"move `{own[0]}` to {self.source.images_of}, whose images it uses"
                )
        if unknown := sorted(self.paper.keys() - METHODS.keys()):
            raise ValueError(f"`paper` names {unknown[0]}, and takes: {', '.join(METHODS)}")
        return self


class Logistic(Section):
    l2: PositiveFloat


class Generative(Section):
    steps: PositiveInt
    weight: NonNegativeFloat
    dataset: str
    score: str
    threshold: float


class EqualTreatment(Section):
    diffusion: TableExperiment
    celeba_diffusion: ImageExperiment
    language: TextExperiment


class Ablations(Section):
    egt: Literal["minmax", "regularised"]
    max_samples: int = Field(ge=30)


class Frontier(Section):
    students: Annotated[list[FrontierStudent], Field(min_length=1), AfterValidator(_distinct)]
    tolerances: Annotated[list[NonNegativeFloat], Field(min_length=1), AfterValidator(_distinct)]
    gaps: list[PositiveFloat]
    tuned_mix: bool


class Backbones(Section):
    critic: str = Field(min_length=1)
    judge: str = Field(min_length=1)


class Images(Section):
    seeds: Seeds
    side: int = Field(ge=32, le=512, multiple_of=32)
    precision: Literal["auto", "fp32", "bf16"]
    compile: bool
    mem_mb: PositiveInt
    minutes: PositiveInt
    edit_all: bool
    backbones: Backbones
    generator: ImageGeneratorSettings
    adversary: AdversarySettings
    finetune: FinetuneSettings
    independent_judge: JudgeSettings
    judge: NetworkSettings
    student: NetworkSettings
    route: Literal["fast", "full"]
    head_rows: int = Field(ge=100)
    calibrations: int = Field(ge=0)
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
    deterministic: bool
    threads: PositiveInt
    checkpoint_seconds: NonNegativeFloat
    max_minutes: PositiveInt | None = None
    max_mem_mb: PositiveInt | None = None
    warm_start: bool
    download_folder: str | None = None
    criterion: CriterionName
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
    egt: EqualTreatment
    ablations: Ablations
    frontier: Frontier
    methods: dict[Name, MethodEntry]
    datasets: dict[Name, DatasetSettings]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.datasets:
            raise ValueError("`datasets` is empty")
        for name, dataset in self.datasets.items():
            if owner := dataset.source.images_of:
                entry = self.datasets.get(owner)
                if not (entry and entry.images) or entry.source.images_of:
                    raise ValueError(
                        f"datasets.{name} takes the images of {owner}, which must be an entry "
                        f"with images of its own. Add that, or remove {name}"
                    )
        for name in self.methods:
            ours = METHODS.get(name)
            if ours and ours.mix and self.methods[name].scores_only:
                raise ValueError(f"`{name}` has its own network on images. Remove `scores_only`")
            if ours and not (ours.peer or ours.teacher == "direct"):
                raise ValueError(f"`{name}` is a method of ours. Give yours another name")
        return self

    @property
    def built(self) -> list[str]:
        """The data sets of the target `all`. If every one is skipped, none is.

        One that uses the images of a skipped data set is skipped too.
        """
        wanted = [name for name in self.datasets if not {name, self.owner_of(name)} & {*self.skip}]
        return wanted or list(self.datasets)

    def owner_of(self, dataset: str) -> str:
        """The entry that reads its files: itself, unless it has `source.images_of`."""
        return self.datasets[dataset].source.images_of or dataset

    @property
    def tables(self) -> list[str]:
        return [name for name, dataset in self.datasets.items() if dataset.layout]

    def methods_of(self, dataset: str) -> dict[str, MethodEntry]:
        return {
            name: method
            for name, method in self.methods.items()
            if (self.datasets[dataset].layout or (method.scores_only and method.estimator))
            and (method.datasets is None or dataset in method.datasets)
        }

    def seeds_of(self, dataset: str) -> list[int]:
        return self.images.seeds if self.datasets[dataset].images else self.seeds


STAGES = ("generator", "adversary", "finetune", "counterfactuals", "teacher")
ABLATIONS = {
    "published": "generator",
    "no_finetuning": "counterfactuals",
    "egt": "finetune",
    "flip_only": "teacher",
    "real_only": "teacher",
    **dict.fromkeys(get_args(CriterionName), "teacher"),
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
    if ablation in get_args(CriterionName):
        return {"goal": settings["goal"] | {"criterion": ablation}}
    return {}
