"""The files of a folder and of the zip archives in it, by name."""

import hashlib
import lzma
import os
import re
import threading
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from fairteach.data.settings import MAX_BYTES
from fairteach.errors import InputError

MAX_MEMBER = 2**28  # the bytes to which one file of an archive may expand
UTF8_FLAG = 0x800  # of a member of a zip file
LAST_DOS_LETTER = 0xA5  # the accented letters of code page 437 end before those of Windows begin
ONE_READER = threading.Lock()  # of zip files: in early Python 3.12, two threads misread one
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)
UNALIGNED = re.compile(r"(^|/)img_celeba/[0-9]{6}\.jpg$")
"""CelebA's original pictures, which have the same names as the aligned ones."""


class Place(NamedTuple):
    """Where a file lies: in an archive, or else on disk."""

    archive: zipfile.ZipFile | None
    address: str
    """What the archive or the system calls it, which need not be valid text."""
    path: str
    """Its path as text, from the folder that was opened. Archives count as unpacked in place."""
    is_utf8: bool = True
    """If not, `path` rests on a guess of the encoding."""

    @property
    def name(self) -> str:
        """The last part of the path."""
        return PurePosixPath(self.path).name

    @property
    def is_unaligned(self) -> bool:
        """Whether it is a picture of CelebA as it was before alignment."""
        return UNALIGNED.search(self.address) is not None

    def ends_in(self, ending: str) -> bool:
        """Tell whether these are the last parts of its path, which may go above the folder."""
        return any(f"/{path}".endswith(f"/{ending}") for path in (self.path, self.address))


class Folder:
    """The files of a folder, zipped or not.

    A file is asked for by the end of its path: `1.jpg` or `cats/1.jpg`. A loose file is preferred
    to a zipped one, and CelebA's aligned pictures to its unaligned ones, wherever they lie.

    Parameters
    ----------
    *roots : Path
        One folder or archive, or some files that lie together.
    encoding : str, optional
        That of the names that are not in UTF-8. By default it is that of Western Europe.
    """

    def __init__(self, *roots: Path, encoding: str | None = None) -> None:
        self.root = roots[0] if len(roots) == 1 else roots[0].parent
        self._places_by_name: dict[str, list[Place]] = defaultdict(list)
        base = self.root if self.root.is_dir() else self.root.parent
        places = []
        for root in roots:
            for path in _walk(root):
                places += _places_in(path, base, encoding)
        for place in _with_distinct_paths(places):
            self._places_by_name[place.name].append(place)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places_by_name)

    def __contains__(self, name: str) -> bool:
        return bool(self._find(name))

    def listing(self) -> dict[str, Place]:
        """Return every file by its path in the folder. Archives count as unpacked in place."""
        places = []
        for namesakes in self._places_by_name.values():
            places += [place for place in namesakes if not place.address.endswith("/")]
        aligned_names = {place.name for place in places if not place.is_unaligned}

        listing: dict[str, Place] = {}
        loose_first = sorted(places, key=lambda place: place.archive is not None)
        for place in loose_first:
            if place.is_unaligned and place.name in aligned_names:
                continue
            path = place.path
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
                return read_loose_file(Path(place.address))
            return _read_member(place.archive, place.address)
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
        places = [place for place in namesakes if place.ends_in(ending)]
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


def _places_in(path: Path, base: Path, encoding: str | None) -> list[Place]:
    """List the visible members of a zip file, or else the file itself."""
    relative = os.fsencode(Path(os.path.relpath(path, base)).as_posix())
    text = _decoded(relative, [encoding, "cp1252"])
    if path.suffix.lower() != ".zip":
        return [Place(None, path.as_posix(), text, is_utf8=text.encode() == relative)]
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, *ZIP_ERRORS) as error:
        raise InputError(
            f"{path} is no zip file. It may be a download that broke off, or Google Drive's page "
            "about its quota. Download it again, or remove it."
        ) from error
    places = []
    for member in archive.infolist():
        if member.filename and all(map(_is_visible, member.filename.split("/"))):
            name, is_utf8 = _member_name(member, encoding)
            unpacked = PurePosixPath(text).parent / name.lstrip("/")
            places.append(Place(archive, member.filename, str(unpacked), is_utf8))
    return places


def _member_name(member: zipfile.ZipInfo, encoding: str | None) -> tuple[str, bool]:
    """Return a member's name, and whether it is in UTF-8, which many programs do not mark."""
    if member.flag_bits & UTF8_FLAG:
        return member.filename, True
    try:
        stored = member.filename.encode("cp437")  # as which `zipfile` has decoded it
    except UnicodeEncodeError:  # it has found the name in UTF-8 in a further field
        return member.filename, True
    is_from_dos = member.create_system == 0 or max(stored) <= LAST_DOS_LETTER
    name = _decoded(stored, [encoding, "cp437" if is_from_dos else "cp1252"])
    return name, name.encode() == stored


def _decoded(path: bytes, encodings: list[str | None]) -> str:
    """Decode each part of a path as UTF-8, or else by the first of the encodings that can."""

    def decoded_part(part: bytes) -> str:
        for encoding in filter(None, ["utf-8", *encodings]):
            with suppress(UnicodeError, LookupError):
                if b"a.".decode(encoding) == "a.":  # a table may be in UTF-16, and no name is
                    return part.decode(encoding)
        return part.decode("latin-1")

    return "/".join(map(decoded_part, path.split(b"/")))


def _with_distinct_paths(places: list[Place]) -> Iterator[Place]:
    """Write `caf%E9.png` for a name that would be read as that of another file, `café.png`."""
    addresses: dict[tuple[zipfile.ZipFile | None, str], str] = {}
    for place in sorted(places, key=lambda place: not place.is_utf8):
        first = addresses.setdefault((place.archive, place.path), place.address)
        if first == place.address or place.is_utf8:
            yield place
        else:
            yield place._replace(path=quote(place.path, encoding="cp1252", errors="namereplace"))


def _read_member(archive: zipfile.ZipFile, path: str) -> bytes:
    if archive.getinfo(path).file_size > MAX_MEMBER:
        raise InputError(
            f"{path} in {archive.filename} expands to more than the limit of "
            f"{MAX_MEMBER // 2**20} MB. Unpack the archive, or remove that file."
        )
    with ONE_READER, archive.open(path) as member:
        return member.read(MAX_MEMBER)
