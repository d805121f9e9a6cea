"""Multi30k (Elliott, Frank, Sima'an and Specia): captions, for non-commercial research only.

Checksummed downloads. Each source is tried in turn, and the checksum decides.
"""

import gzip
import logging
import re
import shutil
import subprocess
import sys
import textwrap
import zipfile
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urljoin, urlsplit

import numpy as np
import pandas as pd
import pooch
import requests
from bs4 import BeautifulSoup

from fairteach.data.settings import MAX_BYTES, Download
from fairteach.errors import InputError

TIMEOUT = 20  # seconds of silence
PAGE = 2**16  # the bytes of a web page that are looked at
log = logging.getLogger(__name__)


class SourceError(Exception):
    """One source did not give the right files."""


def download(
    spec: Download, targets: dict[str, Path], folder: Path | None, earlier: Path | None = None
) -> None:
    """Write each of the files in `spec` to its target, or none of them."""
    sources: dict[str, Callable[[Path], Path]] = {}
    if earlier and earlier.is_dir():
        sources["the earlier download"] = lambda _: earlier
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
            except (SourceError, zipfile.BadZipFile, zlib.error) as error:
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
        cause = _about_page(path) or f"{actual[:12]}…, not {expected[:12]}…"
        raise SourceError(f"wrong checksum for {path.name}: {cause}")


def _page(path: Path) -> BeautifulSoup | None:
    with path.open("rb") as file:
        start = file.read(PAGE)
    if not re.search(rb"(?i)<(!doctype )?html", start[:1000]):
        return None
    return BeautifulSoup(start.decode(errors="replace"), "html.parser")


def _about_page(path: Path) -> str | None:
    """What the file is, if a server sent a web page in its place."""
    if (page := _page(path)) is None:
        return None
    words = page.get_text(" ", strip=True)
    if re.search("(?i)quota exceeded|too many users have", words):
        return (
            "it is a web page, which says that the file's daily quota is used up; try again "
            "tomorrow, or fetch the file in a browser"
        )
    start = textwrap.shorten(words, 120, placeholder="…")
    return f"it is a web page, which starts `{start}`; fetch the file in a browser"


def _from_wheel(requirement: str, spec: Download, scratch: Path) -> Path:
    """pip knows the user's package mirror, which may be all that a cluster can reach."""
    options = ["--no-deps", "--only-binary=:all:", "--ignore-requires-python", "--no-input"]
    limits = ["--retries=1", f"--timeout={TIMEOUT}"]
    command = [sys.executable, "-m", "pip", "download", *options, *limits, f"--dest={scratch}"]
    done = subprocess.run(
        [*command, "--", requirement], capture_output=True, errors="replace", check=False
    )
    if done.returncode:
        lines = [line for line in done.stderr.splitlines() if line and "[notice]" not in line]
        raise SourceError(f"pip did not get it from the package index: {' '.join(lines[-3:])}")
    return _extract(next(scratch.glob("*.whl")), spec)


def _get(url: str, file: Path) -> None:
    """Google Drive asks before it sends a file too large for its virus scan. That is confirmed."""
    try:
        with requests.Session() as session:
            answered = _save(session, url, {}, file)
            if (page := _page(file)) and (form := page.select_one("form#download-form[action]")):
                inputs = form.select("input[type=hidden][name]")
                fields = {str(field["name"]): str(field.get("value", "")) for field in inputs}
                _save(session, urljoin(answered, str(form["action"])), fields, file)
    except requests.HTTPError as error:
        raise SourceError(f"the server answered {error.response.status_code}") from error
    except requests.RequestException as error:
        raise SourceError(f"unreachable, or it broke off ({type(error).__name__})") from error


def _save(session: requests.Session, url: str, fields: dict[str, str], file: Path) -> str:
    """Gives the address that answered, after any redirection."""
    with session.get(url, params=fields, stream=True, timeout=TIMEOUT) as response:
        response.raise_for_status()
        with file.open("wb") as saved:
            saved.writelines(response.iter_content(2**20))
        return response.url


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
        raise SourceError(f"wrong checksum: {_about_page(file) or 'this is no whole zip file'}")
    return _extract(file, spec) if zipped else scratch


def _extract(archive: Path, spec: Download) -> Path:
    """Put the wanted files beside the archive, from whichever of its folders has them."""
    with zipfile.ZipFile(archive) as members:
        for member in members.infolist():
            if (name := PurePosixPath(member.filename).name) not in spec.checksums:
                continue
            if member.file_size > max(MAX_BYTES, 200 * member.compress_size):
                raise SourceError(f"its {name} expands to more than the limit of 1 GB")
            with members.open(member) as packed, archive.with_name(name).open("wb") as file:
                shutil.copyfileobj(packed, file)
    return archive.parent


LANGUAGES = {"English": "en", "German": "de", "French": "fr"}
ADDRESS = (
    "https://raw.githubusercontent.com/multi30k/dataset/"
    "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
)
SHA256 = {
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.fr.gz": "622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.fr.gz": "ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9",
}


def captions(shares: Mapping[Any, float], validation: float, folder: Path | None) -> pd.DataFrame:
    """`text`, `group` and `part`. The publisher's validation files are the test part.

    The languages translate the same captions, so each gets its own share of the training lines.
    """
    spec = Download(sha256=SHA256, url={name: f"{ADDRESS}/{name}" for name in SHA256})
    with TemporaryDirectory() as scratch:
        files = {name: Path(scratch, name) for name in SHA256}
        download(spec, files, folder)
        lines = {
            name: np.array(gzip.decompress(path.read_bytes()).decode().strip().split("\n"))
            for name, path in files.items()
        }
    order = np.random.default_rng(0).permutation(len(lines["train.en.gz"]))
    ends = np.cumsum(list(shares.values())) / sum(shares.values()) * len(order)
    parts = []
    for group, own in zip(shares, np.split(order, ends[:-1].round().astype(int)), strict=True):
        known, test = (lines[f"{file}.{LANGUAGES[group]}.gz"] for file in ("train", "val"))
        held_out = round(validation * len(own))
        texts = {"train": known[own[held_out:]], "validation": known[own[:held_out]], "test": test}
        parts += [pd.DataFrame({"text": texts[p], "group": group, "part": p}) for p in texts]
    return pd.concat(parts, ignore_index=True)
