"""Run the generator once, on the rows that teachers may use or on one part's images."""

from pathlib import Path

import numpy as np

from fairteach.data.table import Table
from fairteach.gft.generator.image_training import read_image_generator
from fairteach.gft.generator.tables import NeuralGenerator
from fairteach.gft.settings import GeneratorSettings, ImageGeneratorSettings
from fairteach.gft.stored import write_versions
from fairteach.gft.students import read_images
from fairteach.training.device import Hardware
from fairteach.training.pixels import one_hot_groups


def main(
    rows: list[Path],
    weights: Path,
    generator: GeneratorSettings | ImageGeneratorSettings,
    hardware: Hardware,
    seed: int,
    counterfactuals: Path,
) -> None:
    if isinstance(generator, GeneratorSettings):
        table = Table.read(*rows)
        write_versions(counterfactuals, NeuralGenerator.load(weights).versions(table, seed), table)
        return
    compute = hardware.choose()
    table, images = read_images(rows, compute)
    networks = read_image_generator(weights, generator, images.side, table.n_groups, compute)
    shape = (len(table), table.n_groups - 1, *images.bytes.shape[1:])
    stored = np.lib.format.open_memmap(counterfactuals, "w+", np.uint8, shape)
    groups = one_hot_groups(table, compute.device)
    for chunk in images.chunks():
        moved = networks.counterfactuals(images[chunk], groups[chunk])
        stored[chunk.cpu().numpy()] = moved.cpu().numpy()
    stored.flush()
