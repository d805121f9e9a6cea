"""The command `fairteach run`, which starts the pipeline."""

from typing import Annotated

import typer

from fairteach.cli.options import plain_errors
from fairteach.extras import require
from fairteach.pipeline.project import run_workflow


def run(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TARGET]... [SNAKEMAKE OPTION]...",
            help="Targets: all (the default), reports, generative, frontier, ablations, or a "
            "data set's name. Other options, such as --dry-run or --cores 2, go to Snakemake.",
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
