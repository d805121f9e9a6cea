"""A user's table file, as cells of text. Every command and the pipeline read tables here."""

import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from fairteach.data.settings import Dialect
from fairteach.data.tabular.delimited import Row, text_rows
from fairteach.data.tabular.limits import HEAD, MAX_BYTES, MAX_ROWS, Budget
from fairteach.data.tabular.raw_table import RawTable
from fairteach.errors import InputError

EXCEL, PARQUET = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), (".parquet", ".pq")
NO_OPTIONS = Dialect()


def read_file(
    path: Path,
    dialect: Dialect,
    max_rows: int = MAX_ROWS,
    *,
    usual: Dialect = NO_OPTIONS,
    format_1: bool = False,
) -> RawTable:
    """`usual` has the sheet and the encoding to prefer, where `dialect` leaves them open."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is larger than the limit of 1 GB. Take a sample.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    return read_bytes(content, path.name, dialect, max_rows, usual=usual, format_1=format_1)


def read_bytes(
    content: bytes,
    name: str,
    dialect: Dialect,
    max_rows: int = MAX_ROWS,
    *,
    usual: Dialect = NO_OPTIONS,
    format_1: bool = False,
) -> RawTable:
    """The suffix of `name` says whether `content` is Parquet, Excel or delimited text."""
    suffix, separator, budget = Path(name).suffix.lower(), None, Budget(max_rows)
    notes: list[str] = []
    try:
        if suffix in PARQUET:
            source, cells = _parquet(content, budget)
        elif suffix in EXCEL:
            source, cells = _below_header(_excel(content, dialect, budget, notes), dialect, notes)
        else:
            rows, separator = text_rows(content, dialect, usual, budget, notes)
            source, cells = _below_header(rows, dialect, notes)
    except (ValueError, LookupError, OSError, CalamineError) as error:
        raise InputError(f"{name} cannot be read as a table: {str(error).strip()}") from error
    cells = cells.apply(lambda column: column.str.strip()).fillna("")
    if not (kept := (cells != "").any(axis=1).to_numpy()).any():
        raise InputError(" ".join([f"{name} has no rows.", *notes]))
    cells = cells[kept].reset_index(drop=True).rename_axis("row")
    return RawTable(cells, dialect, separator, notes, source=lambda: source.filter(kept))


def _parquet(content: bytes, budget: Budget) -> tuple[pa.Table, pd.DataFrame]:
    """A column of lists becomes one column a position."""
    facts = parquet.read_metadata(io.BytesIO(content))
    budget.require(facts.num_rows, facts.num_columns)
    source = parquet.read_table(io.BytesIO(content))
    table = source.to_pandas()
    table = table.reset_index(drop=not all(table.index.names), allow_duplicates=True)
    parts = [
        pd.DataFrame(column.dropna().tolist(), column.dropna().index).add_prefix(f"{name}_")
        if column.dropna().head(1).map(pd.api.types.is_list_like).any()
        else column
        for name, column in table.items()
    ]
    table = pd.concat(parts, axis=1).sort_index().astype("str")
    source = source.select([n for n in source.column_names if not n.startswith("__index_level_")])
    source = source.replace_schema_metadata()
    return source, table.set_axis(_distinct(list(map(str, table.columns))), axis=1)


def _excel(content: bytes, dialect: Dialect, budget: Budget, notes: list[str]) -> Iterator[Row]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    page = book.get_sheet_by_name(dialect.sheet or visible[0])
    budget.require(page.height - HEAD, page.width)
    notes.append(f"Read the sheet `{page.name}`, of {len(book.sheet_names)}.")
    return (
        [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
        for row in page.to_python()
    )


def _below_header(
    rows: Iterator[Row], dialect: Dialect, notes: list[str]
) -> tuple[pa.Table, pd.DataFrame]:
    """The header is the first row that is about as wide and as full as those below it."""
    rows = (row for row in rows if any(map(str.strip, row)))
    if not (head := list(islice(rows, HEAD))):
        return pa.table({}), pd.DataFrame()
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
    body = [*head, *rows]
    for line, row in enumerate(body):
        if len(row) != len(names) and (len(row) < len(names) or "".join(row[len(names) :]).strip()):
            raise ValueError(
                f"data row {line + 1}, which starts `{row[0][:30]}`, has {len(row)} cells, and the "
                f"header has {len(names)}. Correct or remove that row, or check --sep."
            )
        del row[len(names) :]
    cells = pd.DataFrame(body, columns=_distinct(names), dtype="str")
    used = cells.apply(lambda column: column.str.strip() != "").any()
    cells = cells.loc[:, used | np.array([bool(name.strip()) for name in names])]
    return pa.Table.from_pandas(cells, preserve_index=False).replace_schema_metadata(), cells


def _distinct(names: list[str]) -> list[str]:
    """A column with no name is called by its position, and a repeated name gets that added."""
    distinct: dict[str, None] = {}
    for position, given in enumerate(names, 1):
        name = " ".join(given.split()) or f"c{position}"
        while name in distinct:
            name += f".{position}"
        distinct[name] = None
    return list(distinct)
