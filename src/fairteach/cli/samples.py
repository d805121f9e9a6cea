"""The commands for a generator's samples."""

from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import (
    TABLE,
    AsJson,
    Drop,
    Embed,
    Out,
    plain_errors,
    reads_tables,
    write_report,
)
from fairteach.data.settings import Dialect

REAL = f"A folder or zip file of images, a .npy or .npz file, or a table: {TABLE}"
GROUP = (
    "A column, or a comparison such as 'age<=25'. Repeat it for intersections. For images the "
    "default is the subfolder."
)


@reads_tables()
def audit_samples(
    real: Annotated[Path, typer.Argument(metavar="REAL", help=REAL)],
    generated: Annotated[
        Path, typer.Argument(metavar="GENERATED", help="Of the same kind. It needs no groups.")
    ],
    dialect: Dialect,
    groups: Annotated[
        list[str] | None, typer.Option("--group", metavar="GROUP", help=GROUP)
    ] = None,
    text: Annotated[
        str | None, typer.Option(metavar="COL", help="Audit the texts in this column.")
    ] = None,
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
    if as_json:
        typer.echo(result.report.to_json())
    else:
        typer.echo(printable_lines(result.reader_notes), err=True)
        typer.echo(result.report.to_text())
    if result.broken_limits:
        typer.echo(printable_lines(result.broken_limits), err=True)
        raise typer.Exit(1)


COMMANDS = [audit_samples]
