"""Columns that are the positions of one vector, such as an embedding, and arrays of those."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from fairteach.data.files import read_file
from fairteach.data.images import as_samples, read_arrays
from fairteach.data.settings import Dialect
from fairteach.data.typer import RawTable
from fairteach.errors import InputError

MIN_WIDTH = 32  # fewer numbered columns are more likely a questionnaire's items
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")


def vectors_among(names: Iterable[str]) -> dict[str, str]:
    """Map each of a long run of numbered columns to a name for all, such as `e_0 to e_767`."""
    by_stem = defaultdict(list)
    for name in names:
        if match := re.fullmatch(r"(.*?)[0-9]+\]?", name):
            by_stem[match[1]].append(name)
    runs = [run for run in by_stem.values() if len(run) >= MIN_WIDTH]
    return {name: f"{run[0]} to {run[-1]}" for run in runs for name in run}


def table_beside(path: Path) -> Path | None:
    """Find the table that describes an array's rows: the one with the same name."""
    return next(filter(Path.is_file, map(path.with_suffix, TABLE_SUFFIXES)), None)


def read_vectors(path: Path, dialect: Dialect) -> RawTable:
    """Read a .npy or .npz file as the columns `vector_0`, `vector_1`, and so on.

    Other columns come from the table beside it, or else from the other arrays of a .npz file.
    """
    array, others = read_arrays(path)
    vectors = as_samples(array, path.name)
    if not isinstance(vectors, np.ndarray):
        raise InputError(f"{path.name} holds images. Give a folder of them, or their embeddings.")
    if table := table_beside(path):
        raw = read_file(table, dialect)
    else:
        columns = {name: np.asarray(values) for name, values in others.items()}
        raw = RawTable.of_frame(pd.DataFrame(columns or {"row": np.arange(len(vectors))}), dialect)
    if len(raw.cells) != len(vectors):
        raise InputError(
            f"{path.name} has {len(vectors):,} rows, and the table beside it {len(raw.cells):,}."
        )
    numbers = pd.DataFrame(vectors.astype(float), raw.cells.index).add_prefix("vector_")
    if clashes := [name for name in numbers if raw.has(name)]:
        raise InputError(f"The table beside {path.name} has a column `{clashes[0]}`. Rename it.")
    described = raw.source or (lambda: pa.Table.from_pandas(raw.cells, preserve_index=False))
    if table or others:
        return replace(raw, cells=pd.concat([raw.cells, numbers], axis=1), source=described)
    return replace(raw, cells=numbers, source=described)
