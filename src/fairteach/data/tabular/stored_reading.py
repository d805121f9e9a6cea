"""How a model's training rows were read, so that other files are read in the same way."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter

from fairteach.data.settings import Dialect
from fairteach.data.tabular.files import read_file
from fairteach.data.tabular.raw_table import ColumnType, RawTable
from fairteach.errors import InputError


@dataclass(frozen=True)
class Reading:
    dialect: Dialect
    """The options that the user gave."""
    types: dict[str, ColumnType]
    decimal_comma: bool
    format_1: bool = False
    """Such a model takes a workbook's 50% as 0.5, 1.10 as 1.1, and a totals row as any other."""

    @classmethod
    def of(cls, raw: RawTable) -> Self:
        """Of the columns that have been asked for."""
        options = {option.name: getattr(raw.dialect, option.name) for option in fields(Dialect)}
        return cls(Dialect(**options), dict(raw.types), raw.decimal_comma)

    @classmethod
    def of_format_1(
        cls, numeric: Mapping[str, bool], na: list[str] | None, decimal_comma: bool
    ) -> Self:
        """`numeric` says of each of the model's features whether it holds numbers."""
        types = {name: ColumnType("numbers" if numeric[name] else "text") for name in numeric}
        return cls(Dialect(na=na), types, decimal_comma, format_1=True)

    def to_json(self) -> dict[str, Any]:
        return TypeAdapter(Reading).dump_python(self, mode="json")

    @classmethod
    def from_json(cls, document: Any) -> Self:
        """Raises a ValueError if it is damaged."""
        return TypeAdapter(cls).validate_python(document)

    def read(self, path: Path, given: Dialect, needed: Collection[str] = ()) -> RawTable:
        """A file that may be saved in another way than the first was, and has `needed` columns.

        Options that are `given` now come first. The stored separator and header are used if the
        columns are not found without them, and the stored sheet and encoding where they apply.
        """
        stored = self.dialect
        dialect = replace(given, na=stored.na if given.na is None else given.na)
        as_before = replace(
            dialect,
            separator=given.separator or stored.separator,
            encoding=given.encoding or stored.encoding,
            header=stored.header if given.header is True else given.header,
        )
        try:
            raw = self._read(path, dialect, needed)
        except InputError:
            if as_before == dialect:
                raise
            raw = self._read(path, as_before, needed)
        raw.decimal_comma = self.decimal_comma
        raw.usual_decimal = stored.decimal
        raw.types = {raw.name(name): how for name, how in self.types.items() if raw.has(name)}
        raw.finds_codes = not self.format_1
        return raw

    def _read(self, path: Path, dialect: Dialect, needed: Collection[str]) -> RawTable:
        raw = read_file(path, dialect, usual=self.dialect, format_1=self.format_1)
        for name in needed:
            raw.name(name)
        return raw
