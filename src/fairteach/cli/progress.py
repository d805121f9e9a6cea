"""A progress bar with the time left, for whoever watches a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console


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
