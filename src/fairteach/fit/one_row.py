"""A short cut for one ordinary row, as a service scores it, around the costs of pandas.

It gives the very numbers that the reader would, and only for a row of which the guard would say
nothing. Any other row, and any cell that needs more than a glance, is left to the reader.
"""

import math
import re
from collections.abc import Callable, Sized
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from fairteach.data.columns import OTHER, Numbers, category_of
from fairteach.data.frames import as_frame
from fairteach.data.reading import KnownColumn
from fairteach.data.selection import ORDERS, UNKNOWN, Attribute, name_of
from fairteach.data.spelling import BOOLEANS, day_number, meaning, plain, without_point
from fairteach.fit.guard import Fault, is_far, is_news
from fairteach.fit.students import bounded_logit

if TYPE_CHECKING:
    from fairteach.fit.model import Model

PLAIN_CELLS = {str, int, float, bool, type(None), type(pd.NA), type(pd.NaT), pd.Timestamp, date}
PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.([0-9]{1,2}|[0-9]{4,}))?")  # 1.234 may have thousands
PLAIN_DATE = re.compile("(1[7-9]|2[01])[0-9]{2}-[0-9]{2}-[0-9]{2}")
WHOLE = 2**53  # a float holds every smaller whole number


class UnusualError(Exception):
    """The row is one for the reader."""


def _require(condition: object) -> None:
    if not condition:
        raise UnusualError


class Cell(KnownColumn):
    """Reads one cell of a column, as `NewRows` does."""

    def text(self, cell: Any) -> str | None:
        """Give a cell's text, or None if it is missing."""
        if type(cell) in (str, int, bool):
            text = str(cell).strip()
            if text.lower() not in self.missing_words:
                return text
        else:
            _require(pd.isna(cell))
        _require(_is_usual("missing", self.missing_share))
        return None

    def number(self, cell: Any) -> float:
        """Give a cell's number, or that of its day. It is NaN if the cell is missing."""
        is_date = self.type.kind == "dates"
        if type(cell) in (pd.Timestamp, date):
            _require(is_date)
            return day_number(cell)
        if type(cell) in (int, float, bool) and not math.isnan(cell):
            _require(not is_date and abs(cell) < WHOLE and cell not in self.missing_numbers)
            _require(not self.type.percent)
            return float(cell)
        text = self.text(cell)
        if text is None:
            return math.nan
        if is_date:
            _require(PLAIN_DATE.fullmatch(text) and not math.isnan(days := day_number(text)))
            return days
        text = BOOLEANS.get(text.lower(), text)
        _require(PLAIN_NUMBER.fullmatch(text) and not self.type.percent)
        _require(not self.has_decimal_comma or "." not in text)
        return float(text)


class RowEncoder:
    """Encodes one row for a model's student."""

    def __init__(self, model: "Model") -> None:
        self._model = model
        self._positions = {feature: place for place, feature in enumerate(model.encoder.layout)}
        try:
            _require(not model.inputs.embedded)
            self._features = [(name, self._cell(name)) for name in model.columns.used]
            self._attributes = [self._attribute(each) for each in model.attributes]
        except UnusualError:
            self._features = []

    def encode(self, rows: Any) -> np.ndarray | None:
        """Give the matrix of a table of one ordinary row, and None for any other."""
        if not self._features or not _is_one_row(rows):
            return None
        try:
            return self._matrix(_cells_of(rows))
        except UnusualError:
            return None

    def _matrix(self, row: dict[str, Any]) -> np.ndarray:
        encoder = self._model.encoder
        x = np.zeros(len(self._positions))
        for name, cell in self._features:
            _require(cell.header in row)
            use = self._model.columns.used[name]
            if isinstance(use, Numbers):
                number = cell.number(row[cell.header])
                filled = self._filled(name, use, number)
                x[self._positions[name, None]] = (filled - encoder.mean[name]) / encoder.scale[name]
                flag = use.flag, "yes" if math.isnan(number) else "no"
            else:
                flag = name, self._category(name, use, cell.text(row[cell.header]))
            if flag in self._positions:
                x[self._positions[flag]] = 1
        if not encoder.sees_group:
            return x[None]
        return np.hstack([x[None], encoder.group_flags(np.array([self._group(row)]))])

    def _filled(self, name: str, use: Numbers, number: float) -> float:
        """Give the number that the student gets, before it is standardised."""
        model = self._model
        _require(not is_far(number, use, model.encoder.scale[name]))
        if use.is_off_scale(number):
            _require(_is_usual("off its scale", model.columns.rare.get(name)))
        if model.given is None or name != model.given.column:
            return use.median if math.isnan(number) else number
        ranks = model.given.ranks
        _require(not math.isnan(number) and (ranks or 0 <= number <= 1))
        return float((ranks or bounded_logit)(np.array([number]))[0])

    def _category(self, name: str, use: list[str], text: str | None) -> str:
        columns = self._model.columns
        category = category_of(UNKNOWN if text is None else text, use)
        if category == OTHER and text and category_of(text, columns.familiar(name)) == OTHER:
            _require(_is_usual("unknown", columns.rare.get(name)))
        return category

    def _group(self, row: dict[str, Any]) -> int:
        parts = []
        for cell, name_part in self._attributes:
            _require(cell.header in row)
            parts.append(name_part(row[cell.header]))
        if None in parts:
            _require(not self._model.inputs.compared)
            return -1
        code = self._model.code_of(name_of(tuple(parts) if len(parts) > 1 else parts[0]))
        if code is None:
            raise UnusualError
        return code

    def _cell(self, name: str) -> Cell:
        column = self._model.inputs.reading.column(name)
        _require(column.type.kind != "durations")
        return Cell(**vars(column))

    def _attribute(self, attribute: Attribute) -> tuple[Cell, Callable[[Any], str | None]]:
        """Give an attribute's column, and what turns a cell of it into a part of a group's name."""
        cell = self._cell(attribute.column)
        kind = cell.type.kind
        is_number = kind == "numbers" and not cell.type.codes
        threshold = attribute.number(cell.type)
        known = self._model.inputs.known_values(attribute.column)
        is_negated = attribute.sign == "!="

        def of_number(value: Any) -> str | None:
            number = cell.number(value)
            if math.isnan(number):
                return None
            if attribute.sign is None:
                return without_point(str(number))
            if attribute.sign in ORDERS:
                return attribute.outcome(ORDERS[attribute.sign](number, threshold))
            return attribute.outcome((number == threshold) != is_negated)

        def of_text(value: Any) -> str | None:
            text = cell.text(value)
            if text is None:
                _require(kind == "text" or pd.isna(value))
                return None
            if kind == "booleans":
                _require(text.lower() in BOOLEANS)
                text = cell.type.words[text.lower() == "true"]
            if attribute.sign is None:
                return without_point(text)
            _require(known is None or category_of(text, known) != OTHER)
            reduce = meaning if plain(text) in BOOLEANS else plain
            return attribute.outcome((reduce(text) == reduce(attribute.value)) != is_negated)

        if is_number or attribute.sign in ORDERS:
            _require(kind in ("numbers", "dates"))
            return cell, of_number
        _require(kind in ("text", "booleans"))
        return cell, of_text


def _is_usual(fault: Fault, share: float | None) -> bool:
    """Say whether one cell with a fault, in a batch of one row, goes without a warning."""
    return not is_news(fault, 1, 1, share)


def _is_one_row(rows: Any) -> bool:
    """Say whether this looks like a frame, a list or a dict of columns with one row."""
    if isinstance(rows, dict):
        rows = next(iter(rows.values()), None)
    is_table = isinstance(rows, list) or hasattr(type(rows), "columns")
    return is_table and isinstance(rows, Sized) and len(rows) == 1


def _cells_of(rows: Any) -> dict[str, Any]:
    """Give the cells of a table of one row by their column, as Python's own values."""
    frame = rows if isinstance(rows, pd.DataFrame) else as_frame(rows, "the rows")
    _require(len(frame) == 1)
    row = dict(zip(frame.columns.tolist(), frame.to_numpy(object)[0].tolist(), strict=True))
    _require(len(row) == frame.shape[1] and set(map(type, row)) == {str})
    _require(set(map(type, row.values())) <= PLAIN_CELLS)
    for (name, cell), dtype in zip(row.items(), frame.dtypes.tolist(), strict=True):
        if type(cell) is pd.Timestamp:
            _require(pd.Timestamp.min.year < cell.year < pd.Timestamp.max.year)
        elif dtype == np.dtype("float32"):
            row[name] = float(str(np.float32(cell)))  # the decimal that it prints as
        elif type(cell) is not str:
            # Of these, the reader goes by a cell's spelling and not by its value.
            _require(dtype == np.dtype("O") or dtype.kind in "biufM" or pd.isna(cell))
            _require(dtype.kind != "f" or getattr(dtype, "itemsize", 0) == 8)
    return row
