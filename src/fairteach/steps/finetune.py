"""Phase c of §4.3."""

from pathlib import Path

from fairteach.counterfactual.settings import AdversarySettings, FinetuneSettings, GeneratorSettings
from fairteach.rounds import Rounds
from fairteach.steps._generators import start_phase, write_phase


def main(
    train: Path,
    weights: Path,
    generator: GeneratorSettings,
    adversary: AdversarySettings,
    finetune: FinetuneSettings,
    seed: int,
    device: str,
    rounds: Rounds,
    model: Path,
) -> None:
    trainer = start_phase(train, generator, seed, device, weights)
    write_phase(model, trainer, trainer.finetune(finetune, adversary, rounds))
