"""Put each part in a file of its own, so that no training rule is even given the test rows."""

from pathlib import Path

from fairteach.data.settings import SplitSettings
from fairteach.data.splits import assign_parts, require_every_cell
from fairteach.data.table import Table


def main(
    table: Path, split: SplitSettings, seed: int, train: Path, validation: Path, test: Path
) -> None:
    rows = Table.read(table)
    parts = assign_parts(len(rows), split, seed)
    for part, path in {"train": train, "validation": validation, "test": test}.items():
        chosen = rows.take(parts == part)
        require_every_cell(chosen, part)
        chosen.write(path)
