"""Small drawn images whose true counterfactuals are known.

The group is the colour of a disc. The label shows, with noise, as the brightness of a bar above
it, and is commoner in the `warm` group, so a plain classifier leans on the colour.
"""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

SIDE = 32
COLOURS = {"cool": (0.2, 0.4, 0.9), "warm": (0.9, 0.4, 0.2)}


def draw(n_images: int, seed: int, move_to: int | None = None) -> tuple[np.ndarray, pd.DataFrame]:
    """The observed images or, with `move_to`, the same ones had they all been in that group."""
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=n_images)
    label = rng.random(n_images) < np.where(group == 1, 0.75, 0.25)
    brightness = (0.5 + 0.3 * (label - 0.5) + rng.normal(0, 0.15, n_images)).clip(0, 1)
    ground, large = rng.uniform(0.2, 0.5, n_images), rng.random(n_images) < 0.5
    centre = rng.uniform(-2, 2, (2, n_images, 1, 1))
    if move_to is not None:
        group = np.full(n_images, move_to)

    row, column = np.mgrid[:SIDE, :SIDE]
    distance = np.hypot(row - 20 - centre[0], column - 16 - centre[1])
    disc = ((6 + 2 * large)[:, None, None] - distance).clip(0, 1)[..., None]
    colour = np.array(list(COLOURS.values()))[group][:, None, None]
    images = disc * colour + (1 - disc) * ground[:, None, None, None]
    images[:, 2:8, 4:28] = brightness[:, None, None, None]
    attributes = {
        "file": [f"{number:05}.png" for number in range(n_images)],
        "bright": label.astype(int),
        "colour": np.array(list(COLOURS))[group],
        "large": large.astype(int),
    }
    return (255 * images).round().astype(np.uint8), pd.DataFrame(attributes)


def write_archive(path: Path, n_images: int) -> None:
    images, attributes = draw(n_images, seed=0)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo("labels.csv"), attributes.to_csv(index=False))
        for name, image in zip(attributes["file"], images, strict=True):
            with archive.open(zipfile.ZipInfo(name), "w") as file:
                Image.fromarray(image).save(file, "PNG")
