"""Embeddings on disk, by the hash of their content: one SQLite file for each model.

Each batch is a transaction, so a run that is cut off keeps its work, and runs can share the file.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from fairteach.errors import InputError

PLACE = "FAIRTEACH_CACHE"
Entry = tuple[np.ndarray, bool]
"""An embedding, and whether the model read only the start of its text."""


@dataclass(frozen=True)
class Cache:
    database: sqlite3.Connection

    def get(self, key: bytes) -> Entry | None:
        found = self.database.execute("SELECT vector, cut FROM entries WHERE key = ?", [key])
        return next(((np.frombuffer(row[0], "<f4"), row[1]) for row in found.fetchall()), None)

    def put(self, keys: Iterable[bytes], entries: Iterable[Entry]) -> None:
        rows = [
            (key, vector.astype("<f4").tobytes(), cut)
            for key, (vector, cut) in zip(keys, entries, strict=True)
        ]
        with self.database:
            self.database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", rows)


@contextmanager
def open_cache(fingerprint: str) -> Iterator[Cache]:
    folder = Path(os.environ.get(PLACE) or user_cache_path("fairteach")).expanduser() / "embeddings"
    path = folder / f"{fingerprint}.sqlite"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the cache {folder}: {error.strerror}. Set {PLACE} to another folder."
        ) from error
    try:
        with closing(sqlite3.connect(path, timeout=120)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS entries (key PRIMARY KEY, vector, cut)")
            yield Cache(database)
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot use the cache {path}: {error}. Delete it, or set {PLACE} to another folder."
        ) from error
