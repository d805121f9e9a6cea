"""The generator's settings. params.yaml explains each one."""

from dataclasses import dataclass, field
from typing import Literal

from fairteach.bounds import NOT_NEGATIVE, POSITIVE


@dataclass(frozen=True, kw_only=True)
class Weights:
    """Coefficients of the terms of Table 1, and of the terms that we add."""

    kl: float = field(metadata=NOT_NEGATIVE)
    wgan: float = field(metadata=NOT_NEGATIVE)
    gradient_penalty: float = field(metadata=NOT_NEGATIVE)
    attribute: float = field(metadata=NOT_NEGATIVE)
    l2: float = field(metadata=NOT_NEGATIVE)
    categorical: float = field(metadata=NOT_NEGATIVE)
    mmd: float = field(metadata=NOT_NEGATIVE)
    proximity: float = field(metadata=NOT_NEGATIVE)


@dataclass(frozen=True, kw_only=True)
class Additions:
    """What we add to the paper's generator."""

    rank_normalise: bool
    encoder_sees_group: bool
    add_difference: bool
    keep_category_noise: bool
    critic_sees_group: bool
    anneal: bool


@dataclass(frozen=True, kw_only=True)
class GeneratorSettings:
    epochs: int = field(metadata=POSITIVE)
    steps_per_epoch: int | Literal["all"]
    batch_size: int = field(metadata={"gt": 1})
    learning_rate: float = field(metadata=POSITIVE)
    latent: int | Literal["auto"]
    hidden: int = field(metadata=POSITIVE)
    noise: float = field(metadata=POSITIVE)
    weights: Weights
    additions: Additions

    def __post_init__(self) -> None:
        if self.steps_per_epoch != "all" and self.steps_per_epoch < 1:
            raise ValueError("steps_per_epoch must be at least 1, or `all`")
        if self.latent != "auto" and self.latent < 1:
            raise ValueError("latent must be at least 1, or `auto`")


@dataclass(frozen=True, kw_only=True)
class AdversarySettings:
    epochs: int = field(metadata=NOT_NEGATIVE)
    learning_rate: float = field(metadata=POSITIVE)


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings:
    epochs: int = field(metadata=NOT_NEGATIVE)
    learning_rate: float = field(metadata=POSITIVE)
    mutual_information: float = field(metadata=NOT_NEGATIVE)
