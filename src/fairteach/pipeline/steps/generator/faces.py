"""Figure 4, for one attribute: the first test images of each group, and their counterfactuals."""

from pathlib import Path

import numpy as np
import torch

from fairteach.gft.generator.image_training import read_image_generator
from fairteach.gft.settings import ImageGeneratorSettings
from fairteach.gft.students import read_images
from fairteach.pipeline.paper import figures as image_figures
from fairteach.report.figures import save, styled
from fairteach.report.render import gallery
from fairteach.training.device import CPU
from fairteach.training.pixels import one_hot_groups

COLUMNS = 8


@styled
def main(
    test: list[Path],
    weights: Path,
    generator: ImageGeneratorSettings,
    title: str,
    figure: list[Path],
    html: Path,
) -> None:
    rows, images = read_images(test, CPU)
    networks = read_image_generator(weights, generator, images.side, rows.n_groups, CPU)
    a, strips = one_hot_groups(rows, CPU.device), {}
    for group in np.unique(rows.group):
        cells = [np.flatnonzero((rows.group == group) & (rows.label == y)) for y in (1, 0)]
        chosen = torch.tensor(np.concatenate([cell[: COLUMNS // 2] for cell in cells]))
        name, other = rows.groups[group], rows.groups[(group + 1) % rows.n_groups]
        strips[f"Real:\n{name}"] = images.bytes[chosen].numpy()
        moved = networks.counterfactuals(images[chosen], a[chosen])[:, 0]
        strips[f"Made\n{other}"] = moved.numpy()
    save(image_figures.examples(strips, title), figure)
    html.write_text(gallery(title, figure[-1]), encoding="utf-8")
