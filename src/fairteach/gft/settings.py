"""The settings of the student and its teachers. config/defaults.yaml explains each one.

The generator's settings. config/defaults.yaml explains each one.
"""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt


@dataclass(frozen=True, kw_only=True)
class Weights:
    """Coefficients of the terms of Table 1, and of the term that we add for all data."""

    kl: NonNegativeFloat
    wgan: NonNegativeFloat
    gradient_penalty: NonNegativeFloat
    attribute: NonNegativeFloat
    l2: NonNegativeFloat
    proximity: NonNegativeFloat


@dataclass(frozen=True, kw_only=True)
class Additions:
    """What we add to the paper's generator."""

    add_difference: bool
    critic_sees_group: bool
    head_sees_only_real: bool
    anneal: bool


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    epochs: PositiveInt
    steps_per_epoch: int | Literal["all"]
    batch_size: Annotated[int, Field(gt=1)]
    learning_rate: PositiveFloat
    noise: PositiveFloat
    weights: Weights
    additions: Additions

    def __post_init__(self) -> None:
        if self.steps_per_epoch != "all" and self.steps_per_epoch < 1:
            raise ValueError("steps_per_epoch must be at least 1, or `all`")

    def steps(self, n_rows: int) -> int:
        whole = max(n_rows // self.batch_size, 1)
        return whole if self.steps_per_epoch == "all" else self.steps_per_epoch


@dataclass(frozen=True, kw_only=True)
class TableWeights(Weights):
    categorical: NonNegativeFloat
    mmd: NonNegativeFloat


@dataclass(frozen=True, kw_only=True)
class TableAdditions(Additions):
    rank_normalise: bool
    encoder_sees_group: bool
    keep_category_noise: bool


@dataclass(frozen=True, kw_only=True)
class GeneratorSettings(TrainingSettings):
    latent: int | Literal["auto"]
    hidden: PositiveInt
    weights: TableWeights
    additions: TableAdditions

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.latent != "auto" and self.latent < 1:
            raise ValueError("latent must be at least 1, or `auto`")


@dataclass(frozen=True, kw_only=True)
class ImageWeights(Weights):
    label: NonNegativeFloat
    group: NonNegativeFloat
    feature_realism: NonNegativeFloat
    feature_group: NonNegativeFloat
    perceptual: NonNegativeFloat

    @property
    def use_backbone(self) -> bool:
        return bool(self.feature_realism or self.feature_group or self.perceptual)


@dataclass(frozen=True, kw_only=True)
class ImageAdditions(Additions):
    smooth_difference: bool
    shake_guide: bool
    balance_batches: bool


@dataclass(frozen=True, kw_only=True)
class ImageGeneratorSettings(TrainingSettings):
    width: PositiveInt
    editor_width: NonNegativeInt
    weights: ImageWeights
    additions: ImageAdditions


@dataclass(frozen=True, kw_only=True)
class JudgeSettings:
    side: Annotated[int, Field(ge=16, le=1024)]
    train_images: Annotated[int, Field(ge=10)]
    test_images: Annotated[int, Field(ge=30)]
    mean_shift: PositiveFloat


@dataclass(frozen=True, kw_only=True)
class AdversarySettings:
    epochs: NonNegativeInt
    learning_rate: PositiveFloat


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings:
    epochs: NonNegativeInt
    learning_rate: PositiveFloat
    mutual_information: NonNegativeFloat
    egt: Literal["none", "minmax", "regularised"]
    egt_weight: NonNegativeFloat


Architecture = Literal["small_cnn", "vgg16"]


@dataclass(frozen=True, kw_only=True)
class Schedule:
    learning_rate: PositiveFloat
    decay_at: list[float]

    def __post_init__(self) -> None:
        if not all(0 < share < 1 for share in self.decay_at):
            raise ValueError("decay_at takes shares of the run, between 0 and 1")

    def rate(self, done: float, total: int) -> float:
        """The rate after `done` of `total` rounds: divided by 10 at each share in `decay_at`."""
        decays = sum(int(done) >= share * total for share in self.decay_at)
        return self.learning_rate / 10**decays


@dataclass(frozen=True, kw_only=True)
class SgdSettings(Schedule):
    epochs: PositiveInt
    batch_size: PositiveInt
    momentum: Annotated[float, Field(ge=0, lt=1)]

    @property
    def epoch_rates(self) -> list[float]:
        return [self.rate(epoch, self.epochs) for epoch in range(self.epochs)]


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(SgdSettings):
    network: Architecture
    weight_decay: NonNegativeFloat
    one_cycle: bool

    def rate(self, done: float, total: int) -> float:
        """`one_cycle` rises for a tenth of the run, and then falls to zero."""
        ramp = min(done / total / 0.1 + 0.01, (1 - done / total) / 0.9) if self.one_cycle else 1
        return super().rate(done, total) * ramp


@dataclass(frozen=True, kw_only=True)
class PairedSettings:
    noise: PositiveFloat
    learning_rate: PositiveFloat


@dataclass(frozen=True, kw_only=True)
class PublishedSettings:
    episodes: PositiveInt
    epochs: PositiveInt
    fairness_weight: NonNegativeFloat
    epsilon: PositiveFloat


@dataclass(frozen=True, kw_only=True)
class TeacherSettings(Schedule):
    """The schedule and `baseline_decay` are REINFORCE's."""

    estimator: Literal["paired", "reinforce"]
    episodes: PositiveInt
    hidden: PositiveInt
    fairness_weight: NonNegativeFloat | Literal["auto"]
    epsilon: PositiveFloat
    caution: NonNegativeFloat
    error_weight: NonNegativeFloat
    floor_gap: bool
    reward_rows: Literal["known", "validation"]
    paired: PairedSettings
    baseline_decay: Annotated[float, Field(ge=0, lt=1)]
    published: PublishedSettings
    engine: Literal["kernel", "torch"]
    student: SgdSettings

    def as_published(self) -> Self:
        """The settings of `gft_published`: REINFORCE, with a fixed λ, on validation rows."""
        changes: dict[str, Any] = asdict(self.published) | {"error_weight": 0.0, "floor_gap": False}
        student = replace(self.student, epochs=changes.pop("epochs"))
        return replace(
            self, estimator="reinforce", reward_rows="validation", student=student, **changes
        )


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    generations: PositiveInt
    population: Annotated[int, Field(ge=8)]
    penalty: PositiveFloat
    caution: NonNegativeFloat
    evenness: NonNegativeFloat
    warm_up: PositiveInt
    converged: NonNegativeFloat


@dataclass(frozen=True, kw_only=True)
class RefitSettings:
    rounds: PositiveInt
    folds: Annotated[int, Field(ge=2)]
    step_cost: NonNegativeFloat


@dataclass(frozen=True, kw_only=True)
class DebiasSettings:
    pretraining_epochs: PositiveInt
    teaching_epochs: PositiveInt
    learning_rate: PositiveFloat
    checks: PositiveInt
