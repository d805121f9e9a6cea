"""Users' text in SQLite: quoted names and values, and tests of whether a cell spells a category.

Tidy text is a cell that has been trimmed and has single spaces, ASCII in lower case, and ss for ß.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from typing import NoReturn

from fairteach.data.spelling import BOOLEANS, meaning, plain
from fairteach.errors import InputError

SPACES = " \t\n\r\u00a0"
LAST_RESPELT = 0x2FFFF  # no later character has another case or form


def refuse(cause: str) -> NoReturn:
    """Say why a model cannot be written as SQL."""
    raise InputError(f"SQL cannot decide as this model does: {cause}. Export a .csv scorecard.")


def identifier(name: str) -> str:
    """Quote the name of a table or a column."""
    if not name or "\0" in name:
        refuse(f"{name!r} can be no name there")
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    """Quote a value."""
    if "\0" in text:
        refuse(f"{text!r} can be no text there")
    return "'" + text.replace("'", "''") + "'"


def lower(text: str) -> str:
    """Change the case as SQLite does, which is for ASCII alone."""
    return re.sub("[A-Z]+", lambda letters: letters[0].lower(), text)


def trimmed(cell: str) -> str:
    """Write the expression for a cell in lower case, with no spaces around it and '' for NULL."""
    return f"LOWER(TRIM(COALESCE({cell}, ''), {_characters(SPACES)}))"


def tidied(cell: str) -> str:
    """Write the expression for a cell's tidy text."""
    tidy = trimmed(cell)
    for space in SPACES[1:]:
        tidy = f"REPLACE({tidy}, {_characters(space)}, ' ')"
    for run in ("    ", "  ", "  "):
        tidy = f"REPLACE({tidy}, '{run}', ' ')"
    return f"REPLACE({tidy}, 'ß', 'ss')"


def spells(cell: str, category: str) -> str:
    """Test whether tidy text spells a category. True is 1, and so is 1.0."""
    word = meaning(category)
    others = [boolean for boolean, bit in BOOLEANS.items() if bit == word]
    if re.fullmatch("-?[0-9]+", word) and category.isascii():
        return f"{cell} IN ({', '.join(map(literal, [word, f'{word}.0', *others]))})"
    return spells_plainly(cell, category)


def spells_plainly(cell: str, text: str) -> str:
    """Test whether tidy text is this text, in any case."""
    word = plain(text)
    test = f"{cell} = {literal(word)}" if word.isascii() else f"{cell} GLOB {pattern(word)}"
    as_written = lower(re.sub(f"[{SPACES}]+", " ", text)).replace("ß", "ss")
    if "".join(_folded().get(letter, letter) for letter in as_written) == word:
        return test
    return f"({test} OR {cell} = {literal(as_written)})"


def pattern(word: str) -> str:
    """Write the pattern for GLOB that matches a word in any case."""
    parts = []
    for letter in word:
        cases = _other_cases().get(letter, "")
        parts.append(f"[{letter}{cases}]" if cases or letter in "*?[" else letter)
    return literal("".join(parts))


def is_sure(cell: str, categories: Iterable[str]) -> str:
    """Test that tidy text, which `spells` none of the categories, is new to the reader too.

    It may not be if it has a character that the reader drops, respells or joins with another.
    """
    words = " ".join(map(plain, categories))
    alphabet = set(_decomposed(words)) | set(map(chr, range(128)))
    unsure = {mark for letter in words for mark in _decomposed(letter)[1:]}
    for marks in pairwise(words):
        if all(map(unicodedata.combining, marks)):  # they may come in either order
            unsure.update(marks)
    for letter, spelling in _respelt().items():
        is_matched = letter in _folded() and spelling in words and spelling not in unsure
        if not is_matched and set(_decomposed(spelling)) <= alphabet:
            unsure.add(letter)
    unsure -= {"ß", *SPACES}
    return f"{cell} NOT GLOB '*  *' AND {cell} NOT GLOB '*[' || {_ranges(unsure)} || ']*'"


def _ranges(letters: set[str]) -> str:
    """Write a set of characters as GLOB takes it, with a hyphen for each run."""
    parts = []
    for letter in sorted(letters):
        is_inside = {chr(ord(letter) - 1), chr(ord(letter) + 1)} <= letters
        parts.append("-" if is_inside else letter)
    return _characters(re.sub("-+", "-", "".join(parts)))


def _characters(text: str) -> str:
    """Write text by its code points, so that no invisible character stands in the query."""
    calls = [text[first : first + 100] for first in range(0, len(text), 100)]  # SQLite's limit
    return " || ".join(f"CHAR({','.join(str(ord(letter)) for letter in call)})" for call in calls)


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text)


@cache
def _respelt() -> dict[str, str]:
    """Give what the reader makes of each character that it changes, and SQLite's LOWER does not."""
    letters = (letter for letter in map(chr, range(1, LAST_RESPELT)) if not "A" <= letter <= "Z")
    return {letter: spelling for letter in letters if (spelling := plain(letter)) != letter}


@cache
def _folded() -> dict[str, str]:
    """Give those that become one letter beyond ASCII, which a pattern can match."""
    return {old: new for old, new in _respelt().items() if len(new) == 1 and not new.isascii()}


@cache
def _other_cases() -> dict[str, str]:
    cases: dict[str, str] = defaultdict(str)
    for old, new in _folded().items():
        cases[new] += old
    return dict(cases)
