"""The paper's teacher on images, as the appendix has it: every episode trains a whole network.

`gft`: the paper's teacher (§4.4), which teaches a new student in each episode.

Eq. 4, and the λ that a tolerance on the gap calls for.
"""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import nn

from fairteach.data.storage import Arrays
from fairteach.data.table import Table
from fairteach.errors import DivergedError
from fairteach.fit.settings import Goal
from fairteach.fit.students import Versions, logits
from fairteach.gft.policy.engines import KernelEngine, TorchEngine
from fairteach.gft.policy.estimators import ESTIMATORS, Draws, Outcome, make_policy, moving_average
from fairteach.gft.settings import NetworkSettings, TeacherSettings
from fairteach.gft.students import ImageVersions, TableVersions, new_network
from fairteach.gft.training import predict
from fairteach.metrics.classification import (
    STRATA,
    SUMMED,
    confusion,
    error_rate,
    gap,
    positive_rates,
)
from fairteach.training.checkpoints import Checkpointer, no_checkpoints
from fairteach.training.device import Compute
from fairteach.training.pixels import Pixels
from fairteach.training.state import Parts, load_arrays, to_arrays

SLOPE = 0.4  # about what the last of a gap costs in log-likelihood, for each unit of the first gap
STEP = 0.02  # the most that log λ changes in an episode
REACH = 30  # how many times smaller or larger than at first λ can become


def log_likelihood(logit: np.ndarray, label: np.ndarray) -> float:
    margin = np.where(label == 1, logit, -logit)
    return float((np.minimum(margin, 0) - np.log1p(np.exp(-np.abs(margin)))).mean())


def reward(
    fit: np.ndarray, gaps: np.ndarray, weight: float, settings: TeacherSettings
) -> np.ndarray:
    """Eq. 4, signed so that a smaller gap earns more: fit - λ log(gap + ε).

    `fit` is the log-likelihood, less `error_weight` times the error.
    """
    return fit - weight * np.log(gaps + settings.epsilon)


def target_gap(counts: np.ndarray, goal: Goal, caution: float) -> float:
    """`max_gap` less `caution` standard errors of the gap, but at least half of it."""
    rates = positive_rates(counts, goal.criterion)
    variances = rates * (1 - rates) / (counts.sum(-1) @ STRATA[goal.criterion].T)
    by_stratum = np.sort(variances, axis=0)[-2:].sum(0)  # of the two least certain groups
    error = np.sqrt(by_stratum.sum() if goal.criterion == SUMMED else by_stratum.max())
    return float(max(goal.max_gap - caution * error, goal.max_gap / 2))


def next_weight(
    earlier: np.ndarray, counts: np.ndarray, goal: Goal, settings: TeacherSettings
) -> float:
    """λ after a student with these confusion `counts`, given the `earlier` episodes' λ.

    The first puts the slope of the reward at `max_gap` in proportion to the first student's gap.
    Then it is dual ascent: λ rises after a student whose gap is above the target, and else falls.
    """
    if settings.fairness_weight != "auto":
        return settings.fairness_weight
    found = float(gap(counts, goal.criterion))
    if not len(earlier):
        return SLOPE * max(found, 0.1) * (goal.max_gap + settings.epsilon)
    target = target_gap(counts, goal, settings.caution)
    excess = np.clip((found - target) / max(target, 0.01), -1, 1)
    weight = earlier[-1] * np.exp(STEP * excess)
    return float(np.clip(weight, earlier[0] / REACH, earlier[0] * REACH))


BY_EPISODE = ("reward", "error", "gap", "fit", "reward_gap", "fairness_weight")


class Teacher(ABC):
    """It is rewarded on `rows`, of which the last `n_validation` are the validation rows.

    `history` has, by episode, the `error` and `gap` on the validation rows, the reward's terms
    `fit` and `reward_gap` on all `rows`, and λ as `fairness_weight`. Every `reward` is at the mean
    λ, so that episodes can be compared. `offsets` are those of the latest calibration, if any.
    """

    def __init__(
        self,
        rows: Versions | Table,
        n_validation: int,
        settings: TeacherSettings,
        goal: Goal,
        seed: int,
        device: torch.device | None = None,
    ) -> None:
        self.rows, self.validation = rows, np.s_[-n_validation:]
        self.settings, self.goal = settings, goal
        torch.manual_seed(seed)
        self.policy = make_policy(rows.n_groups, settings.hidden).to(device)
        self.estimator = ESTIMATORS[settings.estimator](self.policy, settings, seed)
        self.history: Arrays = {name: np.zeros(settings.episodes) for name in BY_EPISODE}
        shape = (settings.episodes, rows.n_groups, 2, rows.n_groups)
        self.history["choices"] = np.zeros(shape, np.int64)
        self.history["offsets"] = np.zeros((rows.n_groups, 2))

    @abstractmethod
    def _teach(self, policy: nn.Sequential, rng: np.random.Generator) -> tuple[Outcome, np.ndarray]:
        """One episode, and its student's logits on `rows`."""

    def learn(self, checkpointer: Checkpointer = no_checkpoints) -> None:
        for episode in checkpointer(self.settings.episodes, self):
            self._episode(episode)

    def _episode(self, episode: int) -> None:
        outcome, logit = self._teach(*self.estimator.explore(episode))
        self.history["choices"][episode] = outcome.choices.sum(0)
        self._examine(episode, logit)

        history, done = self.history, np.s_[: episode + 1]
        weights = history["fairness_weight"][done]
        latest, mean = (
            reward(history["fit"][done], history["reward_gap"][done], weight, self.settings)
            for weight in (weights[-1], weights.mean())
        )
        history["reward"][done] = mean
        self.estimator.update(latest, outcome)

    def _examine(self, episode: int, logit: np.ndarray) -> None:
        if not np.isfinite(logit).all():  # it would flag nobody, and so seem perfectly fair
            raise DivergedError
        rows, history = self.rows, self.history
        flagged = logit + history["offsets"][rows.group, rows.label] > 0
        counts, held_out = (
            confusion(rows.label[part], flagged[part], rows.group[part], rows.n_groups)
            for part in (np.s_[:], self.validation)
        )
        history["error"][episode] = error_rate(held_out)
        history["gap"][episode] = gap(held_out, self.goal.criterion)
        charge = self.settings.error_weight * error_rate(counts)
        history["fit"][episode] = log_likelihood(logit, rows.label) - charge
        floor = (
            target_gap(counts, self.goal, self.settings.caution) if self.settings.floor_gap else 0
        )
        history["reward_gap"][episode] = max(float(gap(counts, self.goal.criterion)), floor)
        weights = history["fairness_weight"]
        weights[episode] = next_weight(weights[:episode], counts, self.goal, self.settings)

    def _parts(self) -> Parts:
        return {"policy": self.policy, "adam": self.estimator.adam}

    def state(self) -> Arrays:
        baseline = moving_average(self.history["reward"], self.settings.baseline_decay)
        return to_arrays(self._parts()) | self.history | {"baseline": baseline}

    def restore(self, state: Arrays) -> None:
        load_arrays(self._parts(), state)
        self.history = {name: state[name].copy() for name in self.history}


class LinearTeacher(Teacher):
    """Its students are logistic: on a table's rows, or on frozen features of images."""

    def __init__(
        self,
        known: Versions,
        n_validation: int,
        settings: TeacherSettings,
        goal: Goal,
        seed: int,
    ) -> None:
        """The last `n_validation` of the `known` rows are held out, and the others are taught."""
        held_out = np.arange(len(known)) >= len(known) - n_validation
        rows = known if settings.reward_rows == "known" else known.take(held_out)
        super().__init__(rows, n_validation, settings, goal, seed)
        self.train, self.real = known.take(~held_out), rows.real
        self.engine = (
            KernelEngine(self.train, settings.student, goal.criterion)
            if settings.engine == "kernel"
            else TorchEngine(TableVersions(self.train), settings.student, goal.criterion)
        )
        self.history["student"] = np.zeros(known.features.shape[2] + 1)

    @property
    def student(self) -> np.ndarray:
        """The last episode's student: its weights, then its bias."""
        return self.history["student"]

    def _teach(self, policy: nn.Sequential, rng: np.random.Generator) -> tuple[Outcome, np.ndarray]:
        torch.manual_seed(rng.integers(2**32))
        student = nn.Linear(self.train.features.shape[2], 1)
        draws = Draws.sample(len(self.train), self.settings.student, rng)
        outcome = self.engine.teach(student, policy, draws, scored=self.estimator.scored)
        weights = nn.utils.parameters_to_vector(student.parameters())
        self.history["student"] = weights.detach().double().numpy()
        return outcome, logits(self.student, self.real)


class NetworkTeacher(Teacher):
    def __init__(
        self,
        versions: ImageVersions,
        validation: tuple[Table, Pixels],
        settings: TeacherSettings,
        student: NetworkSettings,
        goal: Goal,
        compute: Compute,
        seed: int,
    ) -> None:
        super().__init__(validation[0], len(validation[0]), settings, goal, seed, compute.device)
        self.versions, self.validation_images, self.student = versions, validation[1], student
        self.engine = TorchEngine(versions, student, goal.criterion, compute)

    def _teach(self, policy: nn.Sequential, rng: np.random.Generator) -> tuple[Outcome, np.ndarray]:
        network = new_network(self.student.network, self.versions.real, int(rng.integers(2**32)))
        draws = Draws.sample(len(self.versions), self.student, rng)
        outcome = self.engine.teach(network, policy, draws, scored=self.estimator.scored)
        return outcome, predict(network, self.validation_images, self.engine.compute)[:, 0]
