"""`fairteach teach`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fairteach.cli.options import (
    TABLE_OR_IMAGES,
    Drop,
    Embed,
    Groups,
    Label,
    plain_errors,
    reads_tables,
)
from fairteach.data.settings import MIN_GROUP, Dialect, Layout
from fairteach.errors import InputError
from fairteach.fit.settings import StudentName
from fairteach.metrics.classification import CriterionName, Objective


@reads_tables()
def teach(
    data: Annotated[Path, typer.Argument(metavar="DATA", help=TABLE_OR_IMAGES)],
    label: Label,
    groups: Groups,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the model and its report.")],
    dialect: Dialect,
    max_gap: Annotated[
        float, typer.Option(metavar="G", help="The largest difference allowed in a rate.")
    ] = 0.05,
    objective: Annotated[
        Objective, typer.Option(help="Take balanced_error if one label is rare.")
    ] = "error",
    criterion: Annotated[CriterionName, typer.Option(help="Which rates.")] = "equalized_odds",
    favourable: Annotated[
        int | None,
        typer.Option(
            min=0, max=1, metavar="0|1", help="The label that is good for a person. 1 is assumed."
        ),
    ] = None,
    flag_rate: Annotated[
        float | None,
        typer.Option(metavar="R", help="The share to predict 1: a budget, or an approval rate."),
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
    teacher: Annotated[
        Literal["direct", "mix"],
        typer.Option(help="direct uses no generator; mix teaches with counterfactuals."),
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
        int, typer.Option(min=1, metavar="N", help="A smaller group is reported, not constrained.")
    ] = MIN_GROUP,
    drop: Drop = None,
    split_by: Annotated[
        str | None, typer.Option(metavar="COL", help="Rows that share it are held out together.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="COL", help="A deployed model's predictions: the before.")
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(min=2, max=20, metavar="N", help="Judge on every row, by cross-fitting."),
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(metavar="GROUP", help="For the groups' ratios. By default the largest."),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Fixes the split and training.")
    ] = 0,
    examples: Annotated[
        bool, typer.Option("--examples", help="Show a few real rows in the report.")
    ] = False,
    embed: Embed = None,
) -> None:
    """Teach a fairer model on your table or images, and write it with a report."""
    from fairteach.api.teach import teach_file
    from fairteach.cli.options import progress_bar
    from fairteach.data.images import holds_images
    from fairteach.embeddings.embedder import IMAGE_MODEL
    from fairteach.fit.dataset import Job
    from fairteach.fit.settings import Goal
    from fairteach.report import audit as audits
    from fairteach.report import teach as taught

    with plain_errors():
        if not 0 <= max_gap <= 1:
            raise InputError(
                f"--max-gap is a share from 0 to 1, such as 0.05, and not {max_gap:g}."
            )
        if score and student != "logistic":
            raise InputError("--score takes the place of a student. Leave out --student.")
        images = holds_images(data)
        if images and (score or examples or teacher == "mix"):
            raise InputError("--score, --examples and --teacher mix are for tables, not images.")
        if embed and not images:
            raise InputError(f"--embed is for a folder or zip file of images, and not {data.name}.")
        layout = Layout(
            **vars(dialect),
            label=label,
            group=groups,
            drop=drop or [],
            min_group=min_group,
            hide_group=hide_group or images,
            split_by=split_by,
        )
        goal = Goal(
            criterion=criterion,
            max_gap=max_gap,
            objective=objective,
            flag_rate=flag_rate,
            cost_ratio=cost_ratio,
            min_ratio=min_ratio,
        )
        job = Job(
            path=data,
            layout=layout,
            goal=goal,
            teacher=teacher,
            student=student,
            baseline=baseline,
            score=score,
            folds=folds,
            seed=seed,
            favourable=favourable,
            reference=reference,
            examples=examples,
            embed=embed or IMAGE_MODEL if images else None,
        )
        with progress_bar() as progress:
            report = teach_file(job, out, progress)
    typer.echo(audits.as_text(taught.findings(report)))
    typer.echo(f"The report is {out / 'report.html'}.")
