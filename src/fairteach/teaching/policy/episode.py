"""What an episode takes and gives, whichever engine runs it."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from fairteach.teaching.settings import SgdSettings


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
