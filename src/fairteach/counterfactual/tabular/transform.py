"""The generator's view of a table, and the way back to valid rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from fairteach.data.table import categories, numeric_columns, one_hot


@dataclass(frozen=True)
class RowTransform:
    """Numeric columns first, then one block of one-hot columns per categorical column."""

    columns: list[str]
    observed: dict[str, np.ndarray]
    """Each numeric column's training values, sorted."""
    categories: dict[str, list[str]]
    ranks: bool
    """Whether numbers become normal scores. If not, they are standardised."""

    @classmethod
    def fit(cls, features: pd.DataFrame, *, ranks: bool) -> Self:
        observed = {name: np.sort(features[name].to_numpy()) for name in numeric_columns(features)}
        return cls(list(features.columns), observed, categories(features), ranks)

    @property
    def block_sizes(self) -> list[int]:
        return [len(known) for known in self.categories.values()]

    def encode(self, features: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
        numbers = [
            self._encode_number(features[name].to_numpy(), observed, rng)
            for name, observed in self.observed.items()
        ]
        flags = [one_hot(features[name], known) for name, known in self.categories.items()]
        return np.column_stack([*numbers, *flags]).astype(np.float32)

    def decode(self, x: np.ndarray, index: pd.Index) -> pd.DataFrame:
        """Rows with known categories, and numbers within the observed range."""
        numbers, *blocks, _ = np.split(
            x, np.cumsum([len(self.observed), *self.block_sizes]), axis=1
        )
        columns = {
            name: self._decode_number(scores.astype(float), observed)
            for (name, observed), scores in zip(self.observed.items(), numbers.T, strict=True)
        }
        for (name, known), block in zip(self.categories.items(), blocks, strict=True):
            columns[name] = np.asarray(known)[block.argmax(axis=1)]
        return pd.DataFrame(columns, index=index)[self.columns]

    def _encode_number(
        self, values: np.ndarray, observed: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        if not self.ranks:
            return (values - observed.mean()) / (observed.std() or 1)
        # Equal values are spread over the ranks that they share. A spike, such as the zeros of
        # `capital_gain`, can then grow or shrink smoothly.
        below, up_to = (np.searchsorted(observed, values, side) for side in ("left", "right"))
        rank = rng.uniform(below, up_to).clip(0.5, len(observed) - 0.5)
        return ndtri(rank / len(observed))

    def _decode_number(self, scores: np.ndarray, observed: np.ndarray) -> np.ndarray:
        if not self.ranks:
            return (scores * observed.std() + observed.mean()).clip(observed[0], observed[-1])
        return observed[(ndtr(scores) * len(observed)).astype(int).clip(max=len(observed) - 1)]
