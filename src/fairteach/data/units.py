"""Rows that depend on each other: those of one person, and copies.

A model remembers a person's other rows, so a split must keep such a unit on one side, and it is one
piece of evidence. A name alone seldom proves that a column identifies people. The proof used here
is that rows which share a value share their group too, as one person's rows do.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fairteach.data import spelling
from fairteach.data.columns import IDENTIFIER_NAME, MAX_CATEGORIES
from fairteach.data.frames import type_name
from fairteach.data.selection import groups_of, joint_names, source_of
from fairteach.data.settings import Layout
from fairteach.data.spelling import TEXT
from fairteach.data.typer import MISSING, NO_NUMBER, RawTable

PERSON_NAME = (
    r"(?i)(patient|customer|client|user|subject|person|account|member|employee|student|applicant"
    r"|borrower|household|participant|respondent|e-?mail)[\W_]*(id|no|nr|nbr|num|number|code|key)?"
)
FEWEST_NAMED = 10  # values of a column that is called an identifier
FEWEST_UNNAMED = 100
MOST_ROWS_EACH = 50  # on average. With more, `store_id` is a category unless it tells the group.
LARGEST_UNIT = 0.05  # of the rows
PLACEHOLDER = 10  # a value that is so much commoner than most, such as 0, stands for no one
LONG_NUMBER = 100_000  # from here on, whole numbers of one length may be codes

DISAGREEMENT = 0.1  # within units, as a share of that between any two rows
LEAST_EVIDENCE = 20  # disagreements that chance would give

COPY_COLUMNS = 50  # only the first columns are searched
VARIED_COLUMNS = 8  # whose pairs are tried
BEYOND_CHANCE = 20  # times as many equal pairs of rows as independent columns would give
LEAST_COPIED = 0.05  # of the rows


class Repeats(NamedTuple):
    """Which rows belong together, and what shows it."""

    unit: np.ndarray
    """A number for each row."""
    identifiers: Sequence[str] = ()
    """The columns that name the units. They are no features."""
    copied: Sequence[str] = ()
    """Where there is no identifier, the columns in which a unit's rows are equal."""

    @property
    def n_units(self) -> int:
        """The number of distinct units."""
        return len(np.unique(self.unit))


def repeats_of(
    raw: RawTable, layout: Layout, label: pd.Series, kept: Collection[str] = ()
) -> Repeats:
    """Find the units among a table's labelled rows, unless the layout's `split_by` gives them."""
    if layout.split_by:
        key = pd.factorize(raw.text(layout.split_by)[label.index])[0]
        return Repeats(joined(key), [raw.name(layout.split_by)])
    group = joint_names(groups_of(raw, layout.groups))[label.index]
    taken = [source_of(raw, each) for each in [layout.label, *layout.groups]]
    cells = raw.cells.drop(columns=taken)
    if len(label) < len(cells):
        cells = cells.loc[label.index]
    return find_repeats(cells, group, label, kept)


def find_repeats(
    cells: pd.DataFrame,
    group: pd.Series,
    label: pd.Series,
    kept: Collection[str] = (),
    *,
    trusts_names: bool = True,
) -> Repeats:
    """Find the units among some rows. If there are none, each row is its own.

    Parameters
    ----------
    cells : DataFrame
        The columns besides the label and the group, as `RawTable.cells` has them.
    group, label : Series
        Those of the same rows.
    kept : collection of str
        Columns that the user wants as features, and that are therefore no identifiers.
    trusts_names : bool
        Whether a name such as `patient_id` is enough, with no proof.
    """
    group_codes = pd.factorize(group)[0]
    found = [
        each
        for name, column in cells.items()
        if name not in kept and (each := _as_identifier(column, group_codes, trusts_names))
    ]
    unit = np.arange(len(cells))
    identifiers: list[str] = []
    # Patients and their doctors together would chain all rows into one unit.
    for each in sorted(found, key=lambda each: (not each.tells_group, each.codes.max())):
        both = joined(unit, each.codes)
        if not identifiers or _largest(both) <= max(_largest(unit), LARGEST_UNIT * len(unit)):
            unit = both
            identifiers.append(each.name)
    if identifiers:
        return Repeats(unit, identifiers)
    copies = _copies(cells.iloc[:, :COPY_COLUMNS], group_codes, pd.factorize(label)[0])
    return min(copies, key=lambda each: each.n_units, default=Repeats(unit))


def joined(*keys: np.ndarray) -> np.ndarray:
    """Number the rows, so that two that share any key have one number. The key -1 joins none."""
    n_rows = len(keys[0])
    rows = np.concatenate([np.flatnonzero(key >= 0) for key in keys])
    firsts = np.concatenate([_first_with_key(key)[key >= 0] for key in keys])
    ends = (rows.astype(np.int32), firsts.astype(np.int32))  # SciPy's graphs count in 32 bits
    links = coo_array((np.ones(len(rows), bool), ends), (n_rows, n_rows))
    return connected_components(links, directed=False)[1].astype(np.intp)


def _first_with_key(key: np.ndarray) -> np.ndarray:
    _, first, position = np.unique(key, return_index=True, return_inverse=True)
    return first[position]


def _largest(unit: np.ndarray) -> int:
    return int(np.bincount(unit).max())


class _Identifier(NamedTuple):
    name: str
    codes: np.ndarray
    tells_group: bool


def _as_identifier(column: pd.Series, group: np.ndarray, trusts_names: bool) -> _Identifier | None:
    name = str(column.name)
    names_people = bool(re.fullmatch(PERSON_NAME, name.strip()))
    is_named = names_people or bool(re.search(IDENTIFIER_NAME, name))
    if not _may_name_something(column.iloc[:1000]):
        return None
    codes, values = _present_codes(column)
    counts = np.bincount(codes[codes >= 0])
    if len(values) < (FEWEST_NAMED if is_named else FEWEST_UNNAMED) or counts.max() == 1:
        return None
    is_common = counts > max(LARGEST_UNIT * len(codes), PLACEHOLDER * np.median(counts))
    codes = np.where(np.append(is_common, True)[codes], -1, codes)
    if (codes >= 0).mean() < 0.5 or counts[~is_common].max() == 1:
        return None

    tells_group = _agree(codes, group)
    if not is_named:
        is_identifier = tells_group and _are_arbitrary(values, codes, group)
    elif tells_group or not trusts_names:
        is_identifier = tells_group
    else:
        is_fine = names_people or (counts.mean() <= MOST_ROWS_EACH and not is_common.any())
        is_identifier = is_fine and len(values) > MAX_CATEGORIES
    return _Identifier(name, codes, tells_group) if is_identifier else None


def _may_name_something(cells: pd.Series) -> bool:
    """Rule out dates, durations, booleans and numbers with a fraction."""
    if cells.dtype != TEXT:
        return type_name(cells) == "numbers" and bool((cells.dropna() % 1 == 0).all())
    values = pd.Index(cells.unique())
    has_fraction = values.str.fullmatch(r"\W*[0-9,. ]*[.,][0-9]*[1-9][0-9]*\W*")
    return has_fraction.mean() < 0.1 and spelling.is_date(values[:20]).mean() < 0.5


def _present_codes(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    """Number a column's values, with -1 where there is none."""
    if column.dtype == TEXT:
        column = column.str.lower()
        column = column.mask(column.isin(["", *map(str.lower, MISSING + NO_NUMBER)]))
    return pd.factorize(column)


def _are_arbitrary(values: pd.Index, codes: np.ndarray, group: np.ndarray) -> bool:
    """Say whether values are words or serial numbers, and no measurement that tells the group."""
    numbers = np.asarray(pd.to_numeric(values, errors="coerce"), float)
    if np.isnan(numbers).mean() > 0.5:
        return True
    least = np.nanmin(numbers)
    most = np.nanmax(numbers)
    is_dense = most - least < 2 * len(numbers)
    has_one_length = least >= LONG_NUMBER and len(f"{least:.0f}") == len(f"{most:.0f}")
    group_of_value = np.zeros(len(values), int)
    group_of_value[codes[codes >= 0]] = group[codes >= 0]
    in_order = group_of_value[numbers.argsort()]
    neighbours_differ = (in_order[1:] != in_order[:-1]).mean() > _chance_to_differ(in_order) / 2
    return bool((is_dense or has_one_length) and neighbours_differ)


def _agree(key: np.ndarray, other: np.ndarray) -> bool:
    """Say whether rows with the same key nearly always have the same other code."""
    first = _first_with_key(key)
    later = (first != np.arange(len(key))) & (key >= 0)
    by_chance = _chance_to_differ(other[later]) * later.sum() if later.any() else 0
    n_differ = (other[later] != other[first[later]]).sum()
    return bool(by_chance >= LEAST_EVIDENCE and n_differ <= DISAGREEMENT * by_chance)


def _chance_to_differ(codes: np.ndarray) -> float:
    return 1 - float(((np.bincount(codes) / len(codes)) ** 2).sum())


def _copies(cells: pd.DataFrame, group: np.ndarray, label: np.ndarray) -> Iterator[Repeats]:
    """Yield the units of rows that are equal throughout, or in two of the most varied columns."""
    codes = {}
    for name, column in cells.items():
        column_codes = pd.factorize(column, use_na_sentinel=False)[0]
        if _repeats_often(column_codes):
            codes[str(name)] = column_codes
    chance = {name: _chance_to_match(each) for name, each in codes.items()}
    varied = sorted(codes, key=chance.__getitem__)[:VARIED_COLUMNS]
    for names in [tuple(codes), *combinations(varied, 2)]:
        key = np.zeros(len(cells), np.int64)
        for name in names:
            key = pd.factorize(key * len(key) + codes[name])[0]
        if not names or not _repeats_often(key) or _largest(key) > LARGEST_UNIT * len(key):
            continue
        if _chance_to_match(key) < BEYOND_CHANCE * np.prod([chance[name] for name in names]):
            continue
        # Rows of a few common categories are often equal, and then have different labels.
        if _agree(key, group) and (len(names) == 2 or _agree(key, label)):
            yield Repeats(key, copied=names)


def _repeats_often(codes: np.ndarray) -> bool:
    return bool(codes.max() + 1 <= (1 - LEAST_COPIED) * len(codes))


def _chance_to_match(codes: np.ndarray) -> float:
    """Give the share of the pairs of distinct rows that have the same code."""
    counts = np.bincount(codes).astype(float)
    return float(counts @ (counts - 1) / (len(codes) * (len(codes) - 1)))
