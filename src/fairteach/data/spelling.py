"""The ways in which people write one number or one word."""

import unicodedata

import numpy as np
import pandas as pd

from fairteach.errors import InputError

TIDYING = {  # currency, per cent, Swiss and French thousands, and accountants' minus signs
    "[$€£¥] ?| ?[$€£¥]|['\u2019\u00a0\u202f]": "",
    "\u2212": "-",
    r"^\(([0-9., ]+)\)$": r"-\1",
    r"^([0-9.,]+)-$": r"-\1",
    " ?%$": "",
}
NUMBER = (
    r"[+-]?(([0-9]+|[1-9][0-9]{{0,2}}([{1} ][0-9]{{3}})+)([{0}][0-9]*)?|[{0}][0-9]+)"
    r"([eE][+-]?[0-9]+)?"
)
NUMBERS = {".": NUMBER.format(".", ","), ",": NUMBER.format(",", ".")}  # by decimal mark
BOOLEANS = {"false": "0", "true": "1"}


def plain(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split())).casefold()


def require_text(argument: str) -> None:
    """A shell in another encoding than Python expects gives characters that no table can hold."""
    if any(unicodedata.category(character) == "Cs" for character in argument):
        raise InputError(f"{argument!a} is not valid text. Set the terminal's encoding to UTF-8.")


def usual_spelling(values: pd.Series, deciding: pd.Series | None = None) -> pd.Series:
    """Spellings that differ only in case or spaces become the commonest of them.

    If `deciding` is given, it is the commonest there, for every word that occurs there.
    """
    spelt = _by_frequency(values)
    ranked = spelt if deciding is None else [*_by_frequency(deciding), *spelt]
    commonest = {plain(word): word for word in reversed(ranked)}
    usual = {word: commonest[plain(word)] for word in spelt}
    return values if list(usual.values()) == spelt else values.map(usual)


def _by_frequency(values: pd.Series) -> list[str]:
    counts = values.value_counts().sort_index()
    return counts.sort_values(ascending=False, kind="stable").index.tolist()


def bare(spelt: pd.Index) -> pd.Index:
    """Without what decorates a number."""
    spelt = spelt.astype("str")
    if not spelt.str.contains("[$€£¥%('\u2019\u00a0\u202f\u2212]|-$").any():
        return spelt
    for pattern, replacement in TIDYING.items():
        spelt = spelt.str.replace(pattern, replacement, regex=True)
    return spelt


def is_number(spelt: pd.Index) -> np.ndarray:
    """For bare spellings, with either decimal mark."""
    return spelt.str.fullmatch(f"({NUMBERS['.']}|{NUMBERS[',']})")


def digits_of(spelt: pd.Index, mark: str) -> pd.Index:
    """Bare spellings as Python writes numbers. What is no number with that mark is NaN."""
    digits = spelt.where(spelt.str.fullmatch(NUMBERS[mark]))
    return digits.str.replace(f"[^0-9{mark}eE+-]", "", regex=True).str.replace(",", ".")


def sure_marks(spelt: pd.Index) -> list[str]:
    """The decimal marks without which some value is no number, the more often needed first."""
    point, comma = (spelt.str.fullmatch(NUMBERS[mark]) for mark in ".,")
    needed = {".": (point & ~comma).sum(), ",": (comma & ~point).sum()}
    return sorted((mark for mark in needed if needed[mark]), key=lambda mark: -needed[mark])


def merged_codes(digits: pd.Index) -> list[str]:
    """Two spellings that are one float but may be two codes: 1.1 and 1.10, or long integers.

    A whole number with and without `.0` is not such a pair.
    """
    if not digits.str.contains(r"\.[0-9]+0$|[0-9]{16}").any():
        return []
    digits = digits[digits.str.fullmatch(r"[0-9]+(\.[0-9]+)?")]
    digits = digits.str.replace(r"\.0+$", "", regex=True).str.lstrip("0").unique()
    numbers = ("0" + digits).astype(float)
    repeated = numbers[numbers.duplicated()]
    if repeated.empty:
        return []
    pair = sorted(digits[numbers == repeated.min()])[:2]
    return [f"0{code}" if code.startswith(".") else code for code in pair]
