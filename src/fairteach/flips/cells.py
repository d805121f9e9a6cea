"""Write moved values with the types and spellings of a user's columns, for her model to read."""

from collections.abc import Hashable, Iterable, Mapping
from decimal import Decimal
from itertools import count, takewhile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype, is_bool_dtype, is_float_dtype, is_numeric_dtype

from fairteach.data.groups import usual_values
from fairteach.data.spelling import TEXT, as_text


def with_columns(cells: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Replace some columns, and copy none of the others."""
    changed = cells.copy(deep=False)
    for name, values in columns.items():
        changed[name] = values
    return changed


def with_vectors(cells: pd.DataFrame, names: Iterable[Hashable]) -> pd.DataFrame:
    """Join the columns `v[0]`, `v[1]`, ... again, for each `v` of `names` that is no column."""
    for name in names:
        parts = list(takewhile(cells.__contains__, (f"{name}[{place}]" for place in count())))
        if name in cells or not parts:
            continue
        vectors = pd.Series(list(cells[parts].to_numpy()), cells.index, object)
        vectors = vectors.mask(cells[parts].isna().all(axis=1), None)
        cells = with_columns(cells, {parts[0]: vectors}).drop(columns=parts[1:])
        cells = cells.rename(columns={parts[0]: name})
    return cells


def group_cells(
    cells: pd.DataFrame, group_values: pd.DataFrame, group: np.ndarray, target: int
) -> dict[str, Any]:
    """Write the columns that give the group as they are written in the group `target`."""
    columns = {}
    for name in group_values:
        donors = _group_donors(group_values[name], group, target)
        columns[name] = usual_values(cells[name]).iloc[donors].array
    return columns


def _group_donors(values: pd.Series, group: np.ndarray, target: int) -> np.ndarray:
    """Find for each row one of the group `target` with the same rank in this column of the group.

    The rank matters where a group is a range, as with `age<=25`.
    """
    members = np.flatnonzero(group == target)
    members = members[values.iloc[members].argsort(kind="stable")]
    by_group = values.groupby(group)
    ranks = ((by_group.rank() - 0.5) / by_group.transform("size")).to_numpy()
    donors = members[(ranks * len(members)).astype(int)]
    return np.where(group == target, np.arange(len(group)), donors)


def as_cells(moved: pd.Series, cells: pd.Series, real: pd.Series) -> pd.Series:
    """Write a column's `moved` values as its `cells` are written, which were read as `real`.

    A value is spelt as in a row that has it. A new one is written out, unless it would need a
    format, as a date or `$1,200` does: then the next value that some row has stands in for it.
    """
    donors = np.where(equal(real, moved), np.arange(len(real)), _value_donors(real, moved))
    borrowed = cells.iloc[donors].set_axis(cells.index)
    is_new = ~equal(real.iloc[donors].set_axis(real.index), moved)
    if not is_new.any():
        return borrowed
    if real.dtype != float:
        return _with_new_text(borrowed, moved, is_new)
    if isinstance(cells.dtype, pd.ArrowDtype) and pa.types.is_decimal(cells.dtype.pyarrow_dtype):
        return _with_new_decimals(borrowed, moved, is_new, cells.dtype.pyarrow_dtype)
    if is_numeric_dtype(cells) and not is_bool_dtype(cells):
        return _with_new_numbers(borrowed, moved, is_new)
    as_numbers = pd.to_numeric(cells.astype(TEXT), errors="coerce")
    needs_format = not equal(as_numbers.round(9), real.round(9)).all()
    if needs_format:
        return borrowed
    if infer_dtype(cells) == "decimal":
        places = max(-value.as_tuple().exponent for value in cells.dropna())
        moved = moved.map(lambda value: Decimal(f"{value:.{max(places, 0)}f}"), na_action="ignore")
        return _with_new_objects(borrowed, moved.astype(object).where(moved.notna(), None), is_new)
    if cells.dtype == object:
        return _with_new_objects(borrowed, moved, is_new)
    return borrowed.mask(is_new, as_text(moved))


def _with_new_text(cells: pd.Series, moved: pd.Series, is_new: np.ndarray) -> pd.Series:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        new_categories = pd.Index(moved.dropna()).difference(cells.cat.categories)
        cells = cells.cat.add_categories(new_categories)
        return cells.mask(is_new, moved.astype(cells.dtype))
    if cells.dtype == object:
        return _with_new_objects(cells, moved, is_new)
    return cells.mask(is_new, moved)


def _with_new_numbers(cells: pd.Series, moved: pd.Series, is_new: np.ndarray) -> pd.Series:
    """A column of integers keeps its type, unless a new value is a fraction or is missing."""
    numbers = moved.where(is_new, 0)
    keeps_type = is_float_dtype(cells) or (numbers % 1 == 0).all()
    dtype = cells.dtype if keeps_type else float
    return cells.astype(dtype).mask(is_new, numbers.astype(dtype))


def _with_new_decimals(
    cells: pd.Series, moved: pd.Series, is_new: np.ndarray, decimal: pa.DataType
) -> pd.Series:
    """A new value with more digits than the type has room for keeps its stand-in."""
    numbers = moved.round(decimal.scale)
    is_new = is_new & ~(numbers.abs() >= 10.0 ** (decimal.precision - decimal.scale)).to_numpy()
    new = pa.array(numbers.where(is_new), from_pandas=True).cast(decimal)
    return pd.Series(pc.if_else(is_new, new, pa.array(cells)), cells.index, cells.dtype)


def _with_new_objects(cells: pd.Series, moved: pd.Series, is_new: np.ndarray) -> pd.Series:
    """`Series.mask` would not do: before pandas 3, it may change the type of the column."""
    return pd.Series(np.where(is_new, moved, cells), cells.index, dtype=object)


def _value_donors(real: pd.Series, moved: pd.Series) -> np.ndarray:
    """Find for each moved value a row that has it or, among numbers, has the next one."""
    if real.dtype != float:
        first_rows = np.flatnonzero(~real.duplicated())
        return first_rows[pd.Index(real.iloc[first_rows]).get_indexer(pd.Index(moved))]
    ascending = np.argsort(real.to_numpy(), kind="stable")  # NaN comes last
    places = np.searchsorted(real.to_numpy()[ascending], moved)
    last_place = np.where(moved.isna(), len(real), real.count()) - 1
    return ascending[places.clip(max=last_place)]


def equal(first: pd.Series, second: pd.Series) -> np.ndarray:
    """Compare two columns, in which a missing value equals another."""
    both_missing = first.isna() & second.isna()
    return ((first == second) | both_missing).to_numpy(bool)
