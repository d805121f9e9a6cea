"""`fairteach audit`."""

from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import (
    TABLE,
    AsJson,
    Categorical,
    Decimal,
    Encoding,
    Groups,
    Label,
    Na,
    NoHeader,
    Out,
    Sep,
    dialect_of,
    plain_errors,
    write_report,
)


def audit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help=TABLE)],
    label: Label,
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
    sep: Sep = None,
    no_header: NoHeader = False,
    na: Na = None,
    categorical: Categorical = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Measure how differently a classifier treats some groups."""
    from fairteach.cli import audit_files
    from fairteach.report import audits

    with plain_errors():
        limits = audit_files.parse_limits(fail_above or [])
        dialect = dialect_of(sep, no_header, na, categorical, decimal, encoding)
        found = audit_files.audit_file(file, dialect, label, prediction, groups, score, given or [])
        broken, findings = (
            audit_files.broken_limits(found, limits),
            audits.classifier_findings(found),
        )
        if out:
            subject = f"How well {prediction} predicts {label}, by {' and '.join(groups)}."
            write_report(out, audits.as_html(findings, f"Audit of {file.name}", subject), file)
    typer.echo(audits.as_json(found) if as_json else audits.as_text(findings))
    if broken:
        typer.echo("\n".join(broken), err=True)
        raise typer.Exit(1)
