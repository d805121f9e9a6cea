"""The schema of params.yaml, and what each ablation changes in it."""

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

from fairteach.baselines.plugins import MethodEntry
from fairteach.baselines.registry import METHODS
from fairteach.data.settings import Download, ImageLayout, Layout, SplitSettings
from fairteach.egt.settings import ImageExperiment, TableExperiment, TextExperiment
from fairteach.fit.settings import FrontierStudent
from fairteach.gft.settings import (
    AdversarySettings,
    DebiasSettings,
    EnsembleSettings,
    FinetuneSettings,
    GeneratorSettings,
    ImageGeneratorSettings,
    JudgeSettings,
    NetworkSettings,
    RefitSettings,
    SearchSettings,
    TeacherSettings,
)
from fairteach.metrics.criteria import CriterionName, Objective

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
Share = Annotated[float, Field(gt=0, le=1)]
Simulation = Literal["hiring", "lending", "clinic", "admissions"]


class SettingsGroup(BaseModel):
    """Settings that cannot be changed, and that refuse an unknown key."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class SourceSettings(SettingsGroup):
    """Where a data set's files come from."""

    download: Download | None = None
    file: str | None = None
    """A table, which is read as `teach` reads it."""
    simulate: int | None = Field(None, ge=100)
    """The number of rows to simulate."""
    folder: str | None = None
    """A folder or zip file of images, with a CSV file that names them."""
    draw: int | None = Field(None, ge=100)
    """The number of images to draw."""
    images_of: Name | None = None
    """Another data set, whose parts and cropped images this one takes. `table`, `part`, `crop` and
    `subset_of` belong to that one, and the two are skipped together."""


class DatasetSettings(SettingsGroup):
    """An entry under `datasets`: a table with its `layout`, or `images`."""

    title: str | None = None
    """Its name in tables and figures."""
    source: SourceSettings
    layout: Layout | None = None
    images: ImageLayout | None = None
    summed_gap: bool = False
    """Whether the two differences of equalized odds are added, in place of the larger."""
    max_gap: float = Field(0.05, ge=0, le=1)
    """The tolerance of the teachers, and of relaxed thresholds."""
    objective: Objective = "error"
    """What they minimise."""
    gpu: bool = False
    """Whether its networks train on a GPU, when `device` is `auto`."""
    paper: dict[str, tuple[float, float]] = {}
    """Published error in per cent, and gap, by method, to show beside ours."""

    @model_validator(mode="after")
    def _table_or_images(self) -> Self:
        if bool(self.layout) == bool(self.images):
            raise ValueError("give `layout` for a table or `images` for images, and not both")
        kinds = ["download"]
        kinds += ["folder", "draw", "images_of"] if self.images else ["file", "simulate"]
        sources = {kind for kind, value in self.source if value}
        # A folder may stand beside another source, as the user's copy of a download.
        main_sources = sources - {"folder"} or sources
        if not sources <= set(kinds) or len(main_sources) != 1:
            raise ValueError(f"under source, give exactly one of: {', '.join(kinds)}")
        owner = self.source.images_of
        if self.images and owner:
            keys = ("table", "part", "crop", "subset_of")
            misplaced = [key for key in keys if getattr(self.images, key)]
            misplaced += sources - {"images_of"}
            if misplaced:
                raise ValueError(f"move `{misplaced[0]}` to {owner}, whose images it uses")
        unknown = self.paper.keys() - METHODS.keys()
        if unknown:
            raise ValueError(f"`paper` names {min(unknown)}, and takes: {', '.join(METHODS)}")
        return self


class Logistic(SettingsGroup):
    """The logistic student of the tuned mix and of every baseline."""

    l2: PositiveFloat


class Generative(SettingsGroup):
    """The lecture's examples and case study."""

    steps: PositiveInt
    weight: NonNegativeFloat
    dataset: str
    score: str
    threshold: float


class EqualTreatment(SettingsGroup):
    """The three experiments on equal treatment, by the names of their targets."""

    seeds: Seeds
    draws: float = Field(ge=1, lt=12)
    diffusion: TableExperiment
    celeba_diffusion: ImageExperiment
    language: TextExperiment


class Ablations(SettingsGroup):
    """What the target `ablations` compares."""

    egt: Literal["minmax", "regularised"]
    max_samples: int = Field(ge=30)


class Frontier(SettingsGroup):
    """The students and tolerances of the target `frontier`."""

    students: Annotated[list[FrontierStudent], Field(min_length=1), AfterValidator(_distinct)]
    tolerances: Annotated[list[NonNegativeFloat], Field(min_length=1), AfterValidator(_distinct)]
    gaps: list[PositiveFloat]
    tuned_mix: bool


class Flips(SettingsGroup):
    """The limits on flips that are taught, and the simulations of the target `flips`."""

    limit: Share
    limits: Annotated[list[Share], AfterValidator(_distinct)]
    simulations: Annotated[list[Simulation], Field(min_length=1), AfterValidator(_distinct)]
    rows: int = Field(ge=500)
    test_rows: int = Field(ge=500)

    @model_validator(mode="after")
    def _has_limit(self) -> Self:
        if self.limit not in self.limits:
            raise ValueError(f"add the limit {self.limit:g} to `limits`")
        return self


class Backbones(SettingsGroup):
    """The two pretrained models: each a name on the hub, a folder, or `untrained`."""

    critic: str = Field(min_length=1)
    judge: str = Field(min_length=1)


class Images(SettingsGroup):
    """What image data sets take in place of the top-level sections of the same names."""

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
    ensemble: EnsembleSettings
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


class Params(SettingsGroup):
    """All settings of a run. docs/settings.md explains each."""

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
    flips: Flips
    methods: dict[Name, MethodEntry]
    datasets: dict[Name, DatasetSettings]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.datasets:
            raise ValueError("`datasets` is empty")
        for name, dataset in self.datasets.items():
            owner = dataset.source.images_of
            if not owner:
                continue
            entry = self.datasets.get(owner)
            if entry is None or not entry.images or entry.source.images_of:
                raise ValueError(
                    f"datasets.{name} takes the images of {owner}, which must be an entry "
                    f"with images of its own. Add that, or remove {name}"
                )
        for name, method in self.methods.items():
            shipped = METHODS.get(name)
            if shipped and (shipped.mix or shipped.on_ensemble) and method.scores_only:
                raise ValueError(f"`{name}` has its own network on images. Remove `scores_only`")
            if shipped and not (shipped.peer or shipped.teacher == "direct"):
                raise ValueError(f"`{name}` is a method of ours. Give yours another name")
        return self

    @property
    def built(self) -> list[str]:
        """The data sets of the target `all`. If every one is skipped, none is.

        One that uses the images of a skipped data set is skipped too.
        """
        wanted = [
            name
            for name in self.datasets
            if name not in self.skip and self.owner_of(name) not in self.skip
        ]
        return wanted or list(self.datasets)

    @property
    def tables(self) -> list[str]:
        """The data sets that are tables."""
        return [name for name, dataset in self.datasets.items() if dataset.layout]

    def owner_of(self, dataset: str) -> str:
        """Name the entry that reads a data set's files: itself, or its `source.images_of`."""
        return self.datasets[dataset].source.images_of or dataset

    def methods_of(self, dataset: str) -> dict[str, MethodEntry]:
        """Give the entries under `methods` that run on a data set."""
        methods = {}
        for name, method in self.methods.items():
            can_run = dataset in self.tables or (method.scores_only and method.estimator)
            if can_run and (method.datasets is None or dataset in method.datasets):
                methods[name] = method
        return methods

    def seeds_of(self, dataset: str) -> list[int]:
        """Give a data set's seeds. Images have their own."""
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
"""Each ablation is the tuned mix with one thing changed, and a value of a wildcard. This has the
first stage that it changes. It shares the files of earlier ones with the plain run."""


def changes(ablation: str | None, stage: str) -> bool:
    """Tell whether an ablation has its own files at a stage."""
    return ablation is not None and STAGES.index(ABLATIONS[ablation]) <= STAGES.index(stage)


def changed_settings(ablation: str | None, settings: dict[str, Any]) -> dict[str, Any]:
    """Give the sections that an ablation changes. Some change only their jobs' inputs."""
    if ablation == "published":
        generator = settings["generator"]
        weights = generator["weights"] | {"categorical": 1.0, "mmd": 0.0, "proximity": 0.0}
        additions = dict.fromkeys(generator["additions"], False)
        return {"generator": generator | {"weights": weights, "additions": additions}}
    if ablation == "egt":
        return {"finetune": settings["finetune"] | {"egt": settings["ablations"]["egt"]}}
    if ablation in get_args(CriterionName):
        return {"goal": settings["goal"] | {"criterion": ablation}}
    return {}
