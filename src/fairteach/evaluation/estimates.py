"""Values with 95 % intervals, in the form that report.json has them."""

from typing import Any

import numpy as np

from fairteach.metrics.rates import Z, wilson

Tree = dict[str, Any]


def estimate(value: float, low: float, high: float) -> Tree:
    """What is undefined is None."""
    interval = [float(low), float(high)] if np.isfinite([value, low, high]).all() else None
    return {"value": defined(value), "interval": interval}


def defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def ratios(hits: np.ndarray, rows: np.ndarray, z: float = Z) -> np.ndarray:
    """[3, a, b]: a's share over b's, with Donner and Zou's interval from Wilson's two."""
    share, low, high = wilson(hits, rows, z)
    product = np.outer(share, share)
    above, below = (low * (2 * share - low))[:, None], high * (2 * share - high)
    with np.errstate(divide="ignore", invalid="ignore"):
        least = above / (product + np.sqrt((product**2 - above * below).clip(0)))
        least[share == 0] = 0
        return np.array([share[:, None] / share, least, 1 / least.T])
