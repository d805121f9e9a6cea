"""Run the generator once on the rows that teachers may use."""

from pathlib import Path

from fairteach.counterfactual.settings import GeneratorSettings
from fairteach.data.table import Table
from fairteach.pipeline.steps._generators import read_generator
from fairteach.pipeline.steps._students import write_versions


def main(
    known: Path,
    weights: Path,
    generator: GeneratorSettings,
    seed: int,
    counterfactuals: Path,
) -> None:
    rows = Table.read(known)
    model = read_generator(rows, generator, seed, weights)
    write_versions(counterfactuals, model.versions(rows, seed), rows)
