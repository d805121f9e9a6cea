"""`fairteach predict`."""

from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import TABLE, plain_errors, reads_tables
from fairteach.data.settings import Dialect


@reads_tables(without=("categorical",))
def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `teach` wrote.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help=TABLE)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file.")],
    dialect: Dialect,
) -> None:
    """Write a table's columns with a taught model's prediction, score and probability."""
    from fairteach.cli.predict_file import predict_file

    with plain_errors():
        typer.echo("\n".join(predict_file(folder, data, dialect, out)))
