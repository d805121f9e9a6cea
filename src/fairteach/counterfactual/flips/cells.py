"""Moved values, written back in the types and spellings of the user's own columns."""

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_float_dtype, is_numeric_dtype

from fairteach.data.tabular.selection import as_text


def same(first: pd.Series, second: pd.Series) -> np.ndarray:
    return ((first == second) | (first.isna() & second.isna())).to_numpy(bool)


def written(cells: pd.Series, read: pd.Series, moved: pd.Series) -> pd.Series:
    """`cells` with the values `moved`, where `read` is what those cells were read as.

    A value is spelt as in a row that has it. A new one is written out, unless it would need a
    format, as a date or `$1,200` does: then the next value that some row has stands in for it.
    """
    donors = np.where(same(read, moved), np.arange(len(read)), _donors(read, moved))
    found = cells.iloc[donors].set_axis(cells.index)
    new = ~same(read.iloc[donors].set_axis(read.index), moved)
    if not new.any():
        return found
    if read.dtype != float:
        if isinstance(found.dtype, pd.CategoricalDtype):
            found = found.cat.add_categories(
                pd.Index(moved.dropna()).difference(found.cat.categories)
            )
            return found.mask(new, moved.astype(found.dtype))
        return found.mask(new, moved)
    if is_numeric_dtype(cells) and not is_bool_dtype(cells):
        numbers = moved.where(new, 0)
        dtype = cells.dtype if is_float_dtype(cells) or (numbers % 1 == 0).all() else float
        return found.astype(dtype).mask(new, numbers.astype(dtype))
    if same(pd.to_numeric(cells.astype("str"), errors="coerce").round(9), read.round(9)).all():
        return found.mask(new, moved if cells.dtype == object else as_text(moved))
    return found


def _donors(read: pd.Series, moved: pd.Series) -> np.ndarray:
    if read.dtype == float:
        order = np.argsort(read.to_numpy(), kind="stable")  # NaN comes last
        places = np.searchsorted(read.to_numpy()[order], moved)
        return order[places.clip(max=np.where(moved.isna(), len(read), read.count()) - 1)]
    first = np.flatnonzero(~read.duplicated())
    return first[pd.Index(read.iloc[first]).get_indexer(pd.Index(moved))]


def group_donors(values: pd.Series, group: np.ndarray, target: int) -> np.ndarray:
    """For each row, one of the group `target` with the same rank in this column of the group.

    That matters where a group is a range, as with `age<=25`.
    """
    theirs = np.flatnonzero(group == target)
    theirs = theirs[values.iloc[theirs].argsort(kind="stable")]
    by_group = values.groupby(group)
    ranks = ((by_group.rank() - 0.5) / by_group.transform("size")).to_numpy()
    return np.where(
        group == target, np.arange(len(group)), theirs[(ranks * len(theirs)).astype(int)]
    )
