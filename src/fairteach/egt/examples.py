"""Independence, separation and sufficiency cannot all hold where base rates differ.

The lecture's three results, as constructions that are then measured.

Two groups on a line, told apart by the sign of x, and models of them.

A distribution is a tensor [group, point] of log-probabilities on a fine grid, normalised within
each group. Divergences are sums over the grid, so nothing is sampled.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import torch
from scipy.optimize import brentq
from torch import Tensor

from fairteach.egt.loss import EGTLoss
from fairteach.metrics.criteria import CRITERIA, RATES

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


EPSILON, GAMMA = 0.2, 0.15
UNEQUAL = torch.tensor([0.8, 0.2], dtype=X.dtype)
TOLERANCE = 1e-9


def at_distance(name: str, wanted: tuple[float, float]) -> Tensor:
    """Each group of the target, tilted until its divergence is the wanted one."""

    def tilted(slope: float, group: int) -> Tensor:
        return (TARGET[group] + slope * X[group]).log_softmax(0)

    def excess(slope: float, group: int) -> float:
        return float(divergences(TARGET[group], tilted(slope, group))[name]) - wanted[group]

    return torch.stack([tilted(brentq(excess, 0, 20, (g,), xtol=1e-14), g) for g in (0, 1)])


def check_theorems(steps: int) -> pd.DataFrame:
    lines = [
        (result, name, *rest) for name in overall(TARGET) for result, *rest in _checks(name, steps)
    ]
    columns = ["result", "divergence", "overall", "delta", "slack", "holds"]
    return pd.DataFrame(lines, columns=columns).sort_values("result", kind="stable")


def _checks(name: str, steps: int) -> Iterator[tuple[str, float, float, float, bool]]:
    """Every model here has the target's shares, so it has matching generative odds."""

    def measure(q: Tensor, *shares: Tensor) -> tuple[Tensor, Tensor]:
        return overall(q, *shares)[name], divergences(TARGET, q)[name].diff().abs()[..., 0]

    whole, delta = map(
        float, measure(at_distance(name, (EPSILON - GAMMA / 2, EPSILON + GAMMA / 2)))
    )
    holds = abs(whole - EPSILON) < TOLERANCE and delta > GAMMA - TOLERANCE
    yield "1. Local unfairness", whole, delta, float("nan"), holds

    whole, delta = map(float, measure(at_distance(name, (EPSILON, EPSILON)), UNEQUAL))
    yield (
        "2. A fair model exists",
        whole,
        delta,
        float("nan"),
        abs(whole - EPSILON) + delta < TOLERANCE,
    )

    ideal = fit(lambda groups, whole: groups[name].sum(), steps, shared=False)
    hardest = divergences(TARGET, ideal)[name].max()
    left, right, spread = torch.cartesian_prod(
        torch.linspace(-4, -3, 5), torch.linspace(2, 4, 11), torch.linspace(0.3, 1.5, 25)
    ).T.double()
    means = torch.stack([left, right], 1)[..., None]
    wholes, deltas = measure(torch.stack(list(map(bump, means, spread))))
    slack, closest = (wholes - (hardest - deltas)).min(0)
    yield (
        "3. Lower bound",
        float(wholes[closest]),
        float(deltas[closest]),
        float(slack),
        bool(slack >= 0),
    )


THREE = ("demographic_parity", "equalized_odds", "conditional_use_accuracy")
LEVELS = 21


def least_worst_gap(base_rates: tuple[float, float]) -> float:
    """The least that the largest of the three gaps is, over a grid of classifiers of two groups.

    A classifier is its true and false positive rate in each group. No grid can go below half the
    difference of the base rates: that difference is at most the first gap plus the third.
    """
    tpr, fpr = np.linspace(0.01, 0.99, LEVELS)[np.indices((LEVELS, LEVELS)).reshape(2, -1)]
    first, second = (
        np.stack([(1 - p) * (1 - fpr), (1 - p) * fpr, p * (1 - tpr), p * tpr], 1)
        for p in base_rates
    )
    worst = np.zeros((len(first), len(second)))
    for name in (rate for criterion in THREE for rate in CRITERIA[criterion].rates):
        above, below, _ = RATES[name]
        a, b = (cells @ above / (cells @ below) for cells in (first, second))
        worst = np.maximum(worst, np.abs(a[:, None] - b))
    return float(worst.min())
