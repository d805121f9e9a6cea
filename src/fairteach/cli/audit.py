"""The command `fairteach audit`."""

from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import (
    TABLE,
    AsJson,
    Groups,
    Out,
    plain_errors,
    reads_tables,
    write_report,
)
from fairteach.data.settings import Dialect


@reads_tables()
def audit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help=TABLE)],
    prediction: Annotated[
        str, typer.Option(metavar="COL", help="A column of 0 and 1, or such as 'score>=0.5'.")
    ],
    groups: Groups,
    dialect: Dialect,
    label: Annotated[
        str | None,
        typer.Option(
            "--label",
            metavar="LABEL",
            help="A column of 0 and 1, or such as y=yes. Without it, only parity is measured.",
        ),
    ] = None,
    favourable: Annotated[
        int | None,
        typer.Option(
            min=0, max=1, metavar="0|1", help="The outcome that is good for a person. 1 is assumed."
        ),
    ] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COL", help="Sampling weights, as in a survey.")
    ] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="GROUP", help="Also compare every group with this one.")
    ] = None,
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
    from fairteach.api.audit import AuditRequest, audit_file
    from fairteach.report.text import printable_lines

    request = AuditRequest(
        prediction=prediction,
        groups=groups,
        label=label,
        score=score,
        given=given or [],
        weight=weight,
        favourable=favourable,
        reference=reference,
        fail_above=fail_above or [],
    )
    with plain_errors():
        audited = audit_file(file, dialect, request)
        if out:
            write_report(out, audited.report.to_html(), file)
    if as_json:
        typer.echo(audited.report.to_json())
    else:
        typer.echo(printable_lines(audited.reading_notes), err=True)
        typer.echo(audited.report.to_text())
    if audited.broken_limits:
        typer.echo("\n".join(audited.broken_limits), err=True)
        raise typer.Exit(1)
