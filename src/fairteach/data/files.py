"""A user's table file, as cells of text."""

import csv
from pathlib import Path

import pandas as pd

from fairteach.errors import InputError


def read_file(path: Path) -> pd.DataFrame:
    """Parquet, or UTF-8 text with a header. A column of lists becomes one column a position."""
    try:
        cells = _parquet(path) if path.suffix.lower() in (".parquet", ".pq") else _text(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (ValueError, csv.Error) as error:
        raise InputError(
            f"{path.name} cannot be read as a table: {str(error).strip()}\nSave it as Parquet, or "
            "as UTF-8 text with the header on its first line and , ; | or tabs between the cells."
        ) from error
    cells = cells.rename(columns=lambda name: str(name).strip())
    cells = cells.apply(lambda column: column.str.strip()).fillna("").rename_axis("row")
    if (cells := cells[(cells != "").any(axis=1)]).empty:
        raise InputError(f"{path.name} has no rows.")
    return cells


def _text(path: Path) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig") as file:
        separator = csv.Sniffer().sniff(file.readline(), ",;\t|").delimiter
    cells = pd.read_csv(
        path, sep=separator, dtype=str, keep_default_na=False, skipinitialspace=True
    )
    if not isinstance(cells.index, pd.RangeIndex):
        raise ValueError("its rows have more cells than its header has names.")
    return cells


def _parquet(path: Path) -> pd.DataFrame:
    table = pd.read_parquet(path).reset_index(drop=True)
    parts = [
        pd.DataFrame(column.tolist()).add_prefix(f"{name}_")
        if column.head(1).map(pd.api.types.is_list_like).any()
        else column
        for name, column in table.items()
    ]
    return pd.concat(parts, axis=1).astype("str")
