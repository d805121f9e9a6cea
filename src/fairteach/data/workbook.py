"""The rows of a sheet of Excel or OpenDocument.

The parser lays a sheet out whole, so one stray cell in a far corner asks it for gigabytes, and it
aborts when it gets none. `sheet_rows` therefore runs this very file as a script, in a process of
its own with a limit on its memory. The script reads the workbook from its input, and writes lines
of JSON: the rows, and then a summary. So that it starts at once, it imports nothing of the package.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import TYPE_CHECKING, Any, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

if TYPE_CHECKING:
    from fairteach.data.settings import Dialect, Limits

BASE_MEMORY = 1200 * 2**20
MEMORY_PER_BYTE = 100  # of the file
PERCENT_FORMATS = {"9", "10"}  # those that are built in
LITERAL = r'"[^"]*"|[\\_*].|\[[^\]]*\]'  # the parts of a number format in which % is only a sign


class SheetRequest(NamedTuple):
    """What the script is asked to read, and the limits that it keeps to."""

    sheet: str | int | None
    usual_sheet: str | int | None
    percent: bool
    max_memory: int
    max_unpacked: int
    max_size: int
    max_cells: int


def sheet_rows(
    content: bytes,
    dialect: "Dialect",
    usual: "Dialect",
    limits: "Limits",
    notes: list[str],
    *,
    percent: bool,
) -> Iterator[list[str]]:
    """Read the rows of one sheet as text.

    Parameters
    ----------
    content : bytes
        The workbook.
    dialect : Dialect
        Its `sheet` is read. If that is None, it is the sheet of `usual`, or else the first visible
        one that has cells.
    usual : Dialect
        How an earlier file was read.
    limits : Limits
        A larger table is refused.
    notes : list of str
        Gets a note on which sheet was read.
    percent : bool
        Whether a column that shows 0.5 as 50% is given as it is shown.

    Raises
    ------
    ValueError
        With the cause as a clause, to put behind the file's name.
    """
    from fairteach.data.settings import HEAD  # not at the top, where the script would import it

    request = SheetRequest(
        sheet=dialect.sheet,
        usual_sheet=usual.sheet,
        percent=percent,
        max_memory=BASE_MEMORY + MEMORY_PER_BYTE * len(content),
        max_unpacked=max(limits.size, 200 * len(content)),
        max_size=limits.size,
        max_cells=limits.cells,
    )
    command = [sys.executable, "-P", __file__, json.dumps(request)]
    process = subprocess.run(command, input=content, capture_output=True, check=False)
    if process.returncode:
        raise ValueError(
            f"it is damaged, or needs more than the limit of {request.max_memory // 2**20:,} MB "
            "of memory. A stray cell far from the table does that: delete it, or save the sheet "
            "as CSV."
        )
    *rows, last_line = process.stdout.splitlines()
    summary = json.loads(last_line)
    if "error" in summary:
        raise ValueError(summary["error"])
    limits.require(rows=len(rows) - HEAD, **summary["extent"])
    notes.append(summary["note"])
    return map(json.loads, rows)


def _run_as_script() -> None:
    request = SheetRequest(*json.loads(sys.argv[1]))
    with suppress(ImportError, ValueError):  # Windows has no limits, and macOS refuses this one
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (request.max_memory, request.max_memory))
    try:
        summary = _print_rows(sys.stdin.buffer.read(), request)
    except MemoryError:
        sys.exit(1)
    except PasswordError:
        summary = {"error": "it has a password. Save a copy without one."}
    except Exception as error:  # the zip, XML and sheet parsers each have their own
        if "Cell limit exceeded" in str(error):  # newer parsers see the lack of memory coming
            sys.exit(1)
        is_explained = type(error) is ValueError  # as `_choose_sheet` raises it
        summary = {"error": str(error) if is_explained else f"it is a damaged workbook ({error})."}
    sys.stdout.buffer.write(json.dumps(summary).encode())


def _print_rows(content: bytes, request: SheetRequest) -> dict[str, Any]:
    """Print the rows, and return the summary. Once its `extent` passes a limit, printing stops."""
    archive = ZipFile(BytesIO(content)) if is_zipfile(BytesIO(content)) else None
    unpacked = sum(member.file_size for member in archive.infolist()) if archive else 0
    if unpacked > request.max_unpacked:
        return {"extent": {"size": unpacked}}

    sheet, note = _choose_sheet(CalamineWorkbook.from_filelike(BytesIO(content)), request)
    extent = {"columns": sheet.width, "cells": sheet.width * sheet.height, "size": 0}
    if sheet.start is None or extent["cells"] > request.max_cells:
        return {"extent": extent, "note": note}

    rows = sheet.to_python()
    percent_columns = set()
    if archive and request.percent:
        percent_columns = _percent_columns(archive, sheet.name, rows, offset=sheet.start[1])
    for row in rows:
        cells = [_as_text(cell, column in percent_columns) for column, cell in enumerate(row)]
        extent["size"] += sum(map(len, cells))
        if extent["size"] > request.max_size:
            break
        shortened = cells if any(cells) else cells[:2]  # enough to tell it from a blank line
        sys.stdout.buffer.write(json.dumps(shortened, ensure_ascii=False).encode() + b"\n")
    return {"extent": extent, "note": note}


def _is_number(cell: Any) -> bool:
    return type(cell) in (int, float)  # a boolean is none


def _as_text(cell: Any, as_percent: bool) -> str:
    if not _is_number(cell):
        return str(cell)
    return f"{cell * 100:.15g}%" if as_percent else str(cell).removesuffix(".0")


def _choose_sheet(book: CalamineWorkbook, request: SheetRequest) -> tuple[CalamineSheet, str]:
    """Take the wanted sheet, or the usual one, or the first visible one that has cells."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    captions = {name: f"`{name}`" if name in visible else f"`{name}` (hidden)" for name in names}

    if request.sheet is None:
        candidates = _matching_sheet(names, visible, request.usual_sheet) or visible
        lacking = "visible sheet"
    else:
        candidates = _matching_sheet(names, visible, request.sheet)
        lacking = f"sheet `{request.sheet}`"
    if not candidates:
        listed = ", ".join(captions.values())
        raise ValueError(f"it has no {lacking}. Give --sheet one of: {listed}.")

    for name in candidates:
        sheet = book.get_sheet_by_name(name)
        if sheet.start is not None:
            break
    note = f"Read the sheet {captions.pop(name)}."
    if captions:
        note += f" --sheet chooses another: {', '.join(captions.values())}."
    return sheet, note


def _matching_sheet(names: list[str], visible: list[str], wanted: str | int | None) -> list[str]:
    """List at most one sheet: by its name, or else by its position among the visible tabs."""
    if wanted is None:
        return []
    word = str(wanted).strip().casefold()
    by_name = [name for name in names if name.strip().casefold() == word]
    by_position = [name for position, name in enumerate(visible, 1) if str(position) == word]
    return by_name[:1] or by_position


def _percent_columns(archive: ZipFile, sheet: str, rows: list[list[Any]], offset: int) -> set[int]:
    """Find the columns of `rows` in which most numbers are shown with %.

    The parser does not tell of formats, so they are read from the workbook's XML. `offset` is the
    number of empty columns to the left of the rows.
    """
    members = set(archive.namelist())
    if {"xl/styles.xml", "xl/workbook.xml"} <= members:
        counts = Counter(_excel_percent_cells(archive, sheet))
    elif "content.xml" in members:
        counts = Counter(_open_document_percent_cells(archive, sheet))
    else:
        return set()

    columns = set()
    for column in range(len(rows[0])):
        n_percent = counts[column + offset]
        if n_percent and n_percent > sum(_is_number(row[column]) for row in rows) / 2:
            columns.add(column)
    return columns


def _excel_percent_cells(archive: ZipFile, sheet: str) -> Iterator[int]:
    """Yield the column of each number that is shown with %."""
    percent_styles = _excel_percent_styles(archive)
    if not percent_styles:
        return
    for _, row in ElementTree.iterparse(archive.open(_excel_sheet_path(archive, sheet))):
        if not row.tag.endswith("}row"):
            continue
        column = -1
        for cell in row:
            column = _column_of(cell.attrib["r"]) if "r" in cell.attrib else column + 1
            has_number = cell.get("t", "n") == "n" and len(cell) > 0
            if has_number and cell.get("s", "0") in percent_styles:
                yield column
        row.clear()


def _excel_percent_styles(archive: ZipFile) -> set[str]:
    """Return the numbers by which cells refer to the styles that show per cent."""
    document = ElementTree.parse(archive.open("xl/styles.xml"))
    formats = set(PERCENT_FORMATS)
    for custom in document.iterfind("{*}numFmts/{*}numFmt"):
        if "%" in re.sub(LITERAL, "", custom.get("formatCode", "")):
            formats.add(custom.attrib["numFmtId"])
    styles = document.iterfind("{*}cellXfs/{*}xf")
    return {str(number) for number, style in enumerate(styles) if style.get("numFmtId") in formats}


def _excel_sheet_path(archive: ZipFile, name: str) -> str:
    """Return the member of the archive that holds a sheet's cells."""
    sheets = ElementTree.parse(archive.open("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    link_id = next(_attribute(sheet, "id") for sheet in sheets if sheet.get("name") == name)
    links = ElementTree.parse(archive.open("xl/_rels/workbook.xml.rels")).getroot()
    target = next(link.attrib["Target"] for link in links if link.get("Id") == link_id)
    return target[1:] if target.startswith("/") else f"xl/{target}"


def _column_of(reference: str) -> int:
    """Return the column of a cell reference: 0 for A7, and 27 for AB7."""
    number = 0
    for letter in reference.rstrip("0123456789").upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1


def _open_document_percent_cells(archive: ZipFile, sheet: str) -> Iterator[int]:
    """Yield the column of each number that is shown with %."""
    current_sheet = None
    for event, element in ElementTree.iterparse(archive.open("content.xml"), ["start", "end"]):
        if event == "start" and element.tag.endswith("}table"):
            current_sheet = _attribute(element, "name")
        elif event == "end" and element.tag.endswith("}table-row"):
            if current_sheet == sheet:
                yield from _percent_cells_of_row(element)
            element.clear()


def _percent_cells_of_row(row: ElementTree.Element) -> Iterator[int]:
    """Yield for one element, which may stand for many equal rows, as a cell may for many cells."""
    n_rows = int(_attribute(row, "number-rows-repeated") or 1)
    column = 0
    for cell in row:
        n_columns = int(_attribute(cell, "number-columns-repeated") or 1)
        if _attribute(cell, "value-type") == "percentage":
            for _ in range(n_rows):
                yield from range(column, column + n_columns)
        column += n_columns


def _attribute(element: ElementTree.Element, name: str) -> str | None:
    """Return an attribute, in whichever namespace it is."""
    for key, value in element.items():
        if key.endswith("}" + name):
            return value
    return None


if __name__ == "__main__":
    _run_as_script()
