"""Images or texts in, an array of embeddings out.

Embeddings are cached on disk by the hash of their content, and torch is imported only for what the
cache lacks.
"""

import hashlib
import os
import re
import sqlite3
import time
import unicodedata
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from platformdirs import user_cache_path
from rich.console import Console
from rich.progress import track

from fairteach.data.chats import spoken_texts
from fairteach.data.images import ImageFiles, ImageSource
from fairteach.data.pixels import PixelScale
from fairteach.data.storage import text_hash
from fairteach.data.typer import RawTable
from fairteach.embeddings import weights
from fairteach.errors import InputError, require

IMAGE_MODEL = "facebook/dinov2-small@98px+layer4"
"""The last layer sees what a picture shows, and has learnt to ignore blur. The fourth has not."""
TEXT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2+ngrams"
"""The model gives a text and its translation nearly one vector. The n-grams tell them apart."""
Content = Literal["image", "text"]
DEFAULT_EMBEDDERS: dict[Content, str] = {"image": IMAGE_MODEL, "text": TEXT_MODEL}
MODEL_NAME = re.compile(
    r"(?s)(?P<source>.+?)(?:@(?P<side>[0-9]{1,9})px)?(?:\+layer(?P<layer>[0-9]{1,9}))?"
    r"(?P<ngrams>\+ngrams)?"
)
MIN_SIDE = 16
MAX_SIDE = 1024
BATCH_SIZE = 16
NGRAM_FEATURES = 256
MIN_UNREADABLE = 10
MIN_UNREADABLE_SHARE = 0.05
"""A model is refused if it cannot read so many texts, and this share. Fewer are odd rows."""
CACHE_VARIABLE = "FAIRTEACH_CACHE"
CACHE_VERSION = "3"  # of how content becomes an embedding. A change leaves older caches unused.
SOUND_FILE_ERRORS = ("SQLITE_BUSY", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY")
"""What SQLite says of a cache that it cannot use just now, and that is worth keeping."""
PROGRESS_SECONDS = 10  # between two lines of progress, where no bar can be drawn


class Embedding(NamedTuple):
    """The vector of one image or text, and whether the model does not know the text's script."""

    vector: np.ndarray
    unreadable: bool = False


EmbedRows = Callable[[list[int]], Generator[Embedding, None, None]]


@dataclass(frozen=True)
class Embedder:
    """A pretrained model that embeds images or texts.

    Make one with `open`. `EmbeddedColumn` finds the same one again later.

    Attributes
    ----------
    name : str
        A name on the hub or an absolute path, with the options that were given after it.
    checksum : str
        The SHA-256 of its weights.
    preprocessing : str
        The checksum of its other files: its settings and its tokenizer.
    commit : str or None
        Its commit on the hub. A folder has none.
    folder : Path
        Its files on this machine.
    side : int or None
        The side at which it sees images, in pixels. None is the model's own.
    layer : int or None
        A layer whose mean is appended to an image's embedding.
    ngrams : bool
        Whether a text's hashed character n-grams are appended to its embedding.
    device : {"auto", "cpu", "cuda"}
        Where it runs.
    """

    name: str
    checksum: str
    preprocessing: str
    commit: str | None
    folder: Path
    side: int | None = None
    layer: int | None = None
    ngrams: bool = False
    device: str = "auto"

    @classmethod
    def open(cls, model: str, *, commit: str | None = None, device: str = "auto") -> Self:
        """Find a model's files, and download them if need be. The model is not loaded yet.

        Parameters
        ----------
        model : str
            A folder, or a name on the Hugging Face hub. For images, `NAME@112px` sets their side,
            and `NAME+layer4` adds that layer's mean. For texts, `NAME+ngrams` adds their
            character n-grams.
        commit : str, optional
            The commit on the hub that is preferred to the main branch.
        device : {"auto", "cpu", "cuda"}
            Where it will run.
        """
        source, side, layer, ngrams = _parse_name(model)
        if side is not None and not MIN_SIDE <= side <= MAX_SIDE:
            raise InputError(f"The side in `{model}` must be {MIN_SIDE} to {MAX_SIDE} pixels.")
        folder = weights.locate(source, commit)
        is_local = Path(source).is_dir()
        return cls(
            name=str(folder) + model.removeprefix(source) if is_local else model,
            checksum=weights.checksum(folder, source),
            preprocessing=weights.preprocessing_checksum(folder),
            commit=None if is_local else folder.name,
            folder=folder,
            side=side,
            layer=layer,
            ngrams=ngrams,
            device=device,
        )

    def image_files(self, paths: Iterable[str | os.PathLike[str]]) -> np.ndarray:
        """Embed the image files at these paths, as `images` does."""
        images = ImageFiles([Path(path) for path in paths])
        return self.images(images.on_scale(images.scale))

    def images(self, images: ImageSource) -> np.ndarray:
        """Embed images. Only a few at a time are held at their own size.

        Returns
        -------
        ndarray of shape (n_images, n_features), in float32
        """
        if self.ngrams:
            raise InputError(f"`{self.name}` adds n-grams, which only texts have.")
        rows = range(len(images))
        keys = [_digest(images.read(row)) for row in _with_progress(rows, "Reading images")]
        embeddings = self._embed("image", keys, rows, partial(self._embed_images, images))
        return np.stack([embedding.vector for embedding in embeddings])

    def texts(self, texts: Sequence[str], notes: list[str] | None = None) -> np.ndarray:
        """Embed texts. All of a text counts, however long it is.

        Parameters
        ----------
        texts : sequence of str
            White space around a text does not count.
        notes : list of str, optional
            Gets a note on the texts that are empty, and one on the few that the model cannot read.

        Returns
        -------
        ndarray of shape (n_texts, n_features), in float32
        """
        if self.side is not None or self.layer is not None:
            raise InputError(f"`{self.name}` sets a side or a layer, which only images have.")
        texts = [text.strip().encode(errors="replace").decode() for text in texts]  # no surrogates
        keys = [_digest(text.encode()) for text in texts]
        by_length = sorted(range(len(texts)), key=lambda row: len(texts[row]))  # less padding
        embeddings = self._embed("text", keys, by_length, partial(self._embed_texts, texts))
        vectors = np.stack([embedding.vector for embedding in embeddings])
        empty = [row for row, text in enumerate(texts, 1) if not text]
        if notes is not None and empty:
            notes.append(f"Empty texts are embedded as they are: {_some_of(empty, len(texts))}.")
        if self.ngrams:
            return np.hstack([vectors, _hashed_ngrams(texts)])
        self._require_readable(embeddings, notes)
        return vectors

    def _require_readable(self, embeddings: list[Embedding], notes: list[str] | None) -> None:
        """Refuse texts in a script that the model lacks: it would give them all one vector."""
        rows = [row for row, embedding in enumerate(embeddings, 1) if embedding.unreadable]
        which = _some_of(rows, len(embeddings))
        fault = f"Texts are in a script that `{self.name}` cannot read: {which}."
        if len(rows) >= max(MIN_UNREADABLE, MIN_UNREADABLE_SHARE * len(embeddings)):
            raise InputError(
                f"{fault} Teach or audit with an embedder that reads any script: the default, "
                f"`{TEXT_MODEL}`, or `{self.name}+ngrams`."
            )
        if notes is not None and rows:
            notes.append(fault)

    def _embed_images(
        self, images: ImageSource, rows: list[int]
    ) -> Generator[Embedding, None, None]:
        require("pretrained", "Embedding images")
        images.check(rows)  # before the import, which takes seconds
        from fairteach.embeddings.models import ImageModel

        with closing(ImageModel.load(self).embed(images, rows)) as vectors:
            yield from map(Embedding, vectors)

    def _embed_texts(
        self, texts: Sequence[str], rows: list[int]
    ) -> Generator[Embedding, None, None]:
        require("pretrained", "Embedding texts")
        from fairteach.embeddings.models import TextModel

        model = TextModel.load(self)
        for start in range(0, len(rows), BATCH_SIZE):
            yield from model([texts[row] for row in rows[start : start + BATCH_SIZE]])

    def _embed(
        self,
        kind: str,
        keys: list[bytes],
        order: Sequence[int],
        embed_rows: EmbedRows,
    ) -> list[Embedding]:
        """Return each key's embedding. Rows that the cache lacks are embedded first, in `order`."""
        if not keys:
            raise InputError(f"There is no {kind} to embed.")
        options = f"{self.side} {self.layer}"
        fingerprint = text_hash(CACHE_VERSION, kind, self.checksum, self.preprocessing, options)
        cache = EmbeddingCache.open(fingerprint)
        known = cache.get(keys)
        # Rows with the same content have one key, and are embedded once.
        row_of_key = {keys[row]: row for row in order if keys[row] not in known}
        missing = list(row_of_key.values())
        with closing(embed_rows(missing)) as made:  # no model is loaded unless one is asked for
            starts = range(0, len(missing), BATCH_SIZE)
            for start in _with_progress(starts, f"Embedding {kind}s"):
                batch = missing[start : start + BATCH_SIZE]
                embeddings = list(islice(made, len(batch)))
                if not all(np.isfinite(embedding.vector).all() for embedding in embeddings):
                    raise InputError(f"`{self.name}` gives numbers that are not finite.")
                by_key = dict(zip([keys[row] for row in batch], embeddings, strict=True))
                cache.put(by_key)
                known |= by_key
        return [known[key] for key in keys]


@dataclass(frozen=True)
class EmbeddedColumn:
    """How a column `c` of images or texts becomes the features `c[0]`, `c[1]`, and so on."""

    content: Content
    name: str
    """The embedder's name on the hub, or its folder."""
    checksum: str
    """That of its weights. Others are refused."""
    preprocessing: str | None = None
    """The checksum of its other files. Others are refused. A model of format 2 has none."""
    commit: str | None = None
    """Its commit on the hub, which is used wherever the main branch has moved since."""
    scale: PixelScale | None = None
    """Which value is white in images of over 8 bits. A model of format 2 has none."""

    @classmethod
    def open(cls, content: Content, model: str | Path | None) -> Self:
        """Find the embedder with this name, or else the default one for the content."""
        embedder = Embedder.open(str(model or DEFAULT_EMBEDDERS[content]))
        return cls(
            content, embedder.name, embedder.checksum, embedder.preprocessing, embedder.commit
        )

    def reopen(self) -> Embedder:
        """Open the embedder as it was, and refuse one that has changed."""
        embedder = Embedder.open(self.name, commit=self.commit)
        if embedder.checksum != self.checksum:
            change = f"weights of `{self.name}` have changed"
        elif self.preprocessing not in (None, embedder.preprocessing):
            change = f"preprocessing of `{self.name}` (its settings or its tokenizer) has changed"
        else:
            return embedder
        earlier = f"the files of commit {self.commit}" if self.commit else "the earlier files"
        raise InputError(
            f"The {change} since the model learnt. Give a folder with {earlier} as --embed, or "
            "teach again."
        )

    def moved_to(self, place: str) -> Self:
        """Give the same embedding, with its files in another place."""
        options = self.name.removeprefix(_parse_name(self.name)[0])
        moved = replace(self, name=_parse_name(place)[0] + options)
        return replace(moved, name=moved.reopen().name)

    def features(self, raw: RawTable, column: str) -> pd.DataFrame:
        """Embed a column of the table."""
        embedder = self.reopen()
        if self.content == "image":
            assert raw.images is not None
            vectors = embedder.images(raw.images.on_scale(self.scale))
        else:
            texts = spoken_texts(raw.written(column).tolist(), raw.notes)
            vectors = embedder.texts(texts, raw.notes)
        names = [f"{column}[{position}]" for position in range(vectors.shape[1])]
        return pd.DataFrame(vectors.astype(float), raw.cells.index, names)


def _parse_name(model: str) -> tuple[str, int | None, int | None, bool]:
    """Split a name into its source, its side, its layer and whether it adds n-grams."""
    match = MODEL_NAME.fullmatch(model)
    if match is None:
        raise InputError("The model's name is empty. Give a folder, or a name on the hub.")
    side = int(match["side"]) if match["side"] else None
    layer = int(match["layer"]) if match["layer"] else None
    return match["source"], side, layer, bool(match["ngrams"])


def _hashed_ngrams(texts: Sequence[str]) -> np.ndarray:
    """Count each text's runs of one to three characters into a vector of length 1.

    They need no vocabulary, so they read any script, and they differ between languages.
    """
    from sklearn.feature_extraction.text import HashingVectorizer  # a second to import

    vectorizer = HashingVectorizer(
        analyzer="char", ngram_range=(1, 3), lowercase=False, n_features=NGRAM_FEATURES
    )
    composed = [unicodedata.normalize("NFC", text) for text in texts]
    return vectorizer.transform(composed).astype(np.float32).toarray()


def _some_of(rows: list[int], n_texts: int) -> str:
    """Count some of the texts, and name their first rows."""
    listed = ", ".join(map(str, rows[:5]))
    if len(rows) > 5:
        listed += ", …"
    return f"{len(rows):,} of {n_texts:,} (row {listed})"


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


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


@dataclass(frozen=True)
class EmbeddingCache:
    """The embeddings that one model has made, in an SQLite file, by the hash of their content.

    Each has a checksum. A damaged entry counts as missing, and a damaged file is started anew.
    """

    path: Path

    @classmethod
    def open(cls, fingerprint: str) -> Self:
        """Find the cache of one model, under FAIRTEACH_CACHE or else in the user's cache folder."""
        root = Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("fairteach"))
        return cls(root.expanduser() / "embeddings" / f"{fingerprint}.sqlite")

    def get(self, keys: Iterable[bytes]) -> dict[bytes, Embedding]:
        """Return the intact embeddings that there are for these keys."""
        query = (
            "SELECT CAST(vector AS BLOB), unreadable IS 1, CAST(checksum AS BLOB) "
            "FROM entries WHERE key = ? AND vector NOT NULL"
        )
        distinct = list(dict.fromkeys(keys))
        results = self._execute(query, [(key,) for key in distinct])
        embeddings = {}
        for key, entries in zip(distinct, results, strict=True):
            for vector, unreadable, checksum in entries:
                if checksum == _digest(key + vector + bytes([unreadable])):
                    embeddings[key] = Embedding(np.frombuffer(vector, "<f4"), bool(unreadable))
        return embeddings

    def put(self, embeddings: dict[bytes, Embedding]) -> None:
        """Add a batch as one transaction, so that a run that is cut off keeps its work."""
        entries = []
        for key, (array, unreadable) in embeddings.items():
            vector = array.astype("<f4").tobytes()
            entries.append((key, vector, unreadable, _digest(key + vector + bytes([unreadable]))))
        self._execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", entries)

    def _execute(self, query: str, parameters: Sequence[tuple[Any, ...]]) -> list[list[Any]]:
        """Run a query for each of the parameters, in a new file if this one is damaged."""
        try:
            try:
                return self._transaction(query, parameters)
            except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                if getattr(error, "sqlite_errorname", "").startswith(SOUND_FILE_ERRORS):
                    raise
                self.path.unlink(missing_ok=True)
                return self._transaction(query, parameters)
        except (sqlite3.Error, OSError) as error:
            raise InputError(
                f"Cannot use the cache {self.path}: {error}. Delete it, or set {CACHE_VARIABLE} to "
                "another folder."
            ) from error

    def _transaction(self, query: str, parameters: Sequence[tuple[Any, ...]]) -> list[list[Any]]:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=120)) as database, database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS entries (key PRIMARY KEY, vector, unreadable, checksum)"
            )
            return [database.execute(query, each).fetchall() for each in parameters]
