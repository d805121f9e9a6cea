"""Which spellings are one group, and which tiny groups are likely typos of large ones.

Spellings that differ in case, spaces or width are merged. A likely typo is never merged, since it
may be a group of its own: it is named, and kept out of the comparison.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from fairteach.data.settings import MIN_GROUP
from fairteach.data.spelling import meaning, plain

Group = TypeVar("Group", bound=Hashable)

# A value is tiny beside one that has so many times its rows.
TINY_IF_FEW = 10  # with fewer than MIN_GROUP rows
TINY = 50
HANDFUL = 10  # rows. More than these seldom share one replaced letter by a slip.
MIN_LETTERS = 4
"""A shorter word is a code, in which every letter counts: `Group A`, `UK`, `Type II`."""
ACCENTS = "[\u0300-\u036f]"
WORD_BREAK = r"""[\s.,;:!?*_/()\[\]'"`\u2019\u3001\u3002]+|(?<=\w)-(?=\w)|(?<=[^\W\d]{4})-"""
"""A sign after a code is none, as it tells `A+` from `A-`, and `65+` from `65`."""


def usual_values(column: pd.Series) -> pd.Series:
    """Replace each value by the commonest of its spellings. The column keeps its type."""
    if column.dtype.kind in "biufcmM":
        return column
    codes, values = pd.factorize(column.astype(object))  # Arrow would list unused categories
    present = np.flatnonzero(codes >= 0)
    _, first, counts = np.unique(codes[present], return_index=True, return_counts=True)
    spellings = [str(value) for value in values]
    usual_row: dict[str, int] = {}
    for code in sorted(range(len(values)), key=lambda code: (-counts[code], spellings[code])):
        usual_row.setdefault(meaning(spellings[code]), present[first[code]])
    if len(usual_row) == len(values):
        return column
    row_of_code = np.array([usual_row[meaning(spelling)] for spelling in spellings])
    rows = np.where(codes >= 0, row_of_code[codes], np.arange(len(column)))
    return column.iloc[rows].set_axis(column.index)


class Typo(NamedTuple):
    """A rare value of a group's column, and the common one that it nearly is."""

    written: str
    n_written: int
    meant: str
    n_meant: int


def likely_typos(sizes: Mapping[Group, int]) -> dict[Group, Typo]:
    """Find the groups that have a likely typo in their name, given each group's number of rows.

    An intersection is a tuple. Each of its parts is judged by all the rows of its own column, so a
    rare combination of common values is no typo.
    """
    by_column: dict[int, Counter[str]] = defaultdict(Counter)
    for group, size in sizes.items():
        for position, value in _text_parts(group):
            by_column[position][value] += int(size)
    typos = {}
    for group in sizes:
        for position, value in _text_parts(group):
            if typo := _as_typo(value, by_column[position]):
                typos[group] = typo
    return typos


def typo_notes(typos: Iterable[Typo], consequence: str) -> list[str]:
    """Name each typo once. `consequence` says what became of its rows, such as "it sets no gap"."""
    return [
        f"`{typo.written}` ({_rows(typo.n_written)}) is a likely typo of `{typo.meant}` "
        f"({_rows(typo.n_meant)}), so {consequence}. Correct it or, if it is a group of its own, "
        "give it a name that is less alike."
        for typo in dict.fromkeys(typos)
    ]


def _rows(count: int) -> str:
    return "1 row" if count == 1 else f"{count:,} rows"


def _text_parts(group: Hashable) -> list[tuple[int, str]]:
    parts = group if isinstance(group, tuple) else (group,)
    return [(position, part) for position, part in enumerate(parts) if isinstance(part, str)]


def _as_typo(value: str, sizes: Counter[str]) -> Typo | None:
    size = sizes[value]
    is_few = size <= HANDFUL
    least_size = size * (TINY_IF_FEW if size < MIN_GROUP else TINY)
    for other, other_size in sizes.most_common():
        if other != value and other_size >= least_size and _is_near_miss(value, other, is_few):
            return Typo(value, size, other, other_size)
    return None


def _is_near_miss(value: str, usual: str, is_few: bool) -> bool:
    """Say whether two names differ only in punctuation and accents, or by a slip in one word."""
    if re.findall(r"\d+", plain(value)) != re.findall(r"\d+", plain(usual)):
        return False
    words = _words(value)
    usual_words = _words(usual)
    if words and "".join(words) == "".join(usual_words):
        return True
    if len(words) != len(usual_words):
        return False
    differing = [pair for pair in zip(words, usual_words, strict=True) if pair[0] != pair[1]]
    return len(differing) == 1 and _is_slip(*differing[0], is_few)


def _words(name: str) -> list[str]:
    unaccented = re.sub(ACCENTS, "", unicodedata.normalize("NFD", plain(name)))
    return [word for word in re.split(WORD_BREAK, unaccented) if word]


def _is_slip(word: str, usual: str, is_few: bool) -> bool:
    """Say whether a letter after the first was lost, added, swapped with the next, or replaced.

    A replaced letter often gives another real name. So it counts only in a few rows, inside a
    longer word: `famale`, but not `Iraq` for `Iran`, or `Latina` for `Latino`.
    """
    is_alphabetic = (word + usual).isalpha() and usual.islower()  # Chinese has no case
    if not is_alphabetic or len(usual) < MIN_LETTERS or word[0] != usual[0]:
        return False
    start = max(length for length in range(len(word) + 1) if usual.startswith(word[:length]))
    rest = word[start:]
    usual_rest = usual[start:]
    is_lost = rest == usual_rest[1:]
    is_added = rest[1:] == usual_rest
    is_swapped = rest == usual_rest[:2][::-1] + usual_rest[2:]
    is_replaced = rest[1:] == usual_rest[1:] and len(rest) > 1 and len(usual) > MIN_LETTERS
    return is_lost or is_added or is_swapped or (is_replaced and is_few)
