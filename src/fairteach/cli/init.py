"""`fairteach init`."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from fairteach.pipeline.config.loading import template
from fairteach.pipeline.project import ROOT

OWN_DEPENDENCIES = """\
    always_changed: true # DVC cannot see the installed code. Snakemake finds what is out of date.
    deps:
      - data
      - src
"""


def _for_dvc() -> dict[str, str]:
    """The checkout's files, for a folder that runs the installed package."""
    stage = (ROOT / "dvc.yaml").read_text().replace('" snakemake', '" fairteach run')
    return {
        "dvc.yaml": re.sub(r"    deps:\n(      - .*\n)+", OWN_DEPENDENCIES, stage),
        ".dvcignore": (ROOT / ".dvcignore").read_text(),
        ".gitignore": "/results/\n/dvc_plots/\n.snakemake/\n__pycache__/\n",
        "data/README.md": "Your own tables and images go here, where DVC sees them.\n",
        "src/README.md": "Your own methods go here, where DVC sees them: `src.module:Class`.\n",
    }


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a commented params.yaml to edit, and what DVC needs. No file is overwritten."""
    path = folder / "params.yaml"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(template().encode())
        for name, content in _for_dvc().items():
            if not (folder / name).exists():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_text(content)
    except FileExistsError as error:
        sys.exit(f"{error.filename} already exists. Move it away, or choose another folder.")
    except OSError as error:
        sys.exit(f"Cannot write {path}: {error.strerror}.")
    typer.echo(f"Wrote {path}. In that folder, try: fairteach run --preset quick")
