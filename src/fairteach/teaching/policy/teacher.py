"""`gft`: the paper's teacher, trained by REINFORCE (§4.4)."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import nn
from torch.optim import Adam

from fairteach.data.table import Table
from fairteach.errors import DivergedError
from fairteach.metrics.classification import Criterion, confusion, error_rate, gap
from fairteach.teaching.policy.episode import Draws, Outcome, make_policy
from fairteach.teaching.policy.kernel_engine import KernelEngine
from fairteach.teaching.policy.torch_engine import TorchEngine
from fairteach.teaching.settings import TeacherSettings
from fairteach.teaching.students.logistic import logits
from fairteach.teaching.tensor_versions import TableVersions
from fairteach.teaching.versions import Versions
from fairteach.training.loops import Arrays, Checkpointer, no_checkpoints
from fairteach.training.state import Parts, load_arrays, to_arrays


def reward(logit: np.ndarray, label: np.ndarray, gap: float, settings: TeacherSettings) -> float:
    """Eq. 4, signed so that a smaller gap earns more: log-likelihood - λ log(gap + ε)."""
    log_likelihood = -np.logaddexp(0, np.where(label == 1, -logit, logit)).mean()
    return float(log_likelihood - settings.fairness_weight * np.log(gap + settings.epsilon))


class Teacher(ABC):
    """Teaches a new student each episode, and is rewarded on the `validation` rows."""

    def __init__(
        self,
        validation: Versions | Table,
        settings: TeacherSettings,
        criterion: Criterion,
        seed: int,
        device: torch.device | None = None,
    ) -> None:
        self.validation, self.settings = validation, settings
        self.criterion, self.seed = criterion, seed
        episodes, n_groups = settings.episodes, validation.n_groups
        torch.manual_seed(seed)
        self.policy = make_policy(n_groups, settings.hidden).to(device)
        self.adam = Adam(self.policy.parameters(), settings.learning_rate, maximize=True)
        self.history: Arrays = {
            **{name: np.zeros(episodes) for name in ("reward", "baseline", "error", "gap")},
            "choices": np.zeros((episodes, n_groups, 2, n_groups), np.int64),
        }

    @abstractmethod
    def _teach(self, rng: np.random.Generator) -> tuple[Outcome, np.ndarray]:
        """One episode, and its student's logits on the validation rows."""

    def learn(self, checkpointer: Checkpointer = no_checkpoints) -> None:
        for episode in checkpointer(self.settings.episodes, self):
            outcome, logit = self._teach(np.random.default_rng([self.seed, episode]))
            self.history["choices"][episode] = outcome.choices.sum(0)
            self._examine(episode, logit)
            self._reinforce(episode, outcome)

    def _examine(self, episode: int, logit: np.ndarray) -> None:
        if not np.isfinite(logit).all():  # it would flag nobody, and so seem perfectly fair
            raise DivergedError
        rows, history = self.validation, self.history
        counts = confusion(rows.label, logit > 0, rows.group, rows.n_groups)
        history["gap"][episode] = found = float(gap(counts, self.criterion))
        history["error"][episode] = error_rate(counts)
        history["reward"][episode] = reward(logit, rows.label, found, self.settings)

    def _reinforce(self, episode: int, outcome: Outcome) -> None:
        """Ascend Eq. 10 along (reward - baseline) Σ ∇ log π. The baseline is a moving average."""
        earned, baselines = self.history["reward"][episode], self.history["baseline"]
        baseline = baselines[episode - 1] if episode else earned
        baselines[episode] = baseline + (1 - self.settings.baseline_decay) * (earned - baseline)
        for parameter, score in zip(self.policy.parameters(), outcome.score, strict=True):
            parameter.grad = float(earned - baseline) * torch.from_numpy(score).to(parameter.device)
        self.adam.param_groups[0]["lr"] = self.settings.rate(episode, self.settings.episodes)
        self.adam.step()

    def _parts(self) -> Parts:
        return {"policy": self.policy, "adam": self.adam}

    def state(self) -> Arrays:
        return to_arrays(self._parts()) | self.history

    def restore(self, state: Arrays) -> None:
        load_arrays(self._parts(), state)
        self.history = {name: state[name].copy() for name in self.history}


class LinearTeacher(Teacher):
    """Its students are logistic: on a table's rows, or on frozen features of images."""

    def __init__(
        self,
        train: Versions,
        validation: Versions,
        settings: TeacherSettings,
        criterion: Criterion,
        seed: int,
    ) -> None:
        super().__init__(validation, settings, criterion, seed)
        self.train, self.validation_rows = train, validation.real
        self.engine = (
            KernelEngine(train, settings.student, criterion)
            if settings.engine == "kernel"
            else TorchEngine(TableVersions(train), settings.student, criterion)
        )
        self.history["student"] = np.zeros(train.features.shape[2] + 1)

    @property
    def student(self) -> np.ndarray:
        """The last episode's student: its weights, then its bias."""
        return self.history["student"]

    def _teach(self, rng: np.random.Generator) -> tuple[Outcome, np.ndarray]:
        torch.manual_seed(rng.integers(2**32))
        student = nn.Linear(self.train.features.shape[2], 1)
        draws = Draws.sample(len(self.train), self.settings.student, rng)
        outcome = self.engine.teach(student, self.policy, draws)
        weights = nn.utils.parameters_to_vector(student.parameters())
        self.history["student"] = weights.detach().double().numpy()
        return outcome, logits(self.student, self.validation_rows)
