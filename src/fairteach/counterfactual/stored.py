"""The files of generators. They hold weights and losses, and no training row."""

from pathlib import Path

from fairteach.counterfactual.images.networks import ImageNetworks
from fairteach.counterfactual.settings import (
    GeneratorSettings,
    ImageGeneratorSettings,
)
from fairteach.counterfactual.tabular.generator import Generator
from fairteach.counterfactual.training import History, Trainer
from fairteach.data.table import Table
from fairteach.training.device import Compute, device_name
from fairteach.training.state import load_arrays, to_arrays
from fairteach.training.storage import read_model, write_model


def read_generator(
    rows: Table, settings: GeneratorSettings, seed: int, weights: Path | None
) -> Generator:
    """The transform comes from the training rows again, so the stored file holds none of them."""
    generator = Generator.untrained(rows, settings, seed)
    if weights:
        load_arrays({"networks": generator.networks}, read_model(weights)[0])
    return generator


def read_image_generator(
    path: Path, settings: ImageGeneratorSettings, side: int, n_groups: int, compute: Compute
) -> ImageNetworks:
    networks = ImageNetworks(side, n_groups, settings, compute)
    load_arrays({"networks": networks}, read_model(path)[0])
    return networks


def write_generator(path: Path, trainer: Trainer, history: History) -> None:
    arrays, device = to_arrays({"networks": trainer.networks}), device_name(trainer.a.device)
    write_model(path, arrays, history=history, seed=trainer.seed, device=device)
