"""Crop and resize every image, once. Each part gets a file of its own."""

import logging
from pathlib import Path

import pandas as pd

from fairteach.data.folder import Folder
from fairteach.data.images import write_pixels
from fairteach.data.settings import PARTS

log = logging.getLogger(__name__)


def main(raw: list[Path], catalogue: Path, crop: int | None, side: int, pixels: list[Path]) -> None:
    folder, index = Folder(*raw), pd.read_parquet(catalogue).index.to_frame()
    for part, path in zip(PARTS, pixels, strict=True):
        names = list(index["file"][index["part"] == part])
        log.info("%s: %d images", part, len(names))
        write_pixels(folder, names, crop, side, path)
