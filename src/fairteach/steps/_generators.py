"""What the steps that train or use the generator share."""

from pathlib import Path

from fairteach.compute import choose_device, device_name
from fairteach.counterfactual.generator import Generator
from fairteach.counterfactual.settings import GeneratorSettings
from fairteach.counterfactual.training import History, Trainer
from fairteach.data.table import Table
from fairteach.steps._storage import read_model, write_model
from fairteach.torch_state import load_arrays, to_arrays


def read_generator(
    rows: Table, settings: GeneratorSettings, seed: int, weights: Path | None
) -> Generator:
    """The codec comes from the training rows again, so the stored file holds none of them."""
    generator = Generator.untrained(rows, settings, seed)
    if weights:
        load_arrays({"networks": generator.networks}, read_model(weights)[0])
    return generator


def start_phase(
    train: Path, settings: GeneratorSettings, seed: int, device: str, weights: Path | None = None
) -> Trainer:
    rows = Table.read(train)
    generator = read_generator(rows, settings, seed, weights)
    generator.networks.to(choose_device(device))
    return Trainer(generator.networks, *generator.tensors(rows, seed), seed)


def write_phase(path: Path, trainer: Trainer, history: History) -> None:
    device = device_name(trainer.a.device)
    arrays = to_arrays({"networks": trainer.networks})
    write_model(path, arrays, history=history, seed=trainer.seed, device=device)
