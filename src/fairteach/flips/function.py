"""`flip_test`, for a model that is a Python function."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from numbers import Integral
from os import PathLike
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_list_like
from sklearn.utils import check_random_state

from fairteach.data.frames import as_column, binary_labels
from fairteach.data.schema import Schema, table_of
from fairteach.errors import InputError
from fairteach.flips.result import FlipTest, flips_of
from fairteach.flips.sequential import SequentialGenerator
from fairteach.flips.versions import People, all_versions, fit_generator


def flip_test(
    predict: Callable[[Any], Any],
    X: Any,
    *,
    group_columns: Hashable | Sequence[Hashable],
    fixed: Hashable | Sequence[Hashable] = (),
    order: Sequence[Hashable] = (),
    generator: SequentialGenerator | str | PathLike[str] | None = None,
    random_state: Any = None,
) -> FlipTest:
    """How many of a model's decisions would change, had the person been in another group.

    Each row is moved into each other group, together with the columns that depend on the group.
    The rate is the share of those moves in which predict(moved row) ≠ predict(row): an estimate of
    how far the model is from the counterfactual fairness of the paper's Eq. 3.

    Parameters
    ----------
    predict : callable
        From a table like X, with the same columns and types, to one of two labels for each row.
        It is called once, and should not be random.
    X : frame or array
        The people, with their group and without the outcome. The generator learns from these rows.
    group_columns : str, int or list of those
        The columns of X that hold the group, by name or position. Several give their combinations.
    fixed : list of columns, default=()
        Those that the group cannot have caused, such as age. They never change.
    order : list of columns, default=()
        A causal order: causes first. An order is found for the columns that it leaves out.
    generator : generator or path, default=None
        That of an earlier result, or a file from its `generator.save(path)`.
    random_state : int, RandomState or None, default=None
        For the counterfactuals' noise. None is 0.

    Returns
    -------
    FlipTest
        `rate` with its `interval`, `column_only` and `floor`; `by_group`, the same for each move
        `from` a group `to` another; `rows`, with `row` (a position in X), `from`, `to`, `before`,
        `after` and `flipped`; `columns`, which carried the flips; `warnings`, `notes`, `generator`.

    Examples
    --------
    >>> from fairteach import flip_test
    >>> from fairteach.data.simulate import simulate
    >>> X = simulate(4000, seed=0).drop(columns="hired")
    >>> found = flip_test(lambda X: X["income"] > 50, X, group_columns="team", fixed=["age"])
    >>> found.column_only, found.rate > 0.4
    (0.0, True)
    """
    if not callable(predict):
        raise InputError("predict must be a function, such as `model.predict`.")
    frame = table_of(X, min_rows=2).reset_index(drop=True)
    if not (groups := _listed(group_columns)):
        raise InputError("group_columns must name at least one column of X.")
    schema, cells = Schema.fit(X, frame, groups), frame.rename(columns=str)
    features, group = schema.read(frame, schema.kinds)
    assert group is not None
    people = People(cells, features, group, cells[schema.groups].astype("str"), schema.kinds)
    fixed, order = ([schema.name(key) for key in _listed(keys)] for keys in (fixed, order))
    if generator is None:
        generator = fit_generator(people, fixed, order)
    elif fixed or order:
        raise InputError("A given generator has its own `fixed` and `order`. Leave those out.")
    elif not isinstance(generator, SequentialGenerator):
        generator = SequentialGenerator.load(generator)
    versions = all_versions(people, generator, _seed(random_state))

    table = _like(X, versions.cells.set_axis(frame.columns, axis=1), schema.named)
    decisions = as_column(predict(table), "What predict returns")
    if len(decisions) != len(versions.key):
        raise InputError(f"predict gave {len(decisions):,} values for {len(versions.key):,} rows.")
    labels = binary_labels({"prediction": decisions})
    found = flips_of(versions.key, labels.encode(decisions))
    rows, by_group = found.rows, found.by_group
    if decisions.nunique() == 2 or labels.positive != 1:
        own = {0: labels.negative, 1: labels.positive}
        rows = rows.assign(before=rows["before"].map(own), after=rows["after"].map(own))
    if len(schema.groups) == 1:  # the group 2 stays a number
        first = ~group.duplicated()
        names = dict(zip(group[first], cells.loc[first, schema.groups[0]], strict=True))
        rows = rows.assign(**{side: rows[side].map(names) for side in ("from", "to")})
        by_group = by_group.rename(index=names)
    return replace(found, rows=rows, by_group=by_group, notes=versions.notes, generator=generator)


def _listed(keys: Any) -> list[Hashable]:
    return list(keys) if is_list_like(keys) else [keys]


def _seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, Integral):
        return int(random_state or 0)
    return int(check_random_state(random_state).randint(2**31))


def _like(X: Any, frame: pd.DataFrame, named: bool) -> Any:
    """In the container that the model is used to."""
    if not named:
        return frame.to_numpy(X.dtype if isinstance(X, np.ndarray) else None)
    native = nw.from_native(X, pass_through=True)
    if isinstance(X, pd.DataFrame) or not isinstance(native, nw.DataFrame):
        return frame
    table = pa.Table.from_pandas(frame, preserve_index=False)
    casts = (nw.col(name).cast(kind) for name, kind in native.schema.items())
    return nw.from_arrow(table, backend=native.implementation).select(*casts).to_native()
