"""The lecture's examples, as constructions that are then measured.

Most are about two groups on a line, told apart by the sign of x, and models of them. A distribution
there is a tensor [group, point] of log-probabilities on a fine grid, normalised within each group.
Divergences are sums over the grid, so nothing is sampled. δ is the difference between the two
groups' divergences.

The last is about classifiers: independence, separation and sufficiency cannot all hold where base
rates differ.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from scipy.optimize import brentq
from torch import Tensor

from fairteach.egt.loss import EGTLoss
from fairteach.metrics.criteria import CONFUSION_RATES, CRITERIA

POINTS = 400  # for each group
REACH = 8  # from 0 to either end of the grid
STEP = REACH / POINTS
X = ((torch.arange(2 * POINTS, dtype=torch.float64) + 0.5) * STEP - REACH).view(2, POINTS)
EQUAL_SHARES = torch.tensor([0.5, 0.5], dtype=X.dtype)
UNEQUAL_SHARES = torch.tensor([0.8, 0.2], dtype=X.dtype)
STARTS = [(2.1, 0.4), (3.0, 0.8)]  # the right bump's mean and spread: on one mode, or over both
FAMILY = ("js", "kl", "reverse_kl")  # the divergences of extended EGT

EPSILON = 0.2  # the overall divergence, in the first two theorems
GAMMA = 0.15  # the δ that the first one promises
ROUNDING = 1e-9  # numbers that are closer count as equal

INCOMPATIBLE = ("demographic_parity", "equalized_odds", "conditional_use_accuracy")
RATE_LEVELS = 21  # in the grid of classifiers

Divergences = dict[str, Tensor]
TrainingLoss = Callable[[Divergences, Divergences], Tensor]
"""Turns the groups' divergences and the overall ones into a loss."""


def bump(mean: Tensor | float, spread: Tensor | float) -> Tensor:
    """Return a normal distribution on the grid, cut to each group's side."""
    z = (X - mean) / spread
    return (-(z**2) / 2).log_softmax(1)


def by_group(left: Tensor, right: Tensor) -> Tensor:
    """Join the left group of one distribution and the right group of another."""
    return torch.stack([left[0], right[1]])


TARGET = by_group(bump(-3, 0.3), torch.logaddexp(bump(2, 0.3), bump(4, 0.3)) - math.log(2))
"""The real distribution P: one narrow bump on the left, and two on the right."""
MISPLACED = by_group(TARGET, bump(3, 0.3))
"""A model that has the right shares, and puts the right group where it hardly ever is."""


def divergences(p: Tensor, q: Tensor) -> Divergences:
    """Return each divergence D(P ‖ Q) in nats, over the last axis of the log-probabilities."""

    def kl(p: Tensor, q: Tensor) -> Tensor:
        return (p.exp() * (p - q)).sum(-1)

    middle = torch.logaddexp(p, q) - math.log(2)
    return {
        "js": (kl(p, middle) + kl(q, middle)) / 2,
        "tv": (p.exp() - q.exp()).abs().sum(-1) / 2,
        "kl": kl(p, q),
        "reverse_kl": kl(q, p),
    }


def overall(q: Tensor, shares: Tensor = EQUAL_SHARES) -> Divergences:
    """Return each D(P ‖ Q) on the whole line, where both give the groups these shares."""
    log_shares = shares.log()[:, None]
    return divergences((TARGET + log_shares).flatten(-2), (q + log_shares).flatten(-2))


def objectives(weight: float) -> dict[str, TrainingLoss]:
    """Return the lecture's objectives, in its order. `weight` is that of the squared penalty."""
    squared = EGTLoss(divergences=True, weight=weight, penalty="squared")
    absolute = EGTLoss(divergences=True)
    minmax = EGTLoss("minmax", divergences=True)

    def family(by_name: Divergences) -> Tensor:
        return torch.stack([by_name[name] for name in FAMILY])

    return {
        "js": lambda groups, whole: whole["js"],
        "squared": lambda groups, whole: squared(groups["js"], whole["js"]),
        "absolute": lambda groups, whole: absolute(groups["js"], whole["js"]),
        "minmax": lambda groups, whole: minmax(groups["js"]),
        "kl": lambda groups, whole: whole["kl"],
        "reverse_kl": lambda groups, whole: whole["reverse_kl"],
        "js_extended": lambda groups, whole: squared(family(groups), whole["js"]),
        "all_extended": lambda groups, whole: squared(family(groups), family(whole)),
    }


def fit(objective: TrainingLoss, steps: int, *, shared: bool = True) -> Tensor:
    """Return the best model with one bump for each group. They compete for a `shared` spread."""

    def loss(q: Tensor) -> Tensor:
        return objective(divergences(TARGET, q), overall(q))

    n_spreads = 1 if shared else 2
    models = [_descend(loss, steps, mean, spread, n_spreads) for mean, spread in STARTS]
    return min(models, key=lambda q: float(loss(q)))


def _descend(
    loss: Callable[[Tensor], Tensor], steps: int, right_mean: float, spread: float, n_spreads: int
) -> Tensor:
    means = torch.tensor([[-3.0], [right_mean]], dtype=X.dtype, requires_grad=True)
    log_spread = torch.full((n_spreads, 1), math.log(spread), dtype=X.dtype, requires_grad=True)
    adam = torch.optim.Adam([means, log_spread], betas=(0.9, 0.99))
    for step in range(steps):
        adam.param_groups[0]["lr"] = 0.03 * (1 - step / steps) ** 2
        adam.zero_grad()
        loss(bump(means, log_spread.exp())).backward()
        adam.step()
    return bump(means, log_spread.exp()).detach()


class _Check(NamedTuple):
    """One theorem, measured for one divergence."""

    result: str
    divergence: str
    overall: float
    delta: float
    slack: float
    holds: bool


def check_theorems(steps: int) -> pd.DataFrame:
    """Measure the lecture's three results, with a line for each result and divergence.

    Every model here has the target's shares, so it has matching generative odds.
    """
    names = list(overall(TARGET))
    checks = [_local_unfairness(name) for name in names]
    checks += [_fair_model_exists(name) for name in names]
    checks += [_lower_bound(name, steps) for name in names]
    return pd.DataFrame(checks)


def _local_unfairness(name: str) -> _Check:
    """Check that a model with an overall divergence of `EPSILON` can have a δ of `GAMMA`."""
    q = _at_divergences(name, [EPSILON - GAMMA / 2, EPSILON + GAMMA / 2])
    whole = float(overall(q)[name])
    delta = float(_delta(q, name))
    holds = abs(whole - EPSILON) < ROUNDING and delta > GAMMA - ROUNDING
    return _Check("1. Local unfairness", name, whole, delta, math.nan, holds)


def _fair_model_exists(name: str) -> _Check:
    """Check that a model with that overall divergence can have a δ of 0, at unequal shares."""
    q = _at_divergences(name, [EPSILON, EPSILON])
    whole = float(overall(q, UNEQUAL_SHARES)[name])
    delta = float(_delta(q, name))
    holds = abs(whole - EPSILON) + delta < ROUNDING
    return _Check("2. A fair model exists", name, whole, delta, math.nan, holds)


def _lower_bound(name: str, steps: int) -> _Check:
    """Check that no overall divergence is under the hardest group's least divergence, less δ.

    The result is that of the model, of a whole grid, that comes closest to the bound.
    """
    ideal = fit(lambda groups, whole: groups[name].sum(), steps, shared=False)
    hardest = divergences(TARGET, ideal)[name].max()

    grid = torch.cartesian_prod(  # the left mean, the right mean and the spread
        torch.linspace(-4, -3, 5), torch.linspace(2, 4, 11), torch.linspace(0.3, 1.5, 25)
    ).double()
    models = torch.stack([bump(point[:2, None], point[2]) for point in grid])
    wholes = overall(models)[name]
    deltas = _delta(models, name)
    slacks = wholes - (hardest - deltas)

    closest = slacks.argmin()
    slack = float(slacks[closest])
    whole = float(wholes[closest])
    return _Check("3. Lower bound", name, whole, float(deltas[closest]), slack, slack >= 0)


def _delta(q: Tensor, name: str) -> Tensor:
    return divergences(TARGET, q)[name].diff().abs()[..., 0]


def _at_divergences(name: str, wanted: list[float]) -> Tensor:
    """Tilt each group of the target until its divergence is the wanted one."""

    def tilted(slope: float, group: int) -> Tensor:
        return (TARGET[group] + slope * X[group]).log_softmax(0)

    def excess(slope: float, group: int) -> float:
        return float(divergences(TARGET[group], tilted(slope, group))[name]) - wanted[group]

    slopes = [brentq(excess, 0, 20, args=(group,), xtol=1e-14) for group in (0, 1)]
    return torch.stack([tilted(slope, group) for group, slope in enumerate(slopes)])


def least_worst_gap(base_rates: tuple[float, float]) -> float:
    """Return the least that the largest gap of the three incompatible criteria can be.

    The search is over a grid of classifiers of two groups, where a classifier is its true and false
    positive rate in each group. No grid can go below half the difference of the base rates: that
    difference is at most the first gap plus the third.
    """
    first = _confusion_grid(base_rates[0])
    second = _confusion_grid(base_rates[1])
    worst = np.zeros((len(first), len(second)))
    for criterion in INCOMPATIBLE:
        for name in CRITERIA[criterion].rates:
            gaps = np.abs(_rate(name, first)[:, None] - _rate(name, second))
            worst = np.maximum(worst, gaps)
    return float(worst.min())


def _confusion_grid(base_rate: float) -> np.ndarray:
    """Return a group's shares of TN, FP, FN and TP under each classifier of the grid."""
    levels = np.linspace(0.01, 0.99, RATE_LEVELS)
    tpr = np.repeat(levels, RATE_LEVELS)
    fpr = np.tile(levels, RATE_LEVELS)
    negatives = (1 - base_rate) * np.column_stack([1 - fpr, fpr])
    positives = base_rate * np.column_stack([1 - tpr, tpr])
    return np.hstack([negatives, positives])


def _rate(name: str, confusion: np.ndarray) -> np.ndarray:
    rate = CONFUSION_RATES[name]
    return (confusion @ rate.above) / (confusion @ rate.below)
