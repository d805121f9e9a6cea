"""The command `fairteach teach`."""

from pathlib import Path
from typing import Annotated

import typer

from fairteach.cli.options import (
    TABLE_OR_IMAGES,
    Drop,
    Embed,
    Fixed,
    Groups,
    Label,
    TaskOption,
    Verbose,
    as_options,
    plain_errors,
    progress_bar,
    reads_tables,
)
from fairteach.data.settings import MIN_GROUP, Dialect
from fairteach.fit.settings import ObjectiveName, StudentName, TeacherName
from fairteach.metrics.criteria import CriterionName


@reads_tables()
def teach(
    data: Annotated[Path, typer.Argument(metavar="DATA", help=TABLE_OR_IMAGES)],
    label: Label,
    groups: Groups,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the model and its report.")],
    dialect: Dialect,
    max_gap: Annotated[
        float | None,
        typer.Option(
            metavar="G",
            help="The largest difference allowed in a rate: 0.05, or none with --max-flips.",
        ),
    ] = None,
    objective: Annotated[
        ObjectiveName,
        typer.Option(help="auto takes balanced_error if error would overlook a rare label."),
    ] = "auto",
    task: TaskOption = None,
    criterion: Annotated[
        CriterionName | None,
        typer.Option(help="Which rates: by default equalized_odds, or parity for a number."),
    ] = None,
    favourable: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=1,
            metavar="0|1",
            help="The label that is good for a person. --min-ratio needs it.",
        ),
    ] = None,
    flag_rate: Annotated[
        float | None,
        typer.Option(
            metavar="R", help="The share to predict 1: a budget. Equal scores get one decision."
        ),
    ] = None,
    cost_ratio: Annotated[
        float | None, typer.Option(metavar="C", help="What a miss costs, in false alarms.")
    ] = None,
    min_ratio: Annotated[
        float | None,
        typer.Option(
            metavar="Q", help="The least ratio of two groups' favourable rates, such as 0.8."
        ),
    ] = None,
    max_flips: Annotated[
        float | None,
        typer.Option(
            metavar="F", help="The largest share of decisions that may change in another group."
        ),
    ] = None,
    fixed: Fixed = None,
    teacher: Annotated[
        TeacherName,
        typer.Option(
            help="direct finds the rule itself. mix weighs counterfactuals, and takes no --score, "
            "--flag-rate, --cost-ratio, --min-ratio or --max-flips."
        ),
    ] = "direct",
    student: Annotated[StudentName, typer.Option(help="The kind of model.")] = "logistic",
    score: Annotated[
        str | None,
        typer.Option(metavar="COL", help="A deployed model's scores: mend it from these alone."),
    ] = None,
    hide_group: Annotated[
        bool, typer.Option("--hide-group", help="The model never sees the group.")
    ] = False,
    min_group: Annotated[
        int,
        typer.Option(
            min=1,
            metavar="N",
            help="A group with under N rows, or N / 6 of a label, is learnt from and reported, "
            "but is not constrained. Nor are rows with no group.",
        ),
    ] = MIN_GROUP,
    drop: Drop = None,
    text: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="A column of free text, to embed. May be repeated."),
    ] = None,
    split_by: Annotated[
        str | None, typer.Option(metavar="COL", help="Rows that share it are held out together.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="COL", help="A deployed model's predictions: the before.")
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=20,
            metavar="N",
            help="Cross-fit in N folds; 1 holds out a quarter. By default, as the verdict needs.",
        ),
    ] = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Judge on these other labelled rows.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="COL", help="Judge on the latest quarter of the rows.")
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(metavar="GROUP", help="For the groups' ratios. By default the largest."),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Fixes the split and training.")
    ] = 0,
    examples: Annotated[
        bool,
        typer.Option("--examples", help="Show real rows in the report. Do not deploy it then."),
    ] = False,
    embed: Embed = None,
    rows: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For heldout.csv and taught.csv, apart from the model."),
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 unless every limit is shown to be met.")
    ] = False,
    verbose: Verbose = False,
) -> None:
    """Teach a fairer model on your table or images, and write it with a report."""
    from fairteach.api import teach as api

    with plain_errors(), progress_bar() as progress:
        for source in filter(None, [data, test]):
            api.require_folders(out, rows, source)
        result = api.teach(
            data,
            label=label,
            group=groups,
            max_gap=max_gap,
            task=task,
            criterion=criterion,
            objective=objective,
            favourable=favourable,
            flag_rate=flag_rate,
            cost_ratio=cost_ratio,
            min_ratio=min_ratio,
            max_flips=max_flips,
            fixed=fixed,
            teacher=teacher,
            student=student,
            score=score,
            hide_group=hide_group,
            min_group=min_group,
            drop=drop,
            text=text,
            embed=embed,
            split_by=split_by,
            folds=folds,
            test=test,
            time=time,
            baseline=baseline,
            reference=reference,
            examples=examples,
            seed=seed,
            progress=progress,
            **as_options(dialect),
        )
        result.save(out, rows)
    typer.echo(result.report.to_text(verbose))
    typer.echo(f"The report is {out / 'report.html'}.")
    if strict and not result.verdict.met:
        raise typer.Exit(1)
