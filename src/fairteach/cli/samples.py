"""The commands for a generator's samples."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from fairteach.cli.options import (
    TABLE,
    AsJson,
    Drop,
    Embed,
    Out,
    Verbose,
    plain_errors,
    reads_tables,
    write_report,
)
from fairteach.data.settings import Dialect
from fairteach.errors import InputError

if TYPE_CHECKING:
    from fairteach.report.render import Report

REAL = f"A folder or zip file of images, a .npy or .npz file, or a table: {TABLE}"
GROUP = (
    "A column, or a comparison such as 'age<=25'. Repeat it for intersections. For images the "
    "default is the subfolder."
)
KEPT = (
    "Where the kept samples go: a new folder for images, .npy or .npz for an array, and else .csv, "
    ".tsv, .parquet or, from JSON Lines, .jsonl."
)
Real = Annotated[Path, typer.Argument(metavar="REAL", help=REAL)]
Generated = Annotated[
    Path, typer.Argument(metavar="GENERATED", help="Of the same kind. It needs no groups.")
]
SampleGroups = Annotated[list[str] | None, typer.Option("--group", metavar="GROUP", help=GROUP)]
Text = Annotated[
    str | None, typer.Option(metavar="COL", help="The samples are the texts in this column.")
]


@reads_tables()
def audit_samples(
    real: Real,
    generated: Generated,
    dialect: Dialect,
    groups: SampleGroups = None,
    text: Text = None,
    embed: Embed = None,
    label: Annotated[
        str | None,
        typer.Option(
            "--label",
            metavar="LABEL",
            help="Learn this column or comparison from generated samples, and test on real ones.",
        ),
    ] = None,
    drop: Drop = None,
    fail_above: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MEASURE=LIMIT",
            help="Exit with 1 if that delta is larger, or undefined, as in js=0.05. Repeat it.",
        ),
    ] = None,
    as_json: AsJson = False,
    verbose: Verbose = False,
    out: Out = None,
) -> None:
    """Measure whether a generator serves every group equally well."""
    from fairteach.api.samples import audit_sample_files
    from fairteach.report.text import printable_lines

    with plain_errors():
        result = audit_sample_files(
            real,
            generated,
            dialect,
            groups=groups or [],
            label=label,
            drop=drop or [],
            text=text,
            embed=embed,
            fail_above=fail_above or [],
        )
        if out:
            write_report(out, result.report.to_html(), real, generated)
    _print(result.report, result.reader_notes, as_json=as_json, verbose=verbose)
    if result.broken_limits:
        typer.echo(printable_lines(result.broken_limits), err=True)
        raise typer.Exit(1)


@reads_tables()
def select_samples(
    real: Real,
    generated: Generated,
    dialect: Dialect,
    n: Annotated[int, typer.Option("-n", min=1, metavar="N", help="How many samples to keep.")],
    out: Annotated[Path, typer.Option(metavar="FILE|FOLDER", help=KEPT)],
    groups: SampleGroups = None,
    shares: Annotated[
        Literal["real", "equal"], typer.Option(help="The groups' shares of what is kept.")
    ] = "real",
    text: Text = None,
    embed: Embed = None,
    drop: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="A column that does not count in the choice. Repeat it."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Fixes the choice.")] = 0,
    as_json: AsJson = False,
    verbose: Verbose = False,
    report: Out = None,
) -> None:
    """Keep the generated samples that serve each group best, with the right shares."""
    from fairteach.api.samples import select_sample_files

    with plain_errors():
        if report and report.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--report must end in .html, and is {report.name}.")
        result = select_sample_files(
            real,
            generated,
            dialect,
            out,
            n=n,
            shares=shares,
            groups=groups or [],
            drop=drop or [],
            text=text,
            embed=embed,
            seed=seed,
        )
        _print(result.report, result.file_notes, as_json=as_json, verbose=verbose)
        if report:
            write_report(report, result.report.to_html(), real, generated)


def _print(report: "Report", file_notes: list[str], *, as_json: bool, verbose: bool) -> None:
    from fairteach.report.text import printable_lines

    if as_json:
        typer.echo(report.to_json())
        return
    typer.echo(report.to_text(verbose))
    if not verbose:
        typer.echo("\n--verbose has the detail.")
    if file_notes and not verbose:
        typer.echo(printable_lines(file_notes), err=True)


COMMANDS = [audit_samples, select_samples]
