"""Labels and groups: a column, or a column with one comparison. Parsed, and never evaluated."""

import operator
import re
from collections.abc import Sequence

import pandas as pd

from fairteach.data.tabular.raw_table import RawTable, plain
from fairteach.errors import InputError

COMPARISON = re.compile(r"(.+?)\s*(>=|<=|!=|==?|>|<)\s*(.+)")
SIGNS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
TRUTHS = {"1": True, "true": True, "0": False, "false": False}


def source_of(raw: RawTable, expression: str) -> str:
    """The column that an expression reads."""
    match = _comparison(raw, expression)
    return raw.name(match[1] if match else expression)


def select(raw: RawTable, expression: str, *, new_rows: bool = False) -> pd.Series:
    """A column's values as text, or the truth of a comparison. NaN where a value is missing.

    A value that no row has is taken to be misspelt, unless these are `new_rows` for a model.
    """
    name, match = source_of(raw, expression), _comparison(raw, expression)
    if match is None:
        return as_text(raw.column(name))
    _, sign, value = match.groups()
    number = pd.to_numeric(value, errors="coerce")
    if sign in SIGNS:
        if pd.isna(number):
            raise InputError(f"`{expression}` must compare with a number.")
        values = raw.numbers(name)
        truth = SIGNS[sign](values, number)
    else:
        values = raw.column(name)
        same = [known for known in values.dropna().unique() if _same(known, value, number)]
        if not same and not new_rows:
            raise InputError(f"No row has `{value}` in `{name}`. {commonest(values)}")
        for near in values.dropna().unique() if same and values.dtype != float else []:
            if near not in same and plain(near).rstrip(".,;!") == plain(value).rstrip(".,;!"):
                raise InputError(
                    f"Column `{name}` has both `{same[0]}` and `{near}`. It is unclear whether "
                    f"`{expression}` holds for the second. Spell them alike."
                )
        truth = values.isin(same) ^ (sign == "!=")
    return truth.astype("boolean").mask(values.isna())


def label_of(raw: RawTable, expression: str, role: str = "label") -> pd.Series:
    name, label = source_of(raw, expression), select(raw, expression)
    if label.dtype != "boolean":
        truth = label.str.lower().map(TRUTHS).astype("boolean")
        if (truth.isna() != label.isna()).any():
            values = raw.column(name)
            example = f">={values.median():g}" if values.dtype == float else f"={values.max()}"
            raise InputError(
                f"The {role} `{name}` is not 0 or 1. {commonest(values)} "
                f"Say which is positive, as in `{name}{example}`."
            )
        label = truth
    if role == "label" and label.nunique() < 2:
        raise InputError(
            f"`{expression}` holds for {'every' if label.any() else 'no'} row. "
            f"{commonest(raw.column(name))}"
        )
    return label.rename(name)


def groups_of(raw: RawTable, expressions: Sequence[str], *, new_rows: bool = False) -> pd.DataFrame:
    """One column of names for each expression."""
    groups = {}
    for expression in expressions:
        values = select(raw, expression, new_rows=new_rows)
        if values.dtype == "boolean":
            values = values.map({True: expression, False: f"not {expression}"}).astype("str")
        groups[expression] = values
    return pd.DataFrame(groups)


def compared_values(raw: RawTable, expressions: Sequence[str]) -> dict[str, list[str]]:
    """The values of each column of text that is compared with one, as in `sex=female`."""
    matches = filter(None, (_comparison(raw, expression) for expression in expressions))
    columns = [raw.column(match[1]) for match in matches if match[2] not in SIGNS]
    return {str(c.name): sorted(c.dropna().unique()) for c in columns if c.dtype != float}


def complete(values: pd.Series) -> pd.Series:
    if len(rows := values.index[values.isna()]):
        raise InputError(
            f"Column `{values.name}` is missing in {len(rows):,} rows, first in data row "
            f"{rows[0] + 1}. Fill or remove those rows."
        )
    return values


def as_text(values: pd.Series) -> pd.Series:
    """The code 2 is `2`, even where a missing value has made it the number 2.0."""
    return values.astype("str").str.replace(r"^(-?\d+)\.0$", r"\1", regex=True)


def commonest(values: pd.Series) -> str:
    counts = as_text(values).value_counts()
    lead = "Its values" if len(counts) <= 12 else f"The commonest of its {len(counts):,} values"
    return f"{lead}: {', '.join(counts.index[:12])}."


def _comparison(raw: RawTable, expression: str) -> re.Match[str] | None:
    return None if raw.has(expression) else COMPARISON.fullmatch(expression.strip())


def _same(known: str | float, value: str, number: float) -> bool:
    return plain(known) == plain(value) if isinstance(known, str) else known == number
