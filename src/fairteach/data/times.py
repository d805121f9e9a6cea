"""Dates and durations that are written as text, in the form that `frames.canonical` gives."""

import numpy as np
import pandas as pd

DAY = np.timedelta64(1, "D")
CLOCK = r"(,?[ T]+[0-9]{1,2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)? ?(AM|PM)? ?(Z|UTC|[+-][0-9:]{2,5})?)?"
MONTH = r"(JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC)[A-Z]{0,6}\.?"
YEAR_FIRST = r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}" + CLOCK
YEAR_LAST = r"([0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2})" + CLOCK
NAMED = (
    rf"([0-9]{{1,2}}\.?[ -]?{MONTH},?[ -]?|{MONTH} [0-9]{{1,2}},? )([0-9]{{4}}|[0-9]{{2}})" + CLOCK
)
AMOUNT = r"[0-9]+(\.[0-9]+)? ?(days?|hours?|hr|h|minutes?|min|seconds?|sec|ms)"
DURATION = rf"-?(({AMOUNT} ?)+|([0-9]+ days?,? \+?)?[0-9]+:[0-9]{{2}}:[0-9]{{2}}(\.[0-9]+)?)"


def is_date(spelt: pd.Index) -> np.ndarray:
    """By its shape alone."""
    return spelt.str.upper().str.fullmatch(f"({YEAR_FIRST}|{YEAR_LAST}|{NAMED})")


def year_last(spelt: pd.Index) -> pd.Index:
    """Those such as 01/02/2024, which need to be told whether the day comes first."""
    return spelt[spelt.str.upper().str.fullmatch(YEAR_LAST)]


def day_comes_first(spelt: pd.Index) -> bool | None:
    """For dates with the year last. None if they allow both orders, or neither."""
    first, second = (
        (spelt.str.replace(pattern, r"\1", regex=True).astype(int) > 12).any()
        for pattern in (r"^([0-9]+).*", r"^[0-9]+.([0-9]+).*")
    )
    if first != second:
        return bool(first)
    if not first and spelt.str.match(r"[0-9]+\.").all():  # nobody writes month.day.year
        return True
    return None


def dates(spelt: pd.Index, day_first: bool | None) -> np.ndarray:
    """Days since 1970, or NaN. A time with no zone counts as UTC."""
    text = spelt.str.upper().where(is_date(spelt))
    text = text.str.replace(r"(\.[0-9]{6})[0-9]+", r"\1", regex=True)  # nanoseconds end in 2262
    # Two-digit years are 1969 to 2068, as in POSIX, whatever today's date is.
    short = r"^([0-9]{1,2}/[0-9]{1,2}/|[0-9]{1,2}\.?[ -]?[A-Z.]+,?[ -]?|[A-Z.]+ [0-9]{1,2},? )"
    for years, century in (("69|[7-9][0-9]", "19"), ("[0-6][0-9]", "20")):
        text = text.str.replace(rf"{short}({years})($|[ ,T])", rf"\1#{century}\2\3", regex=True)
    text = text.str.replace("#", "").str.replace(
        r"^([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4})",
        r"\3-\2-\1" if day_first else r"\3-\1-\2",
        regex=True,
    )
    found = _since_1970(text, "ISO8601")
    loose = np.isnan(found) & text.str.contains("[A-Z,]")  # a month's name, or PM
    found[loose] = _since_1970(text[loose], "mixed")
    return found


def _since_1970(text: pd.Index, form: str) -> np.ndarray:
    moments = pd.to_datetime(text, format=form, utc=True, errors="coerce").tz_localize(None)
    return (moments.as_unit("us").to_numpy() - np.datetime64(0, "us")) / DAY


def durations(spelt: pd.Index) -> np.ndarray:
    """In days, or NaN. A bare `s`, `m` or `d` is no unit: 1960s and 5m are something else."""
    text = spelt.str.lower()
    text = text.where(text.str.fullmatch(DURATION) & ~text.str.contains("[0-9]{10}"))
    return pd.to_timedelta(text, errors="coerce").to_numpy() / DAY
