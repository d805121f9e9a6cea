"""Put each part in a file of its own, so that no teacher is even given the test rows."""

import logging
from dataclasses import replace
from pathlib import Path

from fairteach.data.settings import SplitSettings
from fairteach.data.splits import assign_units, require_every_cell
from fairteach.data.table import Table
from fairteach.data.tabular.columns import Columns

log = logging.getLogger(__name__)


def main(
    table: Path,
    split: SplitSettings,
    seed: int,
    known: Path,
    train: Path,
    validation: Path,
    test: Path,
) -> None:
    """`known` has the training and validation rows together, in the source's order."""
    rows = Table.read(table)
    parts = assign_units(rows.features.index.to_frame()["unit"], split, seed)
    columns = Columns.fit(rows.features[parts != "test"])
    for name, reason in columns.unused.items():
        log.warning("`%s` is left out: it is %s.", name, reason)
    rows = replace(rows, features=columns.apply(rows.features.droplevel("unit")))
    rows.take(parts != "test").write(known)
    for part, path in {"train": train, "validation": validation, "test": test}.items():
        chosen = rows.take(parts == part)
        require_every_cell(chosen, part)
        chosen.write(path)
