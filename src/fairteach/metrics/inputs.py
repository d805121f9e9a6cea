"""The checks that the audits make of what they are given."""

from typing import Any

import numpy as np
import pandas as pd

from fairteach.data.tabular.groups import MAX_GROUPS, name_of
from fairteach.errors import InputError


def require_aligned(**arrays: Any) -> None:
    """Rows are matched by position, so lengths must agree, and so must any pandas indexes."""
    given = {name: values for name, values in arrays.items() if values is not None}
    lengths = {name: len(values) for name, values in given.items()}
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"The inputs must have the same number of rows, but {sizes}.")
    if 0 in lengths.values():
        raise InputError(f"There are no rows in {next(iter(given))}.")
    indexed = [
        (name, v.index) for name, v in given.items() if isinstance(v, pd.Series | pd.DataFrame)
    ]
    for name, index in indexed[1:]:
        if not index.equals(indexed[0][1]):
            raise InputError(
                f"The indexes of {indexed[0][0]} and {name} differ, so their rows may not match. "
                "Reindex one like the other, or pass arrays if the positions do match."
            )


def numbers(values: Any, name: str) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers, with none missing: {error}.") from error
    if array.shape not in [(len(array),), (len(array), 1)]:
        raise InputError(f"{name} must have one value for each row, and has shape {array.shape}.")
    if not np.isfinite(array).all():
        raise InputError(f"{name} is missing or infinite in row {np.isfinite(array).argmin() + 1}.")
    return array.ravel()


def binary(values: Any, name: str) -> np.ndarray:
    array = numbers(values, name)
    if (other := (array != 0) & (array != 1)).any():
        raise InputError(
            f"{name} must be 0 or 1, but row {other.argmax() + 1} has {array[other.argmax()]:g}. "
            f"Say what is positive, as in `{name} >= 0.5`."
        )
    return array.astype(np.intp)


def as_frame(values: Any) -> pd.DataFrame:
    """One column for each attribute."""
    if np.isscalar(values):
        raise InputError(f"Give each row's group, as in `table[{values!r}]`, and not one value.")
    return values.to_frame() if isinstance(values, pd.Series) else pd.DataFrame(values)


def rows_of(values: Any, frame: pd.DataFrame) -> pd.DataFrame | range:
    """`frame`, which was made from `values`, if its index is the user's own. Else its length."""
    parts = values.values() if isinstance(values, dict) else [values]
    indexed = any(isinstance(part, pd.Series | pd.DataFrame) for part in parts)
    return frame if indexed else range(len(frame))


def factorise(frame: pd.DataFrame, what: str = "group") -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the sorted values or, with several columns, their combinations."""
    coded = [pd.factorize(column, sort=True) for _, column in frame.items()]
    missing = np.any([codes < 0 for codes, _ in coded], axis=0)
    if missing.any():
        raise InputError(
            f"The {what} is missing in {missing.sum():,} of the rows, first in row "
            f"{missing.argmax() + 1}. Remove those rows, or give them a value such as `unknown`."
        )
    joint = coded[0][0]
    for codes, values in coded[1:]:
        joint = pd.factorize(joint * len(values) + codes, sort=True)[0]
    if joint.max() >= MAX_GROUPS:
        raise InputError(
            f"The {what} has {joint.max() + 1:,} values, and the limit is {MAX_GROUPS}. "
            "Merge some, or use a comparison such as `age<=25`."
        )
    example = np.empty(joint.max() + 1, int)
    example[joint] = np.arange(len(joint))
    levels = [list(values[codes[example]]) for codes, values in coded]
    if len(levels) == 1:
        return joint, pd.Index(levels[0], name=what)
    return joint, pd.MultiIndex.from_arrays(levels, names=list(frame.columns))


def require_several(groups: pd.Index) -> None:
    if len(groups) < 2:
        raise InputError(
            f"Every row is in group `{name_of(groups[0])}`: there is nothing to compare."
        )
