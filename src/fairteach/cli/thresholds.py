"""Comparisons such as `score>=0.5`, where the column is written in per cent."""

import re

from fairteach.data.tabular.raw_table import RawTable
from fairteach.data.tabular.selection import COMPARISON, SIGNS
from fairteach.errors import InputError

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
