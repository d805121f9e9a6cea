"""Images or texts in, an array of embeddings out.

Embeddings are cached on disk by the hash of their content, and torch is imported only for what the
cache lacks.
"""

import hashlib
import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import track

from fairteach.data.images import ImageFiles, ImageSource
from fairteach.data.storage import file_hash, text_hash
from fairteach.data.typer import RawTable
from fairteach.embeddings import weights
from fairteach.errors import InputError
from fairteach.extras import require

IMAGE_MODEL = "facebook/dinov2-small@98px+layer4"
"""The last layer sees what a picture shows, and has learnt to ignore blur. The fourth has not."""
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
Content = Literal["image", "text"]
DEFAULT_EMBEDDERS: dict[Content, str] = {"image": IMAGE_MODEL, "text": TEXT_MODEL}
MODEL_NAME = re.compile(
    r"(?s)(?P<source>.+?)(?:@(?P<side>[0-9]{1,9})px)?(?:\+layer(?P<layer>[0-9]{1,9}))?"
)
MIN_SIDE = 16
MAX_SIDE = 1024
BATCH_SIZE = 16
CACHE_VARIABLE = "FAIRTEACH_CACHE"
CACHE_VERSION = "1"  # of how content becomes an embedding. A change leaves older caches unused.
PROGRESS_SECONDS = 10  # between two lines of progress, where no bar can be drawn


class Embedding(NamedTuple):
    """The vector of one image or text, and whether the model read only the start of the text."""

    vector: np.ndarray
    truncated: bool = False


EmbedRows = Callable[[list[int]], list[Embedding]]


@dataclass(frozen=True)
class Embedder:
    """A pretrained model that embeds images or texts.

    Make one with `open`. To use the same one later, store its `name` and `checksum`, and give
    both to `reopen`.

    Attributes
    ----------
    name : str
        A name on the hub or an absolute path, with its side and layer if they were given.
    checksum : str
        The SHA-256 of its weights.
    folder : Path
        Its files on this machine.
    side : int or None
        The side at which it sees images, in pixels. None is the model's own.
    layer : int or None
        A layer whose mean is appended to an image's embedding.
    device : {"auto", "cpu", "cuda"}
        Where it runs.
    """

    name: str
    checksum: str
    folder: Path
    side: int | None = None
    layer: int | None = None
    device: str = "auto"

    @classmethod
    def open(cls, model: str, checksum: str | None = None, *, device: str = "auto") -> Self:
        """Find a model's files, and download them if need be. The model is not loaded yet.

        Parameters
        ----------
        model : str
            A folder, or a name on the Hugging Face hub. For images, `NAME@112px` sets their side,
            and `NAME+layer4` adds that layer's mean.
        checksum : str, optional
            Weights with another checksum are refused.
        device : {"auto", "cpu", "cuda"}
            Where it will run.
        """
        source, side, layer = _parse_name(model)
        if side is not None and not MIN_SIDE <= side <= MAX_SIDE:
            raise InputError(f"The side in `{model}` must be {MIN_SIDE} to {MAX_SIDE} pixels.")
        folder = weights.locate(source)
        actual = weights.checksum(folder, source)
        if checksum is not None and actual != checksum:
            raise InputError(
                f"The weights of `{source}` have changed: their checksum was {checksum}, and is "
                f"now {actual}. Give a folder with the earlier weights as --embed, or teach again."
            )
        name = str(folder) + model.removeprefix(source) if Path(source).is_dir() else model
        return cls(name, actual, folder, side, layer, device)

    @classmethod
    def reopen(cls, name: str, checksum: str, moved_to: str | None = None) -> Self:
        """Open the same weights, side and layer, from where they were or from another place."""
        if moved_to:
            old_source, _, _ = _parse_name(name)
            new_source, _, _ = _parse_name(moved_to)
            name = new_source + name.removeprefix(old_source)
        return cls.open(name, checksum)

    def image_files(self, paths: Iterable[str | os.PathLike[str]]) -> np.ndarray:
        """Embed the image files at these paths, as `images` does."""
        return self.images(ImageFiles([Path(path) for path in paths]))

    def images(self, images: ImageSource) -> np.ndarray:
        """Embed images. Only one at a time is held at its own size.

        Returns
        -------
        ndarray of shape (n_images, n_features), in float32
        """
        rows = range(len(images))
        keys = [_cache_key(images.read(row)) for row in _with_progress(rows, "Reading images")]
        embeddings = self._embed("image", keys, rows, partial(self._load_for_images, images))
        return np.stack([embedding.vector for embedding in embeddings])

    def texts(self, texts: Sequence[str], notes: list[str] | None = None) -> np.ndarray:
        """Embed texts.

        Parameters
        ----------
        texts : sequence of str
            White space around a text does not count.
        notes : list of str, optional
            Gets a note on the texts that are empty, and one on those that are too long.

        Returns
        -------
        ndarray of shape (n_texts, n_features), in float32
        """
        if self.side is not None or self.layer is not None:
            raise InputError(f"`{self.name}` sets a side or a layer, which only images have.")
        texts = [text.strip() for text in texts]
        keys = [_cache_key(text.encode(errors="replace")) for text in texts]
        by_length = sorted(range(len(texts)), key=lambda row: len(texts[row]))  # less padding
        embeddings = self._embed("text", keys, by_length, partial(self._load_for_texts, texts))
        if notes is not None:
            notes += _notes_on_texts(texts, embeddings)
        return np.stack([embedding.vector for embedding in embeddings])

    def _load_for_images(self, images: ImageSource, missing: list[int]) -> EmbedRows:
        require("pretrained", "Embedding images")
        images.check(missing)  # before the import, which takes seconds
        from fairteach.embeddings.models import ImageModel

        model = ImageModel.load(self)
        return lambda rows: [Embedding(vector) for vector in model(map(images.open, rows))]

    def _load_for_texts(self, texts: Sequence[str], missing: list[int]) -> EmbedRows:
        require("pretrained", "Embedding texts")
        from fairteach.embeddings.models import TextModel

        model = TextModel.load(self)
        return lambda rows: model([texts[row] for row in rows])

    def _embed(
        self,
        kind: str,
        keys: list[bytes],
        order: Sequence[int],
        load_model: Callable[[list[int]], EmbedRows],
    ) -> list[Embedding]:
        """Return each key's embedding. Rows that the cache lacks are embedded first, in `order`."""
        if not keys:
            raise InputError(f"There is no {kind} to embed.")
        with open_cache(self._fingerprint(kind)) as cache:
            # Rows with the same content have one key, and are embedded once.
            row_of_key = {keys[row]: row for row in order if cache.get(keys[row]) is None}
            missing = list(row_of_key.values())
            if missing:
                embed_rows = load_model(missing)
                starts = range(0, len(missing), BATCH_SIZE)
                for start in _with_progress(starts, f"Embedding {kind}s"):
                    batch = missing[start : start + BATCH_SIZE]
                    embeddings = embed_rows(batch)
                    if not all(np.isfinite(embedding.vector).all() for embedding in embeddings):
                        raise InputError(f"`{self.name}` gives numbers that are not finite.")
                    cache.put([keys[row] for row in batch], embeddings)
            return [cache[key] for key in keys]

    def _fingerprint(self, kind: str) -> str:
        """Hash all that an embedding depends on, other than what is embedded."""
        settings = [file_hash(path) for path in weights.settings_files(self.folder)]
        return text_hash(CACHE_VERSION, kind, self.checksum, f"{self.side} {self.layer}", *settings)


@dataclass(frozen=True)
class EmbeddedColumn:
    """How a column `c` of images or texts becomes the features `c[0]`, `c[1]`, and so on."""

    content: Content
    name: str
    """The embedder's name on the hub, or its folder."""
    checksum: str
    """That of its weights. Others are refused."""

    @classmethod
    def open(cls, content: Content, model: str | Path | None) -> Self:
        """Find the embedder with this name, or else the default one for the content."""
        embedder = Embedder.open(str(model or DEFAULT_EMBEDDERS[content]))
        return cls(content, embedder.name, embedder.checksum)

    def moved_to(self, place: str) -> Self:
        """Give the same embedding, with its weights in another folder."""
        embedder = Embedder.reopen(self.name, self.checksum, place)
        return type(self)(self.content, embedder.name, self.checksum)

    def features(self, raw: RawTable, column: str) -> pd.DataFrame:
        """Embed a column of the table."""
        embedder = Embedder.reopen(self.name, self.checksum)
        if self.content == "image":
            assert raw.images is not None
            vectors = embedder.images(raw.images)
        else:
            vectors = embedder.texts(raw.written(column).tolist(), raw.notes)
        names = [f"{column}[{position}]" for position in range(vectors.shape[1])]
        return pd.DataFrame(vectors.astype(float), raw.cells.index, names)


def _parse_name(model: str) -> tuple[str, int | None, int | None]:
    """Split `SOURCE@112px+layer4` into the source, the side and the layer."""
    match = MODEL_NAME.fullmatch(model)
    if match is None:
        raise InputError("The model's name is empty. Give a folder, or a name on the hub.")
    side = int(match["side"]) if match["side"] else None
    layer = int(match["layer"]) if match["layer"] else None
    return match["source"], side, layer


def _notes_on_texts(texts: Sequence[str], embeddings: list[Embedding]) -> list[str]:
    empty = [row for row, text in enumerate(texts, 1) if not text]
    truncated = [row for row, embedding in enumerate(embeddings, 1) if embedding.truncated]
    rows_by_fault = {
        "Empty texts are embedded as they are": empty,
        "Texts that are too long for the model are embedded by their start": truncated,
    }
    notes = []
    for fault, rows in rows_by_fault.items():
        listed = ", ".join(map(str, rows[:5]))
        if len(rows) > 5:
            listed += ", …"
        if rows:
            notes.append(f"{fault}: {len(rows):,} of {len(texts):,} (row {listed}).")
    return notes


def _with_progress(steps: range, description: str) -> Iterator[int]:
    """Yield the steps, and show progress on standard error: as a bar, or in a log as lines."""
    console = Console(stderr=True, force_jupyter=False)
    if console.is_terminal:
        yield from track(steps, description, console=console, transient=True)
        return
    last_shown = time.monotonic()
    for n_done, step in enumerate(steps):
        if time.monotonic() - last_shown >= PROGRESS_SECONDS:
            console.print(f"{description}: {n_done / len(steps):.0%}")
            last_shown = time.monotonic()
        yield step


def _cache_key(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


@dataclass(frozen=True)
class EmbeddingCache:
    """The embeddings that one model has made, in an SQLite file, by the hash of their content."""

    database: sqlite3.Connection

    def get(self, key: bytes) -> Embedding | None:
        """Return the embedding with this key, or None."""
        query = "SELECT vector, cut FROM entries WHERE key = ?"
        entries = self.database.execute(query, [key]).fetchall()  # to its end, which frees the lock
        if not entries:
            return None
        vector, truncated = entries[0]
        return Embedding(np.frombuffer(vector, "<f4"), bool(truncated))

    def __getitem__(self, key: bytes) -> Embedding:
        embedding = self.get(key)
        if embedding is None:
            raise KeyError(key)
        return embedding

    def put(self, keys: Iterable[bytes], embeddings: Iterable[Embedding]) -> None:
        """Add a batch as one transaction.

        So a run that is cut off keeps its work, and runs can share the file.
        """
        entries = [
            (key, vector.astype("<f4").tobytes(), truncated)
            for key, (vector, truncated) in zip(keys, embeddings, strict=True)
        ]
        with self.database:
            self.database.executemany("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", entries)


@contextmanager
def open_cache(fingerprint: str) -> Iterator[EmbeddingCache]:
    """Open the cache of one model, under FAIRTEACH_CACHE or else in the user's cache folder."""
    root = Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("fairteach"))
    folder = root.expanduser() / "embeddings"
    path = folder / f"{fingerprint}.sqlite"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the cache {folder}: {error.strerror}. Set {CACHE_VARIABLE} to another "
            "folder."
        ) from error
    try:
        with closing(sqlite3.connect(path, timeout=120)) as database:
            database.execute("CREATE TABLE IF NOT EXISTS entries (key PRIMARY KEY, vector, cut)")
            yield EmbeddingCache(database)
    except sqlite3.Error as error:
        raise InputError(
            f"Cannot use the cache {path}: {error}. Delete it, or set {CACHE_VARIABLE} to another "
            "folder."
        ) from error
