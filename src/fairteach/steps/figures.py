"""Draw a data set's figures, as PDF and PNG."""

from pathlib import Path

import matplotlib
import pandas as pd

from fairteach.report import figures
from fairteach.report.text import read_csv


def main(
    summary: Path,
    episodes: Path,
    choices: Path,
    losses: Path,
    title: str,
    tradeoff_figure: list[Path],
    reward_figure: list[Path],
    choices_figure: list[Path],
    losses_figure: list[Path],
) -> None:
    matplotlib.rcParams.update(figures.STYLE)  # type: ignore[arg-type]
    for figure, paths in [
        (figures.tradeoff(read_csv(summary), title), tradeoff_figure),
        (figures.reward(pd.read_parquet(episodes), title), reward_figure),
        (figures.choices(pd.read_parquet(choices), title), choices_figure),
        (figures.losses(pd.read_parquet(losses), title), losses_figure),
    ]:
        for path in paths:
            undated = {"CreationDate": None} if path.suffix == ".pdf" else None
            figure.savefig(path, dpi=140, metadata=undated)
