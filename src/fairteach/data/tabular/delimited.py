"""The rows of a CSV file, or of its like."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import clevercsv
from bs4 import UnicodeDammit

from fairteach.data.settings import Dialect
from fairteach.data.tabular.limits import HEAD, Limits

SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
Row = list[str]


def text_rows(
    content: bytes, dialect: Dialect, usual: Dialect, limits: Limits, notes: list[str]
) -> tuple[Iterator[Row], str]:
    """The rows, with their cells as they are written, and the separator."""
    if encoding := dialect.encoding:
        text = content.decode(encoding).removeprefix("\ufeff")
    else:
        decoded = UnicodeDammit(content, user_encodings=["utf-8", usual.encoding or "windows-1252"])
        text, encoding = decoded.unicode_markup or "", decoded.original_encoding
        if decoded.contains_replacement_characters:
            notes.append("Some characters could not be decoded. Give the file's --encoding.")
    if "\0" in text:
        raise ValueError("it is not text. Give its --encoding, or save it as UTF-8.")
    if re.match(r"\s*<(!doctype html|html|\?xml)", text[:200], re.IGNORECASE):
        raise ValueError("it is a web page or XML. Save the table in it as CSV.")
    limits.require(rows=max(text.count("\n"), text.count("\r")) - HEAD)
    if dialect.comment:
        text = re.sub(rf"(?<![^\r\n]){re.escape(dialect.comment)}[^\r\n]*(\r\n?|\n)?", "", text)
    head = "".join(islice(io.StringIO(text[:20_000], newline=None), HEAD))
    separator = dialect.separator or _detect_separator(head)
    between = SEPARATORS.get(separator, f"`{separator}`")
    notes.append(f"Read as {encoding} text, with {between} between cells.")
    limits.require(cells=text.count(separator))
    return _rows(text, separator, limits), separator


def _rows(text: str, separator: str, limits: Limits) -> Iterator[Row]:
    """Strictly, or one stray quote would swallow the rows after it. Spaces may pad the quotes."""
    if ' "' in text or '" ' in text:
        edge, padding = rf"{re.escape(separator)}\r\n", "" if separator == " " else " *+"
        quoted = rf'(?<![^{edge}]){padding}("[^"]*+(?:""[^"]*+)*+"){padding}(?![^{edge}])'
        text = re.sub(quoted, r"\1", text)
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    lines = _lines(text, separator, limits)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator == " ", strict=True)
    line = 0
    try:
        for row in reader:
            limits.require(columns=len(row))
            yield row
            line = reader.line_num
    except csv.Error as error:
        raise ValueError(f"a quote in line {line + 1} is not closed properly: {error}.") from error


def _lines(text: str, separator: str, limits: Limits) -> Iterator[str]:
    for match in re.finditer(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++", text):
        line = match[0]
        if len(line) > 2**24:  # too long to split first and count afterwards
            limits.require(columns=line.count(separator) + 1)
        yield line


def _detect_separator(sample: str) -> str:
    found = clevercsv.Detector().detect(sample, delimiters=list(SEPARATORS))
    if found is None:
        raise ValueError("it is unclear what separates its cells. Say so with --sep.")
    return found.delimiter or ","
