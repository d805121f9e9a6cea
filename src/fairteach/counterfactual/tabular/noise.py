"""Random numbers that depend on a row's own values and the seed, and on nothing else."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from pandas.util import hash_array


def row_keys(features: pd.DataFrame, group: np.ndarray) -> np.ndarray:
    """A hash of each row and its group's name. The order of the columns does not count."""
    keys = hash_array(np.asarray(group, object))
    for name in sorted(features.columns):
        column = features[name]
        if pd.api.types.is_numeric_dtype(column):
            values = column.astype(float).fillna(np.inf).to_numpy() + 0.0  # -0.0 is 0.0
        else:
            values = column.to_numpy(object, na_value="")
        keys = hash_array(keys * np.uint64(3) + hash_array(values))
    return keys


@dataclass(frozen=True)
class RowNoise:
    keys: np.ndarray
    seed: int

    @classmethod
    def of(cls, features: pd.DataFrame, group: np.ndarray, seed: int) -> Self:
        return cls(row_keys(features, group), seed)

    def uniforms(self, purpose: str, count: int = 1) -> np.ndarray:
        """[count, row], strictly between 0 and 1. Each purpose has numbers of its own."""
        salts = hash_array(np.array([f"{self.seed}/{purpose}/{n}" for n in range(count)], object))
        bits = hash_array((salts[:, None] + self.keys).ravel()).reshape(count, len(self.keys))
        return ((bits >> np.uint64(12)) + 0.5) / 2**52


def canonical_rows(keys: np.ndarray) -> np.ndarray:
    """Shuffled positions that give the same rows for a table, reordered or repeated as a whole."""
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    return np.random.default_rng(0).permutation(np.repeat(first, counts // np.gcd.reduce(counts)))
