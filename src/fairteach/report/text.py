"""Numbers in words, and the escapes that keep a user's text mere text in each format."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
from anyascii import anyascii

from fairteach.metrics.intervals import Interval

LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # at a row's start, they would be options of \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
}
GREEK = "alpha beta gamma delta epsilon zeta eta theta lambda mu pi rho sigma tau phi chi omega"
LATEX |= {
    char: f"$\\{name}$" for char, name in zip("αβγδεζηθλμπρστφχω", GREEK.split(), strict=True)
}
# What pdflatex cannot set with its default fonts: all but ASCII, most accents, dashes and quotes.
FOREIGN = r"(?:[^ -~À-ž\u2013\u2014\u2018\u2019“”]|[ÐðÞþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų])+"


def number(value: float, digits: int, sign: str = "") -> str:
    """Write a number with so many decimals, or say that it is undefined."""
    return "undefined" if np.isnan(value) else f"{value:{sign}.{digits}f}"


def amount(value: float) -> str:
    """Write a number in the user's units: whole from 100 up, and else with three digits."""
    if np.isnan(value):
        return "undefined"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def in_units(mean: Interval) -> str:
    """Write an amount with its interval, if it has one."""
    value, low, high = map(amount, mean)
    return f"{value} ({low} to {high})" if mean.bounded else value


def percent(share: float) -> str:
    """Write a share as in "12.3 %"."""
    return f"{100 * share:.1f} %"


def with_interval(interval: Interval, percent: bool = False) -> str:
    """Write a value with three decimals, or in per cent with two, and its interval if any."""
    return f"{interval.scaled(100):.2f}" if percent else f"{interval:.3f}"


def with_change(text: str, change: Interval, percent: bool = False) -> str:
    """Write `text`, and after it in brackets a difference, if there is one."""
    if np.isnan(change.value):
        return text
    value = _scaled(change.value, percent, "+")
    if np.isnan(change.high):
        return f"{text} ({value})"
    if abs(change.low + change.high - 2 * change.value) > 1e-5:  # it was cut at a limit
        low = _scaled(change.low, percent, "+")
        high = _scaled(change.high, percent, "+")
        return f"{text} ({value}, {low} to {high})"
    return f"{text} ({value} ± {_scaled(change.high - change.value, percent)})"


def _scaled(value: float, percent: bool, sign: str = "") -> str:
    return number(100 * value, 2, sign) if percent else number(value, 3, sign)


def listed(names: Sequence[str]) -> str:
    """Join names as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def printable(text: str) -> str:
    """Put a text on one line, without control characters, and join each accent to its letter."""
    text = unicodedata.normalize("NFC", text)
    return "".join(
        " " if unicodedata.category(char) in ("Cc", "Zl", "Zp") else char for char in text
    )


def for_terminal(text: str) -> str:
    """Spell out control characters, so that a user's text cannot steer the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def printable_lines(lines: Iterable[str]) -> str:
    """Join messages for the terminal, one on each line."""
    return "\n".join(map(for_terminal, lines))


def in_ascii(text: str) -> str:
    """Transliterate a text. A letter that has no transliteration is given by its code point."""
    letters = []
    for char in text:
        spelt = anyascii(char)
        if not spelt and unicodedata.category(char) in ("Lo", "So", "Co", "Cn"):
            spelt = f"U+{ord(char):04X}"
        letters.append(spelt)
    return "".join(letters)


def escape_markdown(text: str) -> str:
    """Put a text on one line, and escape what Markdown would take for markup."""
    return re.sub(r"([\\`*\[\]<>|$&~]|\b_|_\b)", r"\\\1", " ".join(text.split()))


def escape_latex(text: str) -> str:
    """Escape a text for LaTeX. pdflatex gets other scripts transliterated, and XeLaTeX as is."""
    table = str.maketrans(LATEX)

    def either(foreign: re.Match[str]) -> str:
        spelt = in_ascii(foreign[0]).translate(table)
        return rf"{{\ifdefined\Umathchar {foreign[0]}\else {spelt}\fi}}"

    return re.sub(FOREIGN, either, printable(text).translate(table))
