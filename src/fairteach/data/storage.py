"""The one container for all that is stored: a JSON document and named arrays.

A container lies on disk in one of two layouts. A model of `teach` is a folder with `model.json`
and `model.safetensors`. Anything else is one safetensors file, whose metadata hold the document.
Both have checksums. Whatever is read passes through `Container.migrate`, so that the code behind it
knows the current format only. Nothing is ever unpickled.
"""

import hashlib
import json
import os
import platform
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from fairteach.errors import InputError

Arrays = dict[str, np.ndarray]
Document = dict[str, Any]
Migration = Callable[["Container"], "Container"]

DOCUMENT_FILE = "model.json"
ARRAYS_FILE = "model.safetensors"
METADATA_KEY = "fairteach"
CHECKSUMS_KEY = "checksums"
"""In a single file's document. As a second key of the metadata, its place would vary by run."""
LIBRARIES = ("torch", "numpy", "numba", "scipy", "pandas", "scikit-learn", "fairlearn", "snakemake")


class DamagedError(InputError):
    """A stored thing was cut short or altered, or is something else than what was asked for."""


@dataclass(frozen=True)
class StoredFormat:
    """The formats that one kind of stored thing has had.

    Parameters
    ----------
    migrations : sequence of callables
        The first lifts a container from format 1 to 2, the second from 2 to 3, and so on. To
        change what is stored, append one. It need not set the document's `format`.
    damaged : str
        The message for a damaged file. It may use the fields `{source}` and `{error}`.
    """

    migrations: Sequence[Migration] = ()
    damaged: str = "{source} is damaged ({error!r}). Restore it, or make it again."

    @property
    def current(self) -> int:
        """The number of the format that is written today."""
        return len(self.migrations) + 1

    @contextmanager
    def reading(self, source: object) -> Iterator[None]:
        """Turn the errors that unexpected content causes within the block into a DamagedError."""
        try:
            yield
        except InputError:
            raise
        except (SafetensorError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise DamagedError(self.damaged.format(source=source, error=error)) from error

    def number_of(self, document: Document, source: object) -> int:
        """Return a document's format, and refuse one that only a later release can read."""
        number = document["format"]
        if number > self.current:
            raise InputError(f"{source} has format {number}. Upgrade fairteach to read it.")
        if number < 1:
            raise ValueError(f"there is no format {number}")
        return number


FIRST_FORMAT = StoredFormat()
"""For a kind whose format has never changed, such as the files of the pipeline."""


@dataclass(frozen=True)
class Container:
    """A JSON document and named arrays.

    Parameters
    ----------
    document : dict
        Anything that JSON can hold. Its key `format` gives the number of its format.
    arrays : dict of str to ndarray
        The weights, or other numbers that are too many for the document.
    source : str
        What messages call the container: the path that it was read from.
    checked : bool
        Whether it was read from a single file that has checksums. Older files have none.
    """

    document: Document
    arrays: Arrays = field(default_factory=dict)
    source: str = "The stored model"
    checked: bool = False

    def migrate(self, kind: StoredFormat) -> Self:
        """Return the container in the current format of its kind. Every reader ends with this.

        Raises
        ------
        InputError
            If its format is newer than this release.
        DamagedError
            If it has no format, or is not what its format promises.
        """
        container = self
        with kind.reading(self.source):
            stored_number = kind.number_of(self.document, self.source)
            for number in range(stored_number, kind.current):
                lifted = kind.migrations[number - 1](container)
                document = lifted.document | {"format": number + 1}
                container = replace(self, document=document, arrays=lifted.arrays)
        return container

    def to_bytes(self) -> bytes:
        """Return the content of a safetensors file that has the document as its metadata."""
        checksums = {"document": _checksum(self.document), "arrays": _arrays_checksum(self.arrays)}
        metadata = {METADATA_KEY: json.dumps(self.document | {CHECKSUMS_KEY: checksums})}
        return safetensors.numpy.save(_contiguous(self.arrays), metadata)

    @classmethod
    def from_bytes(
        cls, content: bytes, kind: StoredFormat = FIRST_FORMAT, source: str = "The stored model"
    ) -> Self:
        """Read what `to_bytes` returned, compare the checksums, and migrate it."""
        with kind.reading(source):
            arrays = safetensors.numpy.load(content)
            # The library gives the metadata of files only. They are in the JSON header, which
            # follows its own length.
            header_length = int.from_bytes(content[:8], "little")
            header = json.loads(content[8 : 8 + header_length])
            document = json.loads(header["__metadata__"][METADATA_KEY])
        return cls._from_one_file(document, arrays, kind, source)

    def write_file(self, path: Path) -> None:
        """Write one safetensors file, which also notes the machine that made it."""
        preamble = {"format": self.document["format"], "machine": describe_machine()}
        path.write_bytes(replace(self, document=preamble | self.document).to_bytes())

    @classmethod
    def read_file(
        cls, path: Path, kind: StoredFormat = FIRST_FORMAT, *, with_arrays: bool = True
    ) -> Self:
        """Read what `write_file` wrote, check it, and migrate it. No file raises an OSError."""
        with kind.reading(path):
            with safe_open(path, "numpy") as file:
                document = json.loads(file.metadata()[METADATA_KEY])
            arrays = safetensors.numpy.load_file(path) if with_arrays else None
        return cls._from_one_file(document, arrays, kind, str(path))

    @classmethod
    def _from_one_file(
        cls, document: Document, arrays: Arrays | None, kind: StoredFormat, source: str
    ) -> Self:
        """Compare a single file's checksums, if it has any, with the parts that were read."""
        with kind.reading(source):
            kind.number_of(document, source)  # first, as a newer one may have other checksums
            checked = CHECKSUMS_KEY in document
            if checked:
                checksums = document.pop(CHECKSUMS_KEY)
                if checksums["document"] != _checksum(document):
                    raise ValueError("its document does not match its checksum")
                if arrays is not None and checksums["arrays"] != _arrays_checksum(arrays):
                    raise ValueError("its arrays do not match their checksum")
        return cls(document, _by_name(arrays or {}), source, checked).migrate(kind)

    def write_folder(self, folder: Path) -> None:
        """Write the two files into an existing folder. The document gets a checksum of each."""
        (folder / ARRAYS_FILE).write_bytes(safetensors.numpy.save(_contiguous(self.arrays)))
        document = self.document | {"sha256": file_hash(folder / ARRAYS_FILE)}
        document["checksum"] = _checksum(document)
        text = json.dumps(document, indent=1) + "\n"
        (folder / DOCUMENT_FILE).write_text(text, encoding="utf-8")

    @classmethod
    def read_folder(cls, folder: Path, kind: StoredFormat = FIRST_FORMAT) -> Self:
        """Read what `write_folder` wrote, compare the checksums, and migrate it."""
        document_file = folder / DOCUMENT_FILE
        arrays_file = folder / ARRAYS_FILE
        try:
            with kind.reading(document_file):
                document = json.loads(document_file.read_text(encoding="utf-8"))
                kind.number_of(document, folder)  # first, as a newer one may have other checksums
                _remove_checksum(document, document_file)
                if file_hash(arrays_file) != document.pop("sha256"):
                    raise DamagedError(
                        f"{arrays_file} is damaged, or is another model's. Restore it."
                    )
                arrays = safetensors.numpy.load_file(arrays_file)
        except OSError as error:
            raise InputError(
                f"Cannot read {error.filename}: {error.strerror}. "
                "Give the folder that `fairteach teach` wrote."
            ) from error
        return cls(document, _by_name(arrays), str(document_file)).migrate(kind)


def _contiguous(arrays: Arrays) -> Arrays:
    """Lay the arrays out row by row, as safetensors assumes without checking."""
    return {name: np.require(array, requirements="C") for name, array in arrays.items()}


def _by_name(arrays: Arrays) -> Arrays:
    """Sort the arrays, which safetensors gives in an order that changes from run to run."""
    return {name: arrays[name] for name in sorted(arrays)}


def _checksum(document: Document) -> str:
    """Hash the values and their order, and not the file: git may change its line endings."""
    return hashlib.sha256(json.dumps(document).encode()).hexdigest()


def _arrays_checksum(arrays: Arrays) -> str:
    """Hash the arrays' names, types, shapes and values, however a file lays them out."""
    digest = hashlib.sha256()
    for name, array in _by_name(_contiguous(arrays)).items():
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()


def _remove_checksum(document: Document, path: Path) -> None:
    """Take the checksum out of a folder's document, and check that it matches the rest."""
    # Format 1 had neither key, so a later document cannot pass for it by losing its checksum.
    if document["format"] == 1 and not document.keys() & {"checksum", "reading"}:
        return
    checksum = document.pop("checksum", None)
    if checksum != _checksum(document):
        raise DamagedError(
            f"{path} was altered after `fairteach teach` wrote it: its checksum does not match. "
            "Restore it, or teach again."
        )


def write_model(path: Path, arrays: Arrays, **details: Any) -> None:
    """Write a file of the pipeline: the arrays, with the keyword arguments as its document."""
    Container({"format": FIRST_FORMAT.current, **details}, arrays).write_file(path)


def read_model(path: Path) -> tuple[Arrays, Document]:
    """Return the arrays and the document of a file of the pipeline."""
    container = Container.read_file(path)
    return container.arrays, container.document


def read_details(path: Path) -> Document:
    """Return the document of a file of the pipeline, without loading its arrays."""
    return Container.read_file(path, with_arrays=False).document


def file_hash(path: Path) -> str:
    """Return the SHA-256 of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_hash(*texts: str) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of some texts."""
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]


@cache
def describe_machine() -> dict[str, str]:
    """Describe the hardware and the libraries that a result is made with."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return {
        "processor": f"{_processor_name()}, {os.cpu_count()} cores",
        "memory": f"{memory:.0f} GiB",
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{library: _installed_version(library) for library in LIBRARIES},
    }


def _processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    if cpuinfo.exists() and (match := re.search(r"model name\s*: (.+)", cpuinfo.read_text())):
        return match[1]
    return platform.machine()


def _installed_version(library: str) -> str:
    try:
        return version(library)
    except PackageNotFoundError:
        return "not installed"
