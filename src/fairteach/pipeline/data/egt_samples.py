"""Real and generated samples of any kind as one frame: `group`, and what a sample is made of.

That is a table's columns, each after `x:`; or `pixels`, an image's bytes; or `text`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from fairteach.data.settings import PARTS, Layout
from fairteach.data.table import FEATURE, Table
from fairteach.egt.settings import MAX_GROUPS, MIN_HELD_OUT, Experiment, ImageExperiment
from fairteach.errors import InputError


def write_parts(samples: pd.DataFrame, paths: list[Path]) -> None:
    counts = pd.crosstab(samples["group"], samples["part"]).reindex(columns=PARTS, fill_value=0)
    if not 2 <= len(counts) <= MAX_GROUPS:
        raise InputError(
            f"There must be 2 to {MAX_GROUPS} groups, and there are {len(counts):,}. Check the "
            "group under `egt`, and for a table `min_group`."
        )
    for part, path in zip(PARTS, paths, strict=True):
        chosen = samples[samples["part"] == part].drop(columns="part")
        require_enough(chosen, list(counts.index), part)
        chosen.to_parquet(path, index=False)


def require_enough(samples: pd.DataFrame, groups: list[str], part: str) -> None:
    counts = samples["group"].value_counts().reindex(groups, fill_value=0)
    if counts.min() < MIN_HELD_OUT:
        raise InputError(
            f"Group `{counts.idxmin()}` has {counts.min()} {part} samples, and needs "
            f"{MIN_HELD_OUT}. Add some, or leave the group out."
        )


def read_part(files: list[Path], experiment: Experiment) -> pd.DataFrame:
    if not isinstance(experiment, ImageExperiment):
        return pd.read_parquet(*files)
    size, images = (experiment.side, experiment.side), np.load(files[1], mmap_mode="r")
    small = [
        Image.fromarray(image).resize(size, Image.Resampling.BOX).tobytes() for image in images
    ]
    return pd.DataFrame({"pixels": small, "group": Table.read(files[0]).group_names})


def group_column(layout: Layout) -> str:
    """A row holds its group too, so one that was asked for no group still says which it is in."""
    return FEATURE + ", ".join(layout.groups)


def images_of(frame: pd.DataFrame, side: int) -> np.ndarray:
    return np.frombuffer(bytearray().join(frame["pixels"]), np.uint8).reshape(-1, side, side, 3)
