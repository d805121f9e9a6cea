"""`fairteach audit`."""

from dataclasses import replace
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
    from fairteach.api import audit as audit_files
    from fairteach.report import audit as audits

    with plain_errors():
        limits = audit_files.parse_limits(fail_above or [])
        chosen = audit_files.Chosen(label, prediction, groups, score, given or [], weight)
        found, read = audit_files.audit_file(file, dialect, chosen, favourable)
        against = None if reference is None else audit_files.against(found, reference)
        broken = audit_files.broken_limits(found, limits)
        findings = audits.classifier_findings(found, against)
        whole = replace(found, notes=[*found.notes, *read])
        if out:
            asked = f"How well {prediction} predicts {label}" if label else f"Who gets {prediction}"
            subject = f"{asked}, by {' and '.join(groups)}."
            page = findings._replace(notes=whole.notes)
            write_report(out, audits.as_html(page, f"Audit of {file.name}", subject), file)
    if as_json:
        typer.echo(audits.as_json(whole, against))
    else:
        typer.echo(audits.printable_lines(read), err=True)
        typer.echo(audits.as_text(findings))
    if broken:
        typer.echo("\n".join(broken), err=True)
        raise typer.Exit(1)
