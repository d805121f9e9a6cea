"""`fairteach audit-samples`."""

from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import (
    TABLE,
    AsJson,
    Categorical,
    Decimal,
    Drop,
    Encoding,
    Groups,
    Na,
    NoHeader,
    Out,
    Sep,
    dialect_of,
    plain_errors,
    write_report,
)


def audit_samples(
    real: Annotated[Path, typer.Argument(metavar="REAL", help=TABLE)],
    generated: Annotated[Path, typer.Argument(metavar="GENERATED", help="With the same columns.")],
    groups: Groups,
    drop: Drop = None,
    as_json: AsJson = False,
    out: Out = None,
    sep: Sep = None,
    no_header: NoHeader = False,
    na: Na = None,
    categorical: Categorical = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Measure whether a generator serves every group equally well."""
    from fairteach.cli import audit_files
    from fairteach.report import audits

    with plain_errors():
        dialect = dialect_of(sep, no_header, na, categorical, decimal, encoding)
        found = audit_files.audit_sample_files(real, generated, dialect, groups, drop or [])
        findings = audits.generator_findings(found)
        if out:
            subject = f"Compared with {real.name}, by {' and '.join(groups)}."
            html = audits.as_html(findings, f"Audit of {generated.name}", subject)
            write_report(out, html, real, generated)
    typer.echo(audits.as_json(found) if as_json else audits.as_text(findings))
