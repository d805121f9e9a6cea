"""What the steps that train or use the generator share."""

from pathlib import Path

from fairteach.counterfactual.settings import AdversarySettings, FinetuneSettings, GeneratorSettings
from fairteach.counterfactual.tabular.generator import Generator
from fairteach.counterfactual.training import Trainer
from fairteach.data.table import Table
from fairteach.training.device import device_name
from fairteach.training.loops import Checkpointer
from fairteach.training.state import load_arrays, to_arrays
from fairteach.training.storage import read_model, write_model


def read_generator(
    rows: Table, settings: GeneratorSettings, seed: int, weights: Path | None
) -> Generator:
    """The codec comes from the training rows again, so the stored file holds none of them."""
    generator = Generator.untrained(rows, settings, seed)
    if weights:
        load_arrays({"networks": generator.networks}, read_model(weights)[0])
    return generator


def run_phase(
    trainer: Trainer,
    adversary: AdversarySettings | None,
    finetune: FinetuneSettings | None,
    checkpointer: Checkpointer,
    path: Path,
) -> None:
    """Train and store the last of the three phases whose settings are given."""
    if adversary is None:
        history = trainer.pretrain(checkpointer)
    elif finetune is None:
        history = trainer.fit_adversary(adversary, checkpointer)
    else:
        history = trainer.finetune(finetune, adversary, checkpointer)
    device = device_name(trainer.a.device)
    arrays = to_arrays({"networks": trainer.networks})
    write_model(path, arrays, history=history, seed=trainer.seed, device=device)
