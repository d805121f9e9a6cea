"""The generated samples that repeat real ones, exactly or nearly."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact
from sklearn.neighbors import NearestNeighbors

NEAR_RATIO = 1 / 3
"""A near copy is this much closer to one real sample than to any other."""
MAX_FLOOR_QUERIES = 5000
"""The most real samples that are checked for being near copies of each other."""
COPIES_LEVEL = 0.001
PAIRS_PER_CELL = 20_000_000
"""With more pairs than this to compare, the search is cut into cells."""
MIN_CELL = 100
OVERLAP = 3
"""The cells that each real sample is put in, so that a copy across a border still finds it."""


@dataclass(frozen=True)
class Copies:
    """The generated samples that repeat real ones, which no divergence counts as a fault.

    Attributes
    ----------
    pairs : DataFrame
        The position of each `generated` copy and of its `real` original, and whether it is `exact`.
    share : dict
        The shares of the generated samples that are `exact` and `near` copies.
    floor : dict
        The same shares for each real sample against the other real ones.
    beyond_chance : bool
        Whether either share is significantly above its floor.
    """

    pairs: pd.DataFrame
    n_generated: int
    among_real: dict[str, np.ndarray] = field(repr=False)
    """For each kind, which of the real samples that were checked are such copies of another."""

    @property
    def share(self) -> dict[str, float]:
        """The shares of the generated samples that are exact and near copies."""
        return {kind: count / self.n_generated for kind, count in self._counts().items()}

    @property
    def floor(self) -> dict[str, float]:
        """The same shares for each real sample against the other real ones."""
        return {kind: float(is_copy.mean()) for kind, is_copy in self.among_real.items()}

    @property
    def beyond_chance(self) -> bool:
        """Whether either share is significantly above its floor."""
        for kind, count in self._counts().items():
            is_copy = self.among_real[kind]
            table = [[count, self.n_generated - count], [is_copy.sum(), (~is_copy).sum()]]
            if fisher_exact(table, alternative="greater").pvalue < COPIES_LEVEL:
                return True
        return False

    def among(self, positions: np.ndarray) -> Self:
        """Return the copies among some of the generated samples, numbered as in `positions`."""
        places = pd.Index(positions).get_indexer(pd.Index(self.pairs["generated"]))
        pairs = self.pairs.assign(generated=places)[places >= 0]
        pairs = pairs.sort_values("generated", ignore_index=True)
        return replace(self, pairs=pairs, n_generated=len(positions))

    def _counts(self) -> dict[str, int]:
        n_exact = int(self.pairs["exact"].sum())
        return {"exact": n_exact, "near": len(self.pairs) - n_exact}


def find_copies(real: np.ndarray, generated: np.ndarray, rng: np.random.Generator) -> Copies:
    """Find the generated rows that equal a real one, and those that nearly do."""
    real_hashes = _row_hashes(real)
    distinct = np.flatnonzero(~real_hashes.duplicated())
    is_repeated = real_hashes.duplicated(keep=False)
    match = real_hashes[distinct].get_indexer(_row_hashes(generated))
    is_exact = match >= 0

    is_near = np.zeros(len(generated), bool)
    is_near_real = np.array([False])
    if len(distinct) >= 3:  # a real row needs two neighbours
        centre = real.mean(axis=0)
        spread = np.hypot(real.std(axis=0), generated.std(axis=0)) + 1e-30
        originals = (real[distinct] - centre) / spread
        others = np.flatnonzero(~is_exact)
        checked = rng.permutation(len(distinct))[:MAX_FLOOR_QUERIES]
        queries = np.vstack([(generated[others] - centre) / spread, originals[checked]])
        distances, nearest = _three_nearest(originals, queries, rng)

        of_generated, of_real = np.split(distances, [len(others)])
        is_near[others] = of_generated[:, 0] < NEAR_RATIO * of_generated[:, 1]
        match[others] = nearest[: len(others)]
        is_near_real = of_real[:, 1] < NEAR_RATIO * of_real[:, 2]  # the first is itself
        is_near_real &= ~is_repeated[distinct[checked]]

    copies = np.flatnonzero(is_exact | is_near)
    pairs = {"generated": copies, "real": distinct[match[copies]], "exact": is_exact[copies]}
    return Copies(pd.DataFrame(pairs), len(generated), {"exact": is_repeated, "near": is_near_real})


def count_repeats(x: np.ndarray) -> np.ndarray:
    """Return how many rows of `x` equal each row, itself included."""
    codes, _ = pd.factorize(_row_hashes(x))
    return np.bincount(codes)[codes]


def _row_hashes(x: np.ndarray) -> pd.Index:
    return pd.Index([hash(row.tobytes()) for row in x + 0])  # adding 0 turns -0.0 into 0.0


def _three_nearest(
    originals: np.ndarray, queries: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's distances to its three nearest originals, and the nearest's position.

    In a large search, a query meets only the originals in the cell around its nearest centre.
    """
    n_cells = min(len(originals) * len(queries) // PAIRS_PER_CELL, len(originals) // MIN_CELL)
    if n_cells <= 2 * OVERLAP:
        distances, nearest = _search(originals, queries, 3)
        return distances, nearest[:, 0]

    centres = originals[rng.choice(len(originals), n_cells, replace=False)]
    _, cells_of_originals = _search(centres, originals, OVERLAP)
    _, cell_of_queries = _search(centres, queries, 1)
    distances = np.empty((len(queries), 3))
    nearest = np.empty(len(queries), int)
    for cell in np.unique(cell_of_queries):
        members = np.flatnonzero((cells_of_originals == cell).any(axis=1))
        if len(members) < MIN_CELL:
            members = np.arange(len(originals))
        in_cell = cell_of_queries[:, 0] == cell
        distances[in_cell], among_members = _search(originals[members], queries[in_cell], 3)
        nearest[in_cell] = members[among_members[:, 0]]
    return distances, nearest


def _search(points: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    return NearestNeighbors(n_neighbors=k, algorithm="brute").fit(points).kneighbors(queries)
