"""A user's table file, as cells of text. Every command and the pipeline read tables here."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import clevercsv
import numpy as np
import pandas as pd
from bs4 import UnicodeDammit
from pyarrow import parquet
from python_calamine import CalamineError, CalamineWorkbook

from fairteach.data.settings import Dialect
from fairteach.data.tabular.raw_table import RawTable
from fairteach.errors import InputError

MAX_ROWS, MAX_COLUMNS, MAX_BYTES = 2_000_000, 5_000, 2**30
EXCEL, PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")
SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
HEAD = 50  # the lines in which the separator and the header are looked for
Row = list[str]


def read_file(path: Path, dialect: Dialect, max_rows: int = MAX_ROWS) -> RawTable:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is larger than the limit of 1 GB. Take a sample.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    return read_bytes(content, path.name, dialect, max_rows)


def read_bytes(content: bytes, name: str, dialect: Dialect, max_rows: int = MAX_ROWS) -> RawTable:
    """The suffix of `name` says whether `content` is Parquet, Excel or delimited text."""
    suffix, separator = Path(name).suffix.lower(), None
    notes: list[str] = []
    try:
        if suffix in PARQUET:
            cells = _parquet(content, max_rows)
        elif suffix in EXCEL:
            cells = _below_header(_excel(content, max_rows, notes), dialect, notes)
        else:
            rows, separator = _text(content, dialect, max_rows, notes)
            cells = _below_header(rows, dialect, notes)
    except (ValueError, LookupError, OSError, CalamineError) as error:
        raise InputError(f"{name} cannot be read as a table: {str(error).strip()}") from error
    cells = cells.apply(lambda column: column.str.strip()).fillna("")
    if (cells := cells[(cells != "").any(axis=1)]).empty:
        raise InputError(f"{name} has no rows.")
    return RawTable(cells.reset_index(drop=True).rename_axis("row"), dialect, separator, notes)


def _require_within(rows: int, columns: int, max_rows: int) -> None:
    if rows > max_rows:
        raise ValueError(f"it has more rows than the limit of {max_rows:,}. Take a sample.")
    if columns > MAX_COLUMNS:
        raise ValueError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")


def _parquet(content: bytes, max_rows: int) -> pd.DataFrame:
    """A column of lists becomes one column a position."""
    facts = parquet.read_metadata(io.BytesIO(content))
    _require_within(facts.num_rows, facts.num_columns, max_rows)
    table = pd.read_parquet(io.BytesIO(content))
    table = table.reset_index(drop=not all(table.index.names), allow_duplicates=True)
    parts = [
        pd.DataFrame(column.dropna().tolist(), column.dropna().index).add_prefix(f"{name}_")
        if column.dropna().head(1).map(pd.api.types.is_list_like).any()
        else column
        for name, column in table.items()
    ]
    table = pd.concat(parts, axis=1).sort_index().astype("str")
    return table.set_axis(_distinct(list(map(str, table.columns))), axis=1)


def _excel(content: bytes, max_rows: int, notes: list[str]) -> Iterator[Row]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    page = book.get_sheet_by_index(0)
    _require_within(page.height - HEAD, page.width, max_rows)
    notes.append(f"Read the sheet `{page.name}`, the first of {len(book.sheet_names)}.")
    return (
        [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
        for row in page.to_python()
    )


def _text(
    content: bytes, dialect: Dialect, max_rows: int, notes: list[str]
) -> tuple[Iterator[Row], str]:
    if encoding := dialect.encoding:
        text = content.decode(encoding).removeprefix("\ufeff")
    else:
        decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
        text, encoding = decoded.unicode_markup or "", decoded.original_encoding
    if "\0" in text:
        raise ValueError("it is not text. Give its --encoding, or save it as UTF-8.")
    _require_within(text.count("\n") - HEAD, 0, max_rows)
    lines = (
        line
        for line in io.StringIO(text, newline=None)
        if not (dialect.comment and line.startswith(dialect.comment))
    )
    head = list(islice(lines, HEAD))
    separator = dialect.separator or _detect_separator("".join(head)[:20_000])
    between = SEPARATORS.get(separator, f"`{separator}`")
    notes.append(f"Read as {encoding} text, with {between} between cells.")
    return _rows(chain(head, lines), separator), separator


def _rows(lines: Iterator[str], separator: str) -> Iterator[Row]:
    """Strictly, or one stray quote would swallow the rows after it. Spaces may follow a quote."""
    padding = re.compile(f'" +(?={re.escape(separator)}|$)')
    tidy = (padding.sub('"', line) if '" ' in line else line for line in lines)
    reader, line = csv.reader(tidy, delimiter=separator, skipinitialspace=True, strict=True), 0
    try:
        for row in reader:
            yield row
            line = reader.line_num
    except csv.Error as error:
        raise ValueError(f"a quote in line {line + 1} is not closed properly: {error}.") from error


def _detect_separator(sample: str) -> str:
    found = clevercsv.Detector().detect(sample, delimiters=list(SEPARATORS))
    if found is None:
        raise ValueError("it is unclear what separates its cells. Say so with --sep.")
    return found.delimiter or ","


def _below_header(rows: Iterator[Row], dialect: Dialect, notes: list[str]) -> pd.DataFrame:
    """The header is the first row that is about as wide and as full as those below it."""
    rows = (row for row in rows if any(map(str.strip, row)))
    if not (head := list(islice(rows, HEAD))):
        return pd.DataFrame()
    width = Counter(map(len, reversed(head))).most_common(1)[0][0]
    _require_within(0, width, MAX_ROWS)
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
    body = [*head, *rows]
    for line, row in enumerate(body):
        if len(row) != len(names) and (len(row) < len(names) or any(row[len(names) :])):
            raise ValueError(
                f"data row {line + 1}, which starts `{row[0][:30]}`, has {len(row)} cells, and the "
                f"header has {len(names)}. Correct or remove that row, or check --sep."
            )
        del row[len(names) :]
    cells = pd.DataFrame(body, columns=_distinct(names), dtype="str")
    return cells.loc[:, (cells != "").any() | np.array([bool(name.strip()) for name in names])]


def _distinct(names: list[str]) -> list[str]:
    """A column with no name is called by its position, and a repeated name gets that added."""
    distinct: dict[str, None] = {}
    for position, given in enumerate(names, 1):
        name = " ".join(given.split()) or f"c{position}"
        while name in distinct:
            name += f".{position}"
        distinct[name] = None
    return list(distinct)
