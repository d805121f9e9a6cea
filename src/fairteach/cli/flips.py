"""The two commands of a flip test: `fairteach counterfactuals` and `fairteach flip-test`."""

from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import (
    TABLE,
    AsJson,
    Drop,
    Fixed,
    Groups,
    Out,
    plain_errors,
    reads_tables,
    write_report,
)
from fairteach.data.settings import Dialect


@reads_tables()
def counterfactuals(
    data: Annotated[Path, typer.Argument(metavar="DATA", help=TABLE)],
    groups: Groups,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .tsv or .parquet file.")],
    dialect: Dialect,
    fixed: Fixed = None,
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
