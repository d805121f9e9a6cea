"""Cells of text as columns of numbers or categories, with a record of how each was taken."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fairteach.data import spelling, times
from fairteach.data.frames import Kind
from fairteach.data.settings import Dialect
from fairteach.data.spelling import BOOLEANS, bare, plain, usual_spelling
from fairteach.errors import InputError

MISSING = ["NA", "N/A", "#N/A", "NaN", "NULL", "?"]
NO_NUMBER = ["None", "-", ".", "missing", "unknown", "NaT"]  # missing too, among numbers
MAX_CODES = 100  # with more values than this, a feature's 2.5 and 2.50 are one measurement


@dataclass(frozen=True)
class ColumnType:
    """What some rows have shown a column to be. It holds none of their values."""

    kind: Literal["text", "numbers", "booleans", "dates", "durations"]
    codes: bool = False
    """Whether numbers are told apart by their spelling when they name groups."""
    percent: bool = False
    fractions: bool = False
    """Whether all numbers were between -1 and 1."""
    day_first: bool | None = None
    words: tuple[str, str] = ("False", "True")
    """How booleans were spelt."""


@dataclass
class RawTable:
    cells: pd.DataFrame
    """Stripped text. The index is the row's position in the source, without empty rows."""
    dialect: Dialect = field(default_factory=Dialect)
    separator: str | None = None
    """None if the file knows its numbers, as Parquet and Excel do."""
    notes: list[str] = field(default_factory=list)
    remarks: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    """For each column that was asked for: what was taken as missing, or as the same."""
    decimal_comma: bool = False
    """Whether some column was read with one."""
    usual_decimal: str | None = None
    """The mark that the user gave for an earlier file. It settles what this one leaves open."""
    types: dict[str, ColumnType] = field(default_factory=dict)
    """Those that were given, and those that were found when a column was first asked for."""
    training: pd.Index | None = None
    """The rows that decide types, decimal marks and usual spellings. None means all."""
    finds_codes: bool = True
    """If not, 1.10 is the group 1.1, as it is for models of format 1."""
    source: Callable[[], pa.Table] | None = None
    """Gives the file's own cells, one row for each position."""

    def fitted(self, rows: pd.Index) -> Self:
        """The same cells, read as the rows with these positions alone would have them read."""
        fresh = replace(self, remarks=defaultdict(dict), types={}, decimal_comma=False)
        return replace(fresh, training=rows, notes=list(self.notes))

    def messages(self) -> list[str]:
        """All that there is to say about the file, and about the columns asked for so far."""
        said = [(name, " ".join(remarks.values())) for name, remarks in self.remarks.items()]
        return [*dict.fromkeys(self.notes), *(f"`{name}`: {text}" for name, text in said if text)]

    def original(self) -> pa.Table:
        """The rows of `cells` as the file has them: Parquet's own types, or unstripped text."""
        if self.source is None:
            return pa.Table.from_pandas(self.cells, preserve_index=False)
        return self.source().take(self.cells.index.to_numpy())

    def has(self, wanted: str) -> bool:
        return bool(self._matches(wanted))

    def name(self, wanted: str) -> str:
        """The column's own name. Letter case and spaces count only where they tell two apart."""
        if len(matches := self._matches(wanted)) == 1:
            return matches[0]
        nearest = matches or difflib.get_close_matches(wanted, list(self.cells), n=3, cutoff=0)
        message = f"There is no column `{wanted}`. The nearest names: {', '.join(nearest)}."
        if self.cells.shape[1] == 1 and self.separator:
            message += " It is the only column: check --sep."
        hints = [note for note in self.notes if "--sheet" in note or f"`{wanted}`" in note]
        if any(note.startswith(f"`{wanted}` is the name of") for note in hints):
            message = "It is unclear which column is meant."
        raise InputError(" ".join([message, *hints]))

    def type_of(self, wanted: str) -> ColumnType:
        if (name := self.name(wanted)) not in self.types:
            self.types[name] = self._find_type(name)
        return self.types[name]

    def kinds(self, names: Iterable[Any]) -> dict[str, Kind]:
        """What the floats of `column` stand for."""
        times: dict[str, Kind] = {"dates": "date", "durations": "duration"}
        return {name: times.get(self.type_of(name).kind, "number") for name in names}

    def column(self, wanted: str) -> pd.Series:
        """As a feature: text, or floats for every other kind. A missing value is NaN."""
        kind = self.type_of(name := self.name(wanted)).kind
        if kind == "text":
            return self.text(name)
        return self._times(name) if kind in ("dates", "durations") else self.numbers(name)

    def values(self, wanted: str) -> pd.Series:
        """As a label or group: floats for plain numbers, and text for every other kind."""
        how = self.type_of(name := self.name(wanted))
        if how.kind == "booleans":
            words = dict(zip([*BOOLEANS, "0", "1", "0.0", "1.0"], how.words * 3, strict=True))
            words["-1"] = how.words[0]
            values = self._present(name)
            return values.str.lower().map(words).fillna(values).astype("str")
        return self.numbers(name) if how.kind == "numbers" and not how.codes else self.text(name)

    def text(self, wanted: str) -> pd.Series:
        values = self._present(name := self.name(wanted))
        usual = usual_spelling(values, None if self.training is None else self._deciding(values))
        if (changed := values.notna() & (usual != values)).any():
            row = changed.idxmax()
            self.remarks[name]["case"] = f"Took `{values[row]}` as `{usual[row]}`, and so on."
        return usual

    def numbers(self, wanted: str) -> pd.Series:
        values = self._present(name := self.name(wanted), NO_NUMBER)
        codes, distinct = pd.factorize(values)
        spelt = bare(distinct)
        if (truths := spelt.str.lower().isin(BOOLEANS)).any():
            spelt = spelt.where(~truths, spelt.str.lower().map(BOOLEANS))
        deciding = self._deciding(pd.Series(codes, values.index))
        mark = self._decimal_mark(name, spelt[np.isin(np.arange(len(spelt)), deciding)])
        if mark is None:  # no deciding row has a mark, so any reading suits them
            mark = self._decimal_mark(name, spelt) or "."
        elif mark == ",":
            self.decimal_comma = True
        if mark == ",":
            self.remarks[name]["decimal"] = "The comma is its decimal mark."
        numbers = spelling.digits_of(spelt, mark).astype(float).to_numpy()
        if (strays := ~(np.abs(numbers) < 1e150)).any():
            raise InputError(
                f"Column `{name}` should hold numbers, but {_row_with(values, distinct[strays])}. "
                "Correct it, or use --na if it means missing, or --categorical if the column "
                "holds codes."
            )
        percent = distinct.str.endswith("%")
        if percent.any() and (numbers[~percent] != 0).any():
            raise InputError(f"Column `{name}` has numbers with % and without. Write all one way.")
        numbers = self._in_training_units(name, numbers, percent.any())
        return pd.Series(np.append(numbers, np.nan)[codes], values.index, name=name)

    def _in_training_units(self, name: str, numbers: np.ndarray, percent: bool) -> np.ndarray:
        """50% is 50, unless the column was one of fractions when a model learnt from it."""
        how = self.types.get(name)
        if how is None or how.percent == percent:
            return numbers
        if percent and how.fractions:
            self.remarks[name]["percent"] = "Took 50% as 0.5, since it held fractions before."
            return np.array([float(f"{number / 100:.15g}") for number in numbers])
        if not percent and (np.abs(numbers) <= 1).all() and (numbers % 1).any():
            raise InputError(
                f"Column `{name}` had % signs before and has none here, so it is unclear whether "
                "0.5 means 50% or 0.5%. Write the % signs."
            )
        return numbers

    def _times(self, name: str) -> pd.Series:
        how, values = self.types[name], self._present(name, NO_NUMBER)
        codes, distinct = pd.factorize(values)
        if how.kind == "durations":
            numbers = times.durations(distinct)
        else:
            numbers = times.dates(distinct, self._day_first(name, values))
        column = pd.Series(np.append(numbers, np.nan)[codes], values.index, name=name)
        self.remarks[name]["times"] = f"Read as {how.kind}."
        if strays := values.count() - column.count():
            first = _row_with(values, distinct[np.isnan(numbers)])
            if strays > values.count() / 2:
                raise InputError(f"Column `{name}` should hold {how.kind}, but {first}.")
            self.remarks[name]["times"] += f" {strays:,} are none, and count as missing: {first}."
        return column

    def _day_first(self, name: str, values: pd.Series) -> bool | None:
        """A file's own dates settle it, or else those that the column's type was found from."""
        spelt = times.year_last(pd.Index(self._deciding(values).dropna().unique()))
        if spelt.empty and (spelt := times.year_last(pd.Index(values.dropna().unique()))).empty:
            return None
        for day_first in (times.day_comes_first(spelt), self.types[name].day_first):
            if day_first is not None:
                return day_first
        raise InputError(f"In column `{name}`: {_ambiguous(spelt[0])}")

    def _find_type(self, name: str) -> ColumnType:
        if name in map(self.name, self.dialect.categorical):
            return ColumnType("text")
        counts = self._deciding(self._present(name, NO_NUMBER)).value_counts()
        lower = counts.index.str.lower()
        if lower.isin(BOOLEANS).any() and lower.isin([*BOOLEANS, "0", "1"]).all():
            no, yes = ([*counts.index[lower == word], word.title()][0] for word in BOOLEANS)
            return ColumnType("booleans", words=(no, yes))
        spelt = bare(counts.index)
        numeric = spelling.is_number(spelt)
        if counts[numeric].sum() <= counts.sum() / 2:
            return self._type_of_text(name, counts)
        # A few stray words among many numbers are faults. Other mixtures are codes, such as V57.
        strays, padded = (~numeric).sum(), spelt.str.fullmatch("0[0-9]+")
        if strays > 3 or (strays and len(counts) <= 10) or padded.mean() > 0.05:
            codes = counts.index[~numeric | padded]
            self.remarks[name]["codes"] = f"Not numbers, since it has `{codes[0]}`."
            return ColumnType("text")
        digits = spelling.digits_of(spelt, self._decimal_mark(name, spelt) or ".").dropna()
        percent = bool(counts.index.str.endswith("%").any())
        measured = percent or not counts.index.equals(spelt)  # it has a currency, or the like
        pair = spelling.merged_codes(digits) if self.finds_codes and not measured else []
        if pair:
            both = f"both `{pair[0]}` and `{pair[1]}`"
            if len(counts) <= MAX_CODES:
                self.remarks[name]["codes"] = f"Codes and not numbers, since it has {both}."
                return ColumnType("text")
            self.remarks[name]["codes"] = f"It has {both}. If those differ, use --categorical."
        fractions = bool((np.abs(digits.astype(float)) <= 1).all())
        return ColumnType("numbers", codes=bool(pair), percent=percent, fractions=fractions)

    def _type_of_text(self, name: str, counts: pd.Series) -> ColumnType:
        if counts[times.is_date(counts.index)].sum() > 0.9 * counts.sum():
            unsure = times.year_last(counts.index)
            day_first = times.day_comes_first(unsure) if len(unsure) else None
            if len(unsure) and day_first is None:
                self.remarks[name]["times"] = f"Not read as dates: {_ambiguous(unsure[0])}"
            elif counts[~np.isnan(times.dates(counts.index, day_first))].sum() > counts.sum() / 2:
                return ColumnType("dates", day_first=day_first)
        elif len(counts) and not np.isnan(times.durations(counts.index)).any():
            return ColumnType("durations")
        return ColumnType("text")

    def _matches(self, wanted: str) -> list[str]:
        if wanted in self.cells:
            return [wanted]
        return [name for name in self.cells if plain(name) == plain(wanted)]

    def _deciding(self, values: pd.Series) -> pd.Series:
        return values if self.training is None else values.loc[self.training]

    def _present(self, name: str, others: Iterable[str] = ()) -> pd.Series:
        words = [*MISSING, *others] if self.dialect.na is None else self.dialect.na
        values = self.cells[name]
        missing = values.str.lower().isin(["", *map(str.lower, words)])
        taken = [
            f"{f'`{word}`' if word else 'empty cells'} ({count:,})"
            for word, count in values[missing].value_counts().items()
        ]
        self.remarks[name].pop("missing", None)
        if taken:
            self.remarks[name]["missing"] = f"Taken as missing: {', '.join(taken)}."
        return values.mask(missing)

    def _decimal_mark(self, name: str, spelt: pd.Index) -> str | None:
        """The column decides if it can, and then the rest of the table. 1,234 alone does not."""
        marked = spelt[spelt.str.contains("[.,]")]
        marked = marked[spelling.is_number(marked)]
        if marked.empty:
            return self.dialect.decimal
        points = not marked.str.contains(",").any()
        if points and self.separator is None:
            return "."
        if self.dialect.decimal:
            return self.dialect.decimal
        if marks := spelling.sure_marks(marked):
            return marks[0]
        if self.decimal_marks == [","]:
            return ","
        if self.usual_decimal and self.decimal_marks in ([], [self.usual_decimal]):
            return self.usual_decimal
        # Where commas are decimal marks, a point elsewhere may be that of a date.
        sure = self.decimal_marks == ["."] or (points and self.separator == ",")
        if sure and self.separator != ";" and not self.decimal_comma:
            return "."
        raise InputError(
            f"Column `{name}` has `{marked[0]}`, whose mark may be a decimal one or separate "
            "thousands. Say which the file's decimal mark is: --decimal . or --decimal ,"
        )

    @cached_property
    def decimal_marks(self) -> list[str]:
        """Those that some cell in the first deciding rows cannot do without."""
        rows = self.cells.index if self.training is None else self.training
        distinct = pd.unique(self.cells.loc[rows[:1000]].to_numpy().ravel())
        return spelling.sure_marks(bare(pd.Index(distinct)))


def _row_with(values: pd.Series, strays: pd.Index) -> str:
    return f"data row {(values == strays[0]).idxmax() + 1} has `{strays[0][:60]}`"


def _ambiguous(date: str) -> str:
    return f"it is unclear whether `{date}` starts with the day or the month. Write 2024-12-31."
