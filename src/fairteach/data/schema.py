"""An X and y as scikit-learn's users give them: with names or without, and in any container."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_scalar
from scipy.sparse import issparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from fairteach.data.frames import as_column, as_frame
from fairteach.data.selection import groups_of, joint_names
from fairteach.data.spelling import plain
from fairteach.data.typer import RawTable
from fairteach.errors import InputError


def table_of(X: Any, min_rows: int) -> pd.DataFrame:
    """Convert any X to a frame. scikit-learn checks plain arrays, so its errors are familiar."""
    if np.ma.isMaskedArray(X):
        X = pd.DataFrame(X.data).mask(np.ma.getmaskarray(X)).to_numpy()  # masked is missing
    if issparse(X) or (isinstance(X, np.ndarray) and not _holds_mixed_columns(X)):
        X = check_array(X, ensure_all_finite="allow-nan", ensure_min_samples=min_rows)
    frame = as_frame(X, "X")
    if len(frame) < min_rows or frame.columns.empty:
        raise InputError(f"X has {len(frame)} sample(s) and {frame.shape[1]} feature(s): too few.")
    if (
        _is_flat(X, frame)
        and not _has_names(X, frame)
        and infer_dtype(frame.iloc[:, 0]) != "string"
    ):
        raise InputError("X is a single row or column. Reshape your data to rows of columns.")
    return frame


def raw_table_of(X: Any, frame: pd.DataFrame) -> RawTable:
    """Hand the frame of an X to the column typer.

    An array has one type for all columns, so that its numbers may have become text.
    """
    return RawTable.of_frame(frame, text_is_chosen=not isinstance(X, np.ndarray))


@dataclass(frozen=True)
class Schema:
    """The columns of the X that was fitted, which every later X is matched with."""

    names: list[Hashable]
    named: bool
    """Whether the names are the user's, and not just positions."""
    groups: list[str]
    flat: bool = False
    """Whether X was one column with no table around it, as a vectoriser takes its texts."""

    @classmethod
    def fit(cls, X: Any, frame: pd.DataFrame, group_columns: Iterable[Hashable]) -> Self:
        """Note the columns of X, given its frame, and find the group's among them."""
        names = list(frame.columns)
        groups = [_name(names, key) for key in group_columns]
        schema = cls(names, _has_names(X, frame), list(dict.fromkeys(groups)), _is_flat(X, frame))
        if not schema.features:
            raise InputError("X has no column to learn from, besides the group.")
        return schema

    @property
    def features(self) -> list[str]:
        """The names, as text, of the columns that do not hold the group."""
        return [name for name in map(str, self.names) if name not in self.groups]

    def name(self, key: Hashable) -> str:
        """Give the name, as text, of the column with that name or else position."""
        return _name(self.names, key)

    def arranged(self, X: Any, frame: pd.DataFrame) -> pd.DataFrame:
        """Give a frame the fitted names and order, if it differs only in order, case or spaces."""
        if not (self.named and _has_names(X, frame)) or frame.shape[1] != len(self.names):
            return frame
        if set(frame.columns) == set(self.names):
            return frame[self.names]
        present = {plain(str(name)): name for name in frame.columns}
        wanted = [plain(str(name)) for name in self.names]
        if sorted(present) != sorted(wanted):
            return frame
        return frame[[present[name] for name in wanted]].set_axis(self.names, axis=1)


def group_of(attributes: pd.DataFrame) -> pd.Series:
    """Name each row's group, from a frame that holds nothing else."""
    raw = RawTable.of_frame(attributes, text_is_chosen=True)
    return joint_names(groups_of(raw, list(raw.cells)))


def classes_of(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Give the labels in order, and each row's position among them."""
    values = _target(y)
    if infer_dtype(values).startswith("mixed"):
        raise InputError("y mixes labels of several types. Make them all text, or all numbers.")
    check_classification_targets(values)
    classes, positions = np.unique(values, return_inverse=True)
    if len(classes) < 2:
        raise InputError(f"y has one class, `{classes[0]}`, and a classifier needs two or more.")
    return classes, positions


def numbers_of(y: Any) -> np.ndarray:
    """Give a target of numbers, which may be written as in a file."""
    numbers = RawTable.of_frame(pd.DataFrame({"y": _target(y)})).numbers("y").to_numpy()
    return _target(numbers)


def _target(y: Any) -> np.ndarray:
    if y is None:
        raise InputError("The estimator requires y to be passed, but the target y is None.")
    typed = type(y) is np.ndarray and y.dtype != object
    values = column_or_1d(y, warn=True) if typed else as_column(y, "y").to_numpy()
    if pd.isna(values).any() or (values.dtype.kind == "f" and np.isinf(values).any()):
        raise InputError("y has a missing or infinite value. Remove those rows.")
    return values


def _holds_mixed_columns(array: np.ndarray) -> bool:
    if array.dtype == object:
        return not any(isinstance(cell, dict) for cell in array.flat)
    return array.dtype.kind not in "biufc"


def _is_flat(X: Any, frame: pd.DataFrame) -> bool:
    if frame.shape[1] > 1:
        return False
    return is_scalar(X[0]) if isinstance(X, list | tuple) else len(getattr(X, "shape", ())) == 1


def _has_names(X: Any, frame: pd.DataFrame) -> bool:
    """An array's columns have only positions. A frame's have names, even if those are numbers."""
    return isinstance(X, pd.DataFrame | Mapping) or infer_dtype(frame.columns) == "string"


def _name(names: list[Hashable], key: Hashable) -> str:
    by_key = dict(enumerate(names)) | {name: name for name in names}
    if key in by_key:
        return str(by_key[key])
    return RawTable(pd.DataFrame(columns=list(map(str, names)))).name(str(key))
