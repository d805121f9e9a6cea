"""`fairteach audit-samples`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import (
    TABLE,
    AsJson,
    Drop,
    Groups,
    Out,
    plain_errors,
    reads_tables,
    write_report,
)
from fairteach.data.settings import Dialect


@reads_tables()
def audit_samples(
    real: Annotated[Path, typer.Argument(metavar="REAL", help=TABLE)],
    generated: Annotated[Path, typer.Argument(metavar="GENERATED", help="With the same columns.")],
    groups: Groups,
    dialect: Dialect,
    drop: Drop = None,
    as_json: AsJson = False,
    out: Out = None,
) -> None:
    """Measure whether a generator serves every group equally well."""
    from fairteach.cli import audit_files
    from fairteach.report import audits

    with plain_errors():
        found, read = audit_files.audit_sample_files(real, generated, dialect, groups, drop or [])
        findings = audits.generator_findings(found)
        whole = replace(found, notes=[*found.notes, *read])
        if out:
            subject = f"Compared with {real.name}, by {' and '.join(groups)}."
            page = findings._replace(notes=whole.notes)
            html = audits.as_html(page, f"Audit of {generated.name}", subject)
            write_report(out, html, real, generated)
    if as_json:
        typer.echo(audits.as_json(whole))
    else:
        typer.echo(audits.printable_lines(read), err=True)
        typer.echo(audits.as_text(findings))
