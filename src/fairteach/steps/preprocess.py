"""Keep a raw table's features, label and group, and nothing else."""

import json
from pathlib import Path

from fairteach.data.reading import read_table
from fairteach.data.settings import Layout
from fairteach.fingerprint import file_hash


def main(raw: list[Path], layout: Layout, table: Path, summary: Path) -> None:
    rows = read_table(raw, layout)
    rows.write(table)
    facts = {"rows": len(rows), "sha256": {path.name: file_hash(path) for path in raw}}
    summary.write_text(json.dumps(facts, indent=2))
