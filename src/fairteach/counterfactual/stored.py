"""The files of image generators. They hold weights and losses, and no image."""

from pathlib import Path

from fairteach.counterfactual.images.networks import ImageNetworks
from fairteach.counterfactual.settings import ImageGeneratorSettings
from fairteach.counterfactual.training import History, Trainer
from fairteach.training.device import Compute, device_name
from fairteach.training.state import load_arrays, to_arrays
from fairteach.training.storage import read_model, write_model


def read_image_generator(
    path: Path, settings: ImageGeneratorSettings, side: int, n_groups: int, compute: Compute
) -> ImageNetworks:
    networks = ImageNetworks(side, n_groups, settings, compute)
    load_arrays({"networks": networks}, read_model(path)[0])
    return networks


def write_image_generator(path: Path, trainer: Trainer, history: History) -> None:
    arrays, device = to_arrays({"networks": trainer.networks}), device_name(trainer.a.device)
    write_model(path, arrays, history=history, seed=trainer.seed, device=device)
