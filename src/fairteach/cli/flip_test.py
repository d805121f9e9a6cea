"""The command `fairteach flip-test`."""

from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import AsJson, Out, plain_errors, reads_tables, write_report
from fairteach.data.settings import Dialect


@reads_tables(without=("no_header",))
def flip_test(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="What `counterfactuals` wrote, with decisions.")
    ],
    prediction: Annotated[
        str, typer.Option(metavar="COL", help="A column of 0 and 1, or such as 'score>=0.5'.")
    ],
    dialect: Dialect,
    as_json: AsJson = False,
    out: Out = None,
) -> None:
    """Count the decisions that would change, had the person been in another group."""
    from fairteach.api.flips import report_flip_test

    with plain_errors():
        report = report_flip_test(file, dialect, prediction)
        if out:
            write_report(out, report.to_html(), file)
    typer.echo(report.to_json() if as_json else report.to_text())
