"""How large a table may be, and how far a small file may expand."""

from dataclasses import dataclass
from typing import Self

MAX_ROWS, MAX_COLUMNS, MAX_CELLS, MAX_BYTES = 2_000_000, 5_000, 250_000_000, 2**30
HEAD = 50  # the lines in which the separator and the header are looked for


@dataclass(frozen=True)
class Limits:
    rows: int
    cells: int
    size: int
    """In bytes, once the file is unpacked."""

    @classmethod
    def of_file(cls, size: int, max_rows: int) -> Self:
        """Real tables pack far less tightly than these factors allow."""
        cells = min(max(100 * size, MAX_CELLS // 10), MAX_CELLS)
        return cls(max_rows, cells, min(max(200 * size, MAX_BYTES // 4), MAX_BYTES))

    def require(self, *, rows: int = 0, columns: int = 0, cells: int = 0, size: int = 0) -> None:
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
