"""Make every version of every row that a flip test needs a decision on, and a key to them.

A version has the types and spellings of the user's own columns, so her model can read it. The key
also says how real the versions look, since the decisions may come back without the rows.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fairteach.data.columns import Columns
from fairteach.data.frames import Kind
from fairteach.data.groups import typo_notes
from fairteach.data.selection import UNKNOWN, misspelt_groups, spelt_as
from fairteach.data.settings import MIN_GROUP
from fairteach.data.spelling import meaning
from fairteach.data.table import Table
from fairteach.errors import InputError
from fairteach.flips.cells import as_cells, equal, group_cells, with_columns
from fairteach.flips.generators import distinct_keys
from fairteach.flips.probes import group_probabilities, probe
from fairteach.flips.recoding import may_be_codes
from fairteach.flips.result import GROUP_ONLY, MOVED, PARTLY, REAL
from fairteach.flips.sequential import SEARCH_FITS, SequentialGenerator

MAX_VERSIONS = 5_000_000
# The sample that shows which columns carry a flip has at most so many moves, and versions.
SAMPLED_MOVES = 3000
SAMPLED_VERSIONS = 30_000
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

    @classmethod
    def of(cls, features: pd.DataFrame, group: pd.Series, kinds: Mapping[str, Kind]) -> Self:
        """Take people who have no cells, for a model that reads features and groups as they are."""
        return cls(features[[]], features, group, features[[]], kinds)

    def among(self, groups: Sequence[str]) -> Self:
        """Keep the people who are in one of the groups."""
        return self.take(self.group.isin(groups).to_numpy())

    def sample(self, n_rows: int, seed: int) -> Self:
        """Keep at most so many people, drawn at random."""
        return self.take(np.random.default_rng(seed).permutation(len(self.group)) < n_rows)

    def take(self, kept: np.ndarray) -> Self:
        """Keep the people that a mask marks."""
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
        that a partly moved version has `kept`, the AUCs `realism` and `separation`, how many rows
        of the group `from` the generator `learnt` from, and a `weight`. With those weights, the
        group `from` has the fixed columns of the group `to`.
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
    groups: Sequence[str] | None = None,
) -> SequentialGenerator:
    """Fit a generator to the columns that can be learnt.

    By default, `groups` are those that are large enough. The other parameters are those of
    `SequentialGenerator.fit`.
    """
    groups = groups or _large_groups(people.group)
    people = people.among(groups)
    _require_within_limit(len(people.group), len(groups))
    for name in [*fixed, *order]:
        if name not in people.features:
            raise InputError(f"`{name}` gives the group or is left out, so it has no place to fix.")
    used = _learnable_columns(people)
    return SequentialGenerator.fit(
        people.as_table(used, groups),
        fixed=[name for name in dict.fromkeys(fixed) if name in used],
        order=[name for name in dict.fromkeys(order) if name in used],
        max_fits=max_fits,
    )


def _learnable_columns(people: People) -> list[str]:
    """List the columns that a student would use, and those with too many codes for one."""
    features = people.features
    text = features.select_dtypes(exclude="number")
    codes = [name for name in text if may_be_codes(text[name].to_numpy(object, na_value=None))]
    used = Columns.fit(features, people.kinds, first={name: [] for name in codes}).used
    return [name for name in features if name in used]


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
    people = _in_known_spelling(people, generator)
    rows = people.as_table(list(people.features), generator.groups)
    counterfactuals = generator.versions(rows, seed)

    # Samples are taken in the order of the rows' hashes, which no reordering of the table changes.
    read = list(generator.known_values)
    order = distinct_keys(rows, read).argsort()
    n_sampled = _n_sampled_rows(generator) if explained else 0
    sampled = order.argsort() < n_sampled

    real = pd.DataFrame({"row": people.group.index, "from": people.group, "to": people.group})
    cells = [people.cells]
    keys = [real.assign(version=REAL, kept="")]
    for target, counterfactual in enumerate(counterfactuals):
        for change in _changes(people, generator, rows.group, target, counterfactual, sampled):
            cells.append(with_columns(people.cells, change.columns)[change.rows])
            lines = real[change.rows]
            keys.append(
                lines.assign(to=rows.groups[target], version=change.version, kept=change.kept)
            )

    key = pd.concat(keys, ignore_index=True)
    origins = pd.Index(rows.groups).get_indexer(key["from"])
    targets = pd.Index(rows.groups).get_indexer(key["to"])
    learnt = np.array(generator.group_sizes or np.bincount(rows.group))
    key = key.assign(realism=np.nan, separation=np.nan, learnt=learnt[origins], weight=1.0)
    if explained:
        realism, separation = probe(people.as_table(read, rows.groups), counterfactuals, order)
        key = key.assign(realism=realism[targets], separation=separation[origins, targets])
    if generator.fixed:
        fixed = people.as_table(generator.parts(*generator.fixed), rows.groups)
        chances = group_probabilities(fixed, order)
        positions = people.group.index.get_indexer(pd.Index(key["row"]))
        key["weight"] = chances[positions, targets] / chances[positions, origins]

    by_row = key["row"].argsort(kind="stable")
    return AllVersions(
        cells=pd.concat(cells, ignore_index=True).iloc[by_row].reset_index(drop=True),
        key=key.iloc[by_row].reset_index(drop=True),
        notes=notes,
    )


def moved_people(people: People, generator: SequentialGenerator, seeds: Iterable[int]) -> People:
    """Give each person in each other group, once for each seed, under her own index.

    The generator must know everybody's group.
    """
    rows = people.as_table(list(people.features), generator.groups)
    cells = []
    features = []
    groups = []
    for seed in seeds:
        for target, version in enumerate(generator.versions(rows, seed)):
            outsiders = rows.group != target
            features.append(version[outsiders])
            groups.append(pd.Series(rows.groups[target], version.index[outsiders]))
            if not people.cells.columns.empty:
                new_group = group_cells(people.cells, people.group_values, rows.group, target)
                new_features = _moved_cells(people, generator, version)
                cells.append(with_columns(people.cells, new_group | new_features)[outsiders])
    moved = pd.concat(features)
    moved_cells = pd.concat(cells) if cells else moved[[]]
    return People(moved_cells, moved, pd.concat(groups), moved[[]], people.kinds)


def _in_known_spelling(people: People, generator: SequentialGenerator) -> People:
    """Spell the categories as the generator does. It may have learnt `Care` as `care`."""
    respelt = {}
    for name, known in generator.known_values.items():
        if not known:
            continue
        by_meaning = {meaning(word): word for word in known}
        values = people.features[name]
        others = set(values.dropna().unique()) - set(known)
        alike = {word: by_meaning[meaning(word)] for word in others if meaning(word) in by_meaning}
        if alike:
            respelt[name] = values.map(alike).fillna(values).astype(values.dtype)
    return replace(people, features=with_columns(people.features, respelt))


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
    people: People,
    generator: SequentialGenerator,
    group: np.ndarray,
    target: int,
    moved: pd.DataFrame,
    sampled: np.ndarray,
) -> Iterator[_Change]:
    """List the versions that belong to a move into the group `target`.

    `moved` has the generator's values, and `sampled` marks the rows to be partly moved as well.
    """
    new_group = group_cells(people.cells, people.group_values, group, target)
    new_features = _moved_cells(people, generator, moved)
    outsiders = group != target
    yield _Change(MOVED, new_group | new_features, outsiders)
    yield _Change(GROUP_ONLY, new_group, outsiders)
    yield _Change(PARTLY, new_features, outsiders & sampled)
    for kept in generator.mechanisms:
        parts = generator.parts(kept)
        others = {name: cells for name, cells in new_features.items() if name not in parts}
        is_same = np.all([equal(people.features[name], moved[name]) for name in parts], axis=0)
        yield _Change(PARTLY, new_group | others, outsiders & sampled & ~is_same, kept)


def _moved_cells(
    people: People, generator: SequentialGenerator, moved: pd.DataFrame
) -> dict[str, Any]:
    return {
        name: as_cells(moved[name], people.cells[name], people.features[name])
        for name in generator.parts(*generator.mechanisms)
    }


def _notes(people: People, generator: SequentialGenerator) -> list[str]:
    """Say which columns move, which stay, and which groups are left out."""
    if generator.mechanisms:
        moving = _quoted(generator.mechanisms)
        notes = [f"The columns that move, each given those before it: {moving}."]
    else:
        notes = [
            "Only the group is changed: it shows in no column that can be learnt and may move."
        ]
    moving_parts = generator.parts(*generator.mechanisms)
    staying = [name for name in people.features if name not in moving_parts]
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
    for name, words in generator.known_values.items():
        if name not in people.features:
            raise InputError(f"The generator needs the column `{name}`, and there is none.")
        if (people.features[name].dtype == float) != (words is None):
            kind = "number" if words is None else "text"
            raise InputError(f"The generator learnt `{name}` as {kind}, and it is not here.")
