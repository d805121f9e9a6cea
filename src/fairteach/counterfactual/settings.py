"""The generator's settings. config/defaults.yaml explains each one."""

from dataclasses import dataclass
from typing import Annotated, Literal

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
