"""Run the generator once on one part's images."""

from pathlib import Path

import numpy as np

from fairteach.counterfactual.settings import ImageGeneratorSettings
from fairteach.pipeline.steps._images import (
    Hardware,
    one_hot_groups,
    read_image_generator,
    read_images,
)


def main(
    part: list[Path],
    weights: Path,
    generator: ImageGeneratorSettings,
    hardware: Hardware,
    moved: Path,
) -> None:
    compute = hardware.choose()
    rows, images = read_images(part, compute)
    networks = read_image_generator(weights, generator, images.side, rows.n_groups, compute)
    shape = (len(rows), rows.n_groups - 1, *images.bytes.shape[1:])
    stored, a = (
        np.lib.format.open_memmap(moved, "w+", np.uint8, shape),
        one_hot_groups(rows, compute),
    )
    for chunk in images.chunks():
        stored[chunk.cpu().numpy()] = (
            networks.counterfactuals(images[chunk], a[chunk]).cpu().numpy()
        )
    stored.flush()
