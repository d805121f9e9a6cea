"""`gft`: the paper's teacher, trained by REINFORCE (§4.4)."""

import numpy as np
import torch
from torch import nn

from fairteach.metrics.classification import Criterion, confusion, error_rate, gap
from fairteach.rounds import Arrays, Rounds, all_rounds
from fairteach.teaching.episode import Draws, Outcome, make_policy
from fairteach.teaching.kernel_engine import KernelEngine
from fairteach.teaching.lesson import Lesson
from fairteach.teaching.settings import TeacherSettings
from fairteach.teaching.torch_engine import TorchEngine
from fairteach.torch_state import Parts, load_arrays, to_arrays


def reward(logit: np.ndarray, label: np.ndarray, gap: float, settings: TeacherSettings) -> float:
    """Eq. 4, signed so that a smaller gap earns more: log-likelihood - λ log(gap + ε)."""
    log_likelihood = -np.logaddexp(0, np.where(label == 1, -logit, logit)).mean()
    return float(log_likelihood - settings.fairness_weight * np.log(gap + settings.epsilon))


class Teacher:
    """Teaches a new logistic student on `train` each episode, and is rewarded on `validation`."""

    def __init__(
        self,
        train: Lesson,
        validation: Lesson,
        settings: TeacherSettings,
        criterion: Criterion,
        seed: int,
    ) -> None:
        self.train, self.validation, self.validation_rows = train, validation, validation.real
        self.settings, self.criterion, self.seed = settings, criterion, seed
        engine = KernelEngine if settings.engine == "kernel" else TorchEngine
        self.engine = engine(train, settings.student, criterion)
        torch.manual_seed(seed)
        self.policy = make_policy(train.n_groups, settings.hidden)
        self.adam = torch.optim.Adam(self.policy.parameters(), maximize=True)
        episodes, n_groups = settings.episodes, train.n_groups
        self.history: Arrays = {
            "reward": np.zeros(episodes),
            "baseline": np.zeros(episodes),
            "error": np.zeros(episodes),
            "gap": np.zeros(episodes),
            "student": np.zeros(train.versions.shape[2] + 1),
            "choices": np.zeros((episodes, n_groups, 2, n_groups), np.int64),
        }

    def learn(self, rounds: Rounds = all_rounds) -> np.ndarray:
        """Run the episodes. Returns the last one's student: its weights, then its bias."""
        for episode in rounds(self.settings.episodes, self):
            outcome = self._play(episode)
            self._reinforce(episode, outcome)
        return self.history["student"]

    def _play(self, episode: int) -> Outcome:
        rng = np.random.default_rng([self.seed, episode])
        torch.manual_seed(rng.integers(2**32))
        student = nn.Linear(self.train.versions.shape[2], 1)
        draws = Draws.sample(len(self.train), self.settings.student, rng)
        outcome = self.engine.teach(student, self.policy, draws)

        weights = nn.utils.parameters_to_vector(student.parameters()).detach().double().numpy()
        logit, rows = self.validation_rows @ weights[:-1] + weights[-1], self.validation
        counts = confusion(rows.label, logit > 0, rows.group, rows.n_groups)
        history = self.history
        history["gap"][episode] = gap(counts, self.criterion)
        history["error"][episode] = error_rate(counts)
        history["reward"][episode] = reward(
            logit, rows.label, history["gap"][episode], self.settings
        )
        history["student"] = weights
        history["choices"][episode] = outcome.choices.sum(0)
        return outcome

    def _reinforce(self, episode: int, outcome: Outcome) -> None:
        """Ascend Eq. 10 along (reward - baseline) Σ ∇ log π. The baseline is a moving average."""
        earned, baselines = self.history["reward"][episode], self.history["baseline"]
        baseline = baselines[episode - 1] if episode else earned
        baselines[episode] = baseline + (1 - self.settings.baseline_decay) * (earned - baseline)
        for parameter, score in zip(self.policy.parameters(), outcome.score, strict=True):
            parameter.grad = float(earned - baseline) * torch.from_numpy(score)
        self.adam.param_groups[0]["lr"] = self.settings.rate(episode, self.settings.episodes)
        self.adam.step()

    def _parts(self) -> Parts:
        return {"policy": self.policy, "adam": self.adam}

    def state(self) -> Arrays:
        return to_arrays(self._parts()) | self.history

    def restore(self, state: Arrays) -> None:
        load_arrays(self._parts(), state)
        self.history = {name: state[name].copy() for name in self.history}
