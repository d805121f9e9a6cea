"""Choose the label and the group among the images' attributes."""

from pathlib import Path

import pandas as pd

from fairteach.data.catalogue import to_rows
from fairteach.data.settings import PARTS
from fairteach.data.splits import require_every_cell


def main(catalogue: Path, label_by: str, group_by: str, rows: list[Path]) -> None:
    cells = pd.read_parquet(catalogue)
    table = to_rows(cells, label_by, group_by)
    for part, path in zip(PARTS, rows, strict=True):
        chosen = table.take(cells.index.get_level_values("part") == part)
        require_every_cell(chosen, part)
        chosen.write(path)
