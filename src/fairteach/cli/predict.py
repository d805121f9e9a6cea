"""`fairteach predict`."""

from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import (
    TABLE,
    Decimal,
    Encoding,
    Na,
    NoHeader,
    Sep,
    dialect_of,
    plain_errors,
)


def predict(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="What `teach` wrote.")],
    data: Annotated[Path, typer.Argument(metavar="DATA", help=TABLE)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file.")],
    sep: Sep = None,
    no_header: NoHeader = False,
    na: Na = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Write a table's columns with a taught model's prediction and score."""
    from fairteach.cli.predict_file import predict_file

    with plain_errors():
        dialect = dialect_of(sep, no_header, na, None, decimal, encoding)
        typer.echo("\n".join(predict_file(folder, data, dialect, out)))
