"""A folder of images as the table that `teach` and `predict` work on.

Images or texts in, an array out. Torch is imported only for what the cache lacks.

Embeddings on disk, by the hash of their content: one SQLite file for each model.

Each batch is a transaction, so a run that is cut off keeps its work, and runs can share the file.
"""

import hashlib
import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from platformdirs import user_cache_path
from tqdm import tqdm

from fairteach.data.images import ImageArray, ImageSet
from fairteach.data.storage import file_hash, text_hash
from fairteach.embeddings import weights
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


IMAGE_MODEL = "facebook/dinov2-small@98px+layer4"
"""The last layer sees what a picture shows, and has learnt to ignore blur. The fourth has not."""
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SPELLING = re.compile(r"(?s)(.+?)(?:@([0-9]{1,9})px)?(?:\+layer([0-9]{1,9}))?\Z")
MIN_SIDE, MAX_SIDE = 16, 1024
BATCH = 16
VERSION = "1"  # of how content becomes an embedding. A change leaves older caches unused.
Encode = Callable[[list[int]], list[Entry]]


@dataclass(frozen=True)
class Embedder:
    """To use one again, store its `name` and `checksum`, and give both to `again`."""

    name: str
    """A name on the hub or an absolute path, with its side and layer if they were given."""
    checksum: str
    """The SHA-256 of the weights' file, or of their files' checksums if there are several."""
    folder: Path
    side: int | None = None
    layer: int | None = None
    device: str = "auto"

    @classmethod
    def open(cls, model: str, checksum: str | None = None, *, device: str = "auto") -> Self:
        """`model` is a folder or a name on the hub.

        For images, `NAME@112px` sets their side, and `NAME+layer4` adds that layer's mean.
        """
        if not (match := SPELLING.fullmatch(model)):
            raise InputError("The model's name is empty. Give a folder, or a name on the hub.")
        source = match[1]
        side, layer = (int(number) if number else None for number in match.groups()[1:])
        if side is not None and not MIN_SIDE <= side <= MAX_SIDE:
            raise InputError(f"The side in `{model}` must be {MIN_SIDE} to {MAX_SIDE} pixels.")
        folder = weights.locate(source)
        found = weights.checksum(folder, source)
        if checksum is not None and found != checksum:
            raise InputError(
                f"The weights of `{source}` have changed: their checksum was {checksum}, and is "
                f"now {found}. Give a folder with the earlier weights as --embed, or teach again."
            )
        name = str(folder) if Path(source).is_dir() else source
        return cls(name + model.removeprefix(source), found, folder, side, layer, device)

    @classmethod
    def again(cls, name: str, checksum: str, moved_to: str | None = None) -> Self:
        """The same weights, side and layer, from where they were or from another place."""
        if moved_to:
            before, now = (SPELLING.sub(r"\1", each, count=1) for each in (name, moved_to))
            name = now + name.removeprefix(before)
        return cls.open(name, checksum)

    def images(self, images: ImageSet | ImageArray) -> np.ndarray:
        """[image, feature] in float32. Only one image at a time is held at its own size."""

        def load(missing: list[int]) -> Encode:
            images.check(missing)
            from fairteach.embeddings.image_models import ImageModel

            model = ImageModel.load(self)
            return lambda rows: [(each, False) for each in model(map(images.open, rows))]

        keys = [_key(images.read(row)) for row in _progress(range(len(images)), "Reading")]
        return self._through_cache("image", keys, range(len(images)), load)[0]

    def texts(self, texts: Sequence[str], notes: list[str] | None = None) -> np.ndarray:
        """[text, feature] in float32. `notes` is told which texts are empty or too long."""
        texts = [text.strip() for text in texts]
        if (self.side, self.layer) != (None, None):
            raise InputError(f"`{self.name}` sets a side or a layer, which only images have.")

        def load(missing: list[int]) -> Encode:
            from fairteach.embeddings.text_models import TextModel

            model = TextModel.load(self)
            return lambda rows: model([texts[row] for row in rows])

        keys = [_key(text.encode(errors="replace")) for text in texts]
        by_length = sorted(range(len(texts)), key=lambda row: len(texts[row]))  # less padding
        vectors, cut = self._through_cache("text", keys, by_length, load)
        faults = {
            "Empty texts are embedded as they are": np.array([not text for text in texts]),
            "Texts that are too long for the model are embedded by their start": cut,
        }
        for fault, has_it in faults.items():
            if notes is not None and len(rows := np.flatnonzero(has_it)):
                listed = ", ".join(map(str, rows[:5] + 1)) + (", …" if len(rows) > 5 else "")
                notes.append(f"{fault}: {len(rows):,} of {len(texts):,} (row {listed}).")
        return vectors

    def _through_cache(
        self,
        kind: str,
        keys: list[bytes],
        order: Sequence[int],
        load: Callable[[list[int]], Encode],
    ) -> tuple[np.ndarray, np.ndarray]:
        if not keys:
            raise InputError(f"There is no {kind} to embed.")
        settings = map(file_hash, weights.settings_files(self.folder))
        fingerprint = text_hash(
            VERSION, kind, self.checksum, f"{self.side} {self.layer}", *settings
        )
        with open_cache(fingerprint) as cache:
            missing = {keys[row]: row for row in order if cache.get(keys[row]) is None}
            if rows := list(missing.values()):
                encode = load(rows)
                with _progress(rows, f"Embedding {kind}s") as bar:
                    for start in range(0, len(rows), BATCH):
                        entries = encode(batch := rows[start : start + BATCH])
                        if not all(np.isfinite(vector).all() for vector, _ in entries):
                            raise InputError(f"`{self.name}` gives numbers that are not finite.")
                        cache.put([keys[row] for row in batch], entries)
                        bar.update(len(batch))
            vectors, cut = zip(*filter(None, map(cache.get, keys)), strict=True)
        return np.stack(vectors), np.array(cut, bool)


def _key(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def _progress(rows: Sequence[int], what: str) -> tqdm:
    """On standard error, once the work has taken two seconds."""
    return tqdm(rows, what, delay=2, mininterval=2, leave=False, unit="")


def embedded(images: ImageSet, embedder: Embedder) -> pd.DataFrame:
    """A row for each image, and a column for each number of its embedding."""
    vectors = embedder.images(images).astype(float)
    return pd.DataFrame(vectors, images.names.index).add_prefix("embedding ")
