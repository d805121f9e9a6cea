"""Keep a raw table's features, label and group, and nothing else."""

import json
import logging
from pathlib import Path

import pandas as pd

from fairteach.data.checksums import file_hash
from fairteach.data.settings import Layout
from fairteach.data.table import Table
from fairteach.data.tabular.groups import constrained
from fairteach.data.tabular.reading import read_raw_table, to_records

log = logging.getLogger(__name__)


def main(raw: list[Path], layout: Layout, table: Path, summary: Path) -> None:
    """The table's index has each row's position in the source, and its unit for the split."""
    cells = read_raw_table(raw, layout)
    records = to_records(cells, layout)
    groups, small = constrained(records.label, records.group, layout.min_group)
    kept = records.group.isin(groups).to_numpy()
    index = pd.MultiIndex.from_arrays([records.unit.index, records.unit], names=["row", "unit"])
    rows = Table.of(
        records.features.set_axis(index)[kept], records.label[kept], records.group[kept]
    )
    rows.write(table)

    small = [f"{note} The pipeline leaves their rows out." for note in small]
    remarks = [
        f"`{name}`: {' '.join(said.values())}" for name, said in cells.remarks.items() if said
    ]
    for note in [*small, *remarks]:
        log.warning("%s", note)
    facts = {
        "rows": len(rows),
        "features": list(rows.features),
        "notes": [*dict.fromkeys(cells.notes), *small, *remarks],
        "sha256": {path.name: file_hash(path) for path in raw},
    }
    summary.write_text(json.dumps(facts, indent=2))
