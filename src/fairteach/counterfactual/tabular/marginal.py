"""Which values a numeric column takes, and how often: a quantile table, and not every value."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import GetPydanticSchema
from pydantic_core import core_schema
from scipy.special import ndtr, ndtri

from fairteach.data.tabular.columns import MIN_ROWS

Floats = Annotated[
    np.ndarray,
    GetPydanticSchema(
        lambda *_: core_schema.no_info_plain_validator_function(
            lambda values: np.array(values, float),
            serialization=core_schema.plain_serializer_function_ser_schema(np.ndarray.tolist),
        )
    ),
]
"""An array that pydantic stores as nested lists."""
MAX_LISTED = 200


@dataclass(frozen=True)
class Marginal:
    """A value stands for a cell: all the numbers that would be rounded to it."""

    listed: Floats
    """The values that several rows share, if nearly all rows have one of them. Else it is empty."""
    decimals: int
    low: float
    high: float
    knots: Floats
    """Edges of cells, from below `low` to above `high`."""
    shares: Floats
    """Of the rows below each knot."""

    @classmethod
    def fit(cls, values: np.ndarray, n_knots: int) -> Self:
        distinct, counts = np.unique(values, return_counts=True)
        common = counts >= MIN_ROWS
        others = counts.sum() - counts.max()  # a spike says nothing about the rest
        few = 2 <= common.sum() <= MAX_LISTED and counts[~common].sum() <= others / 10
        listed, decimals = distinct[common & few], _decimals(distinct)
        half, reach = 0.5 * 10.0**-decimals, -ndtri(min(MIN_ROWS / len(values), 0.5))
        if few:
            inner = (listed[1:] + listed[:-1]) / 2
        else:
            levels = ndtr(np.linspace(-reach, reach, min(n_knots, len(values) // (4 * MIN_ROWS))))
            spikes = distinct[common & (counts >= len(values) / 100)]
            tops = np.quantile(values, levels, method="lower")
            inner = np.r_[tops + half, spikes - half, spikes + half]
        knots = np.unique(np.r_[distinct[0] - half, inner, distinct[-1] + half].round(decimals + 2))
        shares = np.r_[0, counts.cumsum()][np.searchsorted(distinct, knots)] / len(values)
        shares, first = np.unique(shares, return_index=True)
        return cls(listed, decimals, float(distinct[0]), float(distinct[-1]), knots[first], shares)

    def cells(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each value's lower and upper edge."""
        if not len(self.listed):
            half = 0.5 * 10.0**-self.decimals
            return values - half, values + half
        edges, place = np.r_[self.knots[0], self._between, self.knots[-1]], self._place(values)
        return edges[place], edges[place + 1]

    def snap(self, numbers: np.ndarray) -> np.ndarray:
        """The nearest values that the column can have."""
        if len(self.listed):
            return self.listed[self._place(numbers)]
        return numbers.round(self.decimals).clip(self.low, self.high) + 0.0

    def rank(self, values: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """From 0 to 1. Equal values are spread over the ranks that they share."""
        below, up_to = (np.interp(edge, self.knots, self.shares) for edge in self.cells(values))
        return below + uniforms * (up_to - below)

    def quantile(self, ranks: np.ndarray) -> np.ndarray:
        return self.snap(np.interp(ranks, self.shares, self.knots))

    @property
    def _between(self) -> np.ndarray:
        return (self.listed[1:] + self.listed[:-1]) / 2

    def _place(self, numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._between, numbers)


def _decimals(distinct: np.ndarray) -> int:
    """The fewest that write every value, up to a millionth of the column's usual spread."""
    spread = np.ptp(np.quantile(distinct, [0.25, 0.75])) or 1.0
    finest = max(6 - int(np.floor(np.log10(spread))), 0)
    return next((n for n in range(finest) if (distinct.round(n) == distinct).all()), finest)
