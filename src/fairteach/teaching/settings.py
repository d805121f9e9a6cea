"""The settings of the student and its teachers. params.yaml explains each one."""

from dataclasses import dataclass, field
from typing import Literal

from fairteach.bounds import BELOW_ONE, NOT_NEGATIVE, POSITIVE
from fairteach.metrics.classification import Criterion, Objective

Architecture = Literal["small_cnn", "vgg16"]


@dataclass(frozen=True, kw_only=True)
class Schedule:
    learning_rate: float = field(metadata=POSITIVE)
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
    epochs: int = field(metadata=POSITIVE)
    batch_size: int = field(metadata=POSITIVE)
    momentum: float = field(metadata=BELOW_ONE)

    @property
    def epoch_rates(self) -> list[float]:
        return [self.rate(epoch, self.epochs) for epoch in range(self.epochs)]


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(SgdSettings):
    network: Architecture
    weight_decay: float = field(metadata=NOT_NEGATIVE)
    one_cycle: bool

    def rate(self, done: float, total: int) -> float:
        """`one_cycle` rises for a tenth of the run, and then falls to zero."""
        ramp = min(done / total / 0.1 + 0.01, (1 - done / total) / 0.9) if self.one_cycle else 1
        return super().rate(done, total) * ramp


@dataclass(frozen=True, kw_only=True)
class TeacherSettings(Schedule):
    episodes: int = field(metadata=POSITIVE)
    hidden: int = field(metadata=POSITIVE)
    fairness_weight: float = field(metadata=NOT_NEGATIVE)
    epsilon: float = field(metadata=POSITIVE)
    baseline_decay: float = field(metadata=BELOW_ONE)
    engine: Literal["kernel", "torch"]
    student: SgdSettings


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    generations: int = field(metadata=POSITIVE)
    population: int = field(metadata={"ge": 8})
    penalty: float = field(metadata=POSITIVE)
    caution: float = field(metadata=NOT_NEGATIVE)
    evenness: float = field(metadata=NOT_NEGATIVE)
    warm_up: int = field(metadata=POSITIVE)
    converged: float = field(metadata=NOT_NEGATIVE)


@dataclass(frozen=True, kw_only=True)
class RefitSettings:
    rounds: int = field(metadata=POSITIVE)
    folds: int = field(metadata={"ge": 2})
    step_cost: float = field(metadata=NOT_NEGATIVE)


@dataclass(frozen=True, kw_only=True)
class Goal:
    """The least error with a gap of at most `max_gap`."""

    criterion: Criterion
    max_gap: float
    objective: Objective = "error"


@dataclass(frozen=True, kw_only=True)
class DebiasSettings:
    pretraining_epochs: int = field(metadata=POSITIVE)
    teaching_epochs: int = field(metadata=POSITIVE)
    learning_rate: float = field(metadata=POSITIVE)
    checks: int = field(metadata=POSITIVE)
