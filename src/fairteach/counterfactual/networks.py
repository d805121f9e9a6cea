"""What the trainer needs of the four networks of Figure 1, for tables and for images alike.

`x` are rows or images, `a` their one-hot groups, `u` their codes, and `target` their new groups.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn

from fairteach.counterfactual.settings import TrainingSettings

Weighted = dict[str, tuple[float, Tensor]]
"""Loss terms by name, each with its weight."""


class Code(NamedTuple):
    """q(U | X), and what passes around U on a U-Net connection."""

    mean: Tensor
    log_variance: Tensor
    skip: Tensor | None = None


class Networks(nn.Module, ABC):
    encoder: nn.Module
    decoder: nn.Module
    critic: nn.Module
    adversary: nn.Module
    settings: TrainingSettings

    @abstractmethod
    def encode(self, x: Tensor, a: Tensor) -> Code: ...

    @abstractmethod
    def reconstruct_and_move(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, u: Tensor
    ) -> tuple[Tensor, Tensor]:
        """-log p(x | u, a) up to a constant, and the counterfactuals of Eq. 3."""

    @abstractmethod
    def added_terms(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, fake: Tensor
    ) -> Weighted:
        """The terms of the generator's loss that are not the paper's."""

    def players(self) -> dict[str, list[nn.Module]]:
        """The networks that learn by Adam, under the name of the loss that they share."""
        return {"generator": [self.encoder, self.decoder], "critic": [self.critic]}

    def run(self, network: nn.Module, x: Tensor) -> Tensor:
        return network(x)

    def critic_scores(self, x: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        """D(x), and the logits of the attribute head D_A on the same last hidden layer."""
        scores, attribute_logits = self.run(self.critic, x).chunk(2, 1)
        sees_group = self.settings.additions.critic_sees_group
        return (scores * a).sum(1) if sees_group else scores[:, 0], attribute_logits

    def guess_group(self, u: Tensor) -> Tensor:
        """The logits of p(A | U)."""
        return self.run(self.adversary, u)
