"""The settings of the generator, the students and the teachers.

Each field is a key of `params.yaml`, and `pipeline/config/defaults.yaml` explains it.
"""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt


@dataclass(frozen=True, kw_only=True)
class Weights:
    """The coefficients of the terms of Table 1, and of the term that we add for all data."""

    kl: NonNegativeFloat
    wgan: NonNegativeFloat
    gradient_penalty: NonNegativeFloat
    attribute: NonNegativeFloat
    l2: NonNegativeFloat
    proximity: NonNegativeFloat


@dataclass(frozen=True, kw_only=True)
class Additions:
    """The switches for what we add to the paper's generator, on tables and on images."""

    add_difference: bool
    critic_sees_group: bool
    head_sees_only_real: bool
    anneal: bool


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """The settings of phase a of §4.3, and those that the three phases share."""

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
        """Return the number of steps in an epoch on `n_rows` rows."""
        if self.steps_per_epoch == "all":
            return max(n_rows // self.batch_size, 1)
        return self.steps_per_epoch


@dataclass(frozen=True, kw_only=True)
class TableWeights(Weights):
    """The coefficients of the loss of a generator for tables."""

    categorical: NonNegativeFloat
    mmd: NonNegativeFloat


@dataclass(frozen=True, kw_only=True)
class TableAdditions(Additions):
    """The switches for what we add to a generator for tables."""

    rank_normalise: bool
    encoder_sees_group: bool
    keep_category_noise: bool


@dataclass(frozen=True, kw_only=True)
class GeneratorSettings(TrainingSettings):
    """The sizes and the training settings of a generator for tables."""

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
    """The coefficients of the loss of a generator for images."""

    label: NonNegativeFloat
    group: NonNegativeFloat
    feature_realism: NonNegativeFloat
    feature_group: NonNegativeFloat
    perceptual: NonNegativeFloat

    @property
    def use_backbone(self) -> bool:
        """Whether any term needs the features of a pretrained backbone."""
        return bool(self.feature_realism or self.feature_group or self.perceptual)


@dataclass(frozen=True, kw_only=True)
class ImageAdditions(Additions):
    """The switches for what we add to a generator for images."""

    smooth_difference: bool
    shake_guide: bool
    balance_batches: bool


@dataclass(frozen=True, kw_only=True)
class ImageGeneratorSettings(TrainingSettings):
    """The sizes and the training settings of a generator for images."""

    width: PositiveInt
    editor_width: NonNegativeInt
    weights: ImageWeights
    additions: ImageAdditions


@dataclass(frozen=True, kw_only=True)
class JudgeSettings:
    """The settings of the independent judge of counterfactual images."""

    side: Annotated[int, Field(ge=16, le=1024)]
    train_images: Annotated[int, Field(ge=10)]
    test_images: Annotated[int, Field(ge=30)]
    mean_shift: PositiveFloat


@dataclass(frozen=True, kw_only=True)
class AdversarySettings:
    """The settings of phase b of §4.3, which trains the latent adversary."""

    epochs: NonNegativeInt
    learning_rate: PositiveFloat


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings:
    """The settings of phase c of §4.3, which adds the penalty of Eq. 6."""

    epochs: NonNegativeInt
    learning_rate: PositiveFloat
    mutual_information: NonNegativeFloat
    egt: Literal["none", "minmax", "regularised"]
    egt_weight: NonNegativeFloat


Architecture = Literal["small_cnn", "vgg16"]


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """A learning rate that is divided by 10 at each share of the run in `decay_at`."""

    learning_rate: PositiveFloat
    decay_at: list[float]

    def __post_init__(self) -> None:
        if not all(0 < share < 1 for share in self.decay_at):
            raise ValueError("decay_at takes shares of the run, between 0 and 1")

    def rate(self, done: float, total: int) -> float:
        """Return the learning rate after `done` of `total` rounds."""
        passed = [share for share in self.decay_at if int(done) >= share * total]
        return self.learning_rate / 10 ** len(passed)


@dataclass(frozen=True, kw_only=True)
class SgdSettings(Schedule):
    """The settings of a student that learns by momentum SGD."""

    epochs: PositiveInt
    batch_size: PositiveInt
    momentum: Annotated[float, Field(ge=0, lt=1)]

    @property
    def epoch_rates(self) -> list[float]:
        """The learning rate of each epoch."""
        return [self.rate(epoch, self.epochs) for epoch in range(self.epochs)]


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(SgdSettings):
    """The architecture and the training settings of an image classifier."""

    network: Architecture
    weight_decay: NonNegativeFloat
    one_cycle: bool

    def rate(self, done: float, total: int) -> float:
        """Return the learning rate after `done` of `total` epochs.

        With `one_cycle` it rises for a tenth of the run, and then falls to zero.
        """
        rate = super().rate(done, total)
        if not self.one_cycle:
            return rate
        progress = done / total
        rising = progress / 0.1 + 0.01
        falling = (1 - progress) / 0.9
        return rate * min(rising, falling)


@dataclass(frozen=True, kw_only=True)
class EnsembleSettings:
    """The cross-fitted networks of direct teaching on images. Each is otherwise as a student."""

    folds: Annotated[int, Field(ge=2)]
    epochs: PositiveInt


@dataclass(frozen=True, kw_only=True)
class PairedSettings:
    """The first noise and learning rate of the paired estimator of Eq. 10."""

    noise: PositiveFloat
    learning_rate: PositiveFloat


@dataclass(frozen=True, kw_only=True)
class PublishedSettings:
    """The values in which the method `gft_published` differs from `gft`."""

    episodes: PositiveInt
    epochs: PositiveInt
    fairness_weight: NonNegativeFloat
    epsilon: PositiveFloat


@dataclass(frozen=True, kw_only=True)
class TeacherSettings(Schedule):
    """The settings of the paper's teacher (§4.4).

    The learning rate, its decay and `baseline_decay` apply to REINFORCE only.
    """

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
        """Return the settings of `gft_published`: REINFORCE, a fixed λ, and validation rows."""
        return replace(
            self,
            estimator="reinforce",
            reward_rows="validation",
            episodes=self.published.episodes,
            fairness_weight=self.published.fairness_weight,
            epsilon=self.published.epsilon,
            error_weight=0.0,
            floor_gap=False,
            student=replace(self.student, epochs=self.published.epochs),
        )


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    """The settings of the cross-entropy search for the best mix."""

    generations: PositiveInt
    population: Annotated[int, Field(ge=8)]
    penalty: PositiveFloat
    caution: NonNegativeFloat
    evenness: NonNegativeFloat
    warm_up: PositiveInt
    converged: NonNegativeFloat


@dataclass(frozen=True, kw_only=True)
class RefitSettings:
    """The settings of the search for a student that is not logistic, and must be refitted."""

    rounds: PositiveInt
    folds: Annotated[int, Field(ge=2)]
    step_cost: NonNegativeFloat


@dataclass(frozen=True, kw_only=True)
class DebiasSettings:
    """The settings of Figure 3, in which a biased, pretrained student is taught."""

    pretraining_epochs: PositiveInt
    teaching_epochs: PositiveInt
    learning_rate: PositiveFloat
    checks: PositiveInt
