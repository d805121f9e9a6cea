"""Labels and groups: how a user names them, and which groups can be held to a tolerance.

Each is a column, or a column with one comparison, which is parsed and never evaluated.
"""

import csv
import difflib
import io
import operator
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fairteach.data import spelling
from fairteach.data.column_types import ColumnType
from fairteach.data.groups import Typo, likely_typos, typo_notes
from fairteach.data.spelling import BOOLEANS, TEXT, as_text, meaning, plain, require_text
from fairteach.data.typer import RawTable
from fairteach.errors import InputError

MAX_GROUPS = 100
MAX_CONSTRAINED = 12
UNKNOWN = "(missing)"
COMPARISON = re.compile(r"(.+?)\s*(>=|<=|!=|==?|>|<)\s*(.+)")
NUMBER = r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|inf)"
FRACTION = r"0?\.[0-9]*[1-9][0-9]*"
ORDERS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
TRUTHS = {"1": True, "true": True, "0": False, "false": False}
SIGNED = {"1": True, "-1": False}
OPPOSITES = [{"yes", "no"}, {"y", "n"}, {"t", "f"}, {"1", "0"}, {"1", "-1"}, {"true", "false"}]
SHOWN = 12  # values, in a message


def name_of(group: Hashable) -> str:
    """Name a group. An intersection's parts are joined as in a CSV file, so no two share a name."""
    if not isinstance(group, tuple):
        return str(group)
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(group)
    return line.getvalue()


def parts_of(name: str) -> tuple[str, ...]:
    """Reduce a group's name to what its spellings share: the meaning of each of its parts."""
    return tuple(map(meaning, split_name(name)))


def split_name(name: str) -> tuple[str, ...]:
    """Undo `name_of`, but for runs of spaces."""
    return tuple(next(csv.reader([" ".join(name.split())]), []))


def spelt_as(group: pd.Series, known: Sequence[str]) -> pd.Series:
    """Respell each row's group as the one of the `known` names that it is, if it is one."""
    by_parts = {parts_of(name): name for name in known}
    others = [name for name in group.unique() if name not in known]
    return group.replace({name: by_parts.get(parts_of(name), name) for name in others})


def misspelt_groups(group: pd.Series) -> dict[str, Typo]:
    """Find the likely typos among the names that `joint_names` gave some rows."""
    sizes = group[group != UNKNOWN].value_counts().sort_index().to_dict()
    parts = {name: split_name(str(name)) for name in sizes}
    if len(set(map(len, parts.values()))) > 1 or len(set(parts.values())) < len(parts):
        return likely_typos(sizes)  # they come from one column, and some have a comma
    typos = likely_typos({parts[name]: size for name, size in sizes.items()})
    return {name: typos[parts[name]] for name in sizes if parts[name] in typos}


def joint_names(attributes: pd.DataFrame) -> pd.Series:
    """Name each row's group. It is `UNKNOWN` if any of its attributes is missing."""
    text = attributes.apply(as_text)
    codes, combinations = pd.MultiIndex.from_frame(text.fillna("")).factorize()
    if len(combinations) > MAX_GROUPS:
        raise InputError(
            f"There are {len(combinations):,} groups, and the limit is {MAX_GROUPS}. "
            "Merge some, or use a comparison such as `age<=25`."
        )
    names = [name_of(parts if len(parts) > 1 else parts[0]) for parts in combinations]
    group = pd.Series(pd.Index(names, dtype=TEXT)[codes], text.index)
    return group.mask(text.isna().any(axis=1), UNKNOWN)


def group_rule(min_group: int) -> str:
    """Say what a group needs in order to be constrained."""
    least = _least_of_a_label(min_group)
    return f"{min_group} rows to learn from, and {least} with each label (--min-group)"


def small_groups(label: pd.Series | None, group: pd.Series, min_group: int) -> pd.Series:
    """Describe, by name, the groups that are unknown or break `group_rule`.

    With no label, as for many classes or a number, only their rows count.
    """
    sizes = group.groupby(group).size()
    large = sizes >= min_group
    if label is not None:
        positives = label.groupby(group).sum()
        large &= positives.clip(upper=sizes - positives) >= _least_of_a_label(min_group)
    return _described(label, group)[~large | (sizes.index == UNKNOWN)]


def constrained(
    label: pd.Series | None, group: pd.Series, min_group: int
) -> tuple[list[str], list[str]]:
    """List the groups that keep `group_rule` and are no likely typos, with notes on the others."""
    described = _described(label, group)
    typos = misspelt_groups(group)
    notes = typo_notes(typos.values(), "it is not constrained, and sets no gap")
    small = small_groups(label, group, min_group).drop(list(typos), errors="ignore")
    large = list(described.index.drop([*small.index, *typos]))
    rule = f"{min_group} rows (--min-group)" if label is None else group_rule(min_group)
    if not 2 <= len(large) <= MAX_CONSTRAINED:
        more = ", and more" if len(described) > MAX_CONSTRAINED else ""
        refusal = (
            f"There must be 2 to {MAX_CONSTRAINED} groups that have {rule}, and there are "
            f"{len(large)}. Merge groups, use a comparison such as `age<=25`, or change that "
            f"setting. The groups: {', '.join(described.head(MAX_CONSTRAINED))}{more}."
        )
        raise InputError(" ".join([refusal, *notes]))
    if not small.empty:
        notes.append(
            f"Not constrained: {', '.join(small)}. A group must be known, and have {rule}."
        )
    return large, notes


def reference_among(names: list[str], group: str) -> str:
    """Find the group that --reference names, however it is spelt."""
    if group in names:
        return group
    matches = [name for name in names if parts_of(name) == parts_of(plain(group))]
    if len(matches) != 1:
        nearest = ", ".join(f"`{name}`" for name in difflib.get_close_matches(group, names, 12, 0))
        raise InputError(f"--reference must name a group, and `{group}` is none. Try: {nearest}.")
    return matches[0]


def _least_of_a_label(min_group: int) -> int:
    return max(min_group // 6, 1)


def _described(label: pd.Series | None, group: pd.Series) -> pd.Series:
    sizes = group.groupby(group).size()
    counts = [f"{n_rows:,} rows" for n_rows in sizes]
    if label is not None:
        positives = label.groupby(group).sum()
        counts = [f"{rows}, {n:,} positive" for rows, n in zip(counts, positives, strict=True)]
    words = [f"`{name}` ({count})" for name, count in zip(sizes.index, counts, strict=True)]
    return pd.Series(words, sizes.index, dtype=TEXT)


class Comparison(NamedTuple):
    """The three parts of an expression such as `age<=25`, as they were written."""

    column: str
    sign: str
    value: str


class Attribute(NamedTuple):
    """One of the expressions that give a model's groups, parsed with no table at hand."""

    expression: str
    column: str
    sign: str | None = None
    """None if the column's own values are the groups."""
    value: str = ""

    @classmethod
    def of(cls, expression: str, names: Iterable[str]) -> Self:
        """Parse an expression. The `names` that it gave groups show whether it is a comparison."""
        match = COMPARISON.fullmatch(expression.strip())
        outcomes = {meaning(expression), meaning(f"not {expression}")}
        if match and set(map(meaning, names)) <= outcomes:
            return cls(expression, *match.groups())
        return cls(expression, expression)

    def outcome(self, holds: bool) -> str:
        """Name the rows for which the comparison holds, or the others."""
        return self.expression if holds else f"not {self.expression}"

    def number(self, column_type: ColumnType) -> float:
        """Give the value as a number in the column's unit, or NaN."""
        if self.sign in ORDERS:
            return threshold_of(self.value, lambda: column_type)
        return _number(BOOLEANS.get(plain(self.value), self.value))


def source_of(raw: RawTable, expression: str) -> str:
    """Name the column that an expression reads."""
    require_text(expression)
    comparison = _comparison(raw, expression)
    return raw.name(comparison.column if comparison else expression)


def select(raw: RawTable, expression: str, *, new_rows: bool = False) -> pd.Series:
    """Give a column's values as text, or the truth of a comparison. Missing stays missing.

    A value that no row has is taken to be misspelt, unless these are `new_rows` for a model.
    """
    name = source_of(raw, expression)
    comparison = _comparison(raw, expression)
    if comparison is None:
        return as_text(raw.values(name))
    if comparison.sign in ORDERS:
        is_number = not np.isnan(_number(comparison.value))
        values = raw.numbers(name) if is_number else raw.column(name)
        threshold = threshold_of(comparison.value, lambda: raw.type_of(name))
        if np.isnan(threshold):
            raise InputError(f"`{expression}` must compare with a number.")
        holds = ORDERS[comparison.sign](values, threshold)
    else:
        values = raw.values(name)
        matches = _equal_to(values, comparison.value)
        if not matches and not new_rows:
            raise InputError(f"No row has `{comparison.value}` in `{name}`. {commonest(values)}")
        if matches and values.dtype != float and not new_rows:
            _require_one_punctuation(values, matches, expression, comparison.value)
        holds = ~values.isin(matches) if comparison.sign == "!=" else values.isin(matches)
    return holds.astype("boolean").mask(values.isna())


def label_of(raw: RawTable, expression: str, role: str = "label") -> pd.Series:
    """Read a label from a comparison, or from a column of 0 and 1, of -1 and 1, or of booleans.

    `role` is what messages call it. Only the role "label" must have both values: a model that
    flags nobody is a finding.
    """
    name = source_of(raw, expression)
    absent = role != "label" and _is_absent(raw, expression)
    label = select(raw, expression, new_rows=absent)
    if absent:
        raw.remarks[name]["absent"] = f"No row has that value. {commonest(raw.values(name))}"
    if label.dtype != "boolean":
        label = _as_truths(label, raw.values(name), role)
    if role == "label" and label.nunique() < 2:
        raise InputError(
            f"`{expression}` holds for {'every' if label.any() else 'no'} row. "
            f"{commonest(raw.values(name))}"
        )
    return label.rename(name)


def groups_of(raw: RawTable, expressions: Sequence[str], *, new_rows: bool = False) -> pd.DataFrame:
    """Give one column of group names for each expression."""
    groups = {}
    for expression in expressions:
        values = select(raw, expression, new_rows=new_rows)
        if values.dtype == "boolean":
            values = values.map({True: expression, False: f"not {expression}"}).astype(TEXT)
        groups[expression] = values
    return pd.DataFrame(groups)


def compared_values(raw: RawTable, expressions: Sequence[str]) -> dict[str, list[str]]:
    """List the values of each column of text that is compared with one, as in `sex=female`."""
    known = {}
    for expression in expressions:
        comparison = _comparison(raw, expression)
        if comparison is None or comparison.sign in ORDERS:
            continue
        name = raw.name(comparison.column)
        values = raw.values(name)
        if values.dtype != float and raw.type_of(name).kind != "booleans":
            known[name] = sorted(values.dropna().unique())
    return known


def in_column_units(raw: RawTable, expression: str) -> str:
    """Rewrite a comparison such as `score>=0.5`, if its column is written in per cent.

    The reader takes 50% as 50, so a bare 0.5 would mean 0.5% and hold for nearly every row. A
    workbook stores 50% as 0.5, so there it means 50%. In a text file it is refused, unless no cell
    reaches 50%.
    """
    comparison = _comparison(raw, expression)
    if comparison is None:
        return expression
    name, sign, fraction = comparison
    if sign not in ORDERS or not re.fullmatch(FRACTION, fraction):
        return expression
    cells = raw.cells[raw.name(name)]
    if cells.dtype != TEXT or not cells.str.endswith("%").any():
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


def complete(values: pd.Series) -> pd.Series:
    """Give the values back, and refuse them if one is missing."""
    rows = values.index[values.isna()]
    if len(rows):
        raise InputError(
            f"Column `{values.name}` is missing in {len(rows):,} rows, first in data row "
            f"{rows[0] + 1}. Fill or remove those rows."
        )
    return values


def commonest(values: pd.Series) -> str:
    """Name a column's commonest values, in a sentence."""
    counts = as_text(values).value_counts()
    lead = "Its values" if len(counts) <= SHOWN else f"The commonest of its {len(counts):,} values"
    return f"{lead}: {', '.join(counts.index[:SHOWN])}."


def _comparison(raw: RawTable, expression: str) -> Comparison | None:
    """Parse an expression, unless it is a column's name as it stands."""
    match = None if raw.has(expression) else COMPARISON.fullmatch(expression.strip())
    return Comparison(*match.groups()) if match else None


def _as_truths(text: pd.Series, values: pd.Series, role: str) -> pd.Series:
    words = text.str.lower().replace("-0", "0")
    truths = words.map(SIGNED if (words == "-1").any() else TRUTHS).astype("boolean")
    if (truths.isna() == text.isna()).all():
        return truths
    example = f">={values.median():g}" if values.dtype == float else f"={values.dropna().max()}"
    raise InputError(
        f"The {role} `{values.name}` is not 0 or 1. {commonest(values)} "
        f"Say which is positive, as in `{values.name}{example}`."
    )


def _require_one_punctuation(
    values: pd.Series, matches: list[str | float], expression: str, wanted: str
) -> None:
    """Refuse a column that has both `>50K` and `>50K.`, as two joined files may."""
    stem = plain(wanted).rstrip(".,;!")
    for value in values.dropna().unique():
        if plain(value).rstrip(".,;!") == stem and value not in matches:
            raise InputError(
                f"Column `{values.name}` has both `{matches[0]}` and `{value}`. It is unclear "
                f"whether `{expression}` holds for the second. Spell them alike."
            )


def _is_absent(raw: RawTable, expression: str) -> bool:
    """Say whether a prediction is compared with a value that it could have, but never has.

    That is so if the column has one value, unlike the wanted one, or if another column has the
    wanted value beside all of this one's. Anything else is taken to be misspelt.
    """
    comparison = _comparison(raw, expression)
    if comparison is None or comparison.sign in ORDERS:
        return False
    values = raw.values(comparison.column)
    known = set(map(plain, as_text(values).dropna().unique()))
    if not known or _equal_to(values, comparison.value):
        return False
    wanted = plain(comparison.value)
    together = known | {wanted}
    if together in OPPOSITES:
        return True
    for _, cells in raw.cells.items():
        distinct = cells.dropna().drop_duplicates()
        if len(distinct) <= 100 and together <= set(map(plain, as_text(distinct))):
            return True
    if any(known < pair for pair in OPPOSITES):  # beside `no`, `yse` is a slip
        return False
    return len(known) == 1 and not difflib.get_close_matches(wanted, known, cutoff=0.8)


def threshold_of(value: str, column_type: Callable[[], ColumnType]) -> float:
    """Give what a column is compared with in the column's unit, or NaN if it is no such value."""
    number = _number(value)
    if not np.isnan(number):
        is_fraction = value.endswith("%") and not column_type().percent and column_type().fractions
        return float(f"{number / 100:.15g}") if is_fraction else number
    written = pd.Index([value], dtype=TEXT)
    if column_type().kind == "dates" and spelling.year_last(written).empty:
        return float(spelling.dates(written, None)[0])
    if column_type().kind == "durations":
        return float(spelling.durations(written)[0])
    return np.nan


def _number(value: str) -> float:
    digits = spelling.bare(pd.Index([value]))[0]
    return float(digits) if re.fullmatch(NUMBER, digits) else np.nan


def _equal_to(values: pd.Series, value: str) -> list[str | float]:
    """List the column's values that `value` stands for."""
    distinct = values.dropna().unique()
    wanted = plain(value)
    if values.dtype == float:
        return list(distinct[distinct == _number(BOOLEANS.get(wanted, value))])
    are_booleans = set(map(plain, distinct)) <= set(BOOLEANS)
    reduce = spelling.meaning if are_booleans else plain
    return [known for known in distinct if reduce(known) == reduce(value)]
