"""The four networks of Figure 1, for tables and images alike, and the terms of Table 1.

Throughout the generator, `x` are rows or images, `a` their one-hot groups, `u` their codes,
`target` their new groups, and `fake` their counterfactuals.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.gft.settings import TrainingSettings

Weighted = dict[str, tuple[float, Tensor]]
"""Loss terms by name, each with its weight."""


class Code(NamedTuple):
    """The Gaussian q(U | X), and what passes around U on a U-Net connection."""

    mean: Tensor
    log_variance: Tensor
    skip: Tensor | None = None


class Networks(nn.Module, ABC):
    """The encoder q(U | X), the decoder p(X | U, A), the critic D and the adversary p(A | U)."""

    encoder: nn.Module
    decoder: nn.Module
    critic: nn.Module
    adversary: nn.Module
    settings: TrainingSettings

    @abstractmethod
    def encode(self, x: Tensor, a: Tensor) -> Code:
        """Return q(U | X)."""

    @abstractmethod
    def reconstruct_and_move(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, u: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return -log p(x | u, a) up to a constant (Eq. 5), and the counterfactuals (Eq. 3)."""

    @abstractmethod
    def added_terms(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, fake: Tensor
    ) -> Weighted:
        """Return the terms of the generator's loss that are not the paper's."""

    def players(self) -> dict[str, list[nn.Module]]:
        """Return the networks that learn by Adam, under the name of the loss that they share."""
        return {"generator": [self.encoder, self.decoder], "critic": [self.critic]}

    def run(self, network: nn.Module, x: Tensor) -> Tensor:
        """Run one of the networks. A subclass may do so in another number format."""
        return network(x)

    def critic_scores(self, x: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        """Return D(x), and the logits of the attribute head D_A on the same last hidden layer."""
        scores, attribute_logits = self.run(self.critic, x).chunk(2, 1)
        sees_group = self.settings.additions.critic_sees_group
        score = (scores * a).sum(1) if sees_group else scores[:, 0]
        return score, attribute_logits

    def guess_group(self, u: Tensor) -> Tensor:
        """Return the adversary's logits of p(A | U)."""
        return self.run(self.adversary, u)


def kl_to_prior(mean: Tensor, log_variance: Tensor) -> Tensor:
    """Compute KL(q(U | X) ‖ N(0, I)) for each row: the second term of Eq. 5."""
    return 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).flatten(1).sum(1)


def mutual_information(adversary_logits: Tensor, prior: Tensor) -> Tensor:
    """Compute L_mu, Eq. 6, in a bounded form: I(A; U) = E KL(p(A | U) ‖ p(A)).

    The adversary stands for p(A | U), and `prior` is p(A).
    """
    log_p = adversary_logits.log_softmax(1)
    return (log_p.exp() * (log_p - prior.log())).sum(1).mean()


def gradient_penalty(critic: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor) -> Tensor:
    """Compute L_gp: the penalty on a critic's slope above 1, between real and fake rows."""
    one_for_each_row = [len(real)] + [1] * (real.ndim - 1)
    share = torch.rand(one_for_each_row, device=real.device)
    between = torch.lerp(real, fake, share).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return F.relu(slope.flatten(1).norm(dim=1) - 1).square().mean()


def group_mmd(u: Tensor, a: Tensor) -> Tensor:
    """Estimate the mean squared maximum mean discrepancy between a group's codes and all codes.

    The Gaussian kernel is estimated by random Fourier features, so the cost is linear in the batch.
    """
    u = u.flatten(1)
    frequencies = torch.randn(u.shape[1], 32, device=u.device) * 0.5
    phases = u @ frequencies
    features = torch.cat([phases.cos(), phases.sin()], 1)
    group_sizes = a.sum(0).clamp_min(1)
    group_means = a.T @ (features - features.mean(0)) / group_sizes[:, None]
    return 2 * group_means.square().mean()
