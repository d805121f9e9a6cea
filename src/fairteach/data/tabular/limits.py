"""How large a table may be."""

from dataclasses import dataclass

MAX_ROWS, MAX_COLUMNS, MAX_BYTES = 2_000_000, 5_000, 2**30
HEAD = 50  # the lines in which the separator and the header are looked for


@dataclass(frozen=True)
class Budget:
    rows: int = MAX_ROWS

    def require(self, rows: int = 0, columns: int = 0, cells: int = 0) -> None:
        if rows > self.rows:
            raise ValueError(f"it has more rows than the limit of {self.rows:,}. Take a sample.")
        if columns > MAX_COLUMNS:
            raise ValueError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
