"""Which values a numeric column takes, and how often: a quantile table, and not every value.

Random numbers that depend on a row's own values and the seed, and on nothing else.

What both generators for tables can do, and their files.
"""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Protocol, Self

import numpy as np
import pandas as pd
from pandas.util import hash_array
from pydantic import GetPydanticSchema
from pydantic_core import core_schema
from safetensors import SafetensorError
from scipy.special import ndtr, ndtri

from fairteach.data.columns import MIN_ROWS
from fairteach.data.storage import Arrays, read_model, write_model
from fairteach.data.table import Table
from fairteach.errors import InputError

FORMAT = 1
File = str | PathLike[str]


class TableGenerator(Protocol):
    @property
    def groups(self) -> list[str]: ...

    def versions(self, rows: Table, seed: int) -> list[pd.DataFrame]:
        """The rows as they would be in each of `groups`. In its own group, a row is the real one.

        A row's versions depend on its values, its group and the seed, and on no other row.
        """

    def save(self, path: File) -> None:
        """Weights, quantiles and common values, and no training row."""


def write_stored(path: File, kind: str, about: Any, arrays: Arrays, **details: Any) -> None:
    generator = {"format": FORMAT, "kind": kind, "about": about}
    write_model(Path(path), arrays, generator=generator, **details)


def read_stored(path: File, kind: str) -> tuple[Any, Arrays]:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        arrays, details = read_model(Path(path))
        version, found, about = (details["generator"][key] for key in ("format", "kind", "about"))
        newer = version > FORMAT
    except InputError:
        raise
    except (SafetensorError, ValueError, LookupError, TypeError) as error:
        raise damaged(path) from error
    if newer:
        raise InputError(f"{path} has format {version}. Upgrade fairteach to read it.")
    if found != kind:
        raise InputError(f"{path} holds a {found} generator, and a {kind} one is needed.")
    return about, arrays


def damaged(path: File) -> InputError:
    return InputError(f"{path} is no saved generator, or is damaged.")


def group_codes(rows: Table, groups: list[str]) -> np.ndarray:
    """Each row's position in a generator's `groups`."""
    codes = pd.Index(groups).get_indexer(pd.Index(rows.groups))[rows.group]
    if (codes < 0).any():
        raise InputError(
            f"The generator does not know the group `{rows.group_names[codes.argmin()]}`. It "
            f"knows: {', '.join(groups)}."
        )
    return codes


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
