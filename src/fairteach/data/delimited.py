"""Rows that sum up other rows, as spreadsheets and reports add them.

A table's header, and one name for each of its columns.

The rows of a CSV file, or of its like.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit

from fairteach.data import spelling
from fairteach.data.settings import HEAD, Dialect, Limits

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


MAX_COPIES = 20  # that joins leave of one column. With more, the header is itself a row of data.
AT_ONCE = 500_000  # cells that are Python's strings, which take six times the memory of Arrow's


def below_header(rows: Iterator[list[str]], dialect: Dialect, notes: list[str]) -> pd.DataFrame:
    """The header is the first row that is about as wide and as full as those below it.

    A column with no name is called by its position, and is left out if it is empty too.
    """
    rows = (row for row in rows if any(map(str.strip, row)))
    if not (head := list(islice(rows, HEAD))):
        return pd.DataFrame()
    width = Counter(map(len, reversed(head))).most_common(1)[0][0]
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    if dialect.header is True:
        start = next(line for line, count in enumerate(filled) if count > max(filled) / 2)
        if len(head[start]) < width - 1:
            start = [len(row) for row in head].index(width)
        if start:
            notes.append(f"Left out {start} title rows above the header.")
        names, head = head[start], head[start + 1 :]
    else:
        names = dialect.header or [""] * width
    cells = _frame(_of_width(chain(head, rows), len(names)), len(names))
    used = [i for i, name in enumerate(names) if name.strip() or (cells[i].str.strip() != "").any()]
    return cells[used].set_axis(
        [names[i] if names[i].strip() else f"c{i + 1}" for i in used], axis=1
    )


def _of_width(rows: Iterator[list[str]], width: int) -> Iterator[list[str]]:
    for line, row in enumerate(rows):
        if len(row) != width and (len(row) < width or "".join(row[width:]).strip()):
            raise ValueError(
                f"data row {line + 1}, which starts `{row[0][:30]}`, has {len(row)} cells, and the "
                f"header has {width}. Correct or remove that row, or check --sep."
            )
        del row[width:]
        yield row


def _frame(rows: Iterator[list[str]], width: int) -> pd.DataFrame:
    cells, parts = chain.from_iterable(rows), []
    while part := list(islice(cells, AT_ONCE // width * width)):
        parts.append(pa.array(part, pa.large_string()))
    columns = (
        pa.chunked_array([part[i::width] for part in parts], pa.large_string())
        for i in range(width)
    )
    return pd.DataFrame({i: pd.array(column, "str") for i, column in enumerate(columns)})


def distinct(names: list[str]) -> list[str]:
    """A name that is there already gets its position added."""
    found: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        while name in found:
            name += f".{position}"
        found[name] = None
    return list(found)


def tidy(names: pd.Index) -> list[str]:
    return [" ".join(name.split()) or f"c{position}" for position, name in enumerate(names, 1)]


def with_own_names(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """A column that repeats another is left out. If they share only a name, neither keeps it."""
    names, kept = tidy(cells.columns), list(range(cells.shape[1]))
    for name in [name for name, count in Counter(names).items() if count > 1]:
        first, *others = places = [place for place in kept if names[place] == name]
        copies = (cells.iloc[:, first].equals(cells.iloc[:, place]) for place in others)
        if len(others) <= MAX_COPIES and all(copies):
            kept = [place for place in kept if place not in others]
            notes.append(f"The column `{name}` is there {len(places)} times, and is read once.")
            continue
        for place in places:
            names[place] = f"{name}.{place + 1}"
        now = ", ".join(f"`{names[place]}`" for place in places[:5])
        notes.append(f"`{name}` is the name of {len(places)} columns, now called {now}.")
    return cells.iloc[:, kept].set_axis(distinct([names[place] for place in kept]), axis=1)


TOTAL = "totals?|totale|totaal|totaux|sum|summe|summa|suma|som|gesamt|razem|итого|合计|合計|总计"
SUBTOTAL = rf"(?i)((.* )?(sub-?|zwischen|gesamt)?({TOTAL})|({TOTAL}) .*) ?:?"
SUMMARY = r"(?i)(average|avg|mean|median|count|overall|all|durchschnitt|moyenne) ?:?"
FOOTER, MAX_SUBTOTALS = 3, 2000  # rows


def totals_rows(cells: pd.DataFrame) -> list[int]:
    """Their positions. A word such as Total is not enough, since it may be a category."""
    labelled = _subtotals(cells)
    body = rest = cells.drop(index=labelled) if labelled else cells
    for _ in range(FOOTER):
        if len(body) < 3 or not _sums_up(body.iloc[-1], body.iloc[:-1]):
            break
        body = body.iloc[:-1]
    footer = rest.index[len(body) :].tolist()
    if footer and not labelled:  # the footer may have hidden the pattern
        labelled = _subtotals(body)
    return sorted([*labelled, *footer])


def _sums_up(last: pd.Series, above: pd.DataFrame) -> bool:
    """A label and one more sign of a summary, or without a label, sums that cannot be chance."""
    words = last[last.str.fullmatch(SUBTOTAL) | last.str.fullmatch(SUMMARY)]
    labels = [name for name, word in words.items() if not (above[name] == word).any()]
    # Only a number that is larger than the first ones above it is worth summing a column for.
    first = np.vstack([last, above.head(20 + 2000 // len(last))])
    sizes = np.abs(_numbers(pd.Series(first.ravel(), dtype="str"))).reshape(first.shape)
    large = last.index[sizes[0] > np.fmax.reduce(sizes[1:])]
    if not labels and large.empty:
        return False
    least = 2 if labels else 5
    sums = sum(_is_sum(last[name], _numbers(above[name]), least) for name in large)
    gap = any((above[name] != "").all() for name in last.index[last == ""])
    if not labels:
        return sums + gap >= 2 and sums > 0
    # A person whose rating is Average may lack a value too, but shares words with other rows.
    others = last[np.isnan(_numbers(last)) & (last != "")].drop(words.index)
    gap = gap and not any((above[name] == word).any() for name, word in others.items())
    return sums > 0 or gap or any(not np.isnan(_numbers(above[name])).any() for name in labels)


def _subtotals(cells: pd.DataFrame) -> list[int]:
    """Labelled rows, if each sums up the rows since the one before, or else all the others."""
    for _, column in cells.items():
        if not column.str.contains(TOTAL, case=False).any():
            continue
        places = np.flatnonzero(column.str.fullmatch(SUBTOTAL))
        if not 0 < len(places) <= min(MAX_SUBTOTALS, len(cells) / 2):
            continue
        starts = [0, *places[:-1] + 1]
        for _, other in cells.items():
            numbers = _numbers(other)
            ordinary = np.delete(numbers, places)
            runs = [numbers[start:place] for start, place in zip(starts, places, strict=True)]
            # A run of one row proves nothing, unless most runs are longer.
            longer = sum(np.count_nonzero(np.nan_to_num(run)) > 1 for run in runs)
            least = 1 if longer >= max(len(runs) / 2, 2) else 5
            if all(
                _is_sum(other.iloc[place], run, least) or _is_sum(other.iloc[place], ordinary, 5)
                for run, place in zip(runs, places, strict=True)
            ):
                return cells.index[places].tolist()
    return []


def _is_sum(cell: str, numbers: np.ndarray, least: int) -> bool:
    """Of at least that many terms, and to within the rounding of what is shown."""
    terms = numbers[np.isfinite(numbers) & (numbers != 0)]
    if len(terms) < least:
        return False
    total = _numbers(pd.Series([cell]))[0]
    return bool(abs(terms.sum() - total) <= (1e-4 * abs(total) if (terms % 1).any() else 0))


def _numbers(cells: pd.Series) -> np.ndarray:
    """With whichever decimal mark suits most cells. NaN where a cell is no number."""
    spelt = spelling.bare(pd.Index(cells))
    mark = [*spelling.sure_marks(spelt), "."][0]
    numbers = spelling.digits_of(spelt, mark).astype(float).to_numpy()
    return np.where(np.abs(numbers) < 1e150, numbers, np.nan)
