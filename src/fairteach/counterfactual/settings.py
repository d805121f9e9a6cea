"""The generator's settings. params.yaml explains each one."""

from dataclasses import dataclass, field
from typing import Literal

from fairteach.bounds import NOT_NEGATIVE, POSITIVE


@dataclass(frozen=True, kw_only=True)
class Weights:
    """Coefficients of the terms of Table 1, and of the term that we add for all data."""

    kl: float = field(metadata=NOT_NEGATIVE)
    wgan: float = field(metadata=NOT_NEGATIVE)
    gradient_penalty: float = field(metadata=NOT_NEGATIVE)
    attribute: float = field(metadata=NOT_NEGATIVE)
    l2: float = field(metadata=NOT_NEGATIVE)
    proximity: float = field(metadata=NOT_NEGATIVE)


@dataclass(frozen=True, kw_only=True)
class Additions:
    """What we add to the paper's generator."""

    add_difference: bool
    critic_sees_group: bool
    head_sees_only_real: bool
    anneal: bool


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    epochs: int = field(metadata=POSITIVE)
    steps_per_epoch: int | Literal["all"]
    batch_size: int = field(metadata={"gt": 1})
    learning_rate: float = field(metadata=POSITIVE)
    noise: float = field(metadata=POSITIVE)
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
    categorical: float = field(metadata=NOT_NEGATIVE)
    mmd: float = field(metadata=NOT_NEGATIVE)


@dataclass(frozen=True, kw_only=True)
class TableAdditions(Additions):
    rank_normalise: bool
    encoder_sees_group: bool
    keep_category_noise: bool


@dataclass(frozen=True, kw_only=True)
class GeneratorSettings(TrainingSettings):
    latent: int | Literal["auto"]
    hidden: int = field(metadata=POSITIVE)
    weights: TableWeights
    additions: TableAdditions

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.latent != "auto" and self.latent < 1:
            raise ValueError("latent must be at least 1, or `auto`")


@dataclass(frozen=True, kw_only=True)
class ImageWeights(Weights):
    label: float = field(metadata=NOT_NEGATIVE)
    group: float = field(metadata=NOT_NEGATIVE)


@dataclass(frozen=True, kw_only=True)
class ImageAdditions(Additions):
    smooth_difference: bool
    shake_guide: bool


@dataclass(frozen=True, kw_only=True)
class ImageGeneratorSettings(TrainingSettings):
    width: int = field(metadata=POSITIVE)
    weights: ImageWeights
    additions: ImageAdditions


@dataclass(frozen=True, kw_only=True)
class AdversarySettings:
    epochs: int = field(metadata=NOT_NEGATIVE)
    learning_rate: float = field(metadata=POSITIVE)


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings:
    epochs: int = field(metadata=NOT_NEGATIVE)
    learning_rate: float = field(metadata=POSITIVE)
    mutual_information: float = field(metadata=NOT_NEGATIVE)
    egt: Literal["none", "minmax", "regularised"]
    egt_weight: float = field(metadata=NOT_NEGATIVE)
