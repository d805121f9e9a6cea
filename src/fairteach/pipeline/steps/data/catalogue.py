"""List a folder's images, with their attributes and parts."""

import json
from pathlib import Path

from fairteach.data.catalogue import read_catalogue
from fairteach.data.folder import Folder, folder_hash
from fairteach.data.settings import SplitSettings


def main(
    raw: list[Path],
    table: str | None,
    part: str | None,
    subset_of: int | None,
    split: SplitSettings,
    catalogue: Path,
    summary: Path,
) -> None:
    cells = read_catalogue(Folder(*raw), split, table, part, subset=bool(subset_of))
    cells.to_parquet(catalogue)
    facts = {"rows": len(cells), "sha256": {"the images and tables": folder_hash(*raw)}}
    if subset_of and len(cells) < subset_of:
        facts["subset_of"] = subset_of
    summary.write_text(json.dumps(facts, indent=2))
