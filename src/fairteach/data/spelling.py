"""The ways in which people write one word, number, date or duration."""

import re
import time
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairteach.errors import InputError

TEXT = pd.StringDtype(na_value=np.nan)
"""The dtype that pandas 3 calls "str". Under that name, pandas 2 turns NaN into the text `nan`."""
BOOLEANS = {"false": "0", "true": "1"}
INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
"""Soft hyphens, joiners, marks of direction and byte-order marks, which pasting leaves behind."""
OTHER_WIDTH = re.compile("[\uff00-\uffef]+")
"""Full-width letters and digits, and half-width kana, as East Asian keyboards type them."""
WHOLE_FLOAT = re.compile(r"^(-?[0-9]+)\.0$")

DECORATIONS = {  # currency, per cent, Swiss and French thousands, and accountants' minus signs
    "[$€£¥] ?| ?[$€£¥]|['\u2019\u00a0\u202f]": "",
    "\u2212": "-",
    r"^\(([0-9., ]+)\)$": r"-\1",
    r"^([0-9.,]+)-$": r"-\1",
    " ?%$": "",
}
DECORATED = "[$€£¥%('\u2019\u00a0\u202f\u2212]|-$"
NUMBER = (
    r"[+-]?(([0-9]+|[1-9][0-9]{{0,2}}([{thousands} ][0-9]{{3}})+)([{decimal}][0-9]*)?"
    r"|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?"
)
NUMBERS = {
    ".": NUMBER.format(decimal=".", thousands=","),
    ",": NUMBER.format(decimal=",", thousands="."),
}
"""The pattern of a number, by its decimal mark."""
PLAIN_NUMBER = r"-?[0-9]+(\.[0-9]+)?"
OTHER_MARK = {".": ",", ",": "."}

DAY = np.timedelta64(1, "D")
EPOCH = np.datetime64(0, "us")
CLOCK = r"(,?[ T]+[0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)? ?(AM|PM)? ?(Z|UTC|[+-][0-9:]{2,5})?)?"
MONTH = r"(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)[A-Z]{0,6}\.?"
YEAR_FIRST = r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}" + CLOCK
YEAR_LAST = r"([0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2})" + CLOCK
NAMED_MONTH = (
    rf"([0-9]{{1,2}}\.?[ -]?{MONTH},?[ -]?|{MONTH} [0-9]{{1,2}},? )([0-9]{{4}}|[0-9]{{2}})" + CLOCK
)
BEFORE_YEAR = r"^([0-9]{1,2}/[0-9]{1,2}/|[0-9]{1,2}\.?[ -]?[A-Z.]+,?[ -]?|[A-Z.]+ [0-9]{1,2},? )"
UNUSUAL_DATE = r"[A-Z,]|^(?:0|1[0-6]|2[2-9]|[3-9])"
"""It has a word, such as a month or PM, or a year that nanoseconds may not reach."""
SHORT_YEAR = rf"{BEFORE_YEAR}([0-9]{{2}})($|[ ,T])"
AMOUNT = r"[0-9]+(\.[0-9]+)? ?(days?|hours?|hr|h|minutes?|min|seconds?|sec|ms)"
DURATION = rf"-?(({AMOUNT} ?)+|([0-9]+ days?,? \+?)?[0-9]+:[0-9]{{2}}:[0-9]{{2}}(\.[0-9]+)?)"


def plain(text: str) -> str:
    """Reduce a name to what its spellings share: case, width, spaces and invisible marks go.

    Other look-alikes stay apart, because they can mean something else: 10² is not 102.
    """
    text = OTHER_WIDTH.sub(lambda letters: unicodedata.normalize("NFKC", letters[0]), text)
    text = INVISIBLE.sub("", text)
    return unicodedata.normalize("NFC", " ".join(text.split())).casefold()


def meaning(text: str) -> str:
    """Reduce a category to what its spellings share. It is `plain`, and true is 1."""
    word = plain(text)
    return BOOLEANS.get(word, word)


def as_text(values: pd.Series) -> pd.Series:
    """Spell values as text. The code 2 is `2`, even where a missing value has made it 2.0."""
    text = values.astype(TEXT)
    if not text.str.endswith(".0").any():
        return text
    return text.str.replace(WHOLE_FLOAT.pattern, r"\1", regex=True)


def without_point(text: str) -> str:
    """Spell one value as `as_text` does."""
    return text.removesuffix(".0") if WHOLE_FLOAT.fullmatch(text) else text


def require_text(argument: str) -> None:
    """Refuse the characters that a shell gives if its encoding is not what Python expects."""
    if any(unicodedata.category(character) == "Cs" for character in argument):
        raise InputError(f"{argument!a} is not valid text. Set the terminal's encoding to UTF-8.")


def usual_spelling(values: pd.Series, deciding: pd.Series | None = None) -> pd.Series:
    """Replace spellings that differ only in case, width or spaces by the commonest of them.

    If `deciding` is given, it is the commonest there, for every word that occurs there.
    """
    words = _by_frequency(values)
    ranked = words if deciding is None else [*_by_frequency(deciding), *words]
    commonest = {plain(word): word for word in reversed(ranked)}
    usual = {word: commonest[plain(word)] for word in words}
    if list(usual.values()) == words:
        return values
    return values.map(usual).astype(TEXT)


def _by_frequency(values: pd.Series) -> list[str]:
    counts = values.value_counts().sort_index()
    return counts.sort_values(ascending=False, kind="stable").index.tolist()


def bare(spellings: pd.Index) -> pd.Index:
    """Strip numbers of their currency, per cent sign and other decorations."""
    spellings = spellings.astype(TEXT)
    if not spellings.str.contains(DECORATED).any():
        return spellings
    for pattern, replacement in DECORATIONS.items():
        spellings = spellings.str.replace(pattern, replacement, regex=True)
    return spellings


def as_numerals(spellings: pd.Index) -> pd.Index:
    """Make spellings bare, and write true and false as 1 and 0."""
    spellings = bare(spellings)
    is_boolean = spellings.str.lower().isin(BOOLEANS)
    if not is_boolean.any():
        return spellings
    return spellings.where(~is_boolean, spellings.str.lower().map(BOOLEANS))


def is_number(spellings: pd.Index) -> np.ndarray:
    """Mark the bare spellings that are numbers with either decimal mark."""
    return _fullmatch(spellings, f"{NUMBERS['.']}|{NUMBERS[',']}")


def _fullmatch(spellings: pd.Index, pattern: str) -> np.ndarray:
    """Match as pandas does, but without its parsing of the pattern in Python for each call."""
    text = pa.array(spellings.astype(TEXT).array)
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))


def with_mark(spellings: pd.Index) -> pd.Index:
    """Select the bare spellings that are numbers, and have a point or a comma."""
    marked = spellings[~_fullmatch(spellings, "[^.,]*")]
    return marked[is_number(marked)]


def digits_of(spellings: pd.Index, mark: str) -> pd.Index:
    """Write bare spellings as Python writes numbers. What is no number with that mark is NaN."""
    if mark == "." and _fullmatch(spellings, PLAIN_NUMBER).all():
        return spellings
    digits = spellings.where(_fullmatch(spellings, NUMBERS[mark]))
    return digits.str.replace(f"[^0-9{mark}eE+-]", "", regex=True).str.replace(",", ".")


def parse_digits(digits: pd.Index) -> np.ndarray:
    """Turn what `digits_of` gave into floats."""
    unsigned = pc.utf8_ltrim(pa.array(digits.astype(TEXT).array), "+")
    return np.array(unsigned.cast(pa.float64()))


def sure_marks(spellings: pd.Index) -> list[str]:
    """List the decimal marks without which some value is no number, the most needed first."""
    with_point = _fullmatch(spellings, NUMBERS["."])
    with_comma = _fullmatch(spellings, NUMBERS[","])
    needed = {".": (with_point & ~with_comma).sum(), ",": (with_comma & ~with_point).sum()}
    marks = [mark for mark in needed if needed[mark]]
    return sorted(marks, key=lambda mark: -needed[mark])


def merged_codes(digits: pd.Index) -> list[str]:
    """Find two spellings that are one float but may be two codes: 1.1 and 1.10, or long integers.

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


def is_date(spellings: pd.Index) -> np.ndarray:
    """Mark the spellings that have the shape of a date, whether or not there is such a day."""
    return _fullmatch(spellings.str.upper(), f"{YEAR_FIRST}|{YEAR_LAST}|{NAMED_MONTH}")


def year_last(spellings: pd.Index) -> pd.Index:
    """Select the dates such as 01/02/2024, which need to be told whether the day comes first."""
    return spellings[spellings.str.upper().str.fullmatch(YEAR_LAST)]


def leading_numbers(spellings: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    """Give the first and the second number of dates with the year last."""
    first = spellings.str.replace(r"^([0-9]+).*", r"\1", regex=True).astype(int)
    second = spellings.str.replace(r"^[0-9]+.([0-9]+).*", r"\1", regex=True).astype(int)
    return first.to_numpy(), second.to_numpy()


def day_comes_first(spellings: pd.Index) -> bool | None:
    """Say whether dates with the year last start with the day. None if they do not show it."""
    first, second = leading_numbers(spellings)
    first_is_day = bool((first > 12).any())
    second_is_day = bool((second > 12).any())
    if first_is_day != second_is_day:
        return first_is_day
    if not first_is_day and spellings.str.match(r"[0-9]+\.").all():
        return True  # nobody writes month.day.year
    return None


def end_of_today() -> float:
    """Give the moment at which today ends, as days since 1970. It is today furthest east."""
    furthest_east = time.time() + 14 * 3600
    return furthest_east // 86_400 + 0.99999


def has_short_year(spellings: pd.Index) -> np.ndarray:
    """Mark the dates whose year has two digits."""
    return spellings.str.upper().str.count(SHORT_YEAR).to_numpy(float) > 0


def dates(spellings: pd.Index, day_first: bool | None, horizon: float | None = None) -> np.ndarray:
    """Parse dates as days since 1970, or NaN. A time with no zone counts as UTC.

    A year of two digits is of this century unless that puts the date past `horizon`, which is by
    default today, and then it is of the last.
    """
    days = _dates_in("20", spellings, day_first)
    too_late = days > (end_of_today() if horizon is None else horizon)
    if too_late.any():
        days[too_late] = _dates_in("19", spellings[too_late], day_first)
    return days


def _dates_in(century: str, spellings: pd.Index, day_first: bool | None) -> np.ndarray:
    text = spellings.str.upper().where(is_date(spellings))
    text = text.str.replace(r"(\.[0-9]{6})[0-9]+", r"\1", regex=True)  # nanoseconds end in 2262
    # Without the #, the century's digits would be taken as part of the group's number.
    text = text.str.replace(SHORT_YEAR, rf"\1#{century}\2\3", regex=True).str.replace("#", "")
    year_first = r"\3-\2-\1" if day_first else r"\3-\1-\2"
    text = text.str.replace(
        r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4})", year_first, regex=True
    )
    moments = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce").tz_localize(None)
    days = (moments.as_unit("us").to_numpy() - EPOCH) / DAY
    unusual = np.isnan(days) & text.str.contains(UNUSUAL_DATE)
    days[unusual] = [day_number(date) for date in text[unusual]]
    return days


def day_number(date: object) -> float:
    """Give one date as days since 1970, or NaN. It may lie in any century."""
    try:
        moment = pd.Timestamp(date).as_unit("us")
    except ValueError:
        return np.nan
    return float((moment.to_datetime64() - EPOCH) / DAY)


def durations(spellings: pd.Index) -> np.ndarray:
    """Parse durations as days, or NaN. A bare `s`, `m` or `d` is no unit, as in 1960s and 5m."""
    text = spellings.str.lower()
    text = text.where(text.str.fullmatch(DURATION) & ~text.str.contains("[0-9]{10}"))
    return pd.to_timedelta(text, errors="coerce").to_numpy() / DAY
