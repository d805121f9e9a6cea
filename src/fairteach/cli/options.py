"""What the commands share: options, the handling of errors, and a progress bar."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from rich import progress
from rich.console import Console

from fairteach.data.settings import Dialect, dialect_of
from fairteach.errors import InputError, MissingExtraError
from fairteach.metrics.criteria import Task

Groups = Annotated[
    list[str],
    typer.Option(
        "--group",
        metavar="GROUP",
        help="A column, or a comparison such as 'age<=25'. Repeat it for intersections.",
    ),
]
AsJson = Annotated[
    bool, typer.Option("--json", help='Print JSON. Undefined is null, and infinite "inf".')
]
Verbose = Annotated[bool, typer.Option("--verbose", help="Print the detail too.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")]
Label = Annotated[
    str,
    typer.Option(
        "--label",
        metavar="LABEL",
        help="A column of 0 and 1, of classes or of numbers; or such as y=yes, 'n>=10'.",
    ),
]
Prediction = Annotated[
    str,
    typer.Option(
        metavar="COL", help="A column of 0 and 1, of classes or of numbers; or as 'score>=0.5'."
    ),
]
TaskOption = Annotated[
    Task | None, typer.Option(help="The kind of label, where whole numbers leave that open.")
]
Fixed = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="A column that no counterfactual changes, such as age."),
]
Drop = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="A column to leave out. May be repeated.")
]
Embed = Annotated[
    str | None,
    typer.Option(metavar="MODEL", help="The pretrained model: a name on the hub, or a folder."),
]
TABLE = "CSV, TSV or JSON Lines (also .gz), Parquet or Excel."
TABLE_OR_IMAGES = f"{TABLE} Or a folder or zip file of images."


def _reading(name: str, help: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=help, metavar=metavar, rich_help_panel="Reading the file")


NA_HELP = "What is missing, besides an empty cell, in place of NA, ? and so on. '' is nothing else."
SHEET_HELP = "A workbook's sheet, by name, or by position from 1 among the visible ones."
READING = {
    "sep": Annotated[str | None, _reading("--sep", "The character between cells, or tab.", "CHAR")],
    "no_header": Annotated[bool, _reading("--no-header", "The columns are then c1, c2, ...")],
    "na": Annotated[list[str] | None, _reading("--na", NA_HELP, "WORD")],
    "categorical": Annotated[
        list[str] | None, _reading("--categorical", "A column whose numbers are codes.", "COL")
    ],
    "decimal": Annotated[Literal[".", ","] | None, _reading("--decimal", "The decimal mark.")],
    "encoding": Annotated[str | None, _reading("--encoding", "Such as utf-8 or cp1250.", "NAME")],
    "sheet": Annotated[str | None, _reading("--sheet", SHEET_HELP, "NAME")],
}
"""The option for each parameter of `dialect_of`."""
Command = Callable[..., None]


@contextmanager
def plain_errors() -> Iterator[None]:
    """Show bad input as a message, and exit with 2, so that 1 always means a broken limit."""
    try:
        yield
    except (InputError, MissingExtraError) as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from error


def reads_tables(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Give a command the options for reading a file, which it receives as its `dialect`."""
    options = {name: option for name, option in READING.items() if name not in without}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_options(**arguments: Any) -> None:
            with plain_errors():
                dialect = dialect_of(**{name: arguments.pop(name) for name in options})
            command(**arguments, dialect=dialect)

        parameters = dict(inspect.signature(command).parameters)
        del parameters["dialect"]
        for name, parameter in inspect.signature(dialect_of).parameters.items():
            if name in options:
                parameters[name] = parameter.replace(annotation=options[name])
        keywords = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters.values()]
        with_options.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
        with_options.__annotations__ = {each.name: each.annotation for each in keywords}
        return with_options

    return decorate


def as_options(dialect: Dialect) -> dict[str, Any]:
    """Turn a dialect back into the options for reading, as the Python functions take them."""
    return {
        "sep": dialect.separator,
        "no_header": not dialect.header,
        "na": dialect.na,
        "categorical": dialect.categorical,
        "decimal": dialect.decimal,
        "encoding": dialect.encoding,
        "sheet": dialect.sheet,
    }


def write_report(path: Path, html: str, *sources: Path) -> None:
    """Write a page whole or not at all, and never over one of its sources."""
    from fairteach.data.output import whole_file

    with whole_file(path, *sources) as unfinished:
        unfinished.write_text(html, encoding="utf-8")


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Give a function of the stage, the work done and all the work. The bar leaves no trace."""
    columns = [
        progress.SpinnerColumn(),
        progress.BarColumn(20),
        progress.TimeRemainingColumn(),
        progress.TextColumn("left. {task.description}", markup=False),
    ]
    console = Console(stderr=True, quiet=not sys.stderr.isatty())
    with progress.Progress(
        *columns, console=console, transient=True, speed_estimate_period=3600, disable=console.quiet
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=stage, completed=done, total=total
        )
