"""Which kind of label a column holds. Where that is open, the user is asked."""

import numpy as np
import pandas as pd

from fairteach.data.columns import MIN_ROWS
from fairteach.data.groups import TINY_IF_FEW, likely_typos
from fairteach.data.selection import commonest, label_of
from fairteach.data.settings import MIN_GROUP
from fairteach.data.spelling import as_text
from fairteach.data.typer import RawTable
from fairteach.errors import InputError
from fairteach.metrics.criteria import Task
from fairteach.metrics.kinds import MAX_CLASSES, LabelKind, ManyClasses, Number
from fairteach.metrics.labels import USUAL_LABELS, spelling_of

FEW_VALUES = 12  # with a decimal point, which may still be codes
STRAYS = 0.05  # the share of the rows that may be strays beside two labels


def has_two_values(column: pd.Series) -> bool:
    """Say whether a column has two values at most, however they are spelt."""
    return len(set(map(spelling_of, column.dropna().unique()[:100].tolist()))) <= 2


def task_of(raw: RawTable, label: str | None, prediction: str | None = None) -> Task:
    """Find the task from a table's label, its predictions, or both. A comparison is binary."""
    expressions = [each for each in (label, prediction) if each]
    if not all(map(raw.has, expressions)):
        return "binary"
    columns = [raw.values(each).dropna() for each in expressions]
    values = columns[0]
    if has_two_values(values):
        return "binary"
    if raw.type_of(str(values.name)).kind in ("dates", "durations"):
        raise InputError(
            f"`{values.name}` holds times. Give them as numbers, or compare them with one, as in "
            f"`{values.name}>={values.iloc[0]}`."
        )
    if values.dtype != float:
        for column in columns:  # a class of the label may be predicted as seldom as it likes
            others = as_text(column[~column.isin(values)])
            require_no_stray(pd.concat([values, others]), str(column.name), has_option=True)
        return "multiclass"

    if values.nunique() <= MAX_CLASSES:
        require_no_stray(as_text(values), str(values.name), has_option=True)
    if label and prediction and set(map(spelling_of, columns[1].unique()[:3])) <= {"0", "1"}:
        return "binary"  # and the label is refused, since it needs a comparison
    example = f"`{values.name}>={values.median():.4g}`"
    if not label and values.between(0, 1).all():
        raise InputError(
            f"`{values.name}` looks like a score. Say what is positive, as in {example}, or give "
            "--task regression (task='regression') to compare the scores themselves."
        )
    has_fractions = any(each.dtype == float and (each % 1 != 0).any() for each in columns)
    n_values = max(each.nunique() for each in columns)
    if n_values > (FEW_VALUES if has_fractions else MAX_CLASSES):
        return "regression"
    numbers = "a few numbers" if has_fractions else "whole numbers"
    raise InputError(
        f"`{values.name}` has {numbers}, which could be classes or amounts. "
        f"{commonest(values)} Give --task multiclass or --task regression (task=...), or say what "
        f"is positive, as in {example}."
    )


def require_no_stray(values: pd.Series, name: str, *, has_option: bool) -> None:
    """Refuse text in which a rare value looks like a slip, and not like a class of its own."""
    by_spelling = values.value_counts().groupby(spelling_of).sum()
    counts = {str(word): int(n) for word, n in by_spelling.nlargest(len(by_spelling)).items()}
    if len(counts) <= 2:
        return
    if stray := _stray_among(counts, np.inf if has_option else MIN_GROUP):
        value, beside = stray
        remedy = "give --task (task=...)" if has_option else "get more of its rows, or merge it"
        raise InputError(
            f"`{name}` has `{value}` in {counts[value]:,} of its rows, beside {beside}. That looks "
            f"like a slip. Correct or remove those rows or, if it is a value of its own, {remedy}."
        )


def require_classes(values: pd.Series) -> None:
    """Refuse what a classifier must not take for classes: too many, two spellings, or a slip."""
    if len(ManyClasses.of([values]).classes) < values.nunique():
        distinct = values.drop_duplicates()
        twice = distinct[distinct.map(spelling_of).duplicated(keep=False)].sort_values()
        raise InputError(
            f"`{values.name}` spells a class in several ways, such as `{twice.iloc[0]}`."
        )
    require_no_stray(values, str(values.name), has_option=False)


def _stray_among(counts: dict[str, int], most: float) -> tuple[str, str] | None:
    """Find a stray among values that are counted from the commonest, and name what it is beside.

    Beside labels such as yes and no, any rare value with under `most` rows is one.
    """
    first, second, third, *_ = counts
    rest = 1 - (counts[first] + counts[second]) / sum(counts.values())
    is_customary = any({first, second} == set(pair) for pair in USUAL_LABELS)
    is_handful = counts[third] < min(MIN_ROWS, counts[second] / TINY_IF_FEW)
    if rest <= STRAYS and ((is_customary and counts[third] < most) or is_handful):
        return third, f"`{first}` and `{second}`"
    for typo in likely_typos(counts).values():
        return typo.written, f"`{typo.meant}`"
    for value in filter(str.isalpha, counts):
        for other, count in counts.items():
            if count >= TINY_IF_FEW * counts[value] and sorted(other) == sorted(value):
                return value, f"`{other}`"
    return None


def values_of(raw: RawTable, column: str, task: Task) -> pd.Series:
    """Read a column of classes or of numbers as it stands. Missing values stay missing."""
    if not raw.has(column) and any(sign in column for sign in "<=>"):
        raise InputError(f"The task {task} takes a column, and `{column}` is a comparison.")
    values = raw.numbers(column) if task == "regression" else raw.values(column)
    return values.rename(raw.name(column))


def read_label(raw: RawTable, expression: str, kind: LabelKind, role: str = "label") -> pd.Series:
    """Read the rows that have a value: as 0 and 1, as positions among classes, or as numbers."""
    if isinstance(kind, Number):
        return values_of(raw, expression, kind.task).dropna()
    if isinstance(kind, ManyClasses):
        return kind.encode(values_of(raw, expression, kind.task)).dropna().astype(int)
    return label_of(raw, expression, role).dropna().astype(int)
