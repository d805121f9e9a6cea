"""The `fairteach` command."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fairteach.data.settings import MIN_GROUP, Dialect, Layout
from fairteach.errors import InputError
from fairteach.locations import DEFAULTS, ROOT
from fairteach.metrics.classification import Notion, Objective
from fairteach.teaching.classifiers import StudentName

app = typer.Typer(
    help="Generative Fairness Teaching: teach a classifier to be fairer with counterfactuals.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
Groups = Annotated[
    list[str],
    typer.Option(
        "--group",
        metavar="GROUP",
        help="A column, or a comparison such as 'age<=25'. Repeat it for intersections.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")]
Label = Annotated[
    str,
    typer.Option(
        "--label", metavar="LABEL", help="A column of 0 and 1, or such as y=yes, 'n>=10'."
    ),
]
Drop = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="A column to leave out. May be repeated.")
]
TABLE = "CSV, TSV, Parquet or Excel."


def _reading(name: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=help, metavar=metavar, rich_help_panel="Reading the file")


Sep = Annotated[str | None, _reading("--sep", "The character between cells, or tab.", "CHAR")]
NoHeader = Annotated[bool, _reading("--no-header", "The columns are then c1, c2, ...")]
Na = Annotated[
    list[str] | None,
    _reading(
        "--na", "What is missing, besides an empty cell, in place of NA, ? and so on.", "WORD"
    ),
]
Categorical = Annotated[
    list[str] | None, _reading("--categorical", "A column whose numbers are codes.", "COL")
]
Decimal = Annotated[Literal[".", ","] | None, _reading("--decimal", "The decimal mark.")]
Encoding = Annotated[str | None, _reading("--encoding", "Such as utf-8 or cp1250.", "NAME")]


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a commented params.yaml to edit."""
    path = folder / "params.yaml"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write((DEFAULTS).read_bytes())
    except FileExistsError as error:
        sys.exit(f"{error.filename} already exists. Move it away, or choose another folder.")
    except OSError as error:
        sys.exit(f"Cannot write {path}: {error.strerror}.")
    typer.echo(f"Wrote {path}. In that folder, try: fairteach run --preset quick")


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[TARGET]... [SNAKEMAKE OPTION]...",
            help="Targets: all (the default), reports, generative, frontier, ablations, or a "
            "data set's name. Other options, such as --dry-run or --cores 2, go to Snakemake.",
        ),
    ] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME", help="default, quick, paper or test.")
    ] = None,
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="slurm, or any Snakemake profile.")
    ] = None,
) -> None:
    """Bring the results up to date, with the params.yaml in this folder if there is one."""
    profiles = ROOT / "workflow" / "profiles"
    command = [sys.executable, "-m", "snakemake", *(arguments or [])]
    command += ["--snakefile", str(ROOT / "Snakefile")]
    command += ["--workflow-profile", str(profiles / "default" / "config.yaml")]
    if profile:
        ours = profiles / profile
        command += [
            "--profile",
            str(ours) if ours.is_dir() and not Path(profile).exists() else profile,
        ]
    if preset:
        os.environ["FAIRTEACH_PRESET"] = preset  # a second --config would replace the user's
    os.execv(sys.executable, command)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Bad input exits with 2, so that 1 always means a broken limit."""
    try:
        yield
    except InputError as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from error


def _dialect(
    sep: str | None,
    no_header: bool,
    na: list[str] | None,
    categorical: list[str] | None,
    decimal: Literal[".", ","] | None,
    encoding: str | None,
) -> Dialect:
    separator = "\t" if sep in ("tab", "\\t") else sep
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"--sep takes one character, or the word tab, and not `{sep}`.")
    return Dialect(
        separator=separator,
        header=not no_header,
        na=na or None,
        categorical=categorical or [],
        decimal=decimal,
        encoding=encoding,
    )


def _write_report(path: Path, html: str, *sources: Path) -> None:
    from fairteach.own.output import whole_file

    with whole_file(path, *sources) as unfinished:
        unfinished.write_text(html, encoding="utf-8")


@app.command()
def teach(
    data: Annotated[Path, typer.Argument(metavar="DATA", help=TABLE)],
    label: Label,
    groups: Groups,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the model and its report.")],
    max_gap: Annotated[
        float, typer.Option(metavar="G", help="The largest difference allowed in a rate.")
    ] = 0.05,
    objective: Annotated[
        Objective, typer.Option(help="Take balanced_error if one label is rare.")
    ] = "error",
    criterion: Annotated[Notion, typer.Option(help="Which rates.")] = "equalized_odds",
    student: Annotated[StudentName, typer.Option(help="The kind of model.")] = "logistic",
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
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Fixes the split and training.")
    ] = 0,
    sep: Sep = None,
    no_header: NoHeader = False,
    na: Na = None,
    categorical: Categorical = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Teach a fairer model on your table, and write it with a report."""
    from fairteach.own.teaching import Job, teach_file
    from fairteach.report import audits, taught
    from fairteach.teaching.settings import Goal

    with _plain_errors():
        if not 0 <= max_gap <= 1:
            raise InputError(
                f"--max-gap is a share from 0 to 1, such as 0.05, and not {max_gap:g}."
            )
        layout = Layout(
            **vars(_dialect(sep, no_header, na, categorical, decimal, encoding)),
            label=label,
            group=groups,
            drop=drop or [],
            min_group=min_group,
            hide_group=hide_group,
            split_by=split_by,
        )
        goal = Goal(criterion=criterion, max_gap=max_gap, objective=objective)
        job = Job(data, layout, goal, student, baseline, seed)
        report = teach_file(job, out, lambda progress: typer.echo(f"{progress}...", err=True))
    typer.echo(audits.as_text(taught.findings(report)))
    typer.echo(f"The report is {out / 'report.html'}.")


@app.command()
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
    from fairteach.own.predicting import predict_file

    with _plain_errors():
        dialect = _dialect(sep, no_header, na, None, decimal, encoding)
        typer.echo("\n".join(predict_file(folder, data, dialect, out)))


@app.command()
def audit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help=TABLE)],
    label: Label,
    prediction: Annotated[
        str, typer.Option(metavar="COL", help="A column of 0 and 1, or such as 'score>=0.5'.")
    ],
    groups: Groups,
    score: Annotated[
        str | None, typer.Option(metavar="COL", help="Scores, for balance and calibration.")
    ] = None,
    given: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="The strata of conditional parity.")
    ] = None,
    fail_above: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CRITERION=LIMIT",
            help="Exit with 1 if that difference is larger, or undefined.",
        ),
    ] = None,
    as_json: AsJson = False,
    out: Out = None,
    sep: Sep = None,
    no_header: NoHeader = False,
    na: Na = None,
    categorical: Categorical = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Measure how differently a classifier treats some groups."""
    from fairteach import auditing  # pandas is slow to import, and `run` does not need it
    from fairteach.report import audits

    with _plain_errors():
        limits = auditing.parse_limits(fail_above or [])
        dialect = _dialect(sep, no_header, na, categorical, decimal, encoding)
        found = auditing.audit_file(file, dialect, label, prediction, groups, score, given or [])
        broken, findings = auditing.broken_limits(found, limits), audits.classifier_findings(found)
        if out:
            subject = f"How well {prediction} predicts {label}, by {' and '.join(groups)}."
            _write_report(out, audits.as_html(findings, f"Audit of {file.name}", subject), file)
    typer.echo(audits.as_json(found) if as_json else audits.as_text(findings))
    if broken:
        typer.echo("\n".join(broken), err=True)
        raise typer.Exit(1)


@app.command()
def audit_samples(
    real: Annotated[Path, typer.Argument(metavar="REAL", help=TABLE)],
    generated: Annotated[Path, typer.Argument(metavar="GENERATED", help="With the same columns.")],
    groups: Groups,
    drop: Drop = None,
    as_json: AsJson = False,
    out: Out = None,
    sep: Sep = None,
    no_header: NoHeader = False,
    na: Na = None,
    categorical: Categorical = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Measure whether a generator serves every group equally well."""
    from fairteach import auditing
    from fairteach.report import audits

    with _plain_errors():
        dialect = _dialect(sep, no_header, na, categorical, decimal, encoding)
        found = auditing.audit_sample_files(real, generated, dialect, groups, drop or [])
        findings = audits.generator_findings(found)
        if out:
            subject = f"Compared with {real.name}, by {' and '.join(groups)}."
            html = audits.as_html(findings, f"Audit of {generated.name}", subject)
            _write_report(out, html, real, generated)
    typer.echo(audits.as_json(found) if as_json else audits.as_text(findings))
