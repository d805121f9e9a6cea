"""The command `fairteach counterfactuals`."""

from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import TABLE, Drop, Groups, plain_errors, reads_tables
from fairteach.data.settings import Dialect


@reads_tables()
def counterfactuals(
    data: Annotated[Path, typer.Argument(metavar="DATA", help=TABLE)],
    groups: Groups,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file.")],
    dialect: Dialect,
    fixed: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="A column that never changes, such as age. Repeat it."),
    ] = None,
    order: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Repeat it to give a causal order, causes first."),
    ] = None,
    drop: Drop = None,
    generator: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use a saved generator, and learn nothing.")
    ] = None,
    save_generator: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the generator. It holds no row.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Fixes the noise.")] = 0,
) -> None:
    """Write each row as it would be in every group, for your model to score before `flip-test`."""
    from fairteach.api.flips import write_counterfactuals
    from fairteach.report.text import printable_lines

    with plain_errors():
        messages = write_counterfactuals(
            data,
            dialect,
            out,
            groups=groups,
            fixed=fixed or [],
            order=order or [],
            drop=drop or [],
            saved_generator=generator,
            save_generator_to=save_generator,
            seed=seed,
        )
    typer.echo(printable_lines(messages))
