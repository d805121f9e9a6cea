"""Keep a raw table's features, label and group, and nothing else."""

import json
import logging
from pathlib import Path

from fairteach.data.groups import group_rule, small_groups
from fairteach.data.reading import read_raw_table, to_records
from fairteach.data.settings import Layout
from fairteach.data.storage import file_hash
from fairteach.pipeline.data.unsplit import write_unsplit

log = logging.getLogger(__name__)


def main(raw: list[Path], layout: Layout, table: Path, summary: Path) -> None:
    """All rows are read once here, to find faults early and for the notes. That decides nothing."""
    cells = read_raw_table(raw, layout)
    records = to_records(cells, layout)
    write_unsplit(cells, layout, records, table)

    small = small_groups(records.label, records.group, layout.min_group)
    near = small_groups(records.label, records.group, 2 * layout.min_group).drop(small.index)
    notes = cells.messages()
    if len(small):
        notes.append(f"Not constrained: {', '.join(small)}. The pipeline leaves their rows out.")
    if len(near):
        notes.append(f"Left out of any split that trains on too few of them: {', '.join(near)}.")
    if len(small) or len(near):
        notes.append(f"A group must be known, and have {group_rule(layout.min_group)}.")
    for note in notes:
        log.warning("%s", note)
    facts = {
        "rows": int((~records.group.isin(small.index)).sum()),
        "features": list(records.features),
        "notes": notes,
        "sha256": {path.name: file_hash(path) for path in raw},
    }
    summary.write_text(json.dumps(facts, indent=2))
