"""The settings of the student and its teachers. config/defaults.yaml explains each one."""

from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from fairteach.errors import InputError
from fairteach.metrics.classification import Criterion, Objective

Architecture = Literal["small_cnn", "vgg16"]
TeacherName = Literal["direct", "mix"]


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
class Goal:
    """The least error with a gap of at most `max_gap`. Only `direct` takes the last three."""

    criterion: Criterion
    max_gap: float
    objective: Objective = "error"
    flag_rate: float | None = None
    """The share of all rows that is to be predicted 1."""
    cost_ratio: float | None = None
    """What a miss (a 1 predicted 0) costs, in false alarms."""
    min_ratio: float | None = None
    """The least ratio of two groups' shares of favourable predictions. `max_gap` holds too."""

    def __post_init__(self) -> None:
        if self.flag_rate is not None and not 0 < self.flag_rate < 1:
            raise InputError(
                f"The flag rate is a share between 0 and 1, such as 0.1, not {self.flag_rate:g}."
            )
        if self.cost_ratio is not None and not 1e-4 <= self.cost_ratio <= 1e4:
            raise InputError(
                "The cost ratio is what a miss costs in false alarms, from 0.0001 to 10,000, and "
                f"not {self.cost_ratio:g}."
            )
        if self.min_ratio is not None and not 0 < self.min_ratio <= 1:
            raise InputError(
                f"The least ratio is above 0 and at most 1, such as 0.8, not {self.min_ratio:g}."
            )
        if self.cost_ratio is not None and self.flag_rate is not None:
            raise InputError(
                "Give a flag rate or a cost ratio, not both: each decides how many are flagged."
            )
        if self.cost_ratio is not None and self.objective != "error":
            raise InputError(
                "Give a cost ratio or the objective balanced_error, not both: each decides what a "
                "miss costs."
            )

    @property
    def has_operating_point(self) -> bool:
        return (self.flag_rate, self.cost_ratio, self.min_ratio) != (None, None, None)

    def flipped(self) -> Self:
        """The same goal, once the labels 0 and 1 have changed places."""
        return replace(
            self,
            flag_rate=self.flag_rate and 1 - self.flag_rate,
            cost_ratio=self.cost_ratio and 1 / self.cost_ratio,
        )


@dataclass(frozen=True, kw_only=True)
class DebiasSettings:
    pretraining_epochs: PositiveInt
    teaching_epochs: PositiveInt
    learning_rate: PositiveFloat
    checks: PositiveInt
