"""An X and y given in Python, as the features, groups and labels that a fit takes."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.sparse import issparse
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from fairteach.data.frames import Kind, as_column, as_frame, canonical, kind_of
from fairteach.data.groups import joint_names
from fairteach.data.spelling import plain, usual_spelling
from fairteach.data.typer import RawTable
from fairteach.errors import InputError


def table_of(X: Any, min_rows: int) -> pd.DataFrame:
    """Any table. scikit-learn checks plain arrays, so its users get the errors that they know."""
    if np.ma.isMaskedArray(X):
        X = pd.DataFrame(X).to_numpy()  # what is masked is missing
    if issparse(X) or (isinstance(X, np.ndarray) and not _holds_mixed_columns(X)):
        X = check_array(X, ensure_all_finite="allow-nan", ensure_min_samples=min_rows)
    frame = as_frame(X, "X")
    if len(frame) < min_rows or frame.columns.empty:
        raise InputError(f"X has {len(frame)} sample(s) and {frame.shape[1]} feature(s): too few.")
    if frame.shape[1] == 1 and not _has_names(X, frame) and np.ndim(X) == 1:
        raise InputError("X is a single row or column. Reshape your data to rows of columns.")
    return frame


def _holds_mixed_columns(array: np.ndarray) -> bool:
    if array.dtype == object:
        return not any(isinstance(cell, dict) for cell in array.flat)
    return array.dtype.kind not in "biufc"


def _has_names(X: Any, frame: pd.DataFrame) -> bool:
    """An array's columns have only positions. A frame's have names, even if those are numbers."""
    return isinstance(X, pd.DataFrame | Mapping) or infer_dtype(frame.columns) == "string"


@dataclass(frozen=True)
class Schema:
    """The columns of the X that was fitted. Every later X is read in the same way."""

    names: list[Hashable]
    named: bool
    """Whether the names are the user's, and not just positions."""
    groups: list[str]
    kinds: dict[str, Kind]
    """Of the features."""

    @classmethod
    def fit(cls, X: Any, frame: pd.DataFrame, group_columns: list[Any]) -> Self:
        names = list(frame.columns)
        groups = [_name(names, key) for key in group_columns]
        kinds = {
            str(name): _kind(column, untyped=isinstance(X, np.ndarray))
            for name, column in frame.items()
            if str(name) not in groups
        }
        if not kinds:
            raise InputError("X has no column to learn from, besides the group.")
        return cls(names, _has_names(X, frame), list(dict.fromkeys(groups)), kinds)

    def name(self, key: Hashable) -> str:
        return _name(self.names, key)

    def arranged(self, X: Any, frame: pd.DataFrame) -> pd.DataFrame:
        """With the fitted names and order, if its columns differ only in order, case or spaces."""
        if not (self.named and _has_names(X, frame)) or frame.shape[1] != len(self.names):
            return frame
        if set(frame.columns) == set(self.names):
            return frame[self.names]
        given = {plain(str(name)): name for name in frame.columns}
        wanted = [plain(str(name)) for name in self.names]
        if sorted(given) != sorted(wanted):
            return frame
        return frame[[given[name] for name in wanted]].set_axis(self.names, axis=1)

    def read(
        self, frame: pd.DataFrame, features: Iterable[str]
    ) -> tuple[pd.DataFrame, pd.Series | None]:
        """Those features, and the group if X holds it."""
        frame = frame.set_axis(list(map(str, self.names)), axis=1).reset_index(drop=True)
        typed = {name: _values(frame[name], self.kinds[name]) for name in features}
        return pd.DataFrame(typed), group_of(frame[self.groups]) if self.groups else None


def _name(names: list[Hashable], key: Hashable) -> str:
    """Of the column with that name or else position."""
    places = dict([*enumerate(names), *zip(names, names, strict=True)])
    spelt = RawTable(pd.DataFrame(columns=list(map(str, names))))
    return str(places[key]) if key in places else spelt.name(str(key))


def _kind(column: pd.Series, *, untyped: bool) -> Kind:
    """An array has one type for all columns, so its numbers may have become text."""
    if infer_dtype(column) == "complex":
        raise InputError(f"Complex data not supported, and column `{column.name}` holds some.")
    if untyped and pd.to_numeric(column.dropna().astype("str"), errors="coerce").notna().all():
        return "number"
    return kind_of(column)


def _values(column: pd.Series, kind: Kind) -> pd.Series:
    values = canonical(column, kind)
    if kind == "text":
        return usual_spelling(values.str.strip())
    if np.isinf(values).any():
        raise InputError(f"Column `{column.name}` has an infinite value. Make it NaN, or a number.")
    return values


def group_of(attributes: pd.DataFrame) -> pd.Series:
    """Each row's group. Booleans keep their names, and a model matches those with 0 and 1."""
    parts = {
        place: column.astype("str")
        if infer_dtype(column.astype(object)) == "boolean"
        else _values(column, "text")
        for place, (_, column) in enumerate(attributes.reset_index(drop=True).items())
    }
    return joint_names(pd.DataFrame(parts))


def classes_of(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The two labels in order, and each row's position among them."""
    if y is None:
        raise InputError("GFTClassifier requires y to be passed, but the target y is None.")
    typed = type(y) is np.ndarray and y.dtype != object
    values = column_or_1d(y, warn=True) if typed else as_column(y, "y").to_numpy()
    if pd.isna(values).any() or (values.dtype.kind == "f" and np.isinf(values).any()):
        raise InputError("y has a missing or infinite value. Remove those rows.")
    if infer_dtype(values).startswith("mixed"):
        raise InputError("y mixes labels of several types. Make them all text, or all numbers.")
    check_classification_targets(values)
    classes, positions = np.unique(values, return_inverse=True)
    if len(classes) != 2:
        raise InputError(
            f"Only binary classification is supported. y has {len(classes):,} class(es), such as "
            f"{', '.join(f'`{label}`' for label in classes[:5])}."
        )
    return classes, positions
