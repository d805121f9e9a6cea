"""The teacher's policy π, and two ways to estimate the gradient of Eq. 10 that improves it.

`Draws` and `Outcome` are what an episode takes and gives, whichever engine runs it.
"""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam

from fairteach.gft.settings import SgdSettings, TeacherSettings

FINAL_SHARE = 0.1  # of the paired estimator's noise and learning rate, at the last episode
RECENT = 10  # pairs whose differences in reward give the scale of the latest


def make_policy(n_groups: int, hidden: int) -> nn.Sequential:
    """Build the appendix's d by 15 by n teacher, from a row's state to one logit per version.

    The state (Eq. 11) is the label, the one-hot group, the student's cross-entropy on the real row,
    and its gap on the real batch. Action k shows the version in group k, which is the real row if
    the row is in group k.
    """
    return nn.Sequential(nn.Linear(n_groups + 3, hidden), nn.ReLU(), nn.Linear(hidden, n_groups))


def pick(shares: Tensor, uniform: Tensor) -> Tensor:
    """Draw a version for each row: that in whose part of the `shares` its `uniform` falls."""
    boundaries = shares.cumsum(1)[:, :-1]
    return (boundaries <= uniform[:, None]).sum(1)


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
        """Draw the batches and the uniforms of one episode on `n_rows` rows."""
        size = min(settings.batch_size, n_rows)
        steps = n_rows // size
        return cls(
            batches=rng.permutation(n_rows)[: steps * size].reshape(steps, size),
            order=rng.permuted(np.tile(np.arange(steps), (settings.epochs, 1)), axis=1),
            uniforms=rng.random((settings.epochs, steps, size), dtype=np.float32),
        )

    def epoch(self, epoch: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """Return one epoch's rows and uniforms, each [step, slot]."""
        rows = torch.tensor(self.batches[self.order[epoch]], device=device)
        uniforms = torch.tensor(self.uniforms[epoch], device=device)
        return rows, uniforms


class Outcome(NamedTuple):
    """What an episode tells of the policy's actions."""

    score: list[np.ndarray]
    """Σ ∇ log π(action | state) over the episode, by parameter. Empty unless scored."""
    choices: np.ndarray
    """[epoch, group, label, version]: how often each version was shown."""


class GradientEstimator(ABC):
    """Improves a policy by Adam, along an estimate of the gradient of Eq. 10.

    All that it needs of earlier episodes is their rewards, so it resumes at any episode.
    """

    scored: bool
    """Whether it needs an episode's Σ ∇ log π."""
    momentum: float
    """Adam's first β."""

    def __init__(self, policy: nn.Sequential, settings: TeacherSettings, seed: int) -> None:
        self.policy = policy
        self.settings = settings
        self.seed = seed
        self.adam = Adam(policy.parameters(), betas=(self.momentum, 0.999), maximize=True)

    @abstractmethod
    def explore(self, episode: int) -> tuple[nn.Sequential, np.random.Generator]:
        """Return the policy that teaches this episode, and the source of its randomness."""

    @abstractmethod
    def update(self, rewards: np.ndarray, outcome: Outcome) -> None:
        """Learn from the episode that has just ended. Its reward is the last of `rewards`."""

    def _ascend(self, gradient: list[np.ndarray], learning_rate: float) -> None:
        for parameter, part in zip(self.policy.parameters(), gradient, strict=True):
            parameter.grad = torch.from_numpy(part).to(parameter.device)
        self.adam.param_groups[0]["lr"] = learning_rate
        self.adam.step()


class Reinforce(GradientEstimator):
    """The estimator of §4.4: (reward - baseline) Σ ∇ log π, with a moving average as baseline."""

    scored = True
    momentum = 0.9

    def explore(self, episode: int) -> tuple[nn.Sequential, np.random.Generator]:
        """Return the policy itself, whose random actions do the exploring."""
        return self.policy, np.random.default_rng([self.seed, episode])

    def update(self, rewards: np.ndarray, outcome: Outcome) -> None:
        """Make the episode's actions likelier if it beat the baseline, and else less likely."""
        baselines = moving_average(rewards, self.settings.baseline_decay)
        episode = len(rewards) - 1
        baseline = baselines[max(episode - 1, 0)]  # of the episodes before this one
        advantage = float(rewards[episode] - baseline)
        rate = self.settings.rate(episode, self.settings.episodes)
        self._ascend([advantage * score for score in outcome.score], rate)


class Paired(GradientEstimator):
    """Explores in the policy's parameters, where one draw moves all of an episode's actions.

    Two episodes share their batches, uniforms and first student. They are taught by the policy
    plus and minus one Gaussian direction, and the policy moves towards the better of the two.
    The last episode, or the last two of an even number, are taught by the policy itself.
    """

    scored = False
    momentum = 0.5

    def explore(self, episode: int) -> tuple[nn.Sequential, np.random.Generator]:
        """Return the policy moved along its pair's direction, and the pair's shared draws."""
        policy = copy.deepcopy(self.policy)
        if self._is_paired(episode):
            sign = 1 if episode % 2 == 0 else -1
            step = sign * self.settings.paired.noise * self._annealing(episode)
            for parameter, part in zip(policy.parameters(), self._direction(episode), strict=True):
                parameter.detach().add_(torch.from_numpy(step * part).to(parameter.device))
        return policy, np.random.default_rng([self.seed, episode // 2])

    def update(self, rewards: np.ndarray, outcome: Outcome) -> None:
        """After the second episode of a pair, move the policy towards the better of the two."""
        episode = len(rewards) - 1
        ends_a_pair = episode % 2 == 1 and self._is_paired(episode)
        if not ends_a_pair:
            return
        differences = (rewards[0::2] - rewards[1::2])[-RECENT:]
        scale = np.sqrt(np.mean(differences**2)) or 1
        advantage = float(np.clip(differences[-1] / scale, -2, 2))
        rate = self.settings.paired.learning_rate * self._annealing(episode)
        self._ascend([advantage * part for part in self._direction(episode)], rate)

    def _is_paired(self, episode: int) -> bool:
        return episode // 2 < (self.settings.episodes - 1) // 2

    def _annealing(self, episode: int) -> float:
        """Return the share of the first noise and learning rate that this episode's pair gets."""
        first_of_pair = episode - episode % 2
        return 1 - (1 - FINAL_SHARE) * first_of_pair / self.settings.episodes

    def _direction(self, episode: int) -> list[np.ndarray]:
        """Return the Gaussian direction of this episode's pair, by parameter."""
        rng = np.random.default_rng([self.seed, episode // 2, 1])
        return [rng.standard_normal(part.shape, np.float32) for part in self.policy.parameters()]


ESTIMATORS: dict[str, type[GradientEstimator]] = {"paired": Paired, "reinforce": Reinforce}


def moving_average(rewards: np.ndarray, decay: float) -> np.ndarray:
    """Return the rewards' moving average after each episode. It starts at the first reward."""
    averages = [rewards[0]]
    for reward in rewards[1:]:
        averages.append(averages[-1] + (1 - decay) * (reward - averages[-1]))
    return np.array(averages)
