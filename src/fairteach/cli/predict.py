"""The commands for a stored model."""

from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import (
    TABLE_OR_IMAGES,
    Embed,
    Verbose,
    plain_errors,
    reads_tables,
)
from fairteach.data.settings import Dialect

StoredModel = Annotated[
    Path, typer.Argument(metavar="MODEL", help="What `teach` wrote, or a student of the pipeline.")
]
Method = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which student, if the file holds several.")
]


@reads_tables(without=("categorical",))
def predict(
    model: StoredModel,
    data: Annotated[Path, typer.Argument(metavar="DATA", help=TABLE_OR_IMAGES)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file.")],
    dialect: Dialect,
    reasons: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Add the N columns that weigh most in each decision."
        ),
    ] = None,
    embed: Embed = None,
    method: Method = None,
    verbose: Verbose = False,
) -> None:
    """Write a model's prediction, score and probability for each row or image."""
    from fairteach.api.predict import predict_file

    with plain_errors():
        lines = predict_file(
            model,
            data,
            dialect,
            out,
            embed=embed,
            method=method,
            n_reasons=reasons,
            verbose=verbose,
        )
    typer.echo("\n".join(lines))


def export(
    model: StoredModel,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .sql query, or a .csv scorecard.")],
    table: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The table that the query reads. By default, data."),
    ] = None,
    method: Method = None,
) -> None:
    """Write a linear model's rule as one SQL SELECT, or as a scorecard."""
    from fairteach.api.predict import export_file

    with plain_errors():
        lines = export_file(model, out, table=table, method=method)
    typer.echo("\n".join(lines))


COMMANDS = [predict, export]
