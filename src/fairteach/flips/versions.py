"""Every version of every row that a flip test needs a decision on, and a key to them.

How far a flip test can be trusted: do counterfactuals look real, and do the groups overlap?

Moved values, written back in the types and spellings of the user's own columns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_float_dtype, is_numeric_dtype
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from fairteach.data.columns import Columns
from fairteach.data.frames import Kind
from fairteach.data.groups import UNKNOWN
from fairteach.data.selection import as_text
from fairteach.data.settings import MIN_GROUP
from fairteach.data.table import Table, categories
from fairteach.errors import InputError
from fairteach.flips.generators import row_keys
from fairteach.flips.result import GROUP_ONLY, MOVED, PARTLY, REAL
from fairteach.flips.sequential import SequentialGenerator


def same(first: pd.Series, second: pd.Series) -> np.ndarray:
    return ((first == second) | (first.isna() & second.isna())).to_numpy(bool)


def written(cells: pd.Series, read: pd.Series, moved: pd.Series) -> pd.Series:
    """`cells` with the values `moved`, where `read` is what those cells were read as.

    A value is spelt as in a row that has it. A new one is written out, unless it would need a
    format, as a date or `$1,200` does: then the next value that some row has stands in for it.
    """
    donors = np.where(same(read, moved), np.arange(len(read)), _donors(read, moved))
    found = cells.iloc[donors].set_axis(cells.index)
    new = ~same(read.iloc[donors].set_axis(read.index), moved)
    if not new.any():
        return found
    if read.dtype != float:
        if isinstance(found.dtype, pd.CategoricalDtype):
            found = found.cat.add_categories(
                pd.Index(moved.dropna()).difference(found.cat.categories)
            )
            return found.mask(new, moved.astype(found.dtype))
        return found.mask(new, moved)
    if is_numeric_dtype(cells) and not is_bool_dtype(cells):
        numbers = moved.where(new, 0)
        dtype = cells.dtype if is_float_dtype(cells) or (numbers % 1 == 0).all() else float
        return found.astype(dtype).mask(new, numbers.astype(dtype))
    if same(pd.to_numeric(cells.astype("str"), errors="coerce").round(9), read.round(9)).all():
        return found.mask(new, moved if cells.dtype == object else as_text(moved))
    return found


def _donors(read: pd.Series, moved: pd.Series) -> np.ndarray:
    if read.dtype == float:
        order = np.argsort(read.to_numpy(), kind="stable")  # NaN comes last
        places = np.searchsorted(read.to_numpy()[order], moved)
        return order[places.clip(max=np.where(moved.isna(), len(read), read.count()) - 1)]
    first = np.flatnonzero(~read.duplicated())
    return first[pd.Index(read.iloc[first]).get_indexer(pd.Index(moved))]


def group_donors(values: pd.Series, group: np.ndarray, target: int) -> np.ndarray:
    """For each row, one of the group `target` with the same rank in this column of the group.

    That matters where a group is a range, as with `age<=25`.
    """
    theirs = np.flatnonzero(group == target)
    theirs = theirs[values.iloc[theirs].argsort(kind="stable")]
    by_group = values.groupby(group)
    ranks = ((by_group.rank() - 0.5) / by_group.transform("size")).to_numpy()
    return np.where(
        group == target, np.arange(len(group)), theirs[(ranks * len(theirs)).astype(int)]
    )


ROWS, FEWEST = 2000, 20  # of each kind that a probe learns to tell apart


def pairwise_auc(x: pd.DataFrame, kind: np.ndarray, n_kinds: int) -> np.ndarray:
    """[kind, kind]: how well boosted trees tell two kinds of rows apart. 0.5 is not at all."""
    found, sizes = np.full((n_kinds, n_kinds), np.nan), np.bincount(kind, minlength=n_kinds)
    kinds = np.flatnonzero(sizes >= FEWEST)
    if len(kinds) < 2:
        return found
    each = min(ROWS, max(4 * ROWS // len(kinds), FEWEST))
    rows = np.concatenate([np.flatnonzero(kind == one)[:each] for one in kinds])
    x, kind = x.iloc[rows], kind[rows]
    trees = HistGradientBoostingClassifier(max_iter=30, max_leaf_nodes=12, learning_rate=0.2)
    x = x.astype(dict.fromkeys(categories(x), "category"))
    logs = np.log(cross_val_predict(trees, x, kind, cv=2, method="predict_proba"))
    for a, b in zip(*np.triu_indices(len(kinds), 1), strict=True):
        pair = np.isin(kind, kinds[[a, b]])
        auc = roc_auc_score(kind[pair] == kinds[a], logs[pair, a] - logs[pair, b])
        found[kinds[a], kinds[b]] = found[kinds[b], kinds[a]] = auc
    return found


MAX_VERSIONS, MAX_COLUMNS = 5_000_000, 100
SAMPLED_MOVES, SAMPLED_VERSIONS = 3000, 30_000  # that show which columns carry a flip


@dataclass(frozen=True)
class People:
    """A table, with positions as its index."""

    cells: pd.DataFrame
    """As the model is to get them."""
    features: pd.DataFrame
    """Those columns that do not give the group, as floats and text."""
    group: pd.Series
    group_values: pd.DataFrame
    """The columns that give the group, in a form that sorts."""
    kinds: Mapping[str, Kind] = field(default_factory=dict)

    def among(self, groups: Sequence[str]) -> Self:
        rows = self.group.isin(groups)
        cells, features, values = self.cells[rows], self.features[rows], self.group_values[rows]
        return type(self)(cells, features, self.group[rows], values, self.kinds)


@dataclass(frozen=True)
class AllVersions:
    cells: pd.DataFrame
    key: pd.DataFrame
    """`row`, `from`, `to`, `version`, `kept`, `realism` and `separation`, for each line."""
    notes: list[str]


def fit_generator(
    people: People, fixed: Sequence[str] = (), order: Sequence[str] = (), **options: int
) -> SequentialGenerator:
    sizes = people.group[people.group != UNKNOWN].value_counts()
    if (sizes >= MIN_GROUP).sum() < 2:
        found = ", ".join(f"`{name}` ({size:,})" for name, size in sizes.head(12).items())
        raise InputError(f"Two groups must have {MIN_GROUP} rows or more. There are: {found}.")
    people = people.among(list(sizes.index[sizes >= MIN_GROUP]))
    _require_within_limits(len(people.group), people.group.nunique())
    if others := [name for name in [*fixed, *order] if name not in people.features]:
        raise InputError(
            f"`{others[0]}` gives the group or is left out, so it has no place to fix."
        )
    used = list(Columns.fit(people.features, people.kinds).used)
    if len(used) > MAX_COLUMNS:
        raise InputError(f"There are {len(used)} columns to move, and the limit is {MAX_COLUMNS}.")
    fixed, order = ([n for n in dict.fromkeys(names) if n in used] for names in (fixed, order))
    return SequentialGenerator.fit(_table(people, used), fixed=fixed, order=order, **options)


def all_versions(
    people: People, generator: SequentialGenerator, seed: int, *, explained: bool = True
) -> AllVersions:
    """Without `explained`, there are no probes, and no versions that keep one column."""
    notes = _notes(people, generator)
    people = people.among(generator.groups)
    _require_readable(people, generator)
    rows = _table(people, list(generator.columns), generator.groups)
    frames = generator.versions(rows, seed)
    keys = row_keys(rows.features, rows.group_names)
    about = pd.DataFrame({"row": people.group.index, "from": people.group}).assign(kept="")
    cells, lines = [people.cells], [about.assign(to=people.group, version=REAL)]

    def add(table: pd.DataFrame, chosen: np.ndarray, **key: str) -> None:
        cells.append(table[chosen])
        lines.append(about[chosen].assign(**key))

    n_moving, n_others = len(generator.mechanisms), rows.n_groups - 1
    n_sampled = min(SAMPLED_MOVES, SAMPLED_VERSIONS // (n_moving + 1)) // n_others * explained
    sampled = keys.argsort(kind="stable").argsort() < n_sampled
    for target, (name, frame) in enumerate(zip(rows.groups, frames, strict=True)):
        group = {
            column: people.cells[column].iloc[group_donors(values, rows.group, target)].array
            for column, values in people.group_values.items()
        }
        moved = {
            column: written(people.cells[column], rows.features[column], frame[column])
            for column in generator.mechanisms
        }
        others = rows.group != target
        add(_replaced(people.cells, group | moved), others, to=name, version=MOVED)
        add(_replaced(people.cells, group), others, to=name, version=GROUP_ONLY)
        add(_replaced(people.cells, moved), others & sampled, to=name, version=PARTLY)
        for column in moved:
            rest = group | {other: new for other, new in moved.items() if other != column}
            chosen = others & sampled & ~same(rows.features[column], frame[column])
            add(_replaced(people.cells, rest), chosen, to=name, version=PARTLY, kept=column)

    key = pd.concat(lines, ignore_index=True)[["row", "from", "to", "version", "kept"]]
    probes = _probes(rows, frames, keys.argsort()) if explained else np.full((2, 1, 1), np.nan)
    origin, to = (
        pd.Index(rows.groups).get_indexer(key[side]) * explained for side in ("from", "to")
    )
    key = key.assign(realism=probes[0, origin, to], separation=probes[1, origin, to])
    order = key["row"].argsort(kind="stable")
    together = pd.concat(cells, ignore_index=True).iloc[order]
    return AllVersions(
        together.reset_index(drop=True), key.iloc[order].reset_index(drop=True), notes
    )


def _replaced(cells: pd.DataFrame, columns: Mapping) -> pd.DataFrame:
    new = cells.copy(deep=False)
    for name, values in columns.items():
        new[name] = values
    return new


def _table(people: People, columns: list[str], groups: Sequence[str] = ()) -> Table:
    names = tuple(groups or sorted(people.group.unique(), key=str.casefold))
    codes = pd.Index(names).get_indexer(pd.Index(people.group))
    return Table(people.features[columns], np.zeros(len(codes), int), codes, names)


def _probes(rows: Table, frames: list[pd.DataFrame], order: np.ndarray) -> np.ndarray:
    """[realism or separation, from, to]. The rows are taken in `order`, which their values fix."""

    order = order[pd.Series(rows.group[order]).groupby(rows.group[order]).cumcount() < ROWS]
    features, group = rows.features.iloc[order], rows.group[order]
    try:
        columns = Columns.fit(features)
    except InputError:  # so few rows that no column varies
        return np.full((2, rows.n_groups, rows.n_groups), np.nan)
    realism = [
        pairwise_auc(columns.apply(frame.iloc[order]), (group == target) * 1, 2)[0, 1]
        for target, frame in enumerate(frames)
    ]
    separation = pairwise_auc(columns.apply(features), group, rows.n_groups)
    return np.stack(np.broadcast_arrays(realism, separation))


def _notes(people: People, generator: SequentialGenerator) -> list[str]:
    moving = ", ".join(f"`{name}`" for name in generator.mechanisms)
    notes = [
        f"The columns that move, each given those before it: {moving}."
        if moving
        else "No column differs between the groups beyond chance, so only the group is changed."
    ]
    if still := [f"`{name}`" for name in people.features if name not in generator.mechanisms]:
        notes.append(f"These stay as they are: {', '.join(still)}.")
    left = people.group[~people.group.isin(generator.groups)].value_counts()
    if len(left):
        listed = ", ".join(f"`{name}` ({size:,} rows)" for name, size in left.head(12).items())
        notes.append(
            f"Not examined, as the generator had under {MIN_GROUP} rows of them: {listed}."
        )
    return notes


def _require_within_limits(n_rows: int, n_groups: int) -> None:
    if (count := n_rows * (2 * n_groups - 1)) > MAX_VERSIONS:
        raise InputError(
            f"{n_rows:,} rows in {n_groups} groups make {count:,} versions, and the limit is "
            f"{MAX_VERSIONS:,}. Take a sample of the rows, or merge groups."
        )


def _require_readable(people: People, generator: SequentialGenerator) -> None:
    _require_within_limits(len(people.group), len(generator.groups))
    if absent := sorted(set(generator.groups) - set(people.group.unique())):
        raise InputError(
            f"The generator knows the group `{absent[0]}`, and no row is in it. One is needed, to "
            "show how that group is written."
        )
    for name, column in generator.columns.items():
        if name not in people.features:
            raise InputError(f"The generator needs the column `{name}`, and there is none.")
        values = people.features[name]
        if (values.dtype == float) != (column.kind == "number"):
            raise InputError(f"The generator learnt `{name}` as {column.kind}, and it is not here.")
