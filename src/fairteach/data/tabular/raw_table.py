"""Cells of text as columns of numbers or categories, with a record of how each was taken."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from fairteach.data.settings import Dialect
from fairteach.errors import InputError

MISSING = ["NA", "N/A", "#N/A", "NaN", "NULL", "?"]
NO_NUMBER = ["None", "-", ".", "missing", "unknown"]  # missing too, among numbers
TIDYING = {  # currency, per cent, Swiss and French thousands, and accountants' minus signs
    "[$€£¥] ?| ?[$€£¥]|['\u2019\u00a0\u202f]": "",
    "\u2212": "-",
    r"^\(([\d., ]+)\)$": r"-\1",
    r"^([\d.,]+)-$": r"-\1",
    " ?%$": "",
}
NUMBER = r"[+-]?((\d+|[1-9]\d{{0,2}}([{1} ]\d{{3}})+)([{0}]\d*)?|[{0}]\d+)([eE][+-]?\d+)?"
NUMBERS = {".": NUMBER.format(".", ","), ",": NUMBER.format(",", ".")}  # by decimal mark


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

    def has(self, wanted: str) -> bool:
        return bool(self._matches(wanted))

    def name(self, wanted: str) -> str:
        """The column's own name. Letter case and spaces count only where they tell two apart."""
        if len(matches := self._matches(wanted)) == 1:
            return matches[0]
        nearest = matches or difflib.get_close_matches(wanted, list(self.cells), n=3, cutoff=0)
        alone = " It is the only column: check --sep." * (self.cells.shape[1] == 1)
        raise InputError(
            f"There is no column `{wanted}`. The nearest names: {', '.join(nearest)}.{alone}"
        )

    def column(self, wanted: str) -> pd.Series:
        """Numbers if that is what it holds, or else text. A missing value is NaN."""
        name = self.name(wanted)
        if name in map(self.name, self.dialect.categorical):
            return self.text(name)
        counts = self._present(name, NO_NUMBER).value_counts()
        spelt = _bare(counts.index)
        numeric = spelt.str.fullmatch(NUMBERS["."]) | spelt.str.fullmatch(NUMBERS[","])
        if counts[numeric].sum() <= counts.sum() / 2:
            return self.text(name)
        # A few stray words among many numbers are faults. Other mixtures are codes, such as V57.
        strays, padded = (~numeric).sum(), spelt.str.fullmatch(r"0\d+")
        if strays > 3 or (strays and len(counts) <= 10) or padded.mean() > 0.05:
            codes = counts.index[~numeric | padded]
            self.remarks[name]["codes"] = f"Not numbers, since it has `{codes[0]}`."
            return self.text(name)
        return self.numbers(name)

    def text(self, wanted: str) -> pd.Series:
        values = self._present(name := self.name(wanted))
        usual = usual_spelling(values)
        for row in values.index[values.notna() & (usual != values)][:1]:
            self.remarks[name]["case"] = f"Took `{values[row]}` as `{usual[row]}`, and so on."
        return usual

    def numbers(self, wanted: str) -> pd.Series:
        values = self._present(name := self.name(wanted), NO_NUMBER)
        codes, distinct = pd.factorize(values)
        spelt = _bare(distinct)
        mark = self.dialect.decimal or self._decimal_mark(name, spelt)
        digits = spelt.where(spelt.str.fullmatch(NUMBERS[mark]))
        digits = digits.str.replace(rf"[^\d{mark}eE+-]", "", regex=True).str.replace(",", ".")
        numbers = digits.astype(float).to_numpy()
        for stray in distinct[~(np.abs(numbers) < 1e150)][:1]:
            raise InputError(
                f"Column `{name}` should hold numbers, but data row "
                f"{(values == stray).idxmax() + 1} has `{stray}`. Correct it, or use --na if it "
                "means missing, or --categorical if the column holds codes."
            )
        if 0 < distinct.str.endswith("%").sum() < (numbers != 0).sum():
            raise InputError(f"Column `{name}` has numbers with % and without. Write all one way.")
        if mark == ",":
            self.decimal_comma = True
            self.remarks[name]["decimal"] = "The comma is its decimal mark."
        return pd.Series(np.append(numbers, np.nan)[codes], values.index, name=name)

    def _matches(self, wanted: str) -> list[str]:
        if wanted in self.cells:
            return [wanted]
        return [name for name in self.cells if plain(name) == plain(wanted)]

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

    def _decimal_mark(self, name: str, spelt: pd.Index) -> str:
        """The column decides if it can, and then the rest of the table. 1,234 alone does not."""
        if marks := _sure_marks(spelt):
            return marks[0]
        marked = spelt[spelt.str.fullmatch(NUMBERS["."]) & spelt.str.contains("[.,]")]
        points = not marked.str.contains(",").any()
        if marked.empty or (points and self.separator is None):
            return "."
        if self._tables_marks == [","]:
            return ","
        # Where commas are decimal marks, a point elsewhere may be that of a date.
        sure = self._tables_marks == ["."] or (points and self.separator == ",")
        if sure and self.separator != ";" and not self.decimal_comma:
            return "."
        raise InputError(
            f"Column `{name}` has `{marked[0]}`, whose mark may be a decimal one or separate "
            "thousands. Say which the file's decimal mark is: --decimal . or --decimal ,"
        )

    @cached_property
    def _tables_marks(self) -> list[str]:
        return _sure_marks(_bare(pd.Index(self.cells.head(1000).stack().unique())))


def plain(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split())).casefold()


def usual_spelling(values: pd.Series) -> pd.Series:
    """Spellings that differ only in case or spaces become the commonest of them."""
    spellings = values.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    spelt = spellings.index.to_series()
    usual = spelt.groupby(spelt.map(plain)).transform("first")
    return values.map(usual) if (usual != spelt).any() else values


def _bare(spelt: pd.Index) -> pd.Index:
    spelt = spelt.astype("str")
    for pattern, replacement in TIDYING.items():
        spelt = spelt.str.replace(pattern, replacement, regex=True)
    return spelt


def _sure_marks(spelt: pd.Index) -> list[str]:
    """The decimal marks without which some value is no number, the more often needed first."""
    point, comma = (spelt.str.fullmatch(NUMBERS[mark]) for mark in ".,")
    needed = {".": (point & ~comma).sum(), ",": (comma & ~point).sum()}
    return sorted((mark for mark in needed if needed[mark]), key=lambda mark: -needed[mark])
