"""Make every version of every row that a flip test needs a decision on, and a key to them.

A version has the types and spellings of the user's own columns, so her model can read it. The key
also says how real the versions look, since the decisions may come back without the rows.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_float_dtype, is_numeric_dtype
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from fairteach.data.columns import Columns
from fairteach.data.frames import Kind
from fairteach.data.groups import typo_notes, usual_values
from fairteach.data.selection import UNKNOWN, misspelt_groups, spelt_as
from fairteach.data.settings import MIN_GROUP
from fairteach.data.spelling import TEXT, as_text
from fairteach.data.table import Table, categories
from fairteach.errors import InputError
from fairteach.flips.generators import row_keys
from fairteach.flips.result import GROUP_ONLY, MOVED, PARTLY, REAL
from fairteach.flips.sequential import SEARCH_FITS, SequentialGenerator

MAX_VERSIONS = 5_000_000
MAX_COLUMNS = 100
# The sample that shows which columns carry a flip has at most so many moves, and versions.
SAMPLED_MOVES = 3000
SAMPLED_VERSIONS = 30_000
MIN_PROBE_ROWS = 20  # of each class that a probe learns to tell apart
MAX_PROBE_ROWS = 2000
MAX_NAMED_GROUPS = 12  # in a message


@dataclass(frozen=True)
class People:
    """The rows of a flip test, both as the model reads them and as the generator does.

    Attributes
    ----------
    cells : pandas.DataFrame
        The table as the model is to get it, with positions as its index.
    features : pandas.DataFrame
        The columns that do not give the group, as floats and text.
    group : pandas.Series
        The name of each row's group.
    group_values : pandas.DataFrame
        The columns that give the group, in a form that sorts.
    kinds : mapping
        Says which of the floats stand for dates or durations.
    """

    cells: pd.DataFrame
    features: pd.DataFrame
    group: pd.Series
    group_values: pd.DataFrame
    kinds: Mapping[str, Kind] = field(default_factory=dict)

    def among(self, groups: Sequence[str]) -> Self:
        """Keep the people who are in one of the groups."""
        kept = self.group.isin(groups)
        return replace(
            self,
            cells=self.cells[kept],
            features=self.features[kept],
            group=self.group[kept],
            group_values=self.group_values[kept],
        )

    def as_table(self, columns: list[str], groups: Sequence[str]) -> Table:
        """Give these columns as a generator takes them. It reads no label, so all are 0."""
        codes = pd.Index(groups).get_indexer(pd.Index(self.group))
        return Table(self.features[columns], np.zeros(len(codes), int), codes, tuple(groups))


@dataclass(frozen=True)
class AllVersions:
    """The lines that a model must decide on. The versions of one row stand together.

    Attributes
    ----------
    cells : pandas.DataFrame
        The lines, with the columns and types of `People.cells`.
    key : pandas.DataFrame
        For each line: its `row`, the groups `from` and `to`, which `version` it is, the column
        that a partly moved version has `kept`, and the AUCs `realism` and `separation`.
    notes : list of str
        Which columns moved and in which order, and which rows were left out.
    """

    cells: pd.DataFrame
    key: pd.DataFrame
    notes: list[str]


def fit_generator(
    people: People,
    fixed: Sequence[str] = (),
    order: Sequence[str] = (),
    *,
    max_fits: int = SEARCH_FITS,
) -> SequentialGenerator:
    """Fit a generator to the groups that are large enough, and the columns that can be learnt.

    The other parameters are those of `SequentialGenerator.fit`.
    """
    groups = _large_groups(people.group)
    people = people.among(groups)
    _require_within_limit(len(people.group), len(groups))
    for name in [*fixed, *order]:
        if name not in people.features:
            raise InputError(f"`{name}` gives the group or is left out, so it has no place to fix.")
    used = list(Columns.fit(people.features, people.kinds).used)
    if len(used) > MAX_COLUMNS:
        raise InputError(f"There are {len(used)} columns to move, and the limit is {MAX_COLUMNS}.")
    return SequentialGenerator.fit(
        people.as_table(used, groups),
        fixed=[name for name in dict.fromkeys(fixed) if name in used],
        order=[name for name in dict.fromkeys(order) if name in used],
        max_fits=max_fits,
    )


def _large_groups(group: pd.Series) -> list[str]:
    """List in order the groups that have enough rows and are no likely typos. There must be two."""
    sizes = group[group != UNKNOWN].value_counts()
    typos = misspelt_groups(group)
    large = [name for name, size in sizes.items() if size >= MIN_GROUP and name not in typos]
    if len(large) < 2:
        largest = sizes.head(MAX_NAMED_GROUPS)
        listed = ", ".join(f"`{name}` ({size:,})" for name, size in largest.items())
        refusal = f"Two groups must have {MIN_GROUP} rows or more. There are: {listed}."
        raise InputError(" ".join([refusal, *typo_notes(typos.values(), "it does not count")]))
    return sorted(large, key=str.casefold)


def all_versions(
    people: People, generator: SequentialGenerator, seed: int, *, explained: bool = True
) -> AllVersions:
    """Give each row as it is, and as it would be in each other group that the generator knows.

    Parameters
    ----------
    people : People
        The rows. Those in a group that the generator does not know are left out.
    generator : SequentialGenerator
        Moves the columns that depend on the group.
    seed : int
        Fixes the generator's noise.
    explained : bool, default=True
        Whether to run the probes, and to add the partly moved versions that show which columns
        carry a flip. The rate needs neither.
    """
    people = replace(people, group=spelt_as(people.group, generator.groups))
    notes = _notes(people, generator)
    people = people.among(generator.groups)
    _require_within_limit(len(people.group), len(generator.groups))
    _require_suitable(people, generator)
    rows = people.as_table(list(generator.columns), generator.groups)
    counterfactuals = generator.versions(rows, seed)

    # Samples are taken in the order of the rows' hashes, which no reordering of the table changes.
    hashes = row_keys(rows.features, rows.group_names)
    n_sampled = _n_sampled_rows(generator) if explained else 0
    sampled = hashes.argsort(kind="stable").argsort() < n_sampled

    real = pd.DataFrame({"row": people.group.index, "from": people.group, "to": people.group})
    cells = [people.cells]
    keys = [real.assign(version=REAL, kept="")]
    for target, counterfactual in enumerate(counterfactuals):
        moved = counterfactual[list(generator.mechanisms)]
        for change in _changes(people, rows.group, target, moved, sampled):
            cells.append(_with_columns(people.cells, change.columns)[change.rows])
            lines = real[change.rows]
            keys.append(
                lines.assign(to=rows.groups[target], version=change.version, kept=change.kept)
            )

    key = pd.concat(keys, ignore_index=True).assign(realism=np.nan, separation=np.nan)
    if explained:
        realism, separation = _probe(rows, counterfactuals, hashes.argsort())
        origins = pd.Index(rows.groups).get_indexer(key["from"])
        targets = pd.Index(rows.groups).get_indexer(key["to"])
        key = key.assign(realism=realism[targets], separation=separation[origins, targets])

    by_row = key["row"].argsort(kind="stable")
    return AllVersions(
        cells=pd.concat(cells, ignore_index=True).iloc[by_row].reset_index(drop=True),
        key=key.iloc[by_row].reset_index(drop=True),
        notes=notes,
    )


def _n_sampled_rows(generator: SequentialGenerator) -> int:
    """Say how many rows get partly moved versions: one for the group, and one for each column."""
    n_moves = min(SAMPLED_MOVES, SAMPLED_VERSIONS // (len(generator.mechanisms) + 1))
    return n_moves // (len(generator.groups) - 1)


class _Change(NamedTuple):
    """One version of some rows: the columns that get new values, and a mask of those rows."""

    version: str
    columns: Mapping[str, Any]
    rows: np.ndarray
    kept: str = ""


def _changes(
    people: People, group: np.ndarray, target: int, moved: pd.DataFrame, sampled: np.ndarray
) -> Iterator[_Change]:
    """List the versions that belong to a move into the group `target`.

    `moved` has the generator's values, and `sampled` marks the rows to be partly moved as well.
    """
    new_group = {}
    for name in people.group_values:
        donors = _group_donors(people.group_values[name], group, target)
        new_group[name] = usual_values(people.cells[name]).iloc[donors].array
    new_features = {}
    for name in moved:
        new_features[name] = _as_cells(moved[name], people.cells[name], people.features[name])

    outsiders = group != target
    yield _Change(MOVED, new_group | new_features, outsiders)
    yield _Change(GROUP_ONLY, new_group, outsiders)
    yield _Change(PARTLY, new_features, outsiders & sampled)
    for name in moved:
        all_but_one = new_group | new_features
        del all_but_one[name]
        has_changed = ~_equal(people.features[name], moved[name])
        yield _Change(PARTLY, all_but_one, outsiders & sampled & has_changed, kept=name)


def _with_columns(cells: pd.DataFrame, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Replace some columns, and copy none of the others."""
    changed = cells.copy(deep=False)
    for name, values in columns.items():
        changed[name] = values
    return changed


def _group_donors(values: pd.Series, group: np.ndarray, target: int) -> np.ndarray:
    """Find for each row one of the group `target` with the same rank in this column of the group.

    The rank matters where a group is a range, as with `age<=25`.
    """
    members = np.flatnonzero(group == target)
    members = members[values.iloc[members].argsort(kind="stable")]
    by_group = values.groupby(group)
    ranks = ((by_group.rank() - 0.5) / by_group.transform("size")).to_numpy()
    donors = members[(ranks * len(members)).astype(int)]
    return np.where(group == target, np.arange(len(group)), donors)


def _as_cells(moved: pd.Series, cells: pd.Series, real: pd.Series) -> pd.Series:
    """Write a column's `moved` values as its `cells` are written, which were read as `real`.

    A value is spelt as in a row that has it. A new one is written out, unless it would need a
    format, as a date or `$1,200` does: then the next value that some row has stands in for it.
    """
    donors = np.where(_equal(real, moved), np.arange(len(real)), _value_donors(real, moved))
    borrowed = cells.iloc[donors].set_axis(cells.index)
    is_new = ~_equal(real.iloc[donors].set_axis(real.index), moved)
    if not is_new.any():
        return borrowed
    if real.dtype != float:
        return _with_new_text(borrowed, moved, is_new)
    if is_numeric_dtype(cells) and not is_bool_dtype(cells):
        return _with_new_numbers(borrowed, moved, is_new)
    as_numbers = pd.to_numeric(cells.astype(TEXT), errors="coerce")
    needs_format = not _equal(as_numbers.round(9), real.round(9)).all()
    if needs_format:
        return borrowed
    if cells.dtype == object:
        return _with_new_objects(borrowed, moved, is_new)
    return borrowed.mask(is_new, as_text(moved))


def _with_new_text(cells: pd.Series, moved: pd.Series, is_new: np.ndarray) -> pd.Series:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        new_categories = pd.Index(moved.dropna()).difference(cells.cat.categories)
        cells = cells.cat.add_categories(new_categories)
        return cells.mask(is_new, moved.astype(cells.dtype))
    if cells.dtype == object:
        return _with_new_objects(cells, moved, is_new)
    return cells.mask(is_new, moved)


def _with_new_numbers(cells: pd.Series, moved: pd.Series, is_new: np.ndarray) -> pd.Series:
    """A column of integers keeps its type, unless a new value is a fraction or is missing."""
    numbers = moved.where(is_new, 0)
    keeps_type = is_float_dtype(cells) or (numbers % 1 == 0).all()
    dtype = cells.dtype if keeps_type else float
    return cells.astype(dtype).mask(is_new, numbers.astype(dtype))


def _with_new_objects(cells: pd.Series, moved: pd.Series, is_new: np.ndarray) -> pd.Series:
    """`Series.mask` would not do: before pandas 3, it may change the type of the column."""
    return pd.Series(np.where(is_new, moved, cells), cells.index, dtype=object)


def _value_donors(real: pd.Series, moved: pd.Series) -> np.ndarray:
    """Find for each moved value a row that has it or, among numbers, has the next one."""
    if real.dtype != float:
        first_rows = np.flatnonzero(~real.duplicated())
        return first_rows[pd.Index(real.iloc[first_rows]).get_indexer(pd.Index(moved))]
    ascending = np.argsort(real.to_numpy(), kind="stable")  # NaN comes last
    places = np.searchsorted(real.to_numpy()[ascending], moved)
    last_place = np.where(moved.isna(), len(real), real.count()) - 1
    return ascending[places.clip(max=last_place)]


def _equal(first: pd.Series, second: pd.Series) -> np.ndarray:
    """Compare two columns, in which a missing value equals another."""
    both_missing = first.isna() & second.isna()
    return ((first == second) | both_missing).to_numpy(bool)


def _probe(
    rows: Table, versions: list[pd.DataFrame], order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Measure whether the counterfactuals look real, and whether the groups overlap.

    Parameters
    ----------
    rows : Table
        The real rows.
    versions : list of pandas.DataFrame
        Their features in each group.
    order : numpy.ndarray
        The positions of the rows, in an order that their values fix. The first of each group
        are used.

    Returns
    -------
    realism : numpy.ndarray of shape (n_groups,)
        The AUC at telling the rows that were moved into a group from its real rows.
    separation : numpy.ndarray of shape (n_groups, n_groups)
        The AUC at telling two groups' real rows apart. Either is NaN for too few rows.
    """
    place_in_group = pd.Series(rows.group[order]).groupby(rows.group[order]).cumcount()
    chosen = order[place_in_group < MAX_PROBE_ROWS]
    real = rows.take(chosen)
    realism = np.full(rows.n_groups, np.nan)
    try:
        columns = Columns.fit(real.features)
    except InputError:  # so few rows that no column varies
        return realism, np.full((rows.n_groups, rows.n_groups), np.nan)
    for target, version in enumerate(versions):
        is_real = (real.group == target).astype(int)
        realism[target] = _pairwise_auc(columns.apply(version.iloc[chosen]), is_real, 2)[0, 1]
    separation = _pairwise_auc(columns.apply(real.features), real.group, rows.n_groups)
    return realism, separation


def _pairwise_auc(X: pd.DataFrame, y: np.ndarray, n_classes: int) -> np.ndarray:
    """Give [class, class]: how well boosted trees tell two classes apart. 0.5 is not at all."""
    aucs = np.full((n_classes, n_classes), np.nan)
    classes = np.flatnonzero(np.bincount(y, minlength=n_classes) >= MIN_PROBE_ROWS)
    if len(classes) < 2:
        return aucs
    per_class = np.clip(4 * MAX_PROBE_ROWS // len(classes), MIN_PROBE_ROWS, MAX_PROBE_ROWS)
    chosen = np.concatenate([np.flatnonzero(y == label)[:per_class] for label in classes])
    X = X.iloc[chosen]
    X = X.astype(dict.fromkeys(categories(X), "category"))
    y = y[chosen]
    trees = HistGradientBoostingClassifier(max_iter=30, max_leaf_nodes=12, learning_rate=0.2)
    log_probabilities = np.log(cross_val_predict(trees, X, y, cv=2, method="predict_proba"))
    for (i, first), (j, second) in combinations(enumerate(classes), 2):
        in_pair = np.isin(y, [first, second])
        log_odds = log_probabilities[in_pair, i] - log_probabilities[in_pair, j]
        aucs[first, second] = roc_auc_score(y[in_pair] == first, log_odds)
        aucs[second, first] = aucs[first, second]
    return aucs


def _notes(people: People, generator: SequentialGenerator) -> list[str]:
    """Say which columns move, which stay, and which groups are left out."""
    if generator.mechanisms:
        moving = _quoted(generator.mechanisms)
        notes = [f"The columns that move, each given those before it: {moving}."]
    else:
        notes = [
            "No column differs between the groups beyond chance, so only the group is changed."
        ]
    staying = [name for name in people.features if name not in generator.mechanisms]
    if staying:
        notes.append(f"These stay as they are: {_quoted(staying)}.")
    typos = misspelt_groups(people.group)
    unexamined = [typo for name, typo in typos.items() if name not in generator.groups]
    notes += typo_notes(unexamined, "it is not examined")
    left_out = people.group[~people.group.isin([*generator.groups, *typos])]
    if len(left_out):
        sizes = left_out.value_counts().head(MAX_NAMED_GROUPS)
        listed = ", ".join(f"`{name}` ({size:,} rows)" for name, size in sizes.items())
        notes.append(
            f"Not examined, as the generator had under {MIN_GROUP} rows of them: {listed}."
        )
    return notes


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _require_within_limit(n_rows: int, n_groups: int) -> None:
    """A row has its real version, and two in each other group."""
    n_versions = n_rows * (2 * n_groups - 1)
    if n_versions > MAX_VERSIONS:
        raise InputError(
            f"{n_rows:,} rows in {n_groups} groups make {n_versions:,} versions, and the limit is "
            f"{MAX_VERSIONS:,}. Take a sample of the rows, or merge groups."
        )


def _require_suitable(people: People, generator: SequentialGenerator) -> None:
    """Check that the rows have the generator's groups and columns. It may be a saved one."""
    absent = set(generator.groups) - set(people.group.unique())
    if absent:
        raise InputError(
            f"The generator knows the group `{min(absent)}`, and no row is in it. One is needed, "
            "to show how that group is written."
        )
    for name, column in generator.columns.items():
        if name not in people.features:
            raise InputError(f"The generator needs the column `{name}`, and there is none.")
        kind = "number" if people.features[name].dtype == float else "text"
        if kind != column.kind:
            raise InputError(f"The generator learnt `{name}` as {column.kind}, and it is not here.")
