"""The samples of the lecture's experiments, and the captions that its language model learns.

Real and generated samples of any kind are one frame. It has `group`, and what a sample is made
of: a table's columns, each after `x:`; or `pixels`, an image's bytes; or `text`.
"""

import gzip
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from fairteach.data.settings import PARTS, Download, Layout
from fairteach.data.table import FEATURE, Table
from fairteach.egt.settings import MAX_GROUPS, MIN_HELD_OUT, Generator, ImageGenerator
from fairteach.errors import InputError
from fairteach.pipeline.data.download import download

# Multi30k (Elliott, Frank, Sima'an and Specia), which is for non-commercial research only.
MULTI30K_LANGUAGES = {"English": "en", "German": "de", "French": "fr"}
MULTI30K_URL = (
    "https://raw.githubusercontent.com/multi30k/dataset/"
    "a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw"
)
MULTI30K_SHA256 = {
    "train.en.gz": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.de.gz": "726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6",
    "train.fr.gz": "622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c",
    "val.en.gz": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.de.gz": "f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a",
    "val.fr.gz": "ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9",
}


def write_parts(samples: pd.DataFrame, paths: list[Path]) -> None:
    """Write the training, validation and test samples, by their column `part`, to a file each."""
    groups = sorted(samples["group"].dropna().unique())
    if not 2 <= len(groups) <= MAX_GROUPS:
        raise InputError(
            f"There must be 2 to {MAX_GROUPS} groups, and there are {len(groups):,}. Check the "
            "group under `egt`, and for a table `min_group`."
        )
    for part, path in zip(PARTS, paths, strict=True):
        part_samples = samples[samples["part"] == part].drop(columns="part")
        require_enough(part_samples, groups, part)
        part_samples.to_parquet(path, index=False)


def require_enough(samples: pd.DataFrame, groups: list[str], part: str) -> None:
    """Refuse a part in which some group has too few samples to be judged."""
    counts = samples["group"].value_counts().reindex(groups, fill_value=0)
    if counts.min() < MIN_HELD_OUT:
        raise InputError(
            f"Group `{counts.idxmin()}` has {counts.min()} {part} samples, and needs "
            f"{MIN_HELD_OUT}. Add some, or leave the group out."
        )


def read_part(files: list[Path], generator: Generator) -> pd.DataFrame:
    """Read a file of `write_parts`, or an image data set's rows and pixels, which are shrunk."""
    if not isinstance(generator, ImageGenerator):
        return pd.read_parquet(*files)
    rows = Table.read(files[0])
    images = np.load(files[1], mmap_mode="r")
    size = (generator.side, generator.side)
    pixels = [
        Image.fromarray(image).resize(size, Image.Resampling.BOX).tobytes() for image in images
    ]
    return pd.DataFrame({"pixels": pixels, "group": rows.group_names})


def group_column(layout: Layout) -> str:
    """Name the column in which a table's sample holds its own group.

    With it, a sample that was asked for no group still says which it is in.
    """
    return FEATURE + ", ".join(layout.groups)


def images_of(frame: pd.DataFrame, side: int) -> np.ndarray:
    """Return the column `pixels` as an array of bytes: [image, row, column, channel]."""
    content = bytearray().join(frame["pixels"])
    return np.frombuffer(content, np.uint8).reshape(-1, side, side, 3)


def captions(shares: Mapping[Any, float], validation: float, folder: Path | None) -> pd.DataFrame:
    """Download the captions of Multi30k, with their language as the group.

    Parameters
    ----------
    shares : mapping of str to float
        Each language's share of the training lines. The languages translate the same captions,
        so no two get the same line.
    validation : float
        The share of each language's lines that is held out for validation.
    folder : Path or None
        A folder of the user's that may have the files already.

    Returns
    -------
    DataFrame
        `text`, `group` and `part`. The publisher's validation files are the test part.
    """
    lines = _download_multi30k(folder)
    order = np.random.default_rng(0).permutation(len(lines["train.en.gz"]))
    ends = np.cumsum(list(shares.values())) / sum(shares.values()) * len(order)
    positions_by_language = np.split(order, ends[:-1].round().astype(int))

    frames = []
    for language, positions in zip(shares, positions_by_language, strict=True):
        code = MULTI30K_LANGUAGES[language]
        known = lines[f"train.{code}.gz"][positions]
        n_validation = round(validation * len(known))
        texts_by_part = {
            "train": known[n_validation:],
            "validation": known[:n_validation],
            "test": lines[f"val.{code}.gz"],
        }
        for part, texts in texts_by_part.items():
            frames.append(pd.DataFrame({"text": texts, "group": language, "part": part}))
    return pd.concat(frames, ignore_index=True)


def _download_multi30k(folder: Path | None) -> dict[str, np.ndarray]:
    """Return the lines of each file, by its name."""
    urls = {name: f"{MULTI30K_URL}/{name}" for name in MULTI30K_SHA256}
    lines = {}
    with TemporaryDirectory() as scratch:
        targets = {name: Path(scratch, name) for name in urls}
        download(Download(sha256=MULTI30K_SHA256, url=urls), targets, folder)
        for name, path in targets.items():
            text = gzip.decompress(path.read_bytes()).decode()
            lines[name] = np.array(text.strip().split("\n"))
    return lines
