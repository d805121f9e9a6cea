"""Comparisons such as `score>=0.5`, where the column is written in per cent.

Labels and groups: a column, or a column with one comparison. Parsed, and never evaluated.
"""

import difflib
import operator
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairteach.data import spelling, times
from fairteach.data.spelling import BOOLEANS, plain, require_text
from fairteach.data.typer import RawTable
from fairteach.errors import InputError

COMPARISON = re.compile(r"(.+?)\s*(>=|<=|!=|==?|>|<)\s*(.+)")
NUMBER = r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|inf)"
SIGNS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
TRUTHS = {"1": True, "true": True, "0": False, "false": False}
SIGNED = {"1": True, "-1": False}
OPPOSITES = [{"yes", "no"}, {"y", "n"}, {"t", "f"}, {"1", "0"}, {"1", "-1"}, {"true", "false"}]


def source_of(raw: RawTable, expression: str) -> str:
    """The column that an expression reads."""
    require_text(expression)
    match = _comparison(raw, expression)
    return raw.name(match[1] if match else expression)


def select(raw: RawTable, expression: str, *, new_rows: bool = False) -> pd.Series:
    """A column's values as text, or the truth of a comparison. NaN where a value is missing.

    A value that no row has is taken to be misspelt, unless these are `new_rows` for a model.
    """
    name, match = source_of(raw, expression), _comparison(raw, expression)
    if match is None:
        return as_text(raw.values(name))
    _, sign, value = match.groups()
    if sign in SIGNS:
        values, threshold = _ordered(raw, name, value)
        if np.isnan(threshold):
            raise InputError(f"`{expression}` must compare with a number.")
        return SIGNS[sign](values, threshold).astype("boolean").mask(values.isna())
    values = raw.values(name)
    same = _equal_to(values, value)
    if not same and not new_rows:
        raise InputError(f"No row has `{value}` in `{name}`. {commonest(values)}")
    if same and values.dtype != float:
        stem = plain(value).rstrip(".,;!")
        near = [v for v in values.dropna().unique() if plain(v).rstrip(".,;!") == stem]
        if others := [known for known in near if known not in same]:
            raise InputError(
                f"Column `{name}` has both `{same[0]}` and `{others[0]}`. It is unclear whether "
                f"`{expression}` holds for the second. Spell them alike."
            )
    return (values.isin(same) ^ (sign == "!=")).astype("boolean").mask(values.isna())


def label_of(raw: RawTable, expression: str, role: str = "label") -> pd.Series:
    """From a comparison, or from a column of 0 and 1, of -1 and 1, or of booleans.

    Only a label must have both values. A model that flags nobody is a finding.
    """
    name = source_of(raw, expression)
    absent = role != "label" and _is_absent(raw, expression)
    label = select(raw, expression, new_rows=absent)
    if absent:
        raw.remarks[name]["absent"] = f"No row has that value. {commonest(raw.values(name))}"
    if label.dtype != "boolean":
        spelt = label.str.lower().replace("-0", "0")
        truth = spelt.map(SIGNED if (spelt == "-1").any() else TRUTHS).astype("boolean")
        if (truth.isna() != label.isna()).any():
            values = raw.values(name)
            example = (
                f">={values.median():g}" if values.dtype == float else f"={values.dropna().max()}"
            )
            raise InputError(
                f"The {role} `{name}` is not 0 or 1. {commonest(values)} "
                f"Say which is positive, as in `{name}{example}`."
            )
        label = truth
    if role == "label" and label.nunique() < 2:
        raise InputError(
            f"`{expression}` holds for {'every' if label.any() else 'no'} row. "
            f"{commonest(raw.values(name))}"
        )
    return label.rename(name)


def _is_absent(raw: RawTable, expression: str) -> bool:
    """Whether a prediction is compared with a value that it could have, but never has.

    That is so if the column has one value, unlike the wanted one, or if another column has the
    wanted value beside all of this one's. Anything else is taken to be misspelt.
    """
    match = _comparison(raw, expression)
    if match is None or match[2] in SIGNS or _equal_to(values := raw.values(match[1]), match[3]):
        return False
    wanted, known = plain(match[3]), set(map(plain, as_text(values).dropna().unique()))
    if not known or known | {wanted} in OPPOSITES:
        return bool(known)
    columns = (cells.unique() for _, cells in raw.cells.items())
    if any(len(other) <= 100 and known | {wanted} <= set(map(plain, other)) for other in columns):
        return True
    if any(known < pair for pair in OPPOSITES):  # beside `no`, `yse` is a slip
        return False
    return len(known) == 1 and not difflib.get_close_matches(wanted, known, cutoff=0.8)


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
    columns = [raw.values(match[1]) for match in matches if match[2] not in SIGNS]
    columns = [c for c in columns if raw.type_of(str(c.name)).kind != "booleans"]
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


def _ordered(raw: RawTable, name: str, value: str) -> tuple[pd.Series, float]:
    """A column and a threshold, as numbers of one unit."""
    spelt = pd.Index([value], dtype="str")
    if np.isnan(number := _number(value)):
        kind = raw.type_of(name).kind
        if kind == "dates" and times.year_last(spelt).empty:
            return raw.column(name), times.dates(spelt, None)[0]
        return raw.column(name), times.durations(spelt)[0] if kind == "durations" else np.nan
    values = raw.numbers(name)
    if value.endswith("%") and not raw.type_of(name).percent and raw.type_of(name).fractions:
        number = float(f"{number / 100:.15g}")
    return values, number


def _number(value: str) -> float:
    digits = spelling.bare(pd.Index([value]))[0]
    return float(digits) if re.fullmatch(NUMBER, digits) else np.nan


def _equal_to(values: pd.Series, value: str) -> list[str | float]:
    """The column's own values that `value` stands for."""
    distinct, word = values.dropna().unique(), plain(value)
    if values.dtype == float:
        return list(distinct[distinct == _number(BOOLEANS.get(word, value))])
    words = [plain(known) for known in distinct]
    if set(words) <= set(BOOLEANS):
        words, word = [BOOLEANS[known] for known in words], BOOLEANS.get(word, word)
    return [known for known, spelt in zip(distinct, words, strict=True) if spelt == word]


FRACTION = r"0?\.[0-9]*[1-9][0-9]*"


def in_column_units(raw: RawTable, expression: str) -> str:
    """The reader takes 50% as 50, so a bare 0.5 would mean 0.5% and hold for nearly every row.

    A workbook stores 50% as 0.5, so there it means 50%. In a text file it is refused, unless no
    cell reaches 50%.
    """
    match = None if raw.has(expression) else COMPARISON.fullmatch(expression.strip())
    if match is None or match[2] not in SIGNS or not re.fullmatch(FRACTION, match[3]):
        return expression
    name, sign, fraction = match.groups()
    if not raw.cells[raw.name(name)].str.endswith("%").any():
        return expression
    percent = f"{float(fraction) * 100:.15g}"
    meant = f"{name}{sign}{percent}%"
    if raw.separator is None:
        raw.notes.append(f"Took `{expression}` as `{meant}`, since that column is in per cent.")
        return meant
    if raw.numbers(name).max() >= float(percent):
        raise InputError(
            f"Column `{name}` is in per cent, so `{expression}` is unclear. Write `{meant}` or "
            f"`{name}{sign}{fraction}%`."
        )
    return expression
