"""JSON Lines: an object on each line, and a column for each key."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from fairteach.data.tabular.limits import Limits


def read_json_lines(content: bytes, limits: Limits) -> pd.DataFrame:
    """The cells as text. A list of numbers, or an object, is a column a part."""
    limits.require(rows=content.count(b"\n") - 1)
    rows, names = [], set[str]()
    for number, line in enumerate(content.splitlines(), 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"line {number} is not JSON: {getattr(error, 'msg', error)}."
            ) from error
        if not isinstance(row, dict):
            raise ValueError(f'line {number} is no object, such as {{"text": "A dog runs."}}.')
        rows.append(dict(cell for name, value in row.items() for cell in _cells(name, value)))
        names.update(rows[-1])
        limits.require(columns=len(names), cells=len(names) * len(rows))
    return pd.DataFrame(rows, dtype="str")


def _cells(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, list) and value and all(type(part) in (int, float) for part in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        yield from ((_text(f"{name}_{key}"), _text(part)) for key, part in value.items())
    else:
        yield _text(name), _text(value)


def _text(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON allows half of a surrogate pair
