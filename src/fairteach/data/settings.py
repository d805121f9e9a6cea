"""Where a data set comes from, how it is read and split, and how large it may be."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt

from fairteach.errors import InputError

PARTS = ("train", "validation", "test")
MIN_GROUP = 30
MAX_ROWS = 2_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 250_000_000
MAX_BYTES = 2**30
HEAD = 50  # the lines in which the separator and the header are looked for


@dataclass(frozen=True, kw_only=True)
class Download:
    """The files of a public data set, and where to get them."""

    sha256: dict[str, str] = field(default_factory=dict)
    """File name → checksum. The files' rows are joined in this order."""
    md5: dict[str, str] = field(default_factory=dict)
    """In place of `sha256`, where the publisher gives only that."""
    wheel: str | None = None
    """A wheel on PyPI that carries the files. It is tried after `download_folder`, and before
    `url`."""
    url: str | dict[str, str] | None = None
    """One file or zip archive, or an address for each file."""
    private: bool = False
    """Whether DVC leaves the raw files out."""

    def __post_init__(self) -> None:
        if bool(self.sha256) == bool(self.md5):
            raise ValueError("list the files under one of sha256 and md5")
        if not all(re.fullmatch(r"\w[\w.-]*", name) for name in self.checksums):
            raise ValueError("the files' names must be plain, with no spaces")
        if isinstance(self.url, dict) and set(self.url) != set(self.checksums):
            raise ValueError("url must give an address for each of the files, and no other")

    @property
    def checksums(self) -> dict[str, str]:
        """Each file's checksum, by `algorithm`."""
        return self.sha256 or self.md5

    @property
    def algorithm(self) -> str:
        """The name of the checksums' hash function."""
        return "sha256" if self.sha256 else "md5"


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """How a file is written. What is None is detected, or left to the reader's defaults."""

    separator: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """The character between cells."""
    header: bool | list[str] = True
    """Whether the file has one, or the names for a file that has none."""
    comment: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    """The character that starts a comment line."""
    encoding: str | None = None
    """Such as utf-8 or cp1250."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    na: list[str] | None = None
    """What is missing, besides an empty cell, in place of the usual words."""
    categorical: list[str] = field(default_factory=list)
    """Columns whose numbers are codes."""
    sheet: str | int | None = None
    """A workbook's sheet, by its name or else by its position from 1."""


def dialect_of(
    sep: str | None = None,
    no_header: bool = False,
    na: list[str] | None = None,
    categorical: list[str] | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> Dialect:
    """Make a dialect from the commands' options for reading a file."""
    separator = "\t" if sep in ("tab", "\\t") else sep
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"--sep takes one character, or the word tab, and not `{sep}`.")
    return Dialect(
        separator=separator,
        header=not no_header,
        na=na or None,
        categorical=categorical or [],
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
    )


@dataclass(frozen=True, kw_only=True)
class Layout(Dialect):
    """How to turn a table into features, a label and groups."""

    label: str
    """A column of 0 and 1, or a comparison such as `y=yes`."""
    group: Annotated[str | list[str], Field(min_length=1)]
    """A column, a comparison, or a list of them for intersections."""
    features: Annotated[list[str], Field(min_length=1)] | None = None
    """The columns to learn from, if not all others."""
    drop: list[str] = field(default_factory=list)
    """Columns to leave out."""
    replace: dict[str, str] = field(default_factory=dict)
    """Cell values to replace, as `{"?": unknown}`."""
    keep: dict[str, list[str]] = field(default_factory=dict)
    """The rows to keep, as `{race: [A, B]}`."""
    min_group: PositiveInt = MIN_GROUP
    """A group with fewer training rows is not constrained. The pipeline leaves its rows out."""
    hide_group: bool = False
    """Whether the students never see the group."""
    split_by: str | None = None
    """Rows that share a value of this column are held out together."""

    @property
    def groups(self) -> list[str]:
        """The columns or comparisons whose intersections are the groups."""
        return [self.group] if isinstance(self.group, str) else self.group


@dataclass(frozen=True, kw_only=True)
class ImageLayout:
    """How to turn a folder of images and a table of their attributes into labels and groups."""

    label: str
    """A column, or a comparison such as `age>=50`. ±1 counts as 1 and 0."""
    group: str
    """Likewise."""
    table: str | None = None
    """The CSV file, if there are several."""
    part: str | None = None
    """A column that holds `train`, `validation` or `test`. Without one, the split is random."""
    crop: PositiveInt | None = None
    """The side of the central square that is kept, in pixels. By default, the largest."""
    mirror: bool = False
    """Whether half of the training images are flipped left to right."""
    subset_of: PositiveInt | None = None
    """The size of the whole set. Only with it may images be missing."""
    also_edit: list[str] = field(default_factory=list)
    """Further columns to make Figure 4 for, in the target `NAME_edits`."""

    def __post_init__(self) -> None:
        if not all(re.fullmatch(r"\w+", name) and name != "group" for name in self.also_edit):
            raise ValueError(
                "also_edit takes column names of letters, digits and _, but not `group`"
            )


@dataclass(frozen=True, kw_only=True)
class SplitSettings:
    """The share of all rows that is held out to test, and of the others to validate."""

    test: Annotated[float, Field(gt=0, lt=1)]
    validation: Annotated[float, Field(gt=0, lt=1)]


@dataclass(frozen=True)
class Limits:
    """How large a table may be, and how far a small file may expand."""

    rows: int
    cells: int
    size: int
    """In bytes, once the file is unpacked."""

    @classmethod
    def of_file(cls, size: int, max_rows: int) -> Self:
        """Give the limits for a file of so many bytes. Real tables pack far less tightly."""
        cells = min(max(100 * size, MAX_CELLS // 10), MAX_CELLS)
        return cls(max_rows, cells, min(max(200 * size, MAX_BYTES // 4), MAX_BYTES))

    def require(self, *, rows: int = 0, columns: int = 0, cells: int = 0, size: int = 0) -> None:
        """Raise a ValueError whose message is a clause, if a count is past its limit."""
        if rows > self.rows:
            raise ValueError(f"it has more rows than the limit of {self.rows:,}. Take a sample.")
        if columns > MAX_COLUMNS:
            raise ValueError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
        if cells > self.cells:
            raise ValueError(
                f"it has more cells than the limit of {self.cells:,} for a file of its size. "
                "Take a sample, or leave out columns."
            )
        if size > self.size:
            raise ValueError(
                f"it expands to more than the limit of {self.size // 2**20:,} MB for a file of "
                "its size. Take a sample, or leave out columns of long text."
            )
