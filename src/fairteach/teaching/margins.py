"""How much of a tolerance two groups may use, given the noise in their rates."""

import numpy as np
from scipy.special import ndtri

SMALL = 300  # a rate that rests on fewer rows is a small group's


def pair_variances(rates: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[..., group, group, stratum]: the variance of a difference, and small groups' part in it.

    `rates` and `sizes` are by [..., group, stratum].
    """
    variance = rates * (1 - rates) / sizes
    # At least that of the pooled rate, or a small group's rate of 0 would pass for an exact one.
    pooled = np.average(rates, -2, sizes, keepdims=True)
    small = np.maximum(variance, pooled * (1 - pooled) / sizes) * (sizes < SMALL)
    whole, part = (v[..., :, None, :] + v[..., None, :, :] for v in (variance, small))
    return whole, part


def extra_spread(n_groups: int) -> float:
    """How much further apart chance puts the extremes of so many rates than it puts two rates.

    It is in standard errors of a difference, by Blom's formula for the largest of normal draws.
    """
    many, two = (ndtri((count - 0.375) / (count + 0.25)) for count in (n_groups, 2))
    return max(float(many - two), 0) * 2**0.5


def allowance(tolerance: np.ndarray | float, margin: np.ndarray, small: np.ndarray) -> np.ndarray:
    """The tolerance less a margin, and never under the small groups' standard error.

    Only a nearly constant model could make rates agree more closely than their noise.
    """
    return np.maximum(tolerance - margin, np.sqrt(small))
