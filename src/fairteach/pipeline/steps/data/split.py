"""Put each part in a file of its own, so that no teacher is even given the test rows."""

import logging
from dataclasses import replace
from pathlib import Path

from fairteach.data.columns import Columns
from fairteach.data.reading import split_records
from fairteach.data.settings import SplitSettings
from fairteach.data.splits import require_every_cell
from fairteach.pipeline.data.unsplit import constrained_rows, read_unsplit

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
    """`known` has the training and validation rows together, in the source's order.

    They alone decide how each column is read and used, and which groups are kept.
    """
    raw, layout = read_unsplit(table)
    _, records, parts = split_records(raw, layout, split, seed)
    rows, kept, notes = constrained_rows(records, parts != "test", layout.min_group)
    parts = parts[kept]
    for note in notes:
        log.warning("%s Their rows are left out.", note)
    columns = Columns.fit(rows.features[parts != "test"])
    for name, reason in columns.unused.items():
        log.warning("`%s` is left out: it is %s.", name, reason)
    rows = replace(rows, features=columns.apply(rows.features))
    rows.take(parts != "test").write(known)
    for part, path in {"train": train, "validation": validation, "test": test}.items():
        chosen = rows.take(parts == part)
        require_every_cell(chosen, part)
        chosen.write(path)
