"""`fairteach flip-test`."""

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
    from fairteach.api.flips import read_flips
    from fairteach.report import audit as audits
    from fairteach.report import flips

    with plain_errors():
        found = read_flips(file, dialect, prediction)
        if out:
            subject = f"A decision is positive where {prediction} holds."
            write_report(out, flips.as_html(found, f"Flip test of {file.name}", subject), file)
    typer.echo(flips.as_json(found) if as_json else audits.as_text(flips.findings(found)))
