"""The `fairteach` command."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fairteach.errors import InputError
from fairteach.locations import DEFAULTS, ROOT

app = typer.Typer(
    help="Generative Fairness Teaching: teach a classifier to be fairer with counterfactuals.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
Groups = Annotated[
    list[str],
    typer.Option(
        "--group",
        metavar="GROUP",
        help="A column, or a comparison such as 'age<=25'. Repeat it for intersections.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")]


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a commented params.yaml to edit."""
    path = folder / "params.yaml"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write((DEFAULTS).read_bytes())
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
            help="Targets: all (the default), reports, generative, ablations, or a data set's "
            "name. Other options, such as --dry-run or --cores 2, go to Snakemake.",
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
    if preset:
        os.environ["FAIRTEACH_PRESET"] = preset  # a second --config would replace the user's
    os.execv(sys.executable, command)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Bad input exits with 2, so that 1 always means a broken limit."""
    try:
        yield
    except InputError as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from error


def _write_report(path: Path, html: str, *sources: Path) -> None:
    if path.exists() and any(map(path.samefile, sources)):
        raise InputError(f"--out would overwrite {path}, which is an input. Choose another name.")
    unfinished = path.parent / f".unfinished.{path.name}"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished.write_text(html, encoding="utf-8")
        unfinished.replace(path)
    except OSError as error:
        if unfinished.is_file():
            unfinished.unlink()
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


@app.command()
def audit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="CSV, TSV or Parquet.")],
    label: Annotated[
        str, typer.Option("--label", metavar="LABEL", help="A column of 0 and 1, or such as y=yes.")
    ],
    prediction: Annotated[
        str, typer.Option(metavar="COL", help="A column of 0 and 1, or such as 'score>=0.5'.")
    ],
    groups: Groups,
    score: Annotated[
        str | None, typer.Option(metavar="COL", help="Scores, for balance and calibration.")
    ] = None,
    given: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="The strata of conditional parity.")
    ] = None,
    fail_above: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CRITERION=LIMIT",
            help="Exit with 1 if that difference is larger, or undefined.",
        ),
    ] = None,
    as_json: AsJson = False,
    out: Out = None,
) -> None:
    """Measure how differently a classifier treats some groups."""
    from fairteach import auditing  # pandas is slow to import, and `run` does not need it
    from fairteach.report import audits

    with _plain_errors():
        limits = auditing.parse_limits(fail_above or [])
        found = auditing.audit_file(file, label, prediction, groups, score, given or [])
        broken, findings = auditing.broken_limits(found, limits), audits.classifier_findings(found)
        if out:
            subject = f"How well {prediction} predicts {label}, by {' and '.join(groups)}."
            _write_report(out, audits.as_html(findings, f"Audit of {file.name}", subject), file)
    typer.echo(audits.as_json(found) if as_json else audits.as_text(findings))
    if broken:
        typer.echo("\n".join(broken), err=True)
        raise typer.Exit(1)


@app.command()
def audit_samples(
    real: Annotated[Path, typer.Argument(metavar="REAL", help="CSV, TSV or Parquet.")],
    generated: Annotated[Path, typer.Argument(metavar="GENERATED", help="With the same columns.")],
    groups: Groups,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A column to leave out, such as an ID.")
    ] = None,
    as_json: AsJson = False,
    out: Out = None,
) -> None:
    """Measure whether a generator serves every group equally well."""
    from fairteach import auditing
    from fairteach.report import audits

    with _plain_errors():
        found = auditing.audit_sample_files(real, generated, groups, drop or [])
        findings = audits.generator_findings(found)
        if out:
            subject = f"Compared with {real.name}, by {' and '.join(groups)}."
            html = audits.as_html(findings, f"Audit of {generated.name}", subject)
            _write_report(out, html, real, generated)
    typer.echo(audits.as_json(found) if as_json else audits.as_text(findings))
