"""One of the three phases of §4.3, on a table or on images."""

from functools import partial
from pathlib import Path

import torch

from fairteach.data.storage import read_model
from fairteach.data.table import Table
from fairteach.gft.generator.backbones import resnet_stages
from fairteach.gft.generator.image_networks import ImageNetworks
from fairteach.gft.generator.image_training import ImageTrainer, write_image_generator
from fairteach.gft.generator.tables import NeuralGenerator
from fairteach.gft.generator.training import Trainer
from fairteach.gft.settings import (
    AdversarySettings,
    FinetuneSettings,
    GeneratorSettings,
    ImageGeneratorSettings,
)
from fairteach.gft.students import read_images, read_network
from fairteach.training.checkpoints import Checkpointer
from fairteach.training.device import Hardware, device_name
from fairteach.training.state import load_arrays


def main(
    rows: list[Path],
    generator: GeneratorSettings | ImageGeneratorSettings,
    hardware: Hardware,
    seed: int,
    checkpointer: Checkpointer,
    model: Path,
    guide: Path | None = None,
    backbone: Path | None = None,
    weights: Path | None = None,
    adversary: AdversarySettings | None = None,
    finetune: FinetuneSettings | None = None,
) -> None:
    """The phase is the last whose settings are given. It starts from `weights`."""
    if isinstance(generator, GeneratorSettings):
        table = Table.read(*rows)
        learner = NeuralGenerator.untrained(table, generator, seed)
        learner.networks.to(hardware.choose().device)
        trainer = Trainer(learner.networks, *learner.tensors(table, seed), seed)
    else:
        assert guide is not None
        compute = hardware.choose()
        table, images = read_images(rows, compute)
        opinion = partial(compute.run, read_network(guide, compute))
        torch.manual_seed(seed)
        networks = ImageNetworks(images.side, table.n_groups, generator, compute)
        trainer = ImageTrainer(networks, table, images, opinion, resnet_stages(backbone), seed)
    if weights:
        load_arrays({"networks": trainer.networks}, read_model(weights)[0])

    if adversary is None:
        history = trainer.pretrain(checkpointer)
    elif finetune is None:
        history = trainer.fit_adversary(adversary, checkpointer)
    else:
        history = trainer.finetune(finetune, adversary, checkpointer)
    if isinstance(generator, GeneratorSettings):
        learner.save(model, history=history, seed=seed, device=device_name(trainer.a.device))
    else:
        write_image_generator(model, trainer, history)
