"""Values with 95 % intervals, in the form that report.json has them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from fairteach.metrics.rates import ALPHA

Tree = dict[str, Any]
Z = float(-ndtri(ALPHA / 2))


def estimate(value: float, low: float, high: float) -> Tree:
    """What is undefined is None."""
    interval = [float(low), float(high)] if np.isfinite([value, low, high]).all() else None
    return {"value": defined(value), "interval": interval}


def defined(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def wilson(hits: ArrayLike, rows: ArrayLike, z: float = Z) -> np.ndarray:
    """[3, ...]: shares, and intervals that stay within 0 and 1 and are never a single point."""
    hits, rows = np.asarray(hits, float), np.asarray(rows, float)
    with np.errstate(invalid="ignore"):
        share = hits / rows
    centre = (hits + z**2 / 2) / (rows + z**2)
    half = z * np.sqrt(hits * (1 - share) + z**2 / 4) / (rows + z**2)
    return np.array([share, np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)])


def ratios(hits: np.ndarray, rows: np.ndarray, z: float = Z) -> np.ndarray:
    """[3, a, b]: a's share over b's, with Donner and Zou's interval from Wilson's two."""
    share, low, high = wilson(hits, rows, z)
    product = np.outer(share, share)
    above, below = (low * (2 * share - low))[:, None], high * (2 * share - high)
    with np.errstate(divide="ignore", invalid="ignore"):
        least = above / (product + np.sqrt((product**2 - above * below).clip(0)))
        least[share == 0] = 0
        return np.array([share[:, None] / share, least, 1 / least.T])
