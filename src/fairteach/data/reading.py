"""From delimited text to a `Table`. Only the columns that the layout names get through."""

import difflib
import logging
import operator
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairteach.data.settings import Layout
from fairteach.data.table import Table
from fairteach.errors import InputError

MAX_GROUPS = 20
MAX_CATEGORIES = 200
COMPARISON = re.compile(r"(.+?)\s*(>=|<=|=|>|<)\s*(.+)")
TRUTHS = dict.fromkeys(["1", "1.0", "true"], True) | dict.fromkeys(["0", "0.0", "false"], False)
NO_VALUE = ["na", "n/a", "nan", "null", "?"]
ORDERS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
log = logging.getLogger(__name__)


def read_table(paths: Sequence[Path], layout: Layout) -> Table:
    cells = pd.concat([_read_cells(path, layout) for path in paths], ignore_index=True)
    return to_table(cells, layout)


def _read_cells(path: Path, layout: Layout) -> pd.DataFrame:
    try:
        cells = pd.read_csv(
            path,
            sep=layout.separator,
            names=layout.header,
            comment=layout.comment,
            dtype=str,
            keep_default_na=False,
            skipinitialspace=True,
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path.name} cannot be read as a table: {str(error).strip()}\n"
            "Save it as UTF-8 text with one row a line, and check `separator` in its layout."
        ) from error
    if not isinstance(cells.index, pd.RangeIndex):  # pandas took the surplus cells as an index
        raise InputError(f"The rows of {path.name} have more cells than its header has names.")
    if len(cells.columns) == 1:
        raise InputError(
            f"{path.name} seems to have one column, `{cells.columns[0][:60]}`: "
            "check `separator` in its layout."
        )
    return cells.rename(columns=str.strip)


def to_table(cells: pd.DataFrame, layout: Layout) -> Table:
    """`cells` holds text, one column per field."""
    cells = cells.apply(lambda column: column.str.strip()).replace(layout.replace)
    cells = cells[(cells != "").any(axis=1)].rename_axis("row")
    for name, values in layout.keep.items():
        column = column_of(cells, name)
        for value in sorted(set(values) - set(column)):
            raise InputError(
                f"`keep` asks for `{value}` in `{name}`, which no row has. {_values(column)}"
            )
        cells = cells[column.isin(values)]
    if cells.empty:
        raise InputError("The table has no rows. Check the file, and `keep` in its layout.")

    label_column, label = label_of(cells, layout.label)
    _, group = group_of(cells, layout.group)
    if label_column in layout.features:
        raise InputError(f"`{label_column}` is the label. Remove it from `features`.")
    names = [name for name in layout.features if name != layout.group]
    if not names:
        raise InputError("`features` must name at least one column besides the group.")
    features = pd.DataFrame({name: feature_of(column_of(cells, name)) for name in names})
    return Table.of(features, label, group)


def column_of(cells: pd.DataFrame, name: str) -> pd.Series:
    if name not in cells:
        nearest = difflib.get_close_matches(name, list(cells.columns), n=3, cutoff=0)
        raise InputError(f"There is no column `{name}`. The nearest names: {', '.join(nearest)}.")
    values = cells[name]
    empty = values.index.get_level_values("row")[values.isna() | (values == "")]
    if len(empty):
        raise InputError(
            f"Column `{name}` is empty in {len(empty):,} rows, first in data row {empty[0] + 1}. "
            "Fill or remove those rows."
        )
    return values


def numbers_of(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    text = column[~np.isfinite(numbers)]
    if len(text):
        raise InputError(
            f"Column `{column.name}` should hold numbers, but data row {text.index[0] + 1} has "
            f"`{text.iloc[0]}`. Correct it; a number has a decimal point, and no other marks."
        )
    return numbers


def feature_of(column: pd.Series) -> pd.Series:
    """A column that is mostly numbers must be all numbers; any other is categorical."""
    if pd.to_numeric(column.str.replace(",", "."), errors="coerce").notna().mean() > 0.5:
        return numbers_of(column)
    if column.nunique() > MAX_CATEGORIES:
        raise InputError(
            f"Column `{column.name}` has {column.nunique():,} categories, and the limit is "
            f"{MAX_CATEGORIES}. Merge some, or leave the column out."
        )
    return column


def select(
    cells: pd.DataFrame, expression: str, *, must_vary: bool = True
) -> tuple[str, pd.Series]:
    """A column's name, with its values or the truth of a comparison such as `age<=25`."""
    match = COMPARISON.fullmatch(expression)
    if expression in cells or match is None:
        return expression, column_of(cells, expression)
    name, sign, value = match.groups()
    values = column_of(cells, name)
    if sign == "=":
        truth = values == value
        doubtful = values[~truth & values.str.lower().isin([value.lower(), *NO_VALUE])]
        if len(doubtful):
            raise InputError(
                f"Column `{name}` has `{doubtful.iloc[0]}` in data row {doubtful.index[0] + 1}. "
                f"It is unclear whether `{expression}` holds there. Correct or remove such rows."
            )
    elif re.fullmatch(r"-?\d+(\.\d+)?", value):
        truth = ORDERS[sign](numbers_of(values), float(value))
    else:
        raise InputError(f"`{expression}` must compare with a number.")
    if truth.nunique() < 2 and (must_vary or sign == "="):
        raise InputError(
            f"`{expression}` holds for {'every' if truth.all() else 'no'} row. {_values(values)}"
        )
    return name, truth


def label_of(cells: pd.DataFrame, expression: str, role: str = "label") -> tuple[str, pd.Series]:
    name, label = select(cells, expression, must_vary=role == "label")
    if label.dtype == bool:
        return name, label
    truth = label.str.lower().map(TRUTHS)
    if truth.isna().any():
        raise InputError(
            f"The {role} `{name}` is not 0 or 1. {_values(label)} "
            f"Say which is positive, as in `{name}={label.max()}`."
        )
    return name, truth.astype(bool)


def group_of(cells: pd.DataFrame, expression: str) -> tuple[str, pd.Series]:
    name, group = select(cells, expression)
    if group.dtype == bool:
        return name, group.map({True: expression, False: f"not {expression}"})
    if not 2 <= group.nunique() <= MAX_GROUPS:
        raise InputError(
            f"The group `{name}` must have 2 to {MAX_GROUPS} values, and has {group.nunique():,}. "
            "Choose another column, or a comparison such as `age<=25`."
        )
    warn_of_missing_groups(group)
    return name, group


def warn_of_missing_groups(group: pd.Series) -> None:
    """`NA` may be North America, so it stays a group."""
    for value in group.dropna().unique():
        if value.lower() in NO_VALUE:
            log.warning("`%s` in `%s` is taken as a group, not as missing.", value, group.name)


def _values(column: pd.Series) -> str:
    return f"Its commonest values: {', '.join(column.value_counts().index[:8])}."
