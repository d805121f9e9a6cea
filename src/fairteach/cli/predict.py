"""The commands for a stored model."""

from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import (
    TABLE_OR_IMAGES,
    Embed,
    plain_errors,
    reads_tables,
)
from fairteach.data.settings import Dialect


@reads_tables(without=("categorical",))
def predict(
    model: Annotated[
        Path,
        typer.Argument(metavar="MODEL", help="What `teach` wrote, or a student of the pipeline."),
    ],
    data: Annotated[Path, typer.Argument(metavar="DATA", help=TABLE_OR_IMAGES)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file.")],
    dialect: Dialect,
    embed: Embed = None,
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which student, if the file holds several.")
    ] = None,
) -> None:
    """Write a model's prediction, score and probability for each row or image."""
    from fairteach.api.predict import predict_file

    with plain_errors():
        typer.echo("\n".join(predict_file(model, data, dialect, out, embed, method)))


COMMANDS = [predict]
