"""The rows of a CSV file or its like, the header among them, and one name for each column.

What cannot be read raises a ValueError whose message is a clause, such as "it is not text". The
caller puts the file's name in front.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice, tee

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
from bs4 import UnicodeDammit
from pyarrow import csv as arrow_csv

from fairteach.data.settings import HEAD, Dialect, Limits
from fairteach.data.spelling import TEXT

Row = list[str]
SEPARATOR_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)|[^\r\n]++")
WESTERN = "windows-1252"
FOREIGN_WORD = re.compile(rb"(?<![A-Za-z\x80-\xff])([\x80-\xff])\1*+[\x80-\xff]++(?![A-Za-z])")
"""The bytes of a word with no Latin letter, as other scripts are made of. `€€` is none."""
LONG_LINE = 2**24  # characters: too many to split into cells first and count afterwards
CELLS_AT_ONCE = 500_000  # as Python's strings, which take six times the memory of Arrow's
LARGE_TEXT = 2**20  # characters
ARROW_BLOCK = 2**24  # bytes
MAX_COPIES = 20  # that joins leave of one column. With more, the header is itself a row of data.


def read_text(
    content: bytes,
    dialect: Dialect,
    usual: Dialect,
    limits: Limits,
    notes: list[str],
    *,
    every_row: bool,
) -> tuple[pd.DataFrame, str]:
    """Split delimited text into cells, as `frame_of_rows` has them.

    Parameters
    ----------
    content : bytes
        The file.
    dialect : Dialect
        Its encoding, separator and comment mark. The first two are detected if they are None.
    usual : Dialect
        Its encoding is preferred for a file that is not UTF-8.
    limits : Limits
        A larger table is refused before it takes up memory.
    notes : list of str
        Gets a note on how the file was read.
    every_row : bool
        Whether empty rows below the header stay.

    Returns
    -------
    cells : DataFrame
        As they are written.
    separator : str
    """
    text, encoding = _decode(content, dialect.encoding, usual.encoding or WESTERN)
    if "\0" in text:
        raise ValueError("it is not text. Give its --encoding, or save it as UTF-8.")
    if re.match(r"\s*<(!doctype html|html|\?xml)", text[:200], re.IGNORECASE):
        raise ValueError("it is a web page or XML. Save the table in it as CSV.")
    n_lines = max(text.count("\n"), text.count("\r"))
    limits.require(rows=n_lines - HEAD)
    if dialect.comment:
        comment_line = rf"(?<![^\r\n]){re.escape(dialect.comment)}[^\r\n]*(\r\n?|\n)?"
        text = re.sub(comment_line, "", text)
    separator = dialect.separator or _detect_separator(text)
    separator_name = SEPARATOR_NAMES.get(separator, f"`{separator}`")
    notes.append(f"Read as {encoding} text, with {separator_name} between cells.")
    limits.require(cells=text.count(separator))
    rows = _parse_rows(text, separator, limits)
    body = partial(_plain_body, text, separator) if len(text) > LARGE_TEXT else None
    return frame_of_rows(rows, dialect, notes, every_row=every_row, body=body), separator


def _plain_body(text: str, separator: str, n_above: int, width: int) -> pd.DataFrame | None:
    """Split the rows below the first `n_above` with Arrow, which is several times as fast.

    Arrow is lenient where we are strict, so this gives None for a body with a quote, an empty row
    or a row of another width.
    """
    above = list(islice(LINE.finditer(text), n_above))
    start = above[-1].end() if above else 0
    if text.find('"', start) >= 0 or text.startswith("\ufeff", start):  # which Arrow would drop
        return None
    rows_above = csv.reader((line[0] for line in above), delimiter=separator)
    if separator not in SEPARATOR_NAMES or len(list(rows_above)) < n_above:  # a cell of two lines
        return None
    names = [str(position) for position in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(text.encode()).slice(len(text[:start].encode()))),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=ARROW_BLOCK),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except (pa.ArrowInvalid, UnicodeError):
        return None
    pa.default_memory_pool().release_unused()
    cells = pd.DataFrame(dict(enumerate(map(TEXT.__from_arrow__, table.columns))))
    filled = np.zeros(len(cells), bool)
    for _, column in cells.items():
        filled |= (column.str.strip() != "").to_numpy()
        if filled.all():
            return cells
    return None


def _decode(content: bytes, encoding: str | None, usual: str) -> tuple[str, str]:
    """Return the text and its encoding: the given one, or else Unicode, or else the usual one.

    A table has too few words to tell other encodings by, so the library's guess at one is refused.
    """
    if encoding:
        return content.decode(encoding).removeprefix("\ufeff"), encoding
    decoded = UnicodeDammit(content, user_encodings=["utf-8", usual])
    encoding = codecs.lookup(decoded.original_encoding or "utf-8").name
    is_guess = not encoding.startswith("utf") and encoding != codecs.lookup(usual).name
    is_garbled = encoding == "cp1252" and not _is_western(content)
    if is_guess or is_garbled or decoded.contains_replacement_characters:
        raise ValueError(
            f"it is not UTF-8, or has a damaged character, and it does not read as {usual} either. "
            "Give its --encoding, or save it as UTF-8."
        )
    return decoded.unicode_markup or "", decoded.original_encoding or encoding


def _is_western(content: bytes) -> bool:
    """Tell whether Windows-1252, which decodes nearly any bytes, makes sense of these.

    It does not if part of them is UTF-8, or if their words are mostly of another script.
    """
    n_ascii = len(content.decode("ascii", "ignore"))
    n_high = len(content) - n_ascii
    n_utf8 = len(content.decode("utf-8", "ignore")) - n_ascii
    words = FOREIGN_WORD.finditer(content.replace(b"\xa0", b" "))  # as in 5 €, with a fixed space
    n_foreign = sum(len(word[0]) for word in words)
    return n_utf8 <= n_high / 20 and n_foreign <= n_high / 2


def _detect_separator(text: str) -> str:
    first_lines = islice(io.StringIO(text[:20_000], newline=None), HEAD)
    detected = clevercsv.Detector().detect("".join(first_lines), delimiters=list(SEPARATOR_NAMES))
    if detected is None:
        raise ValueError("it is unclear what separates its cells. Say so with --sep.")
    return detected.delimiter or ","


def _parse_rows(text: str, separator: str, limits: Limits) -> Iterator[Row]:
    """Parse strictly, or one stray quote would swallow the rows after it."""
    text = _unpad_quotes(text, separator)
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    lines = _split_lines(text, separator, limits)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator == " ", strict=True)
    n_lines_read = 0
    try:
        for row in reader:
            limits.require(columns=len(row))
            yield row
            n_lines_read = reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"a quote in line {n_lines_read + 1} is not closed properly: {error}."
        ) from error


def _unpad_quotes(text: str, separator: str) -> str:
    """Remove the spaces around quoted cells, which a strict parser would refuse."""
    if separator == " " or (' "' not in text and '" ' not in text):
        return text
    within_cell = rf"[^{re.escape(separator)}\r\n]"
    quoted = r'"[^"]*+(?:""[^"]*+)*+"'
    return re.sub(rf"(?<!{within_cell}) *+({quoted}) *+(?!{within_cell})", r"\1", text)


def _split_lines(text: str, separator: str, limits: Limits) -> Iterator[str]:
    for match in LINE.finditer(text):
        line = match[0]
        if len(line) > LONG_LINE:
            limits.require(columns=line.count(separator) + 1)
        yield line


def frame_of_rows(
    rows: Iterator[Row],
    dialect: Dialect,
    notes: list[str],
    *,
    every_row: bool = False,
    body: Callable[[int, int], pd.DataFrame | None] | None = None,
) -> pd.DataFrame:
    """Make a frame of text from the rows of a file or a sheet.

    The names come from the header, or from `dialect`. A column with no name is called by its
    position, and is left out if it is empty too. Empty rows are left out, but with `every_row`
    those below the header stay. `body` may give the cells below so many rows, of such a width.
    """
    rows, ahead = tee(rows)
    head = list(islice(filter(_is_filled, ahead), HEAD))
    del ahead  # or it would hold on to every row
    if not head:
        return pd.DataFrame()
    widths = Counter(len(row) for row in reversed(head))  # so that the later rows win a tie
    usual_width, _ = widths.most_common(1)[0]
    if dialect.header is True:
        n_titles = _find_header(head, usual_width)
        if n_titles:
            notes.append(f"Left out {n_titles} title rows above the header.")
        names = head[n_titles]
        filled = (number for number, row in enumerate(rows, 1) if _is_filled(row))
        n_above = next(islice(filled, n_titles, None))  # moves past the header
    else:
        n_above = 0
        names = dialect.header or [""] * usual_width

    cells = body(n_above, len(names)) if body else None
    if cells is None:
        rows = _with_empty_rows(rows, len(names)) if every_row else filter(_is_filled, rows)
        cells = _to_frame(_require_width(rows, len(names)), len(names))
    kept = {}
    for position, name in enumerate(names):
        if name.strip():
            kept[position] = name
        elif (every_row and not dialect.header) or (cells[position].str.strip() != "").any():
            kept[position] = f"c{position + 1}"
    return cells[list(kept)].set_axis(list(kept.values()), axis=1)


def _is_filled(row: Row) -> bool:
    return any(map(str.strip, row))


def _with_empty_rows(rows: Iterator[Row], width: int) -> Iterator[Row]:
    """Keep the rows of empty cells. A blank line is one only above a row of a single column."""
    n_blank_lines = 0
    for row in rows:
        if len(row) < min(width, 2) and not _is_filled(row):
            n_blank_lines += 1
            continue
        if width == 1:
            yield from [[""]] * n_blank_lines
        n_blank_lines = 0
        yield row if _is_filled(row) else [""] * width


def _find_header(head: list[Row], usual_width: int) -> int:
    """Return the position of the first row that is about as wide and as full as those below it."""
    n_filled = [len([cell for cell in row if cell.strip()]) for row in head]
    first_full = next(line for line, count in enumerate(n_filled) if count > max(n_filled) / 2)
    if len(head[first_full]) >= usual_width - 1:
        return first_full
    return [len(row) for row in head].index(usual_width)


def _require_width(rows: Iterator[Row], width: int) -> Iterator[Row]:
    """Drop empty cells beyond the header's width, and refuse any other row of another width."""
    for number, row in enumerate(rows, 1):
        if len(row) != width:
            if len(row) < width or "".join(row[width:]).strip():
                raise ValueError(
                    f"data row {number}, which starts `{row[0][:30]}`, has {len(row)} cells, and "
                    f"the header has {width}. Correct or remove that row, or check --sep."
                )
            del row[width:]
        yield row


def _to_frame(rows: Iterator[Row], width: int) -> pd.DataFrame:
    """Collect rows of one width into columns of Arrow's strings, named by their positions."""
    cells = chain.from_iterable(rows)
    chunk_size = CELLS_AT_ONCE // width * width  # whole rows
    chunks = []
    while chunk := list(islice(cells, chunk_size)):
        chunks.append(pa.array(chunk, pa.large_string()))
    columns = {}
    for position in range(width):
        column = pa.chunked_array([chunk[position::width] for chunk in chunks], pa.large_string())
        columns[position] = TEXT.__from_arrow__(column)
    return pd.DataFrame(columns)


def tidy(names: pd.Index) -> list[str]:
    """Reduce the white space in names to single spaces. An empty name becomes `c` and a number."""
    return [" ".join(name.split()) or f"c{position}" for position, name in enumerate(names, 1)]


def distinct(names: list[str]) -> list[str]:
    """Make names unique: one that is there already gets its position added."""
    taken: dict[str, None] = {}  # a set that keeps its order
    for position, name in enumerate(names, 1):
        while name in taken:
            name += f".{position}"
        taken[name] = None
    return list(taken)


def with_distinct_names(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Give each column a tidy name that no other has.

    A column that repeats another is left out. If columns share only their name, none keeps it, so
    that no one is taken for another.
    """
    names = tidy(cells.columns)
    positions_by_name: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions_by_name.setdefault(name, []).append(position)

    copies: set[int] = set()
    for name, positions in positions_by_name.items():
        if len(positions) == 1:
            continue
        if _are_copies(cells, positions):
            copies.update(positions[1:])
            notes.append(f"The column `{name}` is there {len(positions)} times, and is read once.")
            continue
        for position in positions:
            names[position] = f"{name}.{position + 1}"
        listed = ", ".join(f"`{names[position]}`" for position in positions[:5])
        notes.append(f"`{name}` is the name of {len(positions)} columns, now called {listed}.")

    kept = [position for position in range(len(names)) if position not in copies]
    return cells.iloc[:, kept].set_axis(distinct([names[position] for position in kept]), axis=1)


def _are_copies(cells: pd.DataFrame, positions: list[int]) -> bool:
    """Tell whether the columns at these positions read the same, whatever their types."""
    if len(positions) > 1 + MAX_COPIES:
        return False
    texts = [cells.iloc[:, position].astype(TEXT).fillna("") for position in positions]
    return all(texts[0].equals(text) for text in texts[1:])
