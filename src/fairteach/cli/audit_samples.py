"""`fairteach audit-samples`."""

from dataclasses import replace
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

REAL = f"A folder or zip file of images, a .npy file, or a table: {TABLE}"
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
    from fairteach.api import audit as audit_files
    from fairteach.api import samples as sample_files
    from fairteach.report import audit as audits
    from fairteach.report import samples as sample_findings
    from fairteach.samples.shares import CRITERIA
    from fairteach.samples.verdict import MEASURES

    with plain_errors():
        limits = audit_files.parse_limits(fail_above or [], [*MEASURES, "extended", *CRITERIA])
        chosen = sample_files.Chosen(groups or [], label, drop or [], text, embed)
        found, groups, read, copies, embedder = sample_files.audit_sample_files(
            real, generated, dialect, chosen
        )
        model = {"name": embedder.name, "checksum": embedder.checksum} if embedder else None
        found = replace(found, notes=found.notes + sample_findings.sources(found, copies, model))
        findings = sample_findings.generator_findings(found)
        whole = replace(found, notes=found.notes + read)
        if out:
            from fairteach.report.samples import by_group

            subject = f"Compared with {real.name}, by {' and '.join(groups)}."
            page = findings._replace(notes=whole.notes)
            html = audits.as_html(page, f"Audit of {generated.name}", subject, by_group(found))
            write_report(out, html, real, generated)
    if as_json:
        typer.echo(sample_findings.as_json(whole, copies, model))
    else:
        typer.echo(audits.printable_lines(read), err=True)
        typer.echo(audits.as_text(findings))
    values = {**found.gaps["delta"], **found.shares["value"]}
    if broken := audit_files.above_limits(values, limits):
        typer.echo("\n".join(broken), err=True)
        raise typer.Exit(1)
