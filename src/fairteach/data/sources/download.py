"""Checksummed downloads. Each source is tried in turn, and the checksum decides."""

import logging
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import pooch
import requests

from fairteach.data.settings import Download
from fairteach.errors import InputError

TIMEOUT = 20  # seconds of silence
WEB_PAGE = (
    "it is a web page. Google Drive sends one when the file's daily quota is used up; "
    "try again tomorrow, or fetch the file in a browser"
)
log = logging.getLogger(__name__)


class SourceError(Exception):
    """One source did not give the right files."""


def download(spec: Download, targets: dict[str, Path], folder: Path | None) -> None:
    """Write each of the files in `spec` to its target, or none of them."""
    sources: dict[str, Callable[[Path], Path]] = {}
    if folder:
        sources[f"folder {folder}"] = lambda _: folder
    if spec.wheel:
        sources[f"wheel {spec.wheel}"] = partial(_from_wheel, spec.wheel, spec)
    if isinstance(spec.url, dict):
        sources[urlsplit(next(iter(spec.url.values()))).netloc] = partial(
            _from_urls, spec.url, spec
        )
    elif spec.url:
        sources[spec.url] = partial(_from_url, spec.url, spec)

    failures = []
    for source, fetch in sources.items():
        with TemporaryDirectory() as scratch:
            try:
                found = fetch(Path(scratch))
                _verify(found, spec)
            except (SourceError, zipfile.BadZipFile) as error:
                failures.append(f"  {source}: {error}\n")
                continue
            for name, target in targets.items():
                shutil.copyfile(found / name, target)
        log.info("%s", f"took the files from {source}\n{''.join(failures)}".strip())
        return
    raise InputError(
        f"Could not get {', '.join(spec.checksums)}.\n{''.join(failures)}"
        "Put a good copy in a folder and name that as `download_folder` in params.yaml. "
        f"If the file is meant to differ, correct its `{spec.algorithm}` there."
    )


def _verify(folder: Path, spec: Download) -> None:
    for name in spec.checksums:
        _verify_file(folder / name, spec)


def _verify_file(path: Path, spec: Download) -> None:
    if not path.is_file():
        raise SourceError(f"it has no {path.name}")
    actual, expected = pooch.file_hash(str(path), spec.algorithm), spec.checksums[path.name]
    if actual != expected.lower():
        with path.open("rb") as file:
            page = b"<html" in file.read(1000).lower()
        cause = WEB_PAGE if page else f"{actual[:12]}…, not {expected[:12]}…"
        raise SourceError(f"wrong checksum for {path.name}: {cause}")


def _from_wheel(requirement: str, spec: Download, scratch: Path) -> Path:
    """pip knows the user's package mirror, which may be all that a cluster can reach."""
    options = ["--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--no-input"]
    limits = ["--retries=1", f"--timeout={TIMEOUT}"]
    command = [sys.executable, "-m", "pip", "download", *options, *limits, f"--dest={scratch}"]
    if subprocess.run([*command, "--", requirement], capture_output=True, check=False).returncode:
        raise SourceError("the package index is unreachable, or does not have it")
    return _extract(next(scratch.glob("*.whl")), spec)


def _get(url: str, file: Path) -> None:
    try:
        pooch.HTTPDownloader(timeout=TIMEOUT, chunk_size=2**20)(url, str(file), None)
    except requests.HTTPError as error:
        raise SourceError(f"the server answered {error.response.status_code}") from error
    except requests.RequestException as error:
        raise SourceError(f"unreachable ({type(error).__name__})") from error


def _from_urls(urls: dict[str, str], spec: Download, scratch: Path) -> Path:
    for name, url in urls.items():
        log.info("downloading %s", name)
        _get(url, scratch / name)
        _verify_file(scratch / name, spec)  # before the next, which may be large
    return scratch


def _from_url(url: str, spec: Download, scratch: Path) -> Path:
    first = next(iter(spec.checksums))
    zipped = urlsplit(url).path.endswith(".zip") and not first.endswith(".zip")
    file = scratch / ("archive.zip" if zipped else first)
    _get(url, file)
    if zipped and not zipfile.is_zipfile(file):
        raise SourceError("wrong checksum: this is no zip file, and may be an error page")
    return _extract(file, spec) if zipped else scratch


def _extract(archive: Path, spec: Download) -> Path:
    """Put the wanted files beside the archive, from whichever of its folders has them."""
    with zipfile.ZipFile(archive) as members:
        for member in members.namelist():
            if (name := PurePosixPath(member).name) in spec.checksums:
                archive.with_name(name).write_bytes(members.read(member))
    return archive.parent
