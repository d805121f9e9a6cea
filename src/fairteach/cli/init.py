"""The command `fairteach init`, which sets up a folder for the pipeline."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import plain_errors
from fairteach.extras import require
from fairteach.pipeline.project import create_project


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a commented params.yaml to edit, and what DVC needs. No file is overwritten."""
    with plain_errors():
        require("pipeline", "`fairteach init`")
    path = folder / "params.yaml"
    try:
        create_project(folder)
    except FileExistsError as error:
        sys.exit(f"{error.filename} already exists. Move it away, or choose another folder.")
    except OSError as error:
        sys.exit(f"Cannot write {path}: {error.strerror}.")
    typer.echo(f"Wrote {path}. In that folder, try: fairteach run --preset quick")
