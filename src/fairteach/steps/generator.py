"""One phase of §4.3 on a table."""

from pathlib import Path

from fairteach.compute import choose_device
from fairteach.counterfactual.settings import AdversarySettings, FinetuneSettings, GeneratorSettings
from fairteach.counterfactual.training import Trainer
from fairteach.data.table import Table
from fairteach.rounds import Rounds
from fairteach.steps._generators import read_generator, run_phase


def main(
    known: Path,
    generator: GeneratorSettings,
    seed: int,
    device: str,
    rounds: Rounds,
    model: Path,
    weights: Path | None = None,
    adversary: AdversarySettings | None = None,
    finetune: FinetuneSettings | None = None,
) -> None:
    rows = Table.read(known)
    learner = read_generator(rows, generator, seed, weights)
    learner.networks.to(choose_device(device))
    trainer = Trainer(learner.networks, *learner.tensors(rows, seed), seed)
    run_phase(trainer, adversary, finetune, rounds, model)
