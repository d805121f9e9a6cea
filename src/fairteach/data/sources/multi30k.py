"""Multi30k (Elliott, Frank, Sima'an and Specia): captions, for non-commercial research only."""

import gzip
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from fairteach.data.settings import Download
from fairteach.data.sources.download import download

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
