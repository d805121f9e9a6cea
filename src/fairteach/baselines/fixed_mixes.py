"""Base1 to Base6 and reweighing: mixes that need no teacher.

Each takes the number of rows by [group, label], and gives weights by [group, label, version].
"""

import numpy as np


def _for_both_labels(shares: np.ndarray) -> np.ndarray:
    return np.stack([shares, shares], axis=1)


def _fewest_swaps(sizes: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Return the shares by [group, version] that turn the groups' `sizes` into the `wanted`."""
    surplus = (sizes - wanted).clip(0)
    lack = (wanted - sizes).clip(0)
    moved = np.outer(surplus / sizes, lack / (lack.sum() or 1))
    return moved + np.diag(1 - moved.sum(1))


def real(sizes: np.ndarray) -> np.ndarray:
    """Show real rows only (Base1)."""
    return _for_both_labels(np.eye(len(sizes)))


def counterfactual(sizes: np.ndarray) -> np.ndarray:
    """Show counterfactuals only (Base2)."""
    return (1 - real(sizes)) / (len(sizes) - 1)


def random(sizes: np.ndarray) -> np.ndarray:
    """Show every version equally (Base3)."""
    return np.full_like(real(sizes), 1 / len(sizes))


def balanced(sizes: np.ndarray) -> np.ndarray:
    """Move rows from the large groups to the small, until all are equally large (Base4)."""
    totals = sizes.sum(1)
    return _for_both_labels(_fewest_swaps(totals, totals.mean()))


def fixed_ratio(sizes: np.ndarray) -> np.ndarray:
    """Show 90 % counterfactuals (Base5)."""
    return 0.9 * counterfactual(sizes) + 0.1 * real(sizes)


def reverse(sizes: np.ndarray) -> np.ndarray:
    """Within each label, let the largest group and the smallest trade sizes, and so on (Base6)."""
    ranks = sizes.argsort(0).argsort(0)
    descending = np.sort(sizes, 0)[::-1]
    wanted = np.take_along_axis(descending, ranks, 0)
    return np.stack([_fewest_swaps(sizes[:, y], wanted[:, y]) for y in (0, 1)], axis=1)


def reweighing(sizes: np.ndarray) -> np.ndarray:
    """Weight the real rows by P(a) P(y) / P(a, y), as Kamiran and Calders do."""
    independent = np.outer(sizes.sum(1), sizes.sum(0)) / sizes.sum()
    return real(sizes) * (independent / sizes)[..., None]


def biased(sizes: np.ndarray, level: float) -> np.ndarray:
    """Weight the real rows so that the groups are equally large and the bias is at `level`.

    That is the share with label 1 in the group where it is commonest. In the group where it is
    rarest the share is 1 - `level`, and any others lie evenly between.
    """
    base_rates = sizes[:, 1] / sizes.sum(1)
    ranks = base_rates.argsort().argsort()
    positive = np.linspace(1 - level, level, len(sizes))[ranks]
    wanted = np.column_stack([1 - positive, positive]) * sizes.sum() / len(sizes)
    return real(sizes) * (wanted / sizes)[..., None]
