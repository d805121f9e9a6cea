"""The steps that train the generator of §4.3, and draw its counterfactuals."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from fairteach.baselines.fixed_mixes import reweighing
from fairteach.data.storage import read_model
from fairteach.data.table import Table
from fairteach.gft.generator.backbones import resnet_stages
from fairteach.gft.generator.image_networks import ImageNetworks
from fairteach.gft.generator.image_training import (
    ImageTrainer,
    read_image_generator,
    write_image_generator,
)
from fairteach.gft.generator.tables import NeuralGenerator
from fairteach.gft.generator.training import Trainer
from fairteach.gft.settings import (
    AdversarySettings,
    FinetuneSettings,
    GeneratorSettings,
    ImageGeneratorSettings,
    NetworkSettings,
)
from fairteach.gft.stored import write_versions
from fairteach.gft.students import (
    NetworkStudent,
    as_guide,
    new_network,
    read_image_versions,
    read_images,
    read_network,
    train_epochs,
    write_network,
)
from fairteach.training.checkpoints import Checkpointer
from fairteach.training.device import Hardware, device_name
from fairteach.training.tensors import load_arrays, one_hot_groups

GUIDE_SEED = 1002  # not that of a student


def train_guide(
    train: list[Path],
    judge: NetworkSettings,
    mirror: bool,
    hardware: Hardware,
    checkpointer: Checkpointer,
    model: Path,
) -> None:
    """Train the guide: a reweighed classifier of label and group, on real images.

    It learns from even rows only, so that its features of odd rows are not overfitted.
    """
    compute = hardware.choose()
    versions = read_image_versions(train, compute, mirror=mirror)
    network = new_network(judge.network, versions.real, GUIDE_SEED, outputs=1 + versions.n_groups)
    guide = NetworkStudent(network, judge, compute)
    steps = as_guide(guide, versions, reweighing(versions.cell_sizes).sum(2))
    train_epochs(guide, steps, np.arange(0, len(versions), 2), GUIDE_SEED, checkpointer)
    write_network(model, guide, judge.network, versions.real.side)


def train_on_table(
    rows: Path,
    generator: GeneratorSettings,
    hardware: Hardware,
    seed: int,
    checkpointer: Checkpointer,
    model: Path,
    weights: Path | None = None,
    adversary: AdversarySettings | None = None,
    finetune: FinetuneSettings | None = None,
) -> None:
    """Run one phase on a table, from `weights`. It is the last whose settings are given."""
    table = Table.read(rows)
    learner = NeuralGenerator.untrained(table, generator, seed)
    learner.networks.to(hardware.choose().device)
    trainer = Trainer(learner.networks, *learner.tensors(table, seed), seed)
    history = _run_phase(trainer, weights, adversary, finetune, checkpointer)
    learner.save(model, history=history, seed=seed, device=device_name(trainer.a.device))


def train_on_images(
    rows: list[Path],
    guide: Path,
    generator: ImageGeneratorSettings,
    hardware: Hardware,
    seed: int,
    checkpointer: Checkpointer,
    model: Path,
    backbone: Path | None = None,
    weights: Path | None = None,
    adversary: AdversarySettings | None = None,
    finetune: FinetuneSettings | None = None,
) -> None:
    """Run one phase on images, from `weights`. It is the last whose settings are given."""
    compute = hardware.choose()
    table, images = read_images(rows, compute)
    ask_guide = partial(compute.run, read_network(guide, compute))
    torch.manual_seed(seed)
    networks = ImageNetworks(images.side, table.n_groups, generator, compute)
    trainer = ImageTrainer(networks, table, images, ask_guide, resnet_stages(backbone), seed)
    history = _run_phase(trainer, weights, adversary, finetune, checkpointer)
    write_image_generator(model, trainer, history)


def _run_phase(
    trainer: Trainer,
    weights: Path | None,
    adversary: AdversarySettings | None,
    finetune: FinetuneSettings | None,
    checkpointer: Checkpointer,
) -> dict[str, list[float]]:
    if weights:
        arrays, _ = read_model(weights)
        load_arrays({"networks": trainer.networks}, arrays)
    if adversary is None:
        return trainer.pretrain(checkpointer)
    if finetune is None:
        return trainer.fit_adversary(adversary, checkpointer)
    return trainer.finetune(finetune, adversary, checkpointer)


def move_rows(rows: Path, weights: Path, seed: int, counterfactuals: Path) -> None:
    """Run the generator once, on the rows that teachers may use."""
    table = Table.read(rows)
    versions = NeuralGenerator.load(weights).versions(table, seed)
    write_versions(counterfactuals, versions, table)


def move_images(
    rows: list[Path],
    weights: Path,
    generator: ImageGeneratorSettings,
    hardware: Hardware,
    counterfactuals: Path,
) -> None:
    """Run the generator once, on one part's images."""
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
