"""The commands `fairteach init` and `fairteach run`, which set up and start the pipeline."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import plain_errors
from fairteach.errors import require
from fairteach.pipeline.project import create_project, run_workflow


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The project's folder.")],
) -> None:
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


def run(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TARGET]... [SNAKEMAKE OPTION]...",
            help="Targets: all (the default), reports, generative, frontier, flips, ablations, "
            "or a data set's name. Other options, such as --dry-run or --cores 2, go to Snakemake.",
        ),
    ] = None,
    preset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="default, quick, gpu, paper, confirm or test."),
    ] = None,
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="slurm, or any Snakemake profile.")
    ] = None,
) -> None:
    """Bring the results up to date, with the params.yaml in this folder if there is one."""
    with plain_errors():
        require("pipeline", "`fairteach run`")
    run_workflow(arguments or [], preset, profile)
