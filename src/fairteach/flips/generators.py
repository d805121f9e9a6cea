"""What the two generators for tables share: an interface, a file, noise and marginals.

The sequential generator is in this package, and the paper's neural one is in `gft`.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Protocol, Self

import numpy as np
import pandas as pd
from pandas.util import hash_array
from pydantic import GetPydanticSchema
from pydantic_core import core_schema
from scipy.special import ndtr, ndtri

from fairteach.data.columns import MIN_ROWS
from fairteach.data.storage import Arrays, Container, DamagedError, StoredFormat
from fairteach.data.table import Table
from fairteach.errors import InputError

DAMAGED = "{source} is no saved generator, or is damaged or altered. Restore it, or save it again."
FILE_FORMAT = StoredFormat(damaged=DAMAGED)
FORMAT = StoredFormat([lambda generator: generator], DAMAGED)
"""That of the generator, within the file's document.

Format 2 needs checksums, and may have one-hot categories and bands.
"""
MAX_LISTED = 200  # values in a `Marginal`

File = str | PathLike[str]
ColumnValues = dict[str, np.ndarray]
"""Each column as floats with NaN, or as text with None."""

_AS_NESTED_LISTS = core_schema.no_info_plain_validator_function(
    lambda values: np.array(values, float),
    serialization=core_schema.plain_serializer_function_ser_schema(np.ndarray.tolist),
)
Floats = Annotated[np.ndarray, GetPydanticSchema(lambda *_: _AS_NESTED_LISTS)]
"""An array that pydantic stores as nested lists."""


class TableGenerator(Protocol):
    """A model that gives the counterfactuals of a table's rows."""

    @property
    def groups(self) -> list[str]:
        """The names of the groups that it knows."""

    def versions(self, rows: Table, seed: int) -> list[pd.DataFrame]:
        """Give the rows as they would be in each of `groups`.

        In its own group, a row is the real one. A row's versions depend on its values, its group
        and the seed, and on no other row but its copies, each of which has its own noise.
        """

    def save(self, path: File) -> None:
        """Write its weights, quantiles and common values to a file, and no training row."""


def write_stored(path: File, kind: str, about: Any, arrays: Arrays, **details: Any) -> None:
    """Write a generator's file.

    Parameters
    ----------
    path : path-like
        The file.
    kind : str
        Which generator it is: "sequential" or "neural".
    about : JSON value
        All of the generator but its arrays.
    arrays : dict of str to numpy.ndarray
        Its weights.
    **details
        What else to note in the file.
    """
    generator = {"format": FORMAT.current, "kind": kind, "about": about}
    document = {"format": FILE_FORMAT.current, "generator": generator, **details}
    Container(document, arrays).write_file(Path(path))


def read_stored(path: File, kind: str) -> tuple[Any, Arrays]:
    """Read the `about` and the `arrays` that `write_stored` wrote for a generator of this kind."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    file = Container.read_file(Path(path), FILE_FORMAT)
    with FORMAT.reading(path):
        stored = file.document["generator"]
        generator = Container(stored, file.arrays, file.source).migrate(FORMAT)
        if stored["format"] > 1 and not file.checked:
            raise damaged(path)
        stored_kind = generator.document["kind"]
        about = generator.document["about"]
    if stored_kind != kind:
        raise InputError(f"{path} holds a {stored_kind} generator, and a {kind} one is needed.")
    return about, generator.arrays


def damaged(path: File) -> DamagedError:
    """Give the error for a file from whose content no generator can be built."""
    return DamagedError(DAMAGED.format(source=path))


def group_codes(rows: Table, groups: list[str]) -> np.ndarray:
    """Give the position of each row's group among a generator's `groups`."""
    codes = pd.Index(groups).get_indexer(pd.Index(rows.groups))[rows.group]
    if (codes < 0).any():
        unknown = rows.group_names[codes.argmin()]
        raise InputError(
            f"The generator does not know the group `{unknown}`. It knows: {', '.join(groups)}."
        )
    return codes


def row_keys(features: pd.DataFrame, group: np.ndarray) -> np.ndarray:
    """Hash each row together with its group's name. The order of the columns does not count."""
    keys = hash_array(np.asarray(group, object))
    for name in sorted(features.columns):
        column = features[name]
        if pd.api.types.is_numeric_dtype(column):
            values = column.astype(float).fillna(np.inf).to_numpy() + 0.0  # -0.0 is 0.0
        else:
            values = column.to_numpy(object, na_value="")
        keys = hash_array(keys * np.uint64(3) + hash_array(values))
    return keys


def distinct_keys(rows: Table, columns: Iterable[str]) -> np.ndarray:
    """Hash these columns of each row, and give each further copy of a row another key.

    Copies are numbered in the order of their other columns, so the order of the rows only decides
    between rows that are the same in all.
    """
    keys = row_keys(rows.features[list(columns)], rows.group_names)
    if pd.Index(keys).is_unique:
        return keys
    order = row_keys(rows.features, rows.group_names).argsort(kind="stable")
    copy = np.empty_like(keys)
    copy[order] = pd.Series(order).groupby(keys[order]).cumcount()
    return np.where(copy == 0, keys, hash_array(keys + hash_array(copy)))


@dataclass(frozen=True)
class RowNoise:
    """Random numbers that depend on a row's key and the seed, and on nothing else."""

    keys: np.ndarray
    seed: int

    @classmethod
    def of(cls, rows: Table, columns: Iterable[str], seed: int) -> Self:
        """Make the noise of these rows, for a generator of these columns."""
        return cls(distinct_keys(rows, columns), seed)

    def take(self, rows: np.ndarray) -> Self:
        """Keep the noise of the rows at these positions."""
        return replace(self, keys=self.keys[rows])

    def uniforms(self, purpose: str, count: int = 1) -> np.ndarray:
        """Draw [count, row] numbers strictly between 0 and 1. Each purpose has its own."""
        names = [f"{self.seed}/{purpose}/{draw}" for draw in range(count)]
        salts = hash_array(np.array(names, object))
        salted_keys = salts[:, None] + self.keys
        bits = hash_array(salted_keys.ravel()).reshape(salted_keys.shape)
        top_52_bits = bits >> np.uint64(12)
        return (top_52_bits + 0.5) / 2**52


@dataclass(frozen=True)
class Marginal:
    """Which values a numeric column takes, and how often: a quantile table, and not every value.

    A value stands for a cell: all the numbers that would be rounded to it.

    Attributes
    ----------
    listed : numpy.ndarray
        The values that several rows share, if nearly all rows have one of them. Else it is empty.
    decimals : int
        The number of decimals to which the column is rounded.
    low, high : float
        Its least and its greatest value.
    knots : numpy.ndarray
        Edges of cells, from below `low` to above `high`.
    shares : numpy.ndarray
        The share of the rows below each knot.
    """

    listed: Floats
    decimals: int
    low: float
    high: float
    knots: Floats
    shares: Floats

    @classmethod
    def fit(cls, values: np.ndarray, n_knots: int) -> Self:
        """Summarise a column with no missing value, by at most `n_knots` quantiles and spikes."""
        distinct, counts = np.unique(values, return_counts=True)
        decimals = _decimals(distinct)
        half_cell = 0.5 * 10.0**-decimals
        listed = _listed_values(distinct, counts)
        if len(listed):
            inner_edges = _midpoints(listed)
        else:
            quantiles = np.quantile(values, _quantile_levels(len(values), n_knots), method="lower")
            spikes = distinct[counts >= max(MIN_ROWS, len(values) / 100)]
            inner_edges = np.r_[quantiles + half_cell, spikes - half_cell, spikes + half_cell]
        edges = np.r_[distinct[0] - half_cell, inner_edges, distinct[-1] + half_cell]
        knots = np.unique(edges.round(decimals + 2))
        n_below = np.r_[0, counts.cumsum()][np.searchsorted(distinct, knots)]
        shares, first_with_share = np.unique(n_below / len(values), return_index=True)
        return cls(
            listed=listed,
            decimals=decimals,
            low=float(distinct[0]),
            high=float(distinct[-1]),
            knots=knots[first_with_share],
            shares=shares,
        )

    def cells(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the lower and the upper edge of each value's cell."""
        if not len(self.listed):
            half_cell = 0.5 * 10.0**-self.decimals
            return values - half_cell, values + half_cell
        edges = np.r_[self.knots[0], _midpoints(self.listed), self.knots[-1]]
        place = self._nearest_listed(values)
        return edges[place], edges[place + 1]

    def snap(self, numbers: np.ndarray) -> np.ndarray:
        """Give the nearest values that the column can have."""
        if len(self.listed):
            return self.listed[self._nearest_listed(numbers)]
        return numbers.round(self.decimals).clip(self.low, self.high) + 0.0  # -0.0 is 0.0

    def rank(self, values: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Give ranks from 0 to 1. `uniforms` spread equal values over the ranks that they share."""
        lower_edge, upper_edge = self.cells(values)
        least = np.interp(lower_edge, self.knots, self.shares)
        greatest = np.interp(upper_edge, self.knots, self.shares)
        return least + uniforms * (greatest - least)

    def quantile(self, ranks: np.ndarray) -> np.ndarray:
        """Give the values at these ranks."""
        return self.snap(np.interp(ranks, self.shares, self.knots))

    def _nearest_listed(self, numbers: np.ndarray) -> np.ndarray:
        return np.searchsorted(_midpoints(self.listed), numbers)


def _listed_values(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Give the common values if they are few and nearly all rows have one, and else none."""
    is_common = counts >= MIN_ROWS
    n_beside_mode = counts.sum() - counts.max()  # a spike says nothing about the rest
    if 2 <= is_common.sum() <= MAX_LISTED and counts[~is_common].sum() <= n_beside_mode / 10:
        return distinct[is_common]
    return distinct[:0]


def _quantile_levels(n_rows: int, n_knots: int) -> np.ndarray:
    """Space levels evenly in normal scores, with `MIN_ROWS` rows beyond the outermost."""
    reach = -ndtri(min(MIN_ROWS / n_rows, 0.5))
    n_levels = min(n_knots, n_rows // (4 * MIN_ROWS))
    return ndtr(np.linspace(-reach, reach, n_levels))


def _midpoints(values: np.ndarray) -> np.ndarray:
    return (values[1:] + values[:-1]) / 2


def _decimals(distinct: np.ndarray) -> int:
    """Find the fewest decimals that write every value, up to a millionth of the usual spread."""
    spread = np.ptp(np.quantile(distinct, [0.25, 0.75])) or 1.0
    finest = max(6 - int(np.floor(np.log10(spread))), 0)
    for decimals in range(finest):
        if (distinct.round(decimals) == distinct).all():
            return decimals
    return finest
