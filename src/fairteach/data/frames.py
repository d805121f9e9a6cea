"""The door for Python inputs: any table or column becomes pandas, and then cells.

`as_frame` and `as_column` change the container and keep the values. `as_cells` gives the form that
the column typer takes, in which a column is either text or has the type that it came with.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import infer_dtype

from fairteach.data import chats
from fairteach.data.spelling import DAY, TEXT, day_number
from fairteach.errors import InputError

Kind = Literal["number", "date", "duration", "text"]
"""What a feature's values stand for. All but text are floats."""
TypeName = Literal["text", "numbers", "booleans", "dates", "durations"]
INFERRED: dict[str, TypeName] = {
    **dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal"], "numbers"),
    **dict.fromkeys(["datetime64", "datetime", "date", "period"], "dates"),
    **dict.fromkeys(["timedelta64", "timedelta"], "durations"),
    "boolean": "booleans",
}
"""The type of a column, by what pandas infers. All else is text."""


def as_frame(values: Any, name: str = "the table") -> pd.DataFrame:
    """Convert any table, or one column, to a pandas frame.

    A column `v` of vectors becomes the columns `v[0]`, `v[1]`, ... Unnamed columns are numbered,
    and an array's further axes are flattened. A pandas index is kept. `name` is for messages.
    """
    table = _unwrap(values, name)
    try:
        if isinstance(table, Mapping):
            table = _from_columns(table)
        elif isinstance(table, np.ndarray) and table.ndim > 2:
            table = table.reshape(len(table), np.prod(table.shape[1:]))
        frame = pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot read {name} as rows and columns: {error}") from error
    if frame.columns.has_duplicates:
        twice = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"Two columns of {name} are called `{twice}`. Rename or drop one.")
    if not any(map(_may_hold_vectors, frame.dtypes)):
        return frame
    return pd.concat([_flat(column) for _, column in frame.items()], axis=1)


def as_column(values: Any, name: str = "the column") -> pd.Series:
    """Convert anything with one value for each row to a pandas series."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biuf":
        native = values.astype(values.dtype.newbyteorder("="), copy=False)
        return pd.Series(native, name=0)  # the usual case, without the cost of a frame
    frame = as_frame(values, name)
    if frame.shape == (0, 0):
        return pd.Series([], dtype=float)
    if frame.shape[1] != 1:
        raise InputError(f"{name} must have one value for each row, and has shape {frame.shape}.")
    return frame.iloc[:, 0]


def has_index(values: Any) -> bool:
    """Say whether the index that `as_frame` gives is the user's own, and not just positions."""
    parts = values.values() if isinstance(values, Mapping) else [values]
    return any(isinstance(part, pd.Series | pd.DataFrame) for part in parts)


def as_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep each typed column as it is, and make every other one stripped text.

    An empty cell is "" in text, and null in a typed column. Rows are numbered from 0.
    """
    cells = frame.reset_index(drop=True).rename_axis("row").rename(columns=str)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "iuf" and not isinstance(dtype, pd.SparseDtype):
            continue
        column = cells.iloc[:, position]
        if isinstance(dtype, pd.SparseDtype):
            column = column.sparse.to_dense()
        if infer_dtype(column) == "complex":
            raise InputError(f"Complex data not supported, and column `{column.name}` holds some.")
        kind = type_name(column)
        if kind == "text":
            column = written(column).str.strip()
        elif kind in ("dates", "durations"):
            _require_in_range(column)
        cells.isetitem(position, column)
    return cells


def type_name(column: pd.Series) -> TypeName:
    """Give the type that a column came with. Text may still spell numbers or dates."""
    if column.dtype == TEXT:
        return "text"
    return INFERRED.get(infer_dtype(column), "text")


def is_empty(cells: pd.Series) -> np.ndarray:
    """Mark the cells of a column that hold nothing."""
    empty = cells == "" if cells.dtype == TEXT else cells.isna()
    return empty.to_numpy(bool)


def written(column: pd.Series) -> pd.Series:
    """Spell a column's values as text, with "" for a null."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = written(pd.Series(column.cat.categories))
        text = levels.reindex(column.cat.codes).set_axis(column.index)
        return text.rename(column.name).fillna("")
    if column.dtype == TEXT:
        return column.fillna("")
    text = column.map(_decoded) if column.dtype == object else column.astype(str)
    return text.astype(TEXT).mask(column.isna(), "")


def as_floats(column: pd.Series) -> pd.Series:
    """Give a typed column's values as float64, with NaN for a null.

    A float32 is the decimal that it prints as, so 0.1 stays 0.1. Booleans are 0 and 1. Durations
    are days. Dates are days since 1970 in UTC, which a date with no time zone is taken to be in.
    """
    if type_name(column) == "durations":
        return pd.to_timedelta(column, errors="coerce").dt.as_unit("us") / DAY
    if type_name(column) == "dates":
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        if column.dtype == object:
            days = {date: day_number(date) for date in column.dropna().unique()}
            return column.map(days).astype(float)
        moments = pd.to_datetime(column, utc=True).dt.as_unit("us")
        return (moments - pd.Timestamp("1970-01-01", tz="UTC").as_unit("us")) / DAY
    if str(column.dtype).lower() == "float32":
        decimals = pa.array(column).cast(pa.string()).cast(pa.float64())
        return pd.Series(decimals.to_numpy(False), column.index, name=column.name)
    return pd.Series(column.to_numpy(float, na_value=np.nan), column.index, name=column.name)


def _require_in_range(times: pd.Series) -> None:
    """Refuse dates or durations that cannot be counted in microseconds, or cannot be printed."""
    try:
        days = as_floats(times).dropna()
        if len(days):
            written(times.loc[[days.idxmin(), days.idxmax()]])
    except (ValueError, NotImplementedError, OverflowError) as error:
        raise InputError(f"Column `{times.name}` has a value that is out of range.") from error


def _decoded(value: object) -> str:
    """Bytes need not be valid text."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _unwrap(values: Any, name: str) -> Any:
    """Give something that `pd.DataFrame` reads rightly."""
    if isinstance(values, pd.DataFrame | pd.Series | pd.Index | Mapping):
        return values
    if hasattr(values, "toarray"):  # sparse
        return values.toarray()
    if isinstance(values, pa.Array):
        return values.to_pandas()
    if isinstance(values, pa.RecordBatch):
        values = pa.Table.from_batches([values])
    native = nw.from_native(values, pass_through=True, allow_series=True)
    if isinstance(native, nw.LazyFrame):
        native = native.collect()
    if isinstance(native, nw.DataFrame | nw.Series):
        return native.to_pandas()
    values = _untensor(values)
    if hasattr(values, "__array__") and not hasattr(values, "dtype"):
        values = np.asarray(values)
    if np.isscalar(values) or getattr(values, "ndim", 1) == 0 or not isinstance(values, Iterable):
        raise InputError(f"{name} must have a value for each row, and is just {values!r}.")
    if isinstance(values, np.ndarray | pd.api.extensions.ExtensionArray):
        return values
    if hasattr(values, "__array__"):
        return np.asarray(values)
    return _from_rows(list(values), name)


def _from_rows(rows: list[Any], name: str) -> Any:
    types = set(map(type, rows))
    if all(issubclass(each, str | int | float | np.generic) for each in types):
        return rows
    rows = [_untensor(row) for row in rows]
    lengths = {len(row) if _is_vector(row) else None for row in rows}
    if len(lengths) > 1:
        raise InputError(
            f"The rows of {name} differ in length. If they are batches, concatenate them."
        )
    if all(isinstance(row, np.ndarray) for row in rows):
        return _stack(rows, name)
    if any(issubclass(each, list | tuple) and not hasattr(each, "_fields") for each in types):
        return [list(row) for row in rows]
    return rows


def _from_columns(columns: Mapping[Hashable, Any]) -> pd.DataFrame:
    parts = {key: as_frame(values, f"column `{key}`") for key, values in columns.items()}
    if len({len(part) for part in parts.values()}) > 1:
        raise InputError("its columns differ in length.")
    indexes = [parts[key].index for key, values in columns.items() if has_index(values)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError("the indexes of its columns differ, so their rows may not match.")
    named = [_named(part, key).reset_index(drop=True) for key, part in parts.items()]
    frame = pd.concat(named, axis=1)
    return frame.set_axis(indexes[0]) if indexes else frame


def _named(part: pd.DataFrame, name: Hashable) -> pd.DataFrame:
    width = part.shape[1]
    return part.set_axis([name] if width == 1 else [f"{name}[{i}]" for i in range(width)], axis=1)


def _untensor(value: Any) -> Any:
    """Turn a tensor into an array, or with no axes into its number, without importing torch."""
    if hasattr(value, "detach"):
        value = value.detach().cpu().to_dense()
        if value.is_floating_point() and value.element_size() < 4:  # NumPy has no bfloat16
            value = value.float()
        value = value.numpy()
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def _may_hold_vectors(dtype: Any) -> bool:
    return dtype == np.dtype("O") or isinstance(dtype, pd.ArrowDtype)


def _is_vector(value: Any) -> bool:
    return isinstance(value, list | tuple | np.ndarray)


def _stack(vectors: list[Any], name: str) -> np.ndarray:
    try:
        return np.stack(vectors).reshape(len(vectors), -1)
    except ValueError as error:
        raise InputError(f"The vectors in {name} differ in length.") from error


def _flat(column: pd.Series) -> pd.DataFrame:
    """Turn tensors in cells into numbers, and vectors into columns. Tuples and chats stay whole."""
    if isinstance(column.dtype, pd.ArrowDtype):
        column = pa.array(column).to_pandas().set_axis(column.index).rename(column.name)
    if column.dtype != object or infer_dtype(column) not in ("mixed", "mixed-integer"):
        return column.infer_objects().to_frame(column.name)
    cells = [_untensor(cell) for cell in column]
    if any(map(chats.is_chat, cells)):
        return column.map(chats.as_cell).to_frame(column.name)
    vectors = [cell for cell in cells if isinstance(cell, list | np.ndarray)]
    if not vectors:
        if any(isinstance(cell, dict | set) for cell in cells):
            raise InputError(f"Column `{column.name}` holds dicts or sets. Give each its column.")
        return pd.Series(cells, column.index).to_frame(column.name)
    blank = np.full(np.shape(vectors[0]), np.nan, np.float32)
    filled = [blank if not _is_vector(cell) and pd.isna(cell) else cell for cell in cells]
    matrix = _stack(filled, f"column `{column.name}`")
    return _named(pd.DataFrame(matrix, column.index), column.name)
