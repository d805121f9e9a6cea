"""Generated samples that repeat real ones. No divergence counts that as a fault."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact
from sklearn.neighbors import NearestNeighbors

RATIO = 1 / 3
"""A near copy is this much closer to one real sample than to any other."""
MAX_SEARCHED, MAX_REAL = 5000, 50_000  # samples, in the search for near copies
LEVEL = 0.001


@dataclass(frozen=True)
class Copies:
    pairs: pd.DataFrame
    """The positions of a `generated` sample and its `real` one, and whether it is `exact`."""
    share: dict[str, float]
    """Of the generated samples, the `exact` and the `near` copies."""
    floor: dict[str, float]
    """The same for each real sample against the others."""
    beyond_chance: bool

    @classmethod
    def of(cls, real: np.ndarray, generated: np.ndarray, rng: np.random.Generator) -> Self:
        ours, theirs = (
            pd.Index([hash((row + 0).tobytes()) for row in x]) for x in (real, generated)
        )
        distinct = np.flatnonzero(~ours.duplicated())
        same = ours[distinct].get_indexer(theirs)
        exact = np.flatnonzero(same >= 0)
        pairs = [pd.DataFrame({"generated": exact, "real": distinct[same[exact]], "exact": True})]
        flags = {"exact": (same >= 0, ours.duplicated(keep=False))}
        known = rng.permutation(distinct)[:MAX_REAL]
        searched = rng.permutation(len(generated))[:MAX_SEARCHED]
        flags["near"] = np.zeros(1, bool), np.zeros(1, bool)
        if len(known) > 2:
            centre, spread = real.mean(0), np.hypot(real.std(0), generated.std(0)) + 1e-30
            support = (real[known] - centre) / spread
            search = NearestNeighbors(algorithm="brute").fit(support)
            to_real, nearest = search.kneighbors((generated[searched] - centre) / spread, 2)
            among_real = search.kneighbors(support[:MAX_SEARCHED], 3)[0][:, 1:]
            near = _stands_out(to_real) & (same[searched] < 0)
            flags["near"] = near, _stands_out(among_real) & ~flags["exact"][1][known[:MAX_SEARCHED]]
            found = {"generated": searched[near], "real": known[nearest[near, 0]], "exact": False}
            pairs.append(pd.DataFrame(found))
        return cls(
            pd.concat(pairs).sort_values("generated", ignore_index=True),
            {kind: float(sides[0].mean()) for kind, sides in flags.items()},
            {kind: float(sides[1].mean()) for kind, sides in flags.items()},
            any(_more_often(*sides) for sides in flags.values()),
        )


def _stands_out(distances: np.ndarray) -> np.ndarray:
    return distances[:, 0] < RATIO * distances[:, 1]


def _more_often(generated: np.ndarray, real: np.ndarray) -> bool:
    counts = [[side.sum(), (~side).sum()] for side in (generated, real)]
    return bool(fisher_exact(counts, alternative="greater").pvalue < LEVEL)
