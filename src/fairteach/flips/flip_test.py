"""The flip test of a model that is a Python function."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_list_like
from sklearn.utils import check_random_state

from fairteach.data.frames import as_column, has_index
from fairteach.data.groups import usual_values
from fairteach.data.schema import Schema, raw_table_of, table_of
from fairteach.data.selection import groups_of, joint_names, spelt_as
from fairteach.data.spelling import TEXT
from fairteach.errors import InputError, ShiftWarning
from fairteach.flips.cells import with_vectors
from fairteach.flips.generators import File
from fairteach.flips.result import FlipTest, count_changes, count_flips
from fairteach.flips.sequential import SequentialGenerator
from fairteach.flips.versions import People, all_versions, fit_generator
from fairteach.metrics.criteria import Task
from fairteach.metrics.inputs import refuse_options, require_task, task_among
from fairteach.metrics.labels import LabelNames, binary_labels


def flip_test(
    predict: Callable[[Any], Any],
    X: Any,
    *,
    group_columns: Hashable | Sequence[Hashable],
    fixed: Hashable | Sequence[Hashable] = (),
    order: Sequence[Hashable] = (),
    generator: SequentialGenerator | File | None = None,
    pos_label: Any = None,
    task: Task | None = None,
    min_change: float | None = None,
    random_state: Any = None,
) -> FlipTest:
    """Count the decisions of a model that would change, had the person been in another group.

    Each row is moved into each other group, together with the columns that depend on the group.
    The rate is the share of those moves in which predict(moved row) ≠ predict(row): an estimate of
    how far the model is from the counterfactual fairness of the paper's Eq. 3.

    Parameters
    ----------
    predict : callable
        From a table like X, with the same columns and types, to a label or a number for each row.
        It is called once, and should not be random. A pandas result is matched by its index.
    X : frame or array
        The people, with their group and without the outcome. The generator learns from these rows.
    group_columns : str, int or list of those
        The columns of X that hold the group, by name or position. Several give their combinations.
        Case, spaces and full-width letters do not count.
    fixed : list of columns, default=()
        Those that the group cannot have caused, such as age. They never change.
    order : list of columns, default=()
        A causal order: causes first. An order is found for the columns that it leaves out.
    generator : generator or path, default=None
        That of an earlier result, or a file from its `generator.save(path)`.
    pos_label : label, default=None
        The decision that `to_positive` in `by_group` leads to. None takes 1, true or yes. Of other
        labels, such as `approved` and `denied`, none is guessed: the two directions are then NaN.
        No other figure depends on it.
    task : {"binary", "multiclass", "regression"}, optional
        What the predictions are. It is needed for a few whole numbers, and for scores from 0 to 1.
    min_change : float, optional
        How far a number must move in order to flip. By default it is about a tenth of the standard
        deviation of the predictions.
    random_state : int, RandomState or None, default=None
        Fixes the noise of the counterfactuals. None is 0.

    Returns
    -------
    FlipTest
        `rate` with its `interval`, unless the test `failed`; `column_only` and `floor`;
        `by_group`, the same for each move `from` a group `to` another; `rows`, with `row` (a
        position in X), `from`, `to`, `before`, `after` and `flipped`; `columns`, which carried the
        flips; `warnings`, `notes` and `generator`.

    Examples
    --------
    >>> from fairteach import flip_test
    >>> from fairteach.data.simulate import simulate
    >>> X = simulate(4000, seed=0).drop(columns="hired")
    >>> result = flip_test(lambda X: X["income"] > 50, X, group_columns="team", fixed=["age"])
    >>> result.column_only, result.rate > 0.4
    (0.0, True)
    """
    if not callable(predict):
        raise InputError("predict must be a function, such as `model.predict`.")
    require_task(task)
    frame = table_of(X, min_rows=2).reset_index(drop=True)
    group_columns = _as_list(group_columns)
    if not group_columns:
        raise InputError("group_columns must name at least one column of X.")
    schema = Schema.fit(X, frame, group_columns)
    fixed_names = [schema.name(column) for column in _as_list(fixed)]
    ordered_names = [schema.name(column) for column in _as_list(order)]
    if generator is not None:
        if fixed_names or ordered_names:
            raise InputError("A given generator has its own `fixed` and `order`. Leave those out.")
        if not isinstance(generator, SequentialGenerator):
            generator = SequentialGenerator.load(generator)

    people = _people(X, frame, schema, generator)
    if generator is None:
        generator = fit_generator(people, fixed_names, ordered_names)
    versions = all_versions(people, generator, _seed(random_state))

    lines = versions.cells.set_axis(frame.columns, axis=1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ShiftWarning)  # the rows were moved on purpose
        answers = predict(_in_container_of(X, lines, has_names=schema.named))
    decisions = _in_order(answers, lines.index)
    task = task or task_among({"y_pred": decisions})
    if task == "binary" and min_change is None:
        result = _count_with_labels(versions.key, decisions, pos_label)
    else:
        refuse_options(task, pos_label=pos_label)
        result = count_changes(versions.key, decisions, task, min_change)
    if len(schema.groups) == 1:
        group = spelt_as(people.group, generator.groups)
        result = _with_group_values(result, group, usual_values(people.cells[schema.groups[0]]))
    return replace(result, notes=versions.notes + result.notes, generator=generator)


def _people(
    X: Any, frame: pd.DataFrame, schema: Schema, generator: SequentialGenerator | None
) -> People:
    """Read the rows. Text that a given generator learnt as text stays so, even if it is `$500`."""
    raw = raw_table_of(X, frame)
    if generator is not None:
        text = [name for name in schema.features if raw.cells[name].dtype == TEXT]
        categorical = [name for name in text if name in generator.text_columns]
        raw.dialect = replace(raw.dialect, categorical=[*raw.dialect.categorical, *categorical])
    cells = frame.rename(columns=str)
    return People(
        cells=cells,
        features=raw.features(schema.features),
        group=joint_names(groups_of(raw, schema.groups)),
        group_values=cells[schema.groups].astype(TEXT),
        kinds=raw.kinds(schema.features),
    )


def _as_list(columns: Any) -> list[Hashable]:
    return list(columns) if is_list_like(columns) else [columns]


def _seed(random_state: Any) -> int:
    if random_state is None:
        return 0
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def _in_container_of(X: Any, frame: pd.DataFrame, *, has_names: bool) -> Any:
    """Give the frame as the kind of table that X is, which the model is used to."""
    if not has_names:
        return frame.to_numpy(X.dtype if isinstance(X, np.ndarray) else None)
    original = nw.from_native(X, pass_through=True)
    if isinstance(X, Mapping | pd.DataFrame) or isinstance(original, nw.DataFrame):
        frame = with_vectors(frame, original.columns if isinstance(original, nw.DataFrame) else X)
    if isinstance(X, pd.DataFrame) or not isinstance(original, nw.DataFrame):
        return frame
    table = pa.Table.from_pandas(frame, preserve_index=False)
    converted = nw.from_arrow(table, backend=original.implementation)
    casts = [  # a decimal comes back as one by itself
        nw.col(name) if dtype == nw.Decimal else nw.col(name).cast(dtype)
        for name, dtype in original.schema.items()
    ]
    return converted.select(*casts).to_native()


def _in_order(answers: Any, index: pd.Index) -> pd.Series:
    """Match a model's answers to the rows that it was given: by their index, if they have one."""
    decisions = as_column(answers, "What predict returns")
    if len(decisions) != len(index):
        raise InputError(f"predict gave {len(decisions):,} values for {len(index):,} rows.")
    if not has_index(answers):
        return decisions
    if decisions.index.has_duplicates or not decisions.index.isin(index).all():
        raise InputError(
            "What predict returns has another index than the rows that it was given, so they "
            "cannot be matched. Keep their index, or return an array in their order."
        )
    return decisions.loc[index]


def _count_with_labels(key: pd.DataFrame, decisions: pd.Series, pos_label: Any) -> FlipTest:
    """Count the flips, and show `before` and `after` in the model's own labels."""
    labels = binary_labels({"prediction": decisions}, pos_label)
    result = count_flips(key, labels.encode(decisions))
    if labels.guessed and labels.negative is not None:
        result = _without_directions(result, labels)
    if decisions.nunique() < 2 and labels.positive == 1:  # a constant model keeps 0 or 1
        return result
    names = {0: labels.negative, 1: labels.positive}
    rows = result.rows.copy()
    rows["before"] = rows["before"].map(names)
    rows["after"] = rows["after"].map(names)
    return replace(result, rows=rows)


def _without_directions(result: FlipTest, labels: LabelNames) -> FlipTest:
    """Leave undefined the only figures that turn on which label is the positive one."""
    directions = result.by_group.filter(regex="^to_(positive|negative)").columns
    note = (
        "`to_positive` and `to_negative` are undefined until pos_label says whether "
        f"`{labels.negative}` or `{labels.positive}` is the positive decision."
    )
    by_group = result.by_group.assign(**dict.fromkeys(directions, np.nan))
    return replace(result, by_group=by_group, notes=[note])


def _with_group_values(result: FlipTest, group: pd.Series, cells: pd.Series) -> FlipTest:
    """Call each group as its column does, so that the group 2 stays a number."""
    is_first = ~group.duplicated()
    values = dict(zip(group[is_first], cells[is_first], strict=True))
    rows = result.rows.copy()
    rows["from"] = rows["from"].map(values)
    rows["to"] = rows["to"].map(values)
    return replace(result, rows=rows, by_group=result.by_group.rename(index=values))
