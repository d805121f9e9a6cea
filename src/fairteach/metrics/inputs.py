"""The checks that the audits make of what they are given."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, get_args

import numpy as np
import pandas as pd

from fairteach.data.frames import has_index
from fairteach.data.groups import Typo, likely_typos, typo_notes, usual_values
from fairteach.data.selection import MAX_GROUPS, name_of
from fairteach.data.typer import RawTable
from fairteach.errors import InputError
from fairteach.metrics.criteria import Task
from fairteach.metrics.kinds import ManyClasses, Number
from fairteach.metrics.labels import LabelNames, binary_labels, spelling_of
from fairteach.metrics.tasks import has_two_values, task_of


def require_aligned(**inputs: Any) -> None:
    """Refuse inputs whose lengths or pandas indexes differ, as rows are matched by position."""
    present = {name: values for name, values in inputs.items() if values is not None}
    lengths = {name: len(values) for name, values in present.items()}
    if len(set(lengths.values())) > 1:
        sizes = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
        raise InputError(f"The inputs must have the same number of rows, but {sizes}.")
    if 0 in lengths.values():
        raise InputError(f"There are no rows in {next(iter(present))}.")
    indexed = [name for name in present if isinstance(present[name], pd.Series | pd.DataFrame)]
    for name in indexed[1:]:
        if not present[name].index.equals(present[indexed[0]].index):
            raise InputError(
                f"The indexes of {indexed[0]} and {name} differ, so their rows may not match. "
                "Reindex one like the other, or pass arrays if the positions do match."
            )


def aligned(**inputs: tuple[Any, Callable[[Any, str], Any]]) -> dict[str, Any]:
    """Read each input that is not None with its `as_frame` or `as_column`. The rows must match."""
    tables = {}
    rows = {}
    for name, (values, reader) in inputs.items():
        if values is not None:
            tables[name] = reader(values, name)
            rows[name] = tables[name] if has_index(values) else range(len(tables[name]))
    require_aligned(**rows)
    return tables


def numbers(column: pd.Series, name: str) -> np.ndarray:
    """Read a column of finite numbers."""
    array = RawTable.of_frame(column.to_frame(name)).numbers(name).to_numpy()
    if np.isnan(array).any():
        raise InputError(f"{name} is missing in row {np.isnan(array).argmax() + 1}.")
    return array


def weights(column: pd.Series) -> np.ndarray:
    """Read a column of sampling weights."""
    weight = numbers(column, "sample_weight")
    if weight.min() < 0:
        raise InputError(f"The weight is negative in row {(weight < 0).argmax() + 1}.")
    if not weight.any():
        raise InputError("Every weight is 0: some must be above zero.")
    return weight


def labels_of(columns: Mapping[str, pd.Series], pos_label: Any) -> LabelNames:
    """Find the two labels. An audit does not guess: `denied` sorts last, and would be favoured."""
    labels = binary_labels(columns, pos_label)
    if labels.guessed:
        names = [f"`{label}`" for label in (labels.negative, labels.positive) if label is not None]
        raise InputError(
            f"The labels are {' and '.join(names)}. Say with pos_label which outcome is the "
            "positive, favourable one."
        )
    return labels


def require_task(task: Task | None) -> None:
    """Refuse a task that is given, and is none of ours."""
    if task not in (None, *get_args(Task)):
        raise InputError(f"task must be one of {', '.join(get_args(Task))}, and is {task!r}.")


def task_among(columns: Mapping[str, pd.Series]) -> Task:
    """Find the task from the predictions, `y_pred`, and the true labels, `y_true`, if given."""
    if has_two_values(next(iter(columns.values()))):
        return "binary"
    table = pd.DataFrame({name: each.reset_index(drop=True) for name, each in columns.items()})
    return task_of(RawTable.of_frame(table), "y_true" if "y_true" in columns else None, "y_pred")


def classes_or_numbers(
    columns: Mapping[str, pd.Series], task: Task
) -> tuple[ManyClasses | Number, dict[str, np.ndarray]]:
    """Read true labels and predictions as numbers, or as positions among their classes."""
    if task == "regression":
        return Number(), {name: numbers(column, name) for name, column in columns.items()}
    for name, column in columns.items():
        if column.isna().any():
            raise InputError(f"{name} is missing in row {column.isna().argmax() + 1}.")
    kind = ManyClasses.of(column.rename(name) for name, column in columns.items())
    if not set.intersection(*(set(map(spelling_of, each.unique())) for each in columns.values())):
        labels, predictions = (each.iloc[0] for each in columns.values())
        raise InputError(
            f"No prediction is one of the labels: they are such as `{predictions}`, and the labels "
            f"such as `{labels}`. Spell them alike."
        )
    return kind, {name: kind.encode(column).to_numpy(int) for name, column in columns.items()}


def refuse_options(task: Task, **options: Any) -> None:
    """Refuse, by name, any of these options that is given. They are for two classes."""
    kind = "many classes" if task == "multiclass" else "a number"
    for name, value in options.items():
        if value is not None and task != "binary":
            raise InputError(f"{name} is for a label of two classes, and not for {kind}.")


def factorise(frame: pd.DataFrame, what: str = "group") -> tuple[np.ndarray, pd.Index]:
    """Number each row by its sorted value or, with several columns, their combination.

    Spellings that differ only in case, spaces or width are one value, named by the commonest.
    """
    if frame.columns.empty:
        raise InputError(f"The {what} needs at least one column.")
    coded = [pd.factorize(usual_values(column), sort=True) for _, column in frame.items()]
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
        kinds = "values" if len(coded) == 1 else "values, as combinations of its columns"
        raise InputError(
            f"The {what} has {joint.max() + 1:,} {kinds}, and the limit is {MAX_GROUPS}. "
            "Merge some, or use a comparison such as `age<=25`."
        )
    example = np.empty(joint.max() + 1, int)
    example[joint] = np.arange(len(joint))
    levels = [list(values[codes[example]]) for codes, values in coded]
    if len(levels) == 1:
        return joint, pd.Index(levels[0], name=what, tupleize_cols=False)
    return joint, pd.MultiIndex.from_arrays(levels, names=list(frame.columns))


def merge_notes(frame: pd.DataFrame) -> list[str]:
    """Give an example of the spellings that `factorise` merges, for each column that has some."""
    notes = []
    for _, column in frame.items():
        usual = usual_values(column)
        for row in np.flatnonzero(~column.duplicated()):
            if str(column.iloc[row]) != str(usual.iloc[row]):
                notes.append(f"Took `{column.iloc[row]}` as `{usual.iloc[row]}`, and so on.")
                break
    return notes


def typos_among(groups: pd.Index, codes: np.ndarray) -> dict[Hashable, Typo]:
    """Find the groups that are likely typos, given each row's code. Two others must remain."""
    require_several(groups)
    typos = likely_typos(dict(zip(groups, np.bincount(codes), strict=True)))
    if len(groups) - len(typos) < 2:
        raise InputError(" ".join(typo_notes(typos.values(), "there is nothing to compare")))
    return typos


def require_several(groups: pd.Index) -> None:
    """Refuse a single group."""
    if len(groups) < 2:
        raise InputError(
            f"Every row is in group `{name_of(groups[0])}`: there is nothing to compare."
        )
