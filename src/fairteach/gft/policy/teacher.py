"""`gft`: the paper's teacher (§4.4), which teaches a new student in each episode.

The reward of Eq. 4 comes first, with the λ that a tolerance on the gap calls for. `LinearTeacher`
then teaches logistic students, and `NetworkTeacher` whole networks, as the appendix has it.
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
from fairteach.gft.students import ImageVersions, TableVersions, new_network, predict
from fairteach.metrics.criteria import (
    STRATA,
    SUMMED,
    confusion,
    error_rate,
    gap,
    positive_rates,
)
from fairteach.training.checkpoints import Checkpointer, no_checkpoints
from fairteach.training.device import Compute, seed_for
from fairteach.training.tensors import Parts, Pixels, load_arrays, to_arrays

SLOPE = 0.4  # about what the last of a gap costs in log-likelihood, for each unit of the first gap
STEP = 0.02  # the most that log λ changes in an episode
MAX_FACTOR = 30  # how many times smaller or larger than at first λ can become
BY_EPISODE = ("reward", "error", "gap", "fit", "reward_gap", "fairness_weight")


def log_likelihood(logit: np.ndarray, label: np.ndarray) -> float:
    """Return the mean of log p(y | x), which is the first term of Eq. 4."""
    margin = np.where(label == 1, logit, -logit)
    log_sigmoid = np.minimum(margin, 0) - np.log1p(np.exp(-np.abs(margin)))  # cannot overflow
    return float(log_sigmoid.mean())


def reward(
    fit: np.ndarray, gaps: np.ndarray, weight: float, settings: TeacherSettings
) -> np.ndarray:
    """Compute Eq. 4, signed so that a smaller gap earns more: fit - λ log(gap + ε).

    `fit` is the log-likelihood, less `error_weight` times the error.
    """
    return fit - weight * np.log(gaps + settings.epsilon)


def target_gap(counts: np.ndarray, goal: Goal, caution: float) -> float:
    """Return `max_gap` less `caution` standard errors of the gap, but at least half of it."""
    rates = positive_rates(counts, goal.criterion)
    stratum_sizes = counts.sum(-1) @ STRATA[goal.criterion].T
    variances = rates * (1 - rates) / stratum_sizes
    by_stratum = np.sort(variances, axis=0)[-2:].sum(0)  # of the two least certain groups
    variance = by_stratum.sum() if goal.criterion == SUMMED else by_stratum.max()
    return float(max(goal.max_gap - caution * np.sqrt(variance), goal.max_gap / 2))


def next_weight(
    earlier: np.ndarray, counts: np.ndarray, goal: Goal, settings: TeacherSettings
) -> float:
    """Return λ after a student with these confusion `counts`, given the `earlier` episodes' λ.

    The first puts the slope of the reward at `max_gap` in proportion to the first student's gap.
    Then it is dual ascent: λ rises after a student whose gap is above the target, and else falls.
    """
    if settings.fairness_weight != "auto":
        return settings.fairness_weight
    student_gap = float(gap(counts, goal.criterion))
    if len(earlier) == 0:
        return SLOPE * max(student_gap, 0.1) * (goal.max_gap + settings.epsilon)
    target = target_gap(counts, goal, settings.caution)
    excess = np.clip((student_gap - target) / max(target, 0.01), -1, 1)
    weight = earlier[-1] * np.exp(STEP * excess)
    return float(np.clip(weight, earlier[0] / MAX_FACTOR, earlier[0] * MAX_FACTOR))


class Teacher(ABC):
    """Learns a policy from the rewards of the students that the policy teaches.

    It is rewarded on `rows`, of which the last `n_validation` are the validation rows.

    Attributes
    ----------
    policy : torch.nn.Sequential
        The policy π, as trained so far.
    history : dict of ndarray
        By episode: the `error` and `gap` on the validation rows; the reward's terms `fit` and
        `reward_gap` on all `rows`; λ as `fairness_weight`; and the `choices`, by [group, label,
        version]. Every `reward` is at the mean λ, so that episodes can be compared.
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
        self.rows = rows
        self.validation = slice(-n_validation, None)
        self.settings = settings
        self.goal = goal
        seed_for(device, seed)
        self.policy = make_policy(rows.n_groups, settings.hidden).to(device)
        self.estimator = ESTIMATORS[settings.estimator](self.policy, settings, seed)
        self.history: Arrays = {name: np.zeros(settings.episodes) for name in BY_EPISODE}
        shape = (settings.episodes, rows.n_groups, 2, rows.n_groups)
        self.history["choices"] = np.zeros(shape, np.int64)

    @abstractmethod
    def _teach(self, policy: nn.Sequential, rng: np.random.Generator) -> tuple[Outcome, np.ndarray]:
        """Teach a new student, and return the episode's outcome and its logits on `rows`."""

    def learn(self, checkpointer: Checkpointer = no_checkpoints) -> None:
        """Run all episodes that remain."""
        for episode in checkpointer(self.settings.episodes, self):
            self._episode(episode)

    def _episode(self, episode: int) -> None:
        """Teach one student, reward it, and improve the policy."""
        policy, rng = self.estimator.explore(episode)
        outcome, logit = self._teach(policy, rng)
        self.history["choices"][episode] = outcome.choices.sum(0)
        self._evaluate(episode, logit)

        done = slice(episode + 1)
        fits = self.history["fit"][done]
        gaps = self.history["reward_gap"][done]
        weights = self.history["fairness_weight"][done]
        self.history["reward"][done] = reward(fits, gaps, weights.mean(), self.settings)
        # The estimator compares this episode with earlier ones, so all get the latest λ.
        self.estimator.update(reward(fits, gaps, weights[-1], self.settings), outcome)

    def _evaluate(self, episode: int, logit: np.ndarray) -> None:
        """Record the student's error and gap, the terms of its reward, and the new λ."""
        if not np.isfinite(logit).all():  # it would flag nobody, and so seem perfectly fair
            raise DivergedError
        rows = self.rows
        history = self.history
        settings = self.settings
        predictions = logit > 0

        validation_counts = self._confusion(predictions, self.validation)
        history["error"][episode] = error_rate(validation_counts)
        history["gap"][episode] = gap(validation_counts, self.goal.criterion)

        counts = self._confusion(predictions, slice(None))
        error_cost = settings.error_weight * error_rate(counts)
        history["fit"][episode] = log_likelihood(logit, rows.label) - error_cost
        reward_gap = float(gap(counts, self.goal.criterion))
        if settings.floor_gap:
            reward_gap = max(reward_gap, target_gap(counts, self.goal, settings.caution))
        history["reward_gap"][episode] = reward_gap

        weights = history["fairness_weight"]
        weights[episode] = next_weight(weights[:episode], counts, self.goal, settings)

    def _confusion(self, predictions: np.ndarray, part: slice) -> np.ndarray:
        rows = self.rows
        return confusion(rows.label[part], predictions[part], rows.group[part], rows.n_groups)

    def _parts(self) -> Parts:
        return {"policy": self.policy, "adam": self.estimator.adam}

    def state(self) -> Arrays:
        """Return the policy, its optimiser and the history, as arrays to store."""
        baseline = moving_average(self.history["reward"], self.settings.baseline_decay)
        return to_arrays(self._parts()) | self.history | {"baseline": baseline}

    def restore(self, state: Arrays) -> None:
        """Go on from what `state` returned."""
        load_arrays(self._parts(), state)
        self.history = {name: state[name].copy() for name in self.history}


class LinearTeacher(Teacher):
    """A teacher of logistic students, on a table's rows or on frozen features of images.

    The last `n_validation` of the `known` rows are held out, and students learn from the others.
    """

    def __init__(
        self,
        known: Versions,
        n_validation: int,
        settings: TeacherSettings,
        goal: Goal,
        seed: int,
    ) -> None:
        held_out = np.arange(len(known)) >= len(known) - n_validation
        rows = known if settings.reward_rows == "known" else known.take(held_out)
        super().__init__(rows, n_validation, settings, goal, seed)
        self.train = known.take(~held_out)
        self.real = rows.real
        self.engine: KernelEngine | TorchEngine
        if settings.engine == "kernel":
            self.engine = KernelEngine(self.train, settings.student, goal.criterion)
        else:
            self.engine = TorchEngine(TableVersions(self.train), settings.student, goal.criterion)
        self.history["student"] = np.zeros(known.features.shape[2] + 1)

    @property
    def student(self) -> np.ndarray:
        """The last episode's student: its weights, then its bias."""
        return self.history["student"]

    def _teach(self, policy: nn.Sequential, rng: np.random.Generator) -> tuple[Outcome, np.ndarray]:
        seed_for(None, rng.integers(2**32))
        student = nn.Linear(self.train.features.shape[2], 1)
        draws = Draws.sample(len(self.train), self.settings.student, rng)
        outcome = self.engine.teach(student, policy, draws, scored=self.estimator.scored)
        weights = nn.utils.parameters_to_vector(student.parameters())
        self.history["student"] = weights.detach().double().numpy()
        return outcome, logits(self.student, self.real)


class NetworkTeacher(Teacher):
    """A teacher that trains a whole network in every episode, and is rewarded on `validation`."""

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
        rows, images = validation
        super().__init__(rows, len(rows), settings, goal, seed, compute.device)
        self.versions = versions
        self.validation_images = images
        self.student = student
        self.engine = TorchEngine(versions, student, goal.criterion, compute)

    def _teach(self, policy: nn.Sequential, rng: np.random.Generator) -> tuple[Outcome, np.ndarray]:
        seed = int(rng.integers(2**32))
        network = new_network(self.student.network, self.versions.real, seed)
        draws = Draws.sample(len(self.versions), self.student, rng)
        outcome = self.engine.teach(network, policy, draws, scored=self.estimator.scored)
        return outcome, predict(network, self.validation_images, self.engine.compute)[:, 0]
