"""The sequential generator's counterfactuals of the test rows. No student learns from it."""

from pathlib import Path

from fairteach.data.table import Table
from fairteach.flips.sequential import SequentialGenerator
from fairteach.gft.stored import write_versions


def main(known: Path, test: Path, seed: int, counterfactuals: Path) -> None:
    generator, rows = SequentialGenerator.fit(Table.read(known)), Table.read(test)
    write_versions(counterfactuals, generator.versions(rows, seed), rows)
