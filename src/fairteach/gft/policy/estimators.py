"""Two ways to estimate the gradient of Eq. 10, and so to improve the policy.

What an episode takes and gives, whichever engine runs it.
"""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam

from fairteach.gft.settings import SgdSettings, TeacherSettings


def make_policy(n_groups: int, hidden: int) -> nn.Sequential:
    """The d by 15 by n teacher. It maps a row's state (Eq. 11) to one logit per version.

    The state is the label, the one-hot group, the student's cross-entropy on the real row, and its
    gap on the real batch. Action k is "show the version in group k": real if k is the row's own.
    """
    return nn.Sequential(nn.Linear(n_groups + 3, hidden), nn.ReLU(), nn.Linear(hidden, n_groups))


def pick(shares: Tensor, uniform: Tensor) -> Tensor:
    """For each row, the version in whose part of the cumulative `shares` its `uniform` falls."""
    return (shares.cumsum(1)[:, :-1] <= uniform[:, None]).sum(1)


@dataclass(frozen=True)
class Draws:
    """All of an episode's randomness, so that both engines can be given the same."""

    batches: np.ndarray
    """[batch, slot]: rows, shuffled and cut once an episode. A last, short batch is left out."""
    order: np.ndarray
    """[epoch, step]: batches, in a new order each epoch."""
    uniforms: np.ndarray
    """[epoch, step, slot]: each picks one action from the policy's cumulative distribution."""

    @classmethod
    def sample(cls, n_rows: int, settings: SgdSettings, rng: np.random.Generator) -> Self:
        size = min(settings.batch_size, n_rows)
        steps = n_rows // size
        return cls(
            batches=rng.permutation(n_rows)[: steps * size].reshape(steps, size),
            order=rng.permuted(np.tile(np.arange(steps), (settings.epochs, 1)), axis=1),
            uniforms=rng.random((settings.epochs, steps, size), dtype=np.float32),
        )

    def epoch(self, epoch: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """[step, slot]: the rows and the uniforms."""
        rows, uniforms = self.batches[self.order[epoch]], self.uniforms[epoch]
        return torch.tensor(rows, device=device), torch.tensor(uniforms, device=device)


class Outcome(NamedTuple):
    score: list[np.ndarray]
    """Σ ∇ log π(action | state) over the episode, by parameter. Empty unless scored."""
    choices: np.ndarray
    """[epoch, group, label, version]: how often each version was shown."""


FINAL_SHARE = 0.1  # of the paired estimator's noise and learning rate, at the last episode
RECENT = 10  # pairs whose differences in reward give the scale of the latest


class GradientEstimator(ABC):
    """All that it needs of earlier episodes is their rewards, so it resumes at any episode."""

    scored: bool
    """Whether it needs an episode's Σ ∇ log π."""
    momentum: float
    """Adam's first β."""

    def __init__(self, policy: nn.Sequential, settings: TeacherSettings, seed: int) -> None:
        self.policy, self.settings, self.seed = policy, settings, seed
        self.adam = Adam(policy.parameters(), betas=(self.momentum, 0.999), maximize=True)

    @abstractmethod
    def explore(self, episode: int) -> tuple[nn.Sequential, np.random.Generator]:
        """The policy that teaches this episode, and the source of the episode's randomness."""

    @abstractmethod
    def update(self, rewards: np.ndarray, outcome: Outcome) -> None:
        """Learn from the episode that has just ended. Its reward is the last of `rewards`."""

    def _ascend(self, gradient: list[np.ndarray], learning_rate: float) -> None:
        for parameter, part in zip(self.policy.parameters(), gradient, strict=True):
            parameter.grad = torch.from_numpy(part).to(parameter.device)
        self.adam.param_groups[0]["lr"] = learning_rate
        self.adam.step()


class Reinforce(GradientEstimator):
    """§4.4: (reward - baseline) Σ ∇ log π, where the baseline is the rewards' moving average."""

    scored, momentum = True, 0.9

    def explore(self, episode: int) -> tuple[nn.Sequential, np.random.Generator]:
        return self.policy, np.random.default_rng([self.seed, episode])

    def update(self, rewards: np.ndarray, outcome: Outcome) -> None:
        baselines = moving_average(rewards, self.settings.baseline_decay)
        advantage = float(rewards[-1] - baselines[max(len(rewards) - 2, 0)])
        rate = self.settings.rate(len(rewards) - 1, self.settings.episodes)
        self._ascend([advantage * score for score in outcome.score], rate)


class Paired(GradientEstimator):
    """Explores in the policy's parameters, where one draw moves all of an episode's actions.

    Two episodes share their batches, uniforms and first student. They are taught by the policy
    plus and minus one Gaussian direction, and the policy moves towards the better of the two.
    The last episode, or the last two of an even number, are taught by the policy itself.
    """

    scored, momentum = False, 0.5

    def explore(self, episode: int) -> tuple[nn.Sequential, np.random.Generator]:
        policy = copy.deepcopy(self.policy)
        if self._is_paired(episode):
            step = (-1) ** episode * self.settings.paired.noise * self._share(episode)
            for parameter, part in zip(policy.parameters(), self._direction(episode), strict=True):
                parameter.detach().add_(torch.from_numpy(step * part).to(parameter.device))
        return policy, np.random.default_rng([self.seed, episode // 2])

    def update(self, rewards: np.ndarray, outcome: Outcome) -> None:
        episode = len(rewards) - 1
        if episode % 2 and self._is_paired(episode):
            leads = (rewards[0::2] - rewards[1::2])[-RECENT:]
            lead = float(np.clip(leads[-1] / (np.sqrt(np.mean(leads**2)) or 1), -2, 2))
            rate = self.settings.paired.learning_rate * self._share(episode)
            self._ascend([lead * part for part in self._direction(episode)], rate)

    def _is_paired(self, episode: int) -> bool:
        return episode // 2 < (self.settings.episodes - 1) // 2

    def _share(self, episode: int) -> float:
        return 1 - (1 - FINAL_SHARE) * (episode - episode % 2) / self.settings.episodes

    def _direction(self, episode: int) -> list[np.ndarray]:
        rng = np.random.default_rng([self.seed, episode // 2, 1])
        return [rng.standard_normal(part.shape, np.float32) for part in self.policy.parameters()]


ESTIMATORS: dict[str, type[GradientEstimator]] = {"paired": Paired, "reinforce": Reinforce}


def moving_average(rewards: np.ndarray, decay: float) -> np.ndarray:
    """After each episode. It starts at the first reward."""
    return np.array(list(accumulate(rewards, lambda mean, new: mean + (1 - decay) * (new - mean))))
