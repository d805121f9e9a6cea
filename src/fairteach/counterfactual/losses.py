"""The terms of Table 1 that are more than one library call, and our MMD term."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F


def kl_to_prior(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL(q(U | X) ‖ N(0, I)) of each row: the second term of Eq. 5."""
    return 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).flatten(1).sum(1)


def mutual_information(adversary_logits: Tensor, prior: Tensor) -> Tensor:
    """Eq. 6 in a bounded form: I(A; U) = E KL(p(A | U) ‖ p(A)), with the adversary as p(A | U)."""
    log_p = adversary_logits.log_softmax(1)
    return (log_p.exp() * (log_p - prior.log())).sum(1).mean()


def gradient_penalty(critic: Callable[[Tensor], Tensor], real: Tensor, fake: Tensor) -> Tensor:
    """L_gp: the critic's slope between real and counterfactual rows should not exceed 1."""
    share = torch.rand(len(real), *[1] * (real.ndim - 1), device=real.device)
    between = torch.lerp(real, fake, share).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return F.relu(slope.flatten(1).norm(dim=1) - 1).square().mean()


def group_mmd(u: Tensor, a: Tensor) -> Tensor:
    """Squared maximum mean discrepancy between each group's codes and all codes, averaged.

    The Gaussian kernel is estimated by random Fourier features, so the cost is linear in the batch.
    """
    u = u.flatten(1)
    phases = u @ (torch.randn(u.shape[1], 32, device=u.device) * 0.5)
    features = torch.cat([phases.cos(), phases.sin()], 1)
    group_means = a.T @ (features - features.mean(0)) / a.sum(0).clamp_min(1)[:, None]
    return 2 * group_means.square().mean()
