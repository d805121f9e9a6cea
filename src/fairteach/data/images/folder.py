"""The files of a folder and of the zip archives in it, by name."""

import hashlib
import os
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path, PurePosixPath

from fairteach.errors import InputError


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
    """A name is the end of a path: `1.jpg` or `cats/1.jpg`. A loose file beats a zipped one."""

    def __init__(self, *roots: Path) -> None:
        """One folder or archive, or some files that lie together."""
        self.root = roots[0].parent if roots[1:] else roots[0]
        self._places: dict[str, list[tuple[zipfile.ZipFile | None, str]]] = defaultdict(list)
        for path in [path for root in roots for path in _walk(root)]:
            if path.suffix.lower() != ".zip":
                self._places[path.name].append((None, path.as_posix()))
                continue
            try:
                archive = zipfile.ZipFile(path)
            except zipfile.BadZipFile as error:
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
        return archive.read(path) if archive else Path(path).read_bytes()

    def _find(self, name: str) -> list[tuple[zipfile.ZipFile | None, str]]:
        name = name.replace("\\", "/").removeprefix("./")
        places = [
            (archive, path)
            for archive, path in self._places.get(name.rpartition("/")[2], [])
            if f"/{path}".endswith(f"/{name}")
        ]
        return [place for place in places if place[0] is None] or places
