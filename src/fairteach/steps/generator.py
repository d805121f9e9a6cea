"""Phase a of §4.3."""

from pathlib import Path

from fairteach.counterfactual.settings import GeneratorSettings
from fairteach.rounds import Rounds
from fairteach.steps._generators import start_phase, write_phase


def main(
    train: Path, generator: GeneratorSettings, seed: int, device: str, rounds: Rounds, model: Path
) -> None:
    trainer = start_phase(train, generator, seed, device)
    write_phase(model, trainer, trainer.pretrain(rounds))
