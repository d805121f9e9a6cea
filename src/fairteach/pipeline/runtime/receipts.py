"""Record what each job really read and wrote. Snakemake records only what it planned.

A receipt has an output's checksum, the parameters that its job ran with, and the checksums of the
user's code that it opened. It lies under receipts/, by the output's own path.
"""

import json
import os
import site
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fairteach.data.storage import file_hash
from fairteach.pipeline.project import PACKAGE
from fairteach.pipeline.runtime.fingerprints import source_hash

FOLDER = "receipts"
SOURCES: dict[str, str] = {}
"""The files that this process's plug-in has opened, each with its hash at that moment."""


def path_of(output: str | Path) -> Path:
    """Give the path of an output's receipt."""
    return Path(FOLDER, f"{output}.json")


def write(output: Path, written: Path, params: list[str]) -> None:
    """Write the receipt of `output`, whose content is still in the file `written`."""
    path_of(output).parent.mkdir(parents=True, exist_ok=True)
    receipt = {"sha256": file_hash(written), "params": params, "sources": SOURCES}
    path_of(output).write_text(json.dumps(receipt, sort_keys=True))


def vouches(
    folder: Path, output: str, checksum: str, planned: Callable[[str], bool], home: Path
) -> bool:
    """Tell whether `output` is what its job wrote, with `planned` parameters and today's code."""
    try:
        receipt = json.loads((folder / path_of(output)).read_bytes())
        return (
            receipt["sha256"] == checksum
            and all(map(planned, receipt["params"]))
            and all(_hash(home / name) == seen for name, seen in receipt["sources"].items())
        )
    except (OSError, ValueError, KeyError):
        return False


def watch_sources(home: Path) -> None:
    """From now on, note all Python source that is opened, and any other file read from `home`.

    That covers `sys.path`, `importlib`, `exec` and a plug-in's own settings. Installed libraries
    are left out. Cached bytecode is refused, since it is matched by date and size alone.
    """
    libraries = [
        sys.prefix,
        sys.base_prefix,
        site.getusersitepackages(),
        str(PACKAGE),
        str(Path.cwd()),
    ]
    ignored = [Path(folder) for folder in libraries if not home.is_relative_to(folder)]

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open":
            return
        file, _, flags = arguments
        if isinstance(file, int) or flags & os.O_ACCMODE != os.O_RDONLY:
            return
        path = Path(os.path.abspath(os.fsdecode(file)))  # noqa: PTH100, keeps links
        if "site-packages" in path.parts or any(map(path.is_relative_to, ignored)):
            return
        if path.parent.name == "__pycache__" and path.suffix == ".pyc":
            raise FileNotFoundError(path)
        at_home = path.is_relative_to(home)
        name = str(path.relative_to(home) if at_home else path)
        is_users = at_home and not name.startswith(".")
        if name not in SOURCES and (is_users or path.suffix == ".py") and path.is_file():
            SOURCES[name] = ""  # hashing opens it again
            SOURCES[name] = _hash(path)

    sys.addaudithook(on_event)


def _hash(path: Path) -> str:
    try:
        return source_hash([path]) if path.suffix == ".py" else file_hash(path)
    except SyntaxError:
        return file_hash(path)
