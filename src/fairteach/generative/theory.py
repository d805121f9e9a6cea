"""The lecture's three results, as constructions that are then measured."""

from collections.abc import Iterator

import pandas as pd
import torch
from scipy.optimize import brentq
from torch import Tensor

from fairteach.generative.mixture import TARGET, X, bump, divergences, fit, overall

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
