"""A script that turns a workbook on its input into lines of JSON: rows, and then some facts.

It imports nothing of the package, so that it starts at once.
"""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

PERCENT_FORMATS = {"9", "10"}  # those that are built in
LITERAL = r'"[^"]*"|[\\_*].|\[[^\]]*\]'  # the parts of a number format in which % is only a sign


def convert(content: bytes, request: dict[str, Any]) -> dict[str, Any]:
    """Prints the rows that are not empty, unless the facts show that a limit is passed."""
    facts: dict[str, Any] = {"columns": 0, "cells": 0, "size": 0}
    archive = ZipFile(BytesIO(content)) if is_zipfile(BytesIO(content)) else None
    unpacked = sum(member.file_size for member in archive.infolist()) if archive else 0
    if unpacked > request["unpacked"]:
        return facts | {"size": unpacked}
    book = CalamineWorkbook.from_filelike(BytesIO(content))
    sheet, facts["note"] = _choose(book, request["sheet"], request["usual"])
    facts |= {"columns": sheet.width, "cells": sheet.width * sheet.height}
    if facts["cells"] > request["cells"] or sheet.start is None:
        return facts
    rows, percent = sheet.to_python(), set()
    if archive and request["percent"]:
        for column, count in Counter(_percent_cells(archive, sheet.name)).items():
            if 0 <= (place := column - sheet.start[1]) < sheet.width:
                numbers = sum(type(row[place]) in (int, float) for row in rows)
                percent |= {place} if count > numbers / 2 else set()
    for row in rows:
        cells = [_text(cell, place in percent) for place, cell in enumerate(row)]
        facts["size"] += sum(map(len, cells))
        if facts["size"] > request["size"]:
            break
        if any(cells):
            sys.stdout.buffer.write(json.dumps(cells, ensure_ascii=False).encode() + b"\n")
    return facts


def _text(cell: Any, percent: bool) -> str:
    if type(cell) not in (int, float):
        return str(cell)
    return f"{cell * 100:.15g}%" if percent else str(cell).removesuffix(".0")


def _choose(book: CalamineWorkbook, wanted: Any, usual: Any) -> tuple[CalamineSheet, str]:
    """The wanted sheet, or the usual one, or the first visible one that has cells."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    listed = {name: f"`{name}`" if name in visible else f"`{name}` (hidden)" for name in names}
    chosen = _named(names, visible, usual if wanted is None else wanted)
    if not chosen and (wanted is not None or not visible):
        lacking = "visible sheet" if wanted is None else f"sheet `{wanted}`"
        raise ValueError(f"it has no {lacking}. Give --sheet one of: {', '.join(listed.values())}.")
    for name in chosen or visible:
        if (sheet := book.get_sheet_by_name(name)).start is not None:
            break
    note = f"Read the sheet {listed.pop(name)}."
    if listed:
        note += f" --sheet chooses another: {', '.join(listed.values())}."
    return sheet, note


def _named(names: list[str], visible: list[str], wanted: Any) -> list[str]:
    """By name, or else by position among the tabs that the user sees."""
    if wanted is None:
        return []
    word = str(wanted).strip().casefold()
    alike = [name for name in names if name.strip().casefold() == word]
    return alike[:1] or [name for place, name in enumerate(visible, 1) if str(place) == word]


def _percent_cells(archive: ZipFile, sheet: str) -> Iterator[int]:
    """The column of each number that is shown with %. The parser does not tell of formats."""
    members = set(archive.namelist())
    if {"xl/styles.xml", "xl/workbook.xml"} <= members:
        yield from _excel_percent_cells(archive, sheet)
    elif "content.xml" in members:
        yield from _open_document_percent_cells(archive, sheet)


def _excel_percent_cells(archive: ZipFile, sheet: str) -> Iterator[int]:
    styles = ElementTree.parse(archive.open("xl/styles.xml"))
    formats = PERCENT_FORMATS | {
        form.attrib["numFmtId"]
        for form in styles.iterfind("{*}numFmts/{*}numFmt")
        if "%" in re.sub(LITERAL, "", form.get("formatCode", ""))
    }
    uses = enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
    if not (percent := {str(place) for place, style in uses if style.get("numFmtId") in formats}):
        return
    sheets = ElementTree.parse(archive.open("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    link = next(_attribute(each, "id") for each in sheets if each.get("name") == sheet)
    links = ElementTree.parse(archive.open("xl/_rels/workbook.xml.rels")).getroot()
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link)
    path = target[1:] if target.startswith("/") else f"xl/{target}"
    for _, row in ElementTree.iterparse(archive.open(path)):
        if row.tag.endswith("}row"):
            column = -1
            for cell in row:
                column = _column(cell.attrib["r"]) if "r" in cell.attrib else column + 1
                if cell.get("s", "0") in percent and cell.get("t", "n") == "n" and len(cell):
                    yield column
            row.clear()


def _column(reference: str) -> int:
    """0 for A7, and 27 for AB7."""
    letters = reversed(reference.rstrip("0123456789").upper())
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters)) - 1


def _open_document_percent_cells(archive: ZipFile, sheet: str) -> Iterator[int]:
    name = None
    for event, element in ElementTree.iterparse(archive.open("content.xml"), ["start", "end"]):
        if event == "start" and element.tag.endswith("}table"):
            name = _attribute(element, "name")
        elif event == "end" and element.tag.endswith("}table-row"):
            column, rows = 0, int(_attribute(element, "number-rows-repeated") or 1)
            for cell in element:
                span = int(_attribute(cell, "number-columns-repeated") or 1)
                if name == sheet and _attribute(cell, "value-type") == "percentage":
                    for _ in range(rows):
                        yield from range(column, column + span)
                column += span
            element.clear()


def _attribute(element: ElementTree.Element, name: str) -> str | None:
    """In whichever namespace."""
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), None)


def main() -> None:
    request = json.loads(sys.argv[1])
    with suppress(ImportError, ValueError):  # Windows has no limits, and macOS refuses this one
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (request["memory"], request["memory"]))
    try:
        facts = convert(sys.stdin.buffer.read(), request)
    except MemoryError:
        sys.exit(1)
    except PasswordError:
        facts = {"error": "it has a password. Save a copy without one."}
    except Exception as error:  # the zip, XML and sheet parsers each have their own
        if "Cell limit exceeded" in str(error):  # newer parsers see it coming
            sys.exit(1)
        own = type(error) is ValueError
        facts = {"error": str(error) if own else f"it is a damaged workbook ({error})."}
    sys.stdout.buffer.write(json.dumps(facts).encode())


if __name__ == "__main__":
    main()
