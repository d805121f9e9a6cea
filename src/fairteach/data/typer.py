"""A table as it was given, whose columns are typed and read when they are asked for."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fairteach.data import spelling
from fairteach.data.column_types import (
    MAX_UNREADABLE,
    ColumnType,
    Typing,
    ambiguous_date,
    ambiguous_mark,
    type_of_text,
    type_of_values,
)
from fairteach.data.frames import Kind, TypeName, as_cells, as_floats, type_name, written
from fairteach.data.settings import MAX_COLUMNS, Dialect
from fairteach.data.spelling import TEXT, bare, plain, usual_spelling
from fairteach.errors import InputError

if TYPE_CHECKING:
    from fairteach.data.images import ImageSet

MISSING = ["NA", "N/A", "#N/A", "NaN", "NULL", "?"]
NO_NUMBER = ["None", "-", ".", "missing", "unknown", "NaT"]  # missing too, among numbers
LARGEST = 1e150  # so that a square is finite
DOLLARS = r"[$£¥] ?[0-9]+,"  # where these are written first, a comma separates thousands


@dataclass
class RawTable:
    """The cells of a file or a frame, with a record of how each column was taken."""

    cells: pd.DataFrame
    """Each column is stripped text, or has the type that it came with: see `frames.as_cells`.
    The index is the row's position in the source, without empty rows."""
    dialect: Dialect = field(default_factory=Dialect)
    separator: str | None = None
    """None if the source knows its numbers, as frames, Parquet and Excel do."""
    notes: list[str] = field(default_factory=list)
    remarks: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    """By column and topic: what was taken as missing, or as the same."""
    decimal_comma: bool = False
    """Whether some column was read with one."""
    usual_decimal: str | None = None
    """The mark that columns no longer here have shown. It settles what these leave open."""
    types: dict[str, ColumnType] = field(default_factory=dict)
    """Those that were given, and those that were found when a column was first asked for."""
    training: pd.Index | None = None
    """The rows that decide types, decimal marks and usual spellings. None means all."""
    has_nulls: bool = False
    """Whether the source has nulls of its own, so that the text `NA` is a value like any other."""
    text_is_chosen: bool = False
    """Whether the source could have stored numbers, so that digits stored as text are codes."""
    source: Callable[[], pa.Table] | None = None
    """Gives the file's own cells, one row for each position."""
    headers: dict[str, str] = field(default_factory=dict)
    """The source's own name for each column whose name has had its spaces tidied."""
    images: "ImageSet | None" = None
    """The pictures that the column `file` names, if the table is that of a folder of images."""

    @classmethod
    def of_frame(
        cls,
        frame: pd.DataFrame,
        dialect: Dialect | None = None,
        *,
        text_is_chosen: bool | None = None,
    ) -> Self:
        """Take a frame from `frames.as_frame`. Its typed columns never pass through text.

        A column of the dtype `category` is one of codes, as if it were named by --categorical.
        `text_is_chosen` is by default whether some column is no text.
        """
        dialect = dialect or Dialect()
        codes = [str(name) for name, dtype in frame.dtypes.items() if dtype == "category"]
        dialect = replace(dialect, categorical=[*dialect.categorical, *codes])
        cells = as_cells(frame)
        if text_is_chosen is None:
            text_is_chosen = any(dtype != TEXT for dtype in cells.dtypes)
        return cls(cells, dialect, has_nulls=True, text_is_chosen=text_is_chosen)

    def as_text(self) -> Self:
        """Give the same table with every cell spelt as text."""
        columns = {name: written(column) for name, column in self.cells.items()}
        return replace(self, cells=pd.DataFrame(columns, self.cells.index), text_is_chosen=False)

    def fitted(self, rows: pd.Index) -> Self:
        """Give the same cells, read as the rows with these positions alone would have them read."""
        fresh = replace(self, remarks=defaultdict(dict), types={}, decimal_comma=False)
        return replace(fresh, training=rows, notes=list(self.notes))

    def messages(self, without: Collection[str] = ()) -> list[str]:
        """List what there is to say about the file, and the columns asked for so far.

        `without` names the topics of remarks to leave out.
        """
        messages = list(dict.fromkeys(self.notes))
        for name, remarks in self.remarks.items():
            if kept := [remark for topic, remark in remarks.items() if topic not in without]:
                messages.append(f"`{name}`: {' '.join(kept)}")
        return messages

    def original(self) -> pa.Table:
        """Give the rows of `cells` as the file has them: in Parquet's types, or unstripped."""
        if self.source is None:
            return pa.Table.from_pandas(self.cells, preserve_index=False)
        return self.source().take(self.cells.index.to_numpy())

    def has(self, wanted: str) -> bool:
        """Say whether some column has this name, in any case."""
        return bool(self._matches(wanted))

    def name(self, wanted: str) -> str:
        """Find a column's exact name. Case and spaces count only where they tell two apart."""
        matches = self._matches(wanted)
        if len(matches) == 1:
            return matches[0]
        nearest = matches or difflib.get_close_matches(wanted, list(self.cells), n=3, cutoff=0)
        message = f"There is no column `{wanted}`. The nearest names: {', '.join(nearest)}."
        if self.cells.shape[1] == 1 and self.separator:
            message += " It is the only column: check --sep."
        if list(self.cells) == [str(position) for position in range(self.cells.shape[1])]:
            message = f"There is no column `{wanted}`: an array has no names. Give a frame."
        hints = [note for note in self.notes if "--sheet" in note or f"`{wanted}`" in note]
        if any(note.startswith(f"`{wanted}` is the name of") for note in hints):
            message = "It is unclear which column is meant."
        raise InputError(" ".join([message, *hints]))

    def type_of(self, wanted: str) -> ColumnType:
        """Give a column's type: the one in `types`, or else what the deciding rows show."""
        name = self.name(wanted)
        if name not in self.types:
            column_type, remark = self._find_type(name)
            if column_type.kind == "text":
                column_type = replace(column_type, not_missing=self._not_missing(name))
            if remark:
                self.remarks[name]["type"] = remark
            self.types[name] = column_type
        return self.types[name]

    def kinds(self, names: Iterable[Any]) -> dict[str, Kind]:
        """Say what the values of `column` stand for, in each of these columns."""
        return {name: self.type_of(name).feature_kind for name in names}

    def column(self, wanted: str) -> pd.Series:
        """Read a column as a feature: text, or floats for every other type. Missing is NaN."""
        name = self.name(wanted)
        kind = self.type_of(name).kind
        if kind == "text":
            return self.text(name)
        if kind in ("dates", "durations"):
            return self._times(name)
        return self.numbers(name)

    def features(self, names: Iterable[str]) -> pd.DataFrame:
        """Read these columns as features, under the names by which they are asked for."""
        return pd.DataFrame({name: self.column(name) for name in names}, self.cells.index)

    def values(self, wanted: str) -> pd.Series:
        """Read a column as a label or group: floats for plain numbers, and text for all else."""
        name = self.name(wanted)
        column_type = self.type_of(name)
        if column_type.kind == "numbers" and not column_type.codes:
            return self.numbers(name)
        if column_type.kind != "booleans":
            return self.text(name)
        no, yes = column_type.words
        words = dict.fromkeys(["false", "0", "0.0", "-1"], no)
        words |= dict.fromkeys(["true", "1", "1.0"], yes)
        values = self._present(name)
        return values.str.lower().map(words).astype(TEXT).fillna(values)

    def written(self, wanted: str) -> pd.Series:
        """Give a column's cells as text, with no word taken as missing. An empty cell is ""."""
        return written(self.cells[self.name(wanted)])

    def text(self, wanted: str) -> pd.Series:
        """Read a column as text, with each word in its usual spelling."""
        name = self.name(wanted)
        values = self._words(name)
        usual = usual_spelling(values, None if self.training is None else self._deciding(values))
        changed = values.notna() & (usual != values)
        if changed.any():
            row = changed.idxmax()
            self.remarks[name]["case"] = f"Took `{values[row]}` as `{usual[row]}`, and so on."
        return usual

    def numbers(self, wanted: str) -> pd.Series:
        """Read a column as floats, and refuse it if a cell is no number."""
        name = self.name(wanted)
        if self.cells[name].dtype == TEXT:
            return self._parsed_numbers(name)
        numbers = self._typed(name, "numbers")
        too_large = np.abs(numbers.to_numpy()) >= LARGEST
        if too_large.any():
            raise InputError(
                f"Column `{name}` has an infinite value in data row "
                f"{numbers.index[too_large][0] + 1}. Make it missing, or a number."
            )
        return self._in_known_unit(name, numbers, np.zeros(len(numbers), bool))

    def is_missing(self, wanted: str) -> pd.Series:
        """Mark the deciding rows that have no value in a column."""
        name = self.name(wanted)
        cells = self.cells[name]
        if name not in self.types or self.types[name].kind == "text":
            values = self._words(name)
        elif cells.dtype == TEXT:
            codes, _ = self._coded(name, MISSING + NO_NUMBER)
            return self._deciding(pd.Series(codes < 0, cells.index))
        elif self.dialect.na and type_name(cells) == "numbers":
            values = self._typed(name, "numbers")
        else:
            values = cells
        return self._deciding(values).isna()

    @cached_property
    def decimal_marks(self) -> list[str]:
        """The marks that some cell in the first deciding rows cannot do without."""
        rows = self.cells.index if self.training is None else self.training
        text = [name for name, dtype in self.cells.dtypes.items() if dtype == TEXT]
        distinct = pd.unique(self.cells.loc[rows[:1000], text].to_numpy().ravel())
        marks = spelling.sure_marks(bare(pd.Index(distinct)))
        has_floats = any(dtype.kind == "f" for dtype in self.cells.dtypes)
        return marks or (["."] if has_floats else [])

    def _matches(self, wanted: str) -> list[str]:
        if wanted in self.cells:
            return [wanted]
        plain_wanted = plain_name(wanted)
        return [name for name in self.cells if plain_name(name) == plain_wanted]

    def _deciding(self, values: pd.Series) -> pd.Series:
        """Select the deciding rows of a whole column."""
        return values if self.training is None else values.iloc[self._deciding_positions]

    @cached_property
    def _deciding_positions(self) -> np.ndarray:
        rows = self.cells.index
        return rows.get_indexer(rows if self.training is None else self.training)

    def _find_type(self, name: str) -> Typing:
        if name in map(self.name, self.dialect.categorical):
            return Typing(ColumnType("text"))
        cells = self.cells[name]
        if cells.dtype != TEXT:
            return type_of_values(self._deciding(cells).dropna())
        codes, distinct = self._coded(name, MISSING + NO_NUMBER)
        n_rows = np.bincount(codes[self._deciding_positions] + 1, minlength=len(distinct) + 1)[1:]
        by_frequency = np.argsort(-n_rows, kind="stable")[: np.count_nonzero(n_rows)]
        counts = pd.Series(n_rows[by_frequency], distinct[by_frequency])
        is_chosen = self.text_is_chosen and counts.sum() == (self._deciding(cells) != "").sum()
        return type_of_text(
            counts, lambda numbers: self._decimal_mark(name, numbers) or ".", is_chosen=is_chosen
        )

    def _not_missing(self, name: str) -> tuple[str, ...]:
        """Find the words for missing that are values in a column. `?` never is one."""
        if not self.has_nulls or self.cells[name].dtype != TEXT:
            return ()
        words = self._deciding(self.cells[name]).str.lower()
        is_word = words.isin([word.lower() for word in MISSING if word != "?"])
        return tuple(sorted(words[is_word].unique()))

    def _words(self, name: str) -> pd.Series:
        known = self.types.get(name)
        not_missing = known.not_missing if known else self._not_missing(name)
        return self._present(name, [word for word in MISSING if word.lower() not in not_missing])

    def _present(self, name: str, usual_words: list[str] = MISSING) -> pd.Series:
        """Give a column as text, with NaN for what is missing."""
        codes, _ = self._coded(name, usual_words)
        values = written(self.cells[name])
        return values.mask(codes < 0) if (codes < 0).any() else values

    def _coded(self, name: str, usual_words: list[str]) -> tuple[np.ndarray, pd.Index]:
        """Give each row's position among a column's distinct texts, or -1 for what is missing."""
        no_value = self.types[name].no_value if name in self.types else ()
        words = words_for_missing(usual_words, self.dialect.na, no_value)
        codes, distinct = self._factorized(name)
        missing = distinct.str.lower().isin(words)
        if not missing.any():
            self._remark_missing(name, {})
            return codes, distinct
        counts = pd.Series(np.bincount(codes), distinct)[missing]
        self._remark_missing(name, counts.sort_values(ascending=False, kind="stable").to_dict())
        return np.where(missing, -1, np.cumsum(~missing) - 1)[codes], distinct[~missing]

    def _factorized(self, name: str) -> tuple[np.ndarray, pd.Index]:
        """Number a column's texts. It is asked for often, so that is kept unless they are many."""
        cells = self.cells[name]
        known = self._numbered.get(name)
        if known and known[0] is cells.array:  # or the column has been replaced
            return known[1:]
        codes, distinct = pd.factorize(written(cells))
        if len(distinct) < np.iinfo(np.int16).max:
            self._numbered[name] = (cells.array, codes.astype(np.int16), distinct)
        return codes, distinct

    @cached_property
    def _numbered(self) -> dict[str, tuple[object, np.ndarray, pd.Index]]:
        return {}

    def _remark_missing(self, name: str, counts: dict[Any, int]) -> None:
        taken = []
        for word, count in counts.items():
            what = f"`{word}`" if word else "empty cells"
            taken.append(f"{what} ({count:,})")
        self.remarks[name].pop("missing", None)
        if taken:
            self.remarks[name]["missing"] = f"Taken as missing: {', '.join(taken)}."

    def _typed(self, name: str, wanted: TypeName) -> pd.Series:
        """Give the floats of a column that came with a type, if that is the wanted one."""
        cells = self.cells[name]
        kind = type_name(cells).replace("booleans", "numbers")
        if kind != wanted and cells.notna().any():
            raise InputError(f"Column `{name}` must hold {wanted}, and holds {kind}.")
        values = as_floats(cells)
        counts = {"": int(values.isna().sum())}
        for word in self.dialect.na or []:  # such as -999
            is_word = values == pd.to_numeric(word, errors="coerce")
            if wanted == "numbers" and is_word.any():
                counts[word] = int(is_word.sum())
                values = values.mask(is_word)
        self._remark_missing(name, {word: count for word, count in counts.items() if count})
        return values

    def _parsed_numbers(self, name: str) -> pd.Series:
        values = self.cells[name]
        codes, distinct = self._coded(name, MISSING + NO_NUMBER)
        spellings = spelling.as_numerals(distinct)
        deciding = np.isin(np.arange(len(spellings)), codes[self._deciding_positions])
        mark = self._decimal_mark(name, spellings[deciding])
        if mark is None:  # no deciding row has a mark, so any reading suits them
            mark = self._decimal_mark(name, spellings) or "."
        elif mark == ",":
            self.decimal_comma = True
        if mark == ",":
            self.remarks[name]["decimal"] = "The comma is its decimal mark."

        numbers = spelling.parse_digits(spelling.digits_of(spellings, mark))
        strays = ~(np.abs(numbers) < LARGEST)
        if strays.any():
            raise InputError(
                f"Column `{name}` should hold numbers, but {_row_with(values, distinct[strays])}. "
                "Correct it, or use --na if it means missing, or --categorical (in Python, the "
                "dtype `category`) if the column holds codes."
            )
        percent = distinct.str.endswith("%")
        if percent.any() and (numbers[~percent] != 0).any():
            raise InputError(f"Column `{name}` has numbers with % and without. Write all one way.")
        has_sign = np.append(percent, False)[codes]
        return self._in_known_unit(name, expanded(numbers, codes, values), has_sign)

    def _in_known_unit(self, name: str, numbers: pd.Series, percent: np.ndarray) -> pd.Series:
        """Take 50% as 50, unless the column's type is one of fractions.

        `percent` marks the cells with that sign. Bare fractions are refused if the type has it.
        """
        known = self.types.get(name)
        if known and known.percent:
            others = numbers[~percent].dropna()
            are_many = len(others) > MAX_UNREADABLE * numbers.count()
            if are_many and (others.abs() <= 1).all() and (others % 1).any():
                raise InputError(
                    f"Column `{name}` had % signs before and has none here, so it is unclear "
                    "whether 0.5 means 50% or 0.5%. Write the % signs."
                )
        elif known and known.fractions and percent.any():
            self.remarks[name]["percent"] = "Took 50% as 0.5, since it held fractions before."
            numbers[percent] = [float(f"{number / 100:.15g}") for number in numbers[percent]]
        return numbers

    def _decimal_mark(self, name: str, spellings: pd.Index) -> str | None:
        """Let the column decide if it can, and then the rest of the table. 1,234 alone does not."""
        marked = spelling.with_mark(spellings)
        if marked.empty:
            return self.dialect.decimal
        only_points = not marked.str.contains(",", regex=False).any()
        if only_points and self.separator is None:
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
        if self.separator != ";" and not self.decimal_comma:
            if self.decimal_marks == ["."] or (only_points and self.separator == ","):
                return "."
            if self.cells[name].str.contains(DOLLARS).any():
                return "."
        raise InputError(ambiguous_mark(name, marked[0]))

    def _times(self, name: str) -> pd.Series:
        kind = self.types[name].kind
        if self.cells[name].dtype != TEXT:
            return self._typed(name, kind)
        values = self._present(name, MISSING + NO_NUMBER)
        codes, distinct = pd.factorize(values)
        if kind == "durations":
            days = spelling.durations(distinct)
        else:
            days = spelling.dates(distinct, self._day_first(name, values))
        column = expanded(days, codes, values)
        self.remarks[name]["times"] = f"Read as {kind}."
        n_strays = values.count() - column.count()
        if n_strays:
            first = _row_with(values, distinct[np.isnan(days)])
            if n_strays > max(MAX_UNREADABLE * (self.cells[name] != "").sum(), 1):
                raise InputError(
                    f"Column `{name}` should hold {kind}, but {first}, and {n_strays:,} cells are "
                    "none in all. Write them all one way, or use --na for what means missing, or "
                    "--categorical if the column holds codes."
                )
            self.remarks[name]["strays"] = f"{n_strays:,} are none, and count as missing: {first}."
        return column

    def _day_first(self, name: str, values: pd.Series) -> bool | None:
        """Let the table's dates settle it, or else those that the column's type was found from."""
        dates = spelling.year_last(pd.Index(self._deciding(values).dropna().unique()))
        if dates.empty:
            dates = spelling.year_last(pd.Index(values.dropna().unique()))
        if dates.empty:
            return None
        for day_first in (spelling.day_comes_first(dates), self.types[name].day_first):
            if day_first is not None:
                return day_first
        raise InputError(f"In column `{name}`: {ambiguous_date(dates[0])}")


def words_for_missing(usual: list[str], na: list[str] | None, no_value: Iterable[str]) -> list[str]:
    """List in lower case what a missing cell may hold. The user's `na` replaces the usual words."""
    return ["", *map(str.lower, usual if na is None else na), *map(str.lower, no_value)]


@lru_cache(maxsize=MAX_COLUMNS)
def plain_name(name: str) -> str:
    """A part of a vector is `v[0]` in a frame, and `v_0` in a file."""
    return plain(re.sub(r"\[([0-9]+)\]$", r"_\1", name))


def expanded(numbers: np.ndarray, codes: np.ndarray, values: pd.Series) -> pd.Series:
    """Give each row the number of its distinct value. The code -1 is missing."""
    return pd.Series(np.append(numbers, np.nan)[codes], values.index, name=values.name)


def _row_with(values: pd.Series, strays: pd.Index) -> str:
    return f"data row {(values == strays[0]).idxmax() + 1} has `{strays[0][:60]}`"
