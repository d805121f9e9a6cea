"""Draw a data set's figures, as PDF and PNG."""

from pathlib import Path

import pandas as pd

from fairteach.report import figures
from fairteach.report.about import About
from fairteach.report.text import read_csv


@figures.styled
def main(
    summary: Path,
    episodes: Path,
    choices: Path,
    losses: Path,
    about: Path,
    tradeoff_figure: list[Path],
    reward_figure: list[Path],
    choices_figure: list[Path],
    losses_figure: list[Path],
) -> None:
    run = About.read(about)
    title = run.label
    figures.save(figures.tradeoff(read_csv(summary), run), tradeoff_figure)
    figures.save(figures.reward(pd.read_parquet(episodes), title), reward_figure)
    figures.save(figures.choices(pd.read_parquet(choices), title), choices_figure)
    figures.save(figures.losses(pd.read_parquet(losses), title), losses_figure)
