"""A table's header, and one name for each of its columns."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

import pandas as pd
import pyarrow as pa

from fairteach.data.settings import Dialect
from fairteach.data.tabular.limits import HEAD

MAX_COPIES = 20  # that joins leave of one column. With more, the header is itself a row of data.
AT_ONCE = 500_000  # cells that are Python's strings, which take six times the memory of Arrow's


def below_header(rows: Iterator[list[str]], dialect: Dialect, notes: list[str]) -> pd.DataFrame:
    """The header is the first row that is about as wide and as full as those below it.

    A column with no name is called by its position, and is left out if it is empty too.
    """
    rows = (row for row in rows if any(map(str.strip, row)))
    if not (head := list(islice(rows, HEAD))):
        return pd.DataFrame()
    width = Counter(map(len, reversed(head))).most_common(1)[0][0]
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    if dialect.header is True:
        start = next(line for line, count in enumerate(filled) if count > max(filled) / 2)
        if len(head[start]) < width - 1:
            start = [len(row) for row in head].index(width)
        if start:
            notes.append(f"Left out {start} title rows above the header.")
        names, head = head[start], head[start + 1 :]
    else:
        names = dialect.header or [""] * width
    cells = _frame(_of_width(chain(head, rows), len(names)), len(names))
    used = [i for i, name in enumerate(names) if name.strip() or (cells[i].str.strip() != "").any()]
    return cells[used].set_axis(
        [names[i] if names[i].strip() else f"c{i + 1}" for i in used], axis=1
    )


def _of_width(rows: Iterator[list[str]], width: int) -> Iterator[list[str]]:
    for line, row in enumerate(rows):
        if len(row) != width and (len(row) < width or "".join(row[width:]).strip()):
            raise ValueError(
                f"data row {line + 1}, which starts `{row[0][:30]}`, has {len(row)} cells, and the "
                f"header has {width}. Correct or remove that row, or check --sep."
            )
        del row[width:]
        yield row


def _frame(rows: Iterator[list[str]], width: int) -> pd.DataFrame:
    cells, parts = chain.from_iterable(rows), []
    while part := list(islice(cells, AT_ONCE // width * width)):
        parts.append(pa.array(part, pa.large_string()))
    columns = (
        pa.chunked_array([part[i::width] for part in parts], pa.large_string())
        for i in range(width)
    )
    return pd.DataFrame({i: pd.array(column, "str") for i, column in enumerate(columns)})


def distinct(names: list[str]) -> list[str]:
    """A name that is there already gets its position added."""
    found: dict[str, None] = {}
    for position, name in enumerate(names, 1):
        while name in found:
            name += f".{position}"
        found[name] = None
    return list(found)


def tidy(names: pd.Index) -> list[str]:
    return [" ".join(name.split()) or f"c{position}" for position, name in enumerate(names, 1)]


def with_own_names(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """A column that repeats another is left out. If they share only a name, neither keeps it."""
    names, kept = tidy(cells.columns), list(range(cells.shape[1]))
    for name in [name for name, count in Counter(names).items() if count > 1]:
        first, *others = places = [place for place in kept if names[place] == name]
        copies = (cells.iloc[:, first].equals(cells.iloc[:, place]) for place in others)
        if len(others) <= MAX_COPIES and all(copies):
            kept = [place for place in kept if place not in others]
            notes.append(f"The column `{name}` is there {len(places)} times, and is read once.")
            continue
        for place in places:
            names[place] = f"{name}.{place + 1}"
        now = ", ".join(f"`{names[place]}`" for place in places[:5])
        notes.append(f"`{name}` is the name of {len(places)} columns, now called {now}.")
    return cells.iloc[:, kept].set_axis(distinct([names[place] for place in kept]), axis=1)
