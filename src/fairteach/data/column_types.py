"""The one column typer: what a column's cells show it to be, in a file or in a frame."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from fairteach.data import spelling
from fairteach.data.frames import Kind, TypeName, as_floats, type_name, written
from fairteach.data.spelling import BOOLEANS, OTHER_MARK

MAX_CODES = 100  # with more values than this, a feature's 2.5 and 2.50 are one measurement
MAX_STRAYS = 3  # more kinds of word than this among numbers make them all codes
FEW_VALUES = 10  # among so few, one word does
MIN_WORD_ROWS = 5  # a word that so many cells have among dates, such as `never`, is no slip
MAX_UNREADABLE = 0.1  # the share of a column's filled cells that may be slips
YEAR = 365.25
POSIX_HORIZON = 36_159.99999  # the end of 2068, in days since 1970
KINDS: dict[TypeName, Kind] = {"text": "text", "dates": "date", "durations": "duration"}


@dataclass(frozen=True)
class ColumnType:
    """What some rows have shown a column to be. It holds no measurement of theirs."""

    kind: TypeName
    codes: bool = False
    """Whether numbers are told apart by their spelling when they name groups."""
    percent: bool = False
    fractions: bool = False
    """Whether all numbers were between -1 and 1."""
    day_first: bool | None = None
    words: tuple[str, str] = ("False", "True")
    """How booleans were spelt."""
    not_missing: tuple[str, ...] = ()
    """Words such as `na` that are values here, because the source had nulls of its own."""
    no_value: tuple[str, ...] = ()
    """Words such as `never`, which stand where a row has no date or duration."""
    horizon: float = POSIX_HORIZON
    """The last day that a year of two digits can stand for. Earlier releases kept to POSIX."""
    decimal: str | None = None
    """The decimal mark, if some number showed it."""
    thousands: bool = False
    """Whether some number had the other mark between its thousands."""

    @property
    def feature_kind(self) -> Kind:
        """What the column's values stand for when it is a feature."""
        return KINDS.get(self.kind, "number")


class Typing(NamedTuple):
    """A column's type, and the reason for it where that is not plain to see."""

    type: ColumnType
    remark: str = ""


def type_of_values(values: pd.Series) -> Typing:
    """Type a column that came with a type of its own. `values` has no nulls."""
    kind = type_name(values)
    if kind == "dates":
        return Typing(ColumnType(kind, horizon=_horizon(as_floats(values).to_numpy())))
    if kind != "numbers":
        return Typing(ColumnType(kind))
    is_float = values.dtype.kind == "f"
    largest = np.abs(values if is_float else as_floats(values)).max()
    if is_float or not largest >= 2**53:
        decimal = "." if is_float and (values.round() != values).any() else None
        return Typing(ColumnType("numbers", fractions=not largest > 1, decimal=decimal))
    counts = written(values).value_counts()  # a float cannot tell such long integers apart
    return _type_of_numbers(counts, spelling.bare(counts.index), ".")


def type_of_text(
    counts: pd.Series, decimal_mark: Callable[[pd.Index], str], *, is_chosen: bool
) -> Typing:
    """Type a column of text.

    Parameters
    ----------
    counts : Series
        How often each spelling occurs, without those that mean missing.
    decimal_mark : callable
        Gives the decimal mark of these bare spellings. It is asked only about numbers.
    is_chosen : bool
        Whether the source could have stored numbers here, and has text and no word for missing.
    """
    lower = counts.index.str.lower()
    if lower.isin(BOOLEANS).any() and lower.isin([*BOOLEANS, "0", "1"]).all():
        words = _spelling_of("false", counts.index), _spelling_of("true", counts.index)
        return Typing(ColumnType("booleans", words=words))
    spellings = spelling.bare(counts.index)
    numeric = spelling.is_number(spellings)
    if counts[numeric].sum() <= counts.sum() / 2:
        return _type_of_words(counts)

    # A few stray words among many numbers are faults. Other mixtures are codes, such as V57.
    n_strays = (~numeric).sum()
    is_mixture = n_strays > MAX_STRAYS or (n_strays > 0 and len(counts) <= FEW_VALUES)
    padded = spellings.str.fullmatch("0[0-9]+")
    if is_mixture or padded.mean() > 0.05:
        example = counts.index[~numeric | padded][0]
        return Typing(ColumnType("text"), f"Not numbers, since it has `{example}`.")
    if is_chosen and _look_like_codes(counts.index):
        return Typing(ColumnType("text"), "Codes and not numbers, since it is stored as text.")
    return _type_of_numbers(counts, spellings, decimal_mark(spellings))


def ambiguous_date(date: str) -> str:
    """Say, as a clause, that a date allows both orders of day and month."""
    return f"it is unclear whether `{date}` starts with the day or the month. Write 2024-12-31."


def ambiguous_mark(column: str, number: str) -> str:
    """Say that a number allows both decimal marks."""
    return (
        f"Column `{column}` has `{number}`, whose mark may be a decimal one or separate "
        "thousands. Say which the file's decimal mark is: --decimal . or --decimal ,"
    )


def _spelling_of(word: str, spellings: pd.Index) -> str:
    matches = spellings[spellings.str.lower() == word]
    return matches[0] if len(matches) else word.title()


def _look_like_codes(spellings: pd.Index) -> bool:
    """Say whether they are all digits, and either few or of one length, as postal codes are."""
    if not spellings.str.fullmatch("-?[0-9]+").all():
        return False
    return len(spellings) <= MAX_CODES or spellings.str.len().nunique() == 1


def _type_of_numbers(counts: pd.Series, spellings: pd.Index, mark: str) -> Typing:
    digits = spelling.digits_of(spellings, mark).dropna()
    percent = bool(counts.index.str.endswith("%").any())
    fractions = bool((np.abs(spelling.parse_digits(digits)) <= 1).all())
    has_unit = percent or not counts.index.equals(spellings)
    pair = [] if has_unit else spelling.merged_codes(digits)
    marked = spelling.with_mark(spellings)
    numbers = ColumnType(
        "numbers",
        codes=bool(pair),
        percent=percent,
        fractions=fractions,
        decimal=mark if len(marked) else None,
        thousands=bool(marked.str.contains(OTHER_MARK[mark], regex=False).any()),
    )
    if not pair:
        return Typing(numbers)
    both = f"both `{pair[0]}` and `{pair[1]}`"
    if len(counts) <= MAX_CODES:
        return Typing(ColumnType("text"), f"Codes and not numbers, since it has {both}.")
    return Typing(numbers, f"It has {both}. If those differ, use --categorical.")


def _type_of_words(counts: pd.Series) -> Typing:
    """Tell dates and durations from text. A few of either among words are categories."""
    n_rows = counts.groupby(counts.index.str.lower()).transform("sum")
    is_word = ~counts.index.str.contains("[0-9]") & (n_rows >= MIN_WORD_ROWS).to_numpy()
    no_value = tuple(sorted(counts.index[is_word].str.lower().unique()))
    others = counts[~is_word]
    dates = others[spelling.is_date(others.index)]
    nearly_all = dates.sum() > (1 - MAX_UNREADABLE) * counts.sum()
    if nearly_all or (len(dates) > FEW_VALUES and dates.sum() > others.sum() / 2):
        return _type_of_dates(dates, no_value)
    is_varied = len(others) > (FEW_VALUES if no_value else 0)
    if is_varied and not np.isnan(spelling.durations(others.index)).any():
        return Typing(ColumnType("durations", no_value=no_value))
    return Typing(ColumnType("text"))


def _type_of_dates(counts: pd.Series, no_value: tuple[str, ...]) -> Typing:
    """Type a column by its cells that have the shape of dates."""
    day_first = None
    year_last = spelling.year_last(counts.index)
    if len(year_last):
        day_first = spelling.day_comes_first(year_last)
        if day_first is None:
            return Typing(ColumnType("text"), f"Not read as dates: {ambiguous_date(year_last[0])}")
    days = spelling.dates(counts.index, day_first)
    exist = ~np.isnan(days)
    if counts[exist].sum() <= counts.sum() / 2:
        return Typing(ColumnType("text"))
    horizon = _horizon(days[exist])
    return Typing(ColumnType("dates", day_first=day_first, no_value=no_value, horizon=horizon))


def _horizon(days: np.ndarray) -> float:
    """End a century that holds these dates, with up to 20 years of room for later ones.

    So a model reads `3/4/55` alike for as long as it is used, and next year's dates rightly.
    """
    past = days[days <= spelling.end_of_today()]
    room = (100 * YEAR - np.ptp(past)) / 2 if len(past) else 0
    if room < YEAR:
        return spelling.end_of_today()
    last = past.max() + min(room, 20 * YEAR)
    return float(last // YEAR * YEAR)  # in whole years, so that it gives away nobody's date
