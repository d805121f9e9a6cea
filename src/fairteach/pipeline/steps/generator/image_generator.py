"""One phase of §4.3 on images."""

from functools import partial
from pathlib import Path

import torch

from fairteach.counterfactual.images.networks import ImageNetworks
from fairteach.counterfactual.settings import (
    AdversarySettings,
    FinetuneSettings,
    ImageGeneratorSettings,
)
from fairteach.counterfactual.training import Trainer
from fairteach.pipeline.steps._generators import run_phase
from fairteach.pipeline.steps._images import Hardware, one_hot_groups, read_images, read_network
from fairteach.training.loops import Checkpointer
from fairteach.training.state import load_arrays
from fairteach.training.storage import read_model

SEED = 0  # one generator serves every student's seed


def main(
    train: list[Path],
    guide: Path,
    generator: ImageGeneratorSettings,
    hardware: Hardware,
    checkpointer: Checkpointer,
    model: Path,
    weights: Path | None = None,
    adversary: AdversarySettings | None = None,
    finetune: FinetuneSettings | None = None,
) -> None:
    compute = hardware.choose()
    rows, images = read_images(train, compute)
    opinion = partial(compute.run, read_network(guide, compute))
    torch.manual_seed(SEED)
    networks = ImageNetworks(images.side, rows.n_groups, generator, compute, opinion)
    if weights:
        load_arrays({"networks": networks}, read_model(weights)[0])
    trainer = Trainer(networks, images, one_hot_groups(rows, compute), SEED)
    run_phase(trainer, adversary, finetune, checkpointer, model)
