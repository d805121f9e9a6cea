"""A progress bar with the time left, for whoever watches a terminal.

The options and the error handling that the commands share.
"""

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

from fairteach.data.settings import Dialect
from fairteach.errors import InputError, MissingExtraError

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
Embed = Annotated[
    str | None,
    typer.Option(metavar="MODEL", help="The pretrained model: a name on the hub, or a folder."),
]
TABLE = "CSV, TSV or JSON Lines (also .gz), Parquet or Excel."
TABLE_OR_IMAGES = f"{TABLE} Or a folder or zip file of images."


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
Sheet = Annotated[
    str | None, _reading("--sheet", "A workbook's sheet, by name or by position from 1.", "NAME")
]
Command = Callable[..., None]


@contextmanager
def plain_errors() -> Iterator[None]:
    """Bad input exits with 2, so that 1 always means a broken limit."""
    try:
        yield
    except (InputError, MissingExtraError) as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from error


def reads_tables(*, without: tuple[str, ...] = ()) -> Callable[[Command], Command]:
    """Gives a command the options of `dialect_of`, which it receives as its parameter `dialect`."""
    options = dict(inspect.signature(dialect_of).parameters)
    for name in without:
        del options[name]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_options(**given: Any) -> None:
            with plain_errors():
                dialect = dialect_of(**{name: given.pop(name) for name in options})
            command(**given, dialect=dialect)

        own = dict(inspect.signature(command).parameters)
        del own["dialect"]
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (own | options).values()]
        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_options

    return decorate


def dialect_of(
    sep: Sep = None,
    no_header: NoHeader = False,
    na: Na = None,
    categorical: Categorical = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: Sheet = None,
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
        sheet=sheet,
    )


def write_report(path: Path, html: str, *sources: Path) -> None:
    from fairteach.data.output import whole_file

    with whole_file(path, *sources) as unfinished:
        unfinished.write_text(html, encoding="utf-8")


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function of the stage, the work done and all the work. The bar leaves no trace."""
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
