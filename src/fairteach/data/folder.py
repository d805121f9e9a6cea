"""The files of a folder and of the zip archives in it, by name."""

import hashlib
import lzma
import os
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from fairteach.data.settings import MAX_BYTES
from fairteach.errors import InputError

MAX_MEMBER = 2**28  # the bytes to which one file of an archive may expand
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)
UNALIGNED = re.compile(r"(^|/)img_celeba/[0-9]{6}\.jpg$")
"""CelebA's original pictures, which have the same names as the aligned ones."""


class Place(NamedTuple):
    """Where a file lies: an archive and a path in it, or no archive and a path on disk."""

    archive: zipfile.ZipFile | None
    path: str

    @property
    def name(self) -> str:
        """The last part of the path."""
        return PurePosixPath(self.path).name

    @property
    def is_unaligned(self) -> bool:
        """Whether it is a picture of CelebA as it was before alignment."""
        return UNALIGNED.search(self.path) is not None

    def unpacked_path(self) -> Path:
        """Return the path that the file would have if its archive were unpacked where it is."""
        if self.archive is None:
            return Path(self.path)
        return Path(str(self.archive.filename)).parent / self.path.lstrip("/")


class Folder:
    """The files of a folder, zipped or not.

    A file is asked for by the end of its path: `1.jpg` or `cats/1.jpg`. A loose file is preferred
    to a zipped one, and CelebA's aligned pictures to its unaligned ones, wherever they lie.

    Parameters
    ----------
    *roots : Path
        One folder or archive, or some files that lie together.
    """

    def __init__(self, *roots: Path) -> None:
        self.root = roots[0] if len(roots) == 1 else roots[0].parent
        self._places_by_name: dict[str, list[Place]] = defaultdict(list)
        for root in roots:
            for path in _walk(root):
                for place in _places_in(path):
                    self._places_by_name[place.name].append(place)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places_by_name)

    def __contains__(self, name: str) -> bool:
        return bool(self._find(name))

    def listing(self) -> dict[str, Place]:
        """Return every file by its path in the folder. Archives count as unpacked in place."""
        places = []
        for namesakes in self._places_by_name.values():
            places += [place for place in namesakes if place.path and not place.path.endswith("/")]
        aligned_names = {place.name for place in places if not place.is_unaligned}
        base = self.root if self.root.is_dir() else self.root.parent

        listing: dict[str, Place] = {}
        loose_first = sorted(places, key=lambda place: place.archive is not None)
        for place in loose_first:
            if place.is_unaligned and place.name in aligned_names:
                continue
            path = place.unpacked_path().relative_to(base).as_posix()
            first = listing.setdefault(path, place)
            if first.archive is not None and first.archive is not place.archive:
                raise InputError(f"Two archives in {self.root} hold {path}. Unpack each apart.")
        return dict(sorted(listing.items()))

    def read(self, name: str) -> bytes:
        """Return the content of the one file whose path ends in `name`."""
        place, *others = self._find(name)
        if others:
            raise InputError(
                f"`{name}` could be {place.path} or {others[0].path}. Remove one, or name the file "
                "with its folder."
            )
        return self.read_place(place)

    def read_place(self, place: Place) -> bytes:
        """Return the content of a file of the `listing`."""
        try:
            if place.archive is None:
                return read_loose_file(Path(place.path))
            return _read_member(place.archive, place.path)
        except InputError:
            raise
        except (OSError, *ZIP_ERRORS) as error:
            name = place.name if place.archive is None else place.path
            raise InputError(
                f"{name} in {self.root} is damaged, or cannot be read ({error}). Replace it with "
                "a good copy."
            ) from error

    def only_unaligned(self, name: str) -> bool:
        """Tell whether a picture of CelebA is here only as it was before alignment."""
        return all(place.is_unaligned for place in self._find(name))

    def _find(self, name: str) -> list[Place]:
        """Return the preferred ones of the files whose path ends in `name`."""
        ending = name.replace("\\", "/").removeprefix("./")
        namesakes = self._places_by_name.get(ending.rpartition("/")[2], [])
        places = [place for place in namesakes if f"/{place.path}".endswith(f"/{ending}")]
        places = [place for place in places if not place.is_unaligned] or places
        return [place for place in places if place.archive is None] or places


def read_loose_file(path: Path) -> bytes:
    """Return the content of a file on disk, unless it is larger than the limit."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 GB. Shrink or remove it.")
    return path.read_bytes()


@cache
def folder_hash(*roots: Path) -> str:
    """Return a hash of the name and the content of every file under the roots."""
    digest = hashlib.sha256()
    for root in roots:
        for path in _walk(root):
            digest.update(os.fsencode(str(path).removeprefix(str(root))))
            with path.open("rb") as file:
                while block := file.read(2**20):
                    digest.update(block)
    return digest.hexdigest()


def _walk(root: Path) -> list[Path]:
    """List the files under `root`, which may be one, without hidden ones and broken links."""
    if root.is_file():
        return [root]
    paths = []
    for parent, folders, files in os.walk(root, followlinks=True):
        folders[:] = filter(_is_visible, folders)  # the walk enters only those that stay
        paths += [Path(parent, name) for name in files if _is_visible(name)]
    return sorted(filter(Path.is_file, paths), key=str)


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))


def _places_in(path: Path) -> list[Place]:
    """List the visible members of a zip file, or else the file itself."""
    if path.suffix.lower() != ".zip":
        return [Place(None, path.as_posix())]
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, *ZIP_ERRORS) as error:
        raise InputError(
            f"{path} is no zip file. It may be a download that broke off, or Google Drive's page "
            "about its quota. Download it again, or remove it."
        ) from error
    members = [name for name in archive.namelist() if all(map(_is_visible, name.split("/")))]
    return [Place(archive, member) for member in members]


def _read_member(archive: zipfile.ZipFile, path: str) -> bytes:
    if archive.getinfo(path).file_size > MAX_MEMBER:
        raise InputError(
            f"{path} in {archive.filename} expands to more than the limit of "
            f"{MAX_MEMBER // 2**20} MB. Unpack the archive, or remove that file."
        )
    with archive.open(path) as member:
        return member.read(MAX_MEMBER)
