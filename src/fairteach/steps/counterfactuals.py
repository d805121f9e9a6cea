"""Run the generator once on the rows that teachers may use."""

from pathlib import Path

from fairteach.counterfactual.settings import GeneratorSettings
from fairteach.data.table import Table
from fairteach.steps._generators import read_generator
from fairteach.steps._students import write_versions


def main(
    train: Path,
    validation: Path,
    weights: Path,
    generator: GeneratorSettings,
    seed: int,
    counterfactuals: Path,
) -> None:
    model = read_generator(Table.read(train), generator, seed, weights)
    rows = Table.read(train, validation)
    write_versions(counterfactuals, model.versions(rows, seed), rows)
