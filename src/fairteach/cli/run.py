"""`fairteach run`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from fairteach.pipeline.project import ROOT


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
    profiles = ROOT / "workflow" / "profiles"
    command = list(arguments or [])
    command += ["--snakefile", str(ROOT / "Snakefile")]
    command += ["--workflow-profile", str(profiles / "default" / "config.yaml")]
    if profile:
        ours = profiles / profile
        command += [
            "--profile",
            str(ours) if ours.is_dir() and not Path(profile).exists() else profile,
        ]
    if preset:
        os.environ["FAIRTEACH_PRESET"] = preset  # a second --config would replace the user's
    from snakemake.cli import main  # in this process, where Ctrl-C gives no traceback

    main(command)
