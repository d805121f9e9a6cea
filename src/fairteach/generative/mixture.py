"""Two groups on a line, told apart by the sign of x, and models of them.

A distribution is a tensor [group, point] of log-probabilities on a fine grid, normalised within
each group. Divergences are sums over the grid, so nothing is sampled.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from fairteach.generative.egt import EGTLoss

POINTS, REACH = 400, 8
STEP = REACH / POINTS
X = ((torch.arange(2 * POINTS, dtype=torch.float64) + 0.5) * STEP - REACH).view(2, POINTS)
EQUAL = torch.tensor([0.5, 0.5], dtype=torch.float64)
STARTS = [(2.1, 0.4), (3.0, 0.8)]  # the right bump on one mode, or over both
FAMILY = ("js", "kl", "reverse_kl")
Objective = Callable[[dict[str, Tensor], dict[str, Tensor]], Tensor]
"""From the groups' divergences and the overall ones, each by name, to a loss."""


def bump(mean: Tensor | float, spread: Tensor | float) -> Tensor:
    return (-(((X - mean) / spread) ** 2) / 2).log_softmax(1)


def by_group(left: Tensor, right: Tensor) -> Tensor:
    return torch.stack([left[0], right[1]])


TARGET = by_group(bump(-3, 0.3), torch.logaddexp(bump(2, 0.3), bump(4, 0.3)) - math.log(2))
"""One narrow bump on the left, and two on the right."""
MISPLACED = by_group(TARGET, bump(3, 0.3))
"""Has the right shares, and puts the right group where it hardly ever is."""


def divergences(p: Tensor, q: Tensor) -> dict[str, Tensor]:
    """Over the last axis of two tensors of log-probabilities, in nats."""

    def kl(p: Tensor, q: Tensor) -> Tensor:
        return (p.exp() * (p - q)).sum(-1)

    middle = torch.logaddexp(p, q) - math.log(2)
    return {
        "js": (kl(p, middle) + kl(q, middle)) / 2,
        "tv": (p.exp() - q.exp()).abs().sum(-1) / 2,
        "kl": kl(p, q),
        "reverse_kl": kl(q, p),
    }


def overall(q: Tensor, shares: Tensor = EQUAL) -> dict[str, Tensor]:
    """D(P ‖ Q) on the whole line, where both give the groups these shares."""
    return divergences(*((d + shares.log()[:, None]).flatten(-2) for d in (TARGET, q)))


def fit(objective: Objective, steps: int, *, shared: bool = True) -> Tensor:
    """The best model of one bump a group. The groups compete for a `shared` spread."""
    found = [_descend(objective, steps, *start, 1 if shared else 2) for start in STARTS]
    return min(found, key=lambda q: float(objective(divergences(TARGET, q), overall(q))))


def _descend(objective: Objective, steps: int, right: float, spread: float, spreads: int) -> Tensor:
    means = torch.tensor([[-3.0], [right]], dtype=X.dtype, requires_grad=True)
    log_spread = torch.full((spreads, 1), math.log(spread), dtype=X.dtype, requires_grad=True)
    adam = torch.optim.Adam([means, log_spread], betas=(0.9, 0.99))
    for step in range(steps):
        adam.param_groups[0]["lr"] = 0.03 * (1 - step / steps) ** 2
        adam.zero_grad()
        q = bump(means, log_spread.exp())
        objective(divergences(TARGET, q), overall(q)).backward()
        adam.step()
    return bump(means, log_spread.exp()).detach()


def objectives(weight: float) -> dict[str, Objective]:
    """The lecture's objectives, in its order."""
    squared = EGTLoss(weight=weight, penalty="squared")

    def family(found: dict[str, Tensor]) -> Tensor:
        return torch.stack([found[name] for name in FAMILY])

    return {
        "js": lambda groups, whole: whole["js"],
        "squared": lambda groups, whole: squared(groups["js"], whole["js"]),
        "absolute": lambda groups, whole: EGTLoss()(groups["js"], whole["js"]),
        "minmax": lambda groups, whole: EGTLoss("minmax")(groups["js"]),
        "kl": lambda groups, whole: whole["kl"],
        "reverse_kl": lambda groups, whole: whole["reverse_kl"],
        "js_extended": lambda groups, whole: squared(family(groups), whole["js"]),
        "all_extended": lambda groups, whole: squared(family(groups), family(whole)),
    }
