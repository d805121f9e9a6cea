"""One phase of §4.3 on a table."""

from pathlib import Path

from fairteach.counterfactual.settings import AdversarySettings, FinetuneSettings, GeneratorSettings
from fairteach.counterfactual.training import Trainer
from fairteach.data.table import Table
from fairteach.pipeline.steps._generators import read_generator, run_phase
from fairteach.training.device import choose_device
from fairteach.training.loops import Checkpointer


def main(
    known: Path,
    generator: GeneratorSettings,
    seed: int,
    device: str,
    checkpointer: Checkpointer,
    model: Path,
    weights: Path | None = None,
    adversary: AdversarySettings | None = None,
    finetune: FinetuneSettings | None = None,
) -> None:
    rows = Table.read(known)
    learner = read_generator(rows, generator, seed, weights)
    learner.networks.to(choose_device(device))
    trainer = Trainer(learner.networks, *learner.tensors(rows, seed), seed)
    run_phase(trainer, adversary, finetune, checkpointer, model)
