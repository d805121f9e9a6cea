"""The `fairteach` command."""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from fairteach.locations import ROOT

app = typer.Typer(
    help="Generative Fairness Teaching: teach a classifier to be fairer with counterfactuals.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a commented params.yaml to edit."""
    path = folder / "params.yaml"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write((ROOT / "params.yaml").read_bytes())
    except FileExistsError as error:
        sys.exit(f"{error.filename} already exists. Move it away, or choose another folder.")
    except OSError as error:
        sys.exit(f"Cannot write {path}: {error.strerror}.")
    typer.echo(f"Wrote {path}. In that folder, try: fairteach run --preset quick")


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TARGET]... [SNAKEMAKE OPTION]...",
            help="Targets: all (the default), reports, or a data set's name. "
            "Other options, such as --dry-run or --cores 2, go to Snakemake.",
        ),
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="default, quick, paper or test.")
    ] = None,
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="slurm, or any Snakemake profile.")
    ] = None,
) -> None:
    """Bring the results up to date, with the params.yaml in this folder if there is one."""
    profiles = ROOT / "workflow" / "profiles"
    command = [sys.executable, "-m", "snakemake", *(arguments or [])]
    command += ["--snakefile", str(ROOT / "Snakefile")]
    command += ["--workflow-profile", str(profiles / "default" / "config.yaml")]
    if profile:
        ours = profiles / profile
        command += [
            "--profile",
            str(ours) if ours.is_dir() and not Path(profile).exists() else profile,
        ]
    elif shutil.which("nvidia-smi") and not any(word.startswith("--resources") for word in command):
        command += ["--resources", "gpu=1"]  # jobs take turns on it, or they would fill its memory
    if preset:
        os.environ["FAIRTEACH_PRESET"] = preset  # a second --config would replace the user's
    os.execv(sys.executable, command)
