"""Base1 to Base4 and reweighing: mixes that need no teacher.

Each takes the number of rows by [group, label], and gives weights by [group, label, version].
"""

from collections.abc import Callable

import numpy as np


def _for_both_labels(shares: np.ndarray) -> np.ndarray:
    return np.stack([shares, shares], axis=1)


def real(sizes: np.ndarray) -> np.ndarray:
    """Base1: real rows only."""
    return _for_both_labels(np.eye(len(sizes)))


def counterfactual(sizes: np.ndarray) -> np.ndarray:
    """Base2: counterfactuals only."""
    return (1 - real(sizes)) / (len(sizes) - 1)


def random(sizes: np.ndarray) -> np.ndarray:
    """Base3: every version equally."""
    return np.full_like(real(sizes), 1 / len(sizes))


def balanced(sizes: np.ndarray) -> np.ndarray:
    """Base4: rows move from the large groups to the small, until all are equally large."""
    totals = sizes.sum(1)
    surplus, lack = (totals - totals.mean()).clip(0), (totals.mean() - totals).clip(0)
    moved = np.outer(surplus / totals, lack / (lack.sum() or 1))
    return _for_both_labels(moved + np.diag(1 - moved.sum(1)))


def reweighing(sizes: np.ndarray) -> np.ndarray:
    """Kamiran and Calders: real rows, weighted by P(a) P(y) / P(a, y)."""
    independent = np.outer(sizes.sum(1), sizes.sum(0)) / sizes.sum()
    return real(sizes) * (independent / sizes)[..., None]


FIXED_MIXES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    mix.__name__: mix for mix in (real, counterfactual, random, balanced, reweighing)
}
