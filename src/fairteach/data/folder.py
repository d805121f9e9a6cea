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

from fairteach.data.settings import MAX_BYTES
from fairteach.errors import InputError

MAX_MEMBER = 2**28  # the bytes to which one file of an archive may expand
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)
UNALIGNED = re.compile(
    r"(^|/)img_celeba/[0-9]{6}\.jpg$"
)  # CelebA's originals, under the same names
Place = tuple[zipfile.ZipFile | None, str]
"""An archive and a path in it, or the path of a loose file."""


def _walk(root: Path) -> list[Path]:
    """`root` may be one file. Hidden files and folders, and broken links, are left out."""
    found = [root] if root.is_file() else []
    for parent, folders, files in os.walk(root, followlinks=True):
        folders[:] = filter(_visible, folders)
        found += [Path(parent, name) for name in filter(_visible, files)]
    return sorted(filter(Path.is_file, found), key=str)


def _visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))


@cache
def folder_hash(*roots: Path) -> str:
    """A hash of every file's name and content."""
    digest = hashlib.sha256()
    for root in roots:
        for path in _walk(root):
            digest.update(os.fsencode(str(path).removeprefix(str(root))))
            with path.open("rb") as file:
                while block := file.read(2**20):
                    digest.update(block)
    return digest.hexdigest()


class Folder:
    """A name is the end of a path: `1.jpg` or `cats/1.jpg`. A loose file beats a zipped one.

    CelebA's aligned pictures beat its unaligned ones, wherever they lie.
    """

    def __init__(self, *roots: Path) -> None:
        """One folder or archive, or some files that lie together."""
        self.root = roots[0].parent if roots[1:] else roots[0]
        self._places: dict[str, list[Place]] = defaultdict(list)
        for path in [path for root in roots for path in _walk(root)]:
            if path.suffix.lower() != ".zip":
                self._places[path.name].append((None, path.as_posix()))
                continue
            try:
                archive = zipfile.ZipFile(path)
            except (OSError, *ZIP_ERRORS) as error:
                raise InputError(
                    f"{path} is no zip file. It may be a download that broke off, or Google "
                    "Drive's page about its quota. Download it again, or remove it."
                ) from error
            for member in archive.namelist():
                if all(map(_visible, member.split("/"))):
                    self._places[PurePosixPath(member).name].append((archive, member))

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __contains__(self, name: str) -> bool:
        return bool(self._find(name))

    def read(self, name: str) -> bytes:
        (archive, path), *others = self._find(name)
        if others:
            raise InputError(
                f"`{name}` could be {path} or {others[0][1]}. Remove one, or name the file "
                "with its folder."
            )
        return self.read_place((archive, path))

    def listing(self) -> dict[str, Place]:
        """Every file, by its path within the folder. An archive counts as unpacked where it is."""
        places = [place for alike in self._places.values() for place in alike]
        places = [place for place in places if place[1] and not place[1].endswith("/")]
        aligned = {PurePosixPath(path).name for _, path in places if not UNALIGNED.search(path)}
        base = self.root if self.root.is_dir() else self.root.parent
        found: dict[str, Place] = {}
        for archive, path in sorted(places, key=lambda place: place[0] is not None):
            if UNALIGNED.search(path) and PurePosixPath(path).name in aligned:
                continue
            whole = Path(str(archive.filename)).parent / path.lstrip("/") if archive else Path(path)
            name = whole.relative_to(base).as_posix()
            if (other := found.setdefault(name, (archive, path))[0]) and other is not archive:
                raise InputError(f"Two archives in {self.root} hold {name}. Unpack each apart.")
        return dict(sorted(found.items()))

    def read_place(self, place: Place) -> bytes:
        archive, path = place
        if archive and archive.getinfo(path).file_size > MAX_MEMBER:
            raise InputError(
                f"{path} in {archive.filename} expands to more than the limit of "
                f"{MAX_MEMBER // 2**20} MB. Unpack the archive, or remove that file."
            )
        try:
            if archive:
                with archive.open(path) as member:
                    return member.read(MAX_MEMBER)
            if Path(path).stat().st_size <= MAX_BYTES:
                return Path(path).read_bytes()
        except (OSError, *ZIP_ERRORS) as error:
            name = path if archive else Path(path).name
            raise InputError(
                f"{name} in {self.root} is damaged, or cannot be read ({error}). Replace it with "
                "a good copy."
            ) from error
        raise InputError(f"{path} is larger than the limit of 1 GB. Shrink or remove it.")

    def only_unaligned(self, name: str) -> bool:
        """Whether that is a picture of CelebA that is here only as it was before alignment."""
        return all(UNALIGNED.search(path) for _, path in self._find(name))

    def _find(self, name: str) -> list[Place]:
        name = name.replace("\\", "/").removeprefix("./")
        places = [
            (archive, path)
            for archive, path in self._places.get(name.rpartition("/")[2], [])
            if f"/{path}".endswith(f"/{name}")
        ]
        places = [place for place in places if not UNALIGNED.search(place[1])] or places
        return [place for place in places if place[0] is None] or places
