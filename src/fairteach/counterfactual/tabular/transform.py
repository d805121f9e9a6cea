"""The neural generator's view of a table, and the way back to valid rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from fairteach.counterfactual.tabular.marginal import Marginal
from fairteach.data.table import categories, numeric_columns, one_hot

KNOTS = 200


@dataclass(frozen=True)
class RowTransform:
    """Numeric columns first, then one block of one-hot columns per categorical column."""

    columns: list[str]
    marginals: dict[str, Marginal]
    moments: dict[str, tuple[float, float]] | None
    """Means and standard deviations. Without them, numbers become normal scores."""
    categories: dict[str, list[str]]
    n_rows: int

    @classmethod
    def fit(cls, features: pd.DataFrame, *, ranks: bool) -> Self:
        numbers = {name: features[name].to_numpy(float) for name in numeric_columns(features)}
        marginals = {name: Marginal.fit(values, KNOTS) for name, values in numbers.items()}
        moments = {name: (float(x.mean()), float(x.std()) or 1.0) for name, x in numbers.items()}
        kept = None if ranks else moments
        return cls(list(features.columns), marginals, kept, categories(features), len(features))

    @property
    def block_sizes(self) -> list[int]:
        return [len(known) for known in self.categories.values()]

    def encode(self, features: pd.DataFrame, uniforms: np.ndarray) -> np.ndarray:
        """`uniforms` are [numeric column, row]."""
        numbers = [
            self._encode_number(name, features[name].to_numpy(float), own)
            for name, own in zip(self.marginals, uniforms, strict=True)
        ]
        flags = [one_hot(features[name], known) for name, known in self.categories.items()]
        return np.column_stack([*numbers, *flags]).astype(float)

    def decode(self, x: np.ndarray, index: pd.Index) -> pd.DataFrame:
        """Known categories, and numbers in the observed range, rounded as the data's are."""
        numbers, *blocks, _ = np.split(
            x, np.cumsum([len(self.marginals), *self.block_sizes]), axis=1
        )
        columns = {
            name: self._decode_number(name, scores)
            for name, scores in zip(self.marginals, numbers.T, strict=True)
        }
        for (name, known), block in zip(self.categories.items(), blocks, strict=True):
            columns[name] = np.asarray(known)[block.argmax(axis=1)]
        return pd.DataFrame(columns, index=index)[self.columns]

    def _encode_number(self, name: str, values: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        if self.moments:
            mean, scale = self.moments[name]
            return (values - mean) / scale
        # Equal values are spread over the ranks that they share. A spike, such as the zeros of
        # `capital_gain`, can then grow or shrink smoothly.
        margin = 0.5 / self.n_rows
        return ndtri(self.marginals[name].rank(values, uniforms).clip(margin, 1 - margin))

    def _decode_number(self, name: str, scores: np.ndarray) -> np.ndarray:
        if self.moments:
            mean, scale = self.moments[name]
            return self.marginals[name].snap(scores * scale + mean)
        return self.marginals[name].quantile(ndtr(scores))
