"""The commands that examine a model: `audit`, `counterfactuals`, `flip-test`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairteach.cli.options import (
    TABLE,
    AsJson,
    Drop,
    Fixed,
    Groups,
    Out,
    Prediction,
    TaskOption,
    Verbose,
    plain_errors,
    reads_tables,
    write_report,
)
from fairteach.data.settings import Dialect

if TYPE_CHECKING:
    from fairteach.report.render import Report


@reads_tables()
def audit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help=TABLE)],
    prediction: Prediction,
    groups: Groups,
    dialect: Dialect,
    label: Annotated[
        str | None,
        typer.Option(
            "--label",
            metavar="LABEL",
            help="The truth: a column, or such as y=yes. Without it, only parity is measured.",
        ),
    ] = None,
    favourable: Annotated[
        int | None,
        typer.Option(
            min=0, max=1, metavar="0|1", help="The outcome that is good for a person. 1 is assumed."
        ),
    ] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COL", help="Sampling weights, as in a survey.")
    ] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="GROUP", help="Also compare every group with this one.")
    ] = None,
    score: Annotated[
        str | None, typer.Option(metavar="COL", help="Scores, for balance and calibration.")
    ] = None,
    given: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="The strata of conditional parity.")
    ] = None,
    over: Annotated[
        str | None,
        typer.Option(metavar="COL", help="Dates, or labels of periods: audit each period too."),
    ] = None,
    each: Annotated[
        bool, typer.Option("--each", help="Audit each --group alone, as well as all together.")
    ] = False,
    task: TaskOption = None,
    fail_above: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CRITERION=LIMIT",
            help="Exit with 1 if that difference is larger, or undefined.",
        ),
    ] = None,
    verbose: Verbose = False,
    as_json: AsJson = False,
    out: Out = None,
) -> None:
    """Measure how differently a model treats some groups."""
    from fairteach.api.audit import AuditRequest, audit_file
    from fairteach.report.text import printable_lines

    request = AuditRequest(
        prediction=prediction,
        groups=groups,
        label=label,
        score=score,
        given=given or [],
        weight=weight,
        favourable=favourable,
        reference=reference,
        fail_above=fail_above or [],
        over=over,
        each=each,
        task=task,
    )
    with plain_errors():
        audited = audit_file(file, dialect, request)
        if out:
            write_report(out, audited.report.to_html(), file)
    if as_json:
        typer.echo(audited.report.to_json())
    else:
        _print(audited.report, verbose)
        if audited.reading_notes:
            typer.echo(printable_lines(audited.reading_notes), err=True)
    if audited.broken_limits:
        typer.echo(printable_lines(audited.broken_limits), err=True)
        raise typer.Exit(1)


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
    verbose: Verbose = False,
) -> None:
    """Write each row as it would be in every group, for your model to score before `flip-test`."""
    from fairteach.api.flips import write_counterfactuals

    with plain_errors():
        report = write_counterfactuals(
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
    _print(report, verbose)


@reads_tables(without=("no_header",))
def flip_test(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="What `counterfactuals` wrote, with decisions.")
    ],
    prediction: Prediction,
    dialect: Dialect,
    task: TaskOption = None,
    min_change: Annotated[
        float | None, typer.Option(metavar="D", help="How far a number must move to flip.")
    ] = None,
    verbose: Verbose = False,
    as_json: AsJson = False,
    out: Out = None,
) -> None:
    """Count the decisions that would change, had the person been in another group."""
    from fairteach.api.flips import report_flip_test

    with plain_errors():
        report = report_flip_test(file, dialect, prediction, task, min_change)
        if out:
            write_report(out, report.to_html(), file)
    if as_json:
        typer.echo(report.to_json())
    else:
        _print(report, verbose)


def _print(report: "Report", verbose: bool) -> None:
    typer.echo(report.to_text(verbose))
    if not verbose:
        typer.echo("\n--verbose has the detail.")


COMMANDS = [audit, counterfactuals, flip_test]
