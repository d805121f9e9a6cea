"""Fetch a data set's raw files."""

import shutil
from pathlib import Path

from fairteach.data.settings import Download
from fairteach.pipeline.data.download import download


def main(
    spec: Download, names: list[str], folder: Path | None, earlier: Path, raw: list[Path]
) -> None:
    download(spec, dict(zip(names, raw, strict=True)), folder, earlier)
    shutil.rmtree(earlier, ignore_errors=True)
