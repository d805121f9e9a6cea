"""The bootstrap, and the dealing of rows into folds."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def bootstrap(
    counts: ArrayLike, draws: int, rng: np.random.Generator, shares: ArrayLike | None = None
) -> np.ndarray:
    """Draw samples of the rows with replacement, each as large as the original.

    Only counts are drawn, so the cost does not grow with the rows if they are of a few kinds.

    Parameters
    ----------
    counts : array-like of shape (n_kinds,)
        How many rows there are of each kind. If every row is its own kind, give ones.
    draws : int
        The number of samples.
    rng : Generator
        The source of the draws.
    shares : array-like of shape (n_kinds,), optional
        The chance of each kind, if it is not the kind's share of the rows.

    Returns
    -------
    ndarray of shape (draws, n_kinds)
        How many rows of each kind each sample has.
    """
    counts = np.asarray(counts)
    n_rows = counts.sum()
    chances = counts / n_rows if shares is None else np.asarray(shares)
    return rng.multinomial(int(n_rows), chances, draws)


def deal_folds(
    n_rows: int, n_folds: int, seed: int, strata: Sequence[np.ndarray] = ()
) -> np.ndarray:
    """Shuffle the rows, and deal them into folds in turn. Return each row's fold, from 0.

    `strata` are columns to sort the shuffled rows by, the first foremost, so that each of their
    combinations is dealt out evenly. Unlike scikit-learn's splitters, this allows a stratum or a
    table with fewer rows than there are folds.
    """
    rng = np.random.default_rng(seed)
    if strata:
        turn = np.lexsort([rng.random(n_rows), *reversed(strata)]).argsort()
    else:
        turn = rng.permutation(n_rows)
    return turn % n_folds
