"""Draw a data set's figures, as PDF and PNG."""

from pathlib import Path

import pandas as pd

from fairteach.data.output import read_csv
from fairteach.pipeline.paper import figures
from fairteach.pipeline.paper.about import About
from fairteach.report.figures import save, styled


@styled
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
    save(figures.tradeoff(read_csv(summary), run), tradeoff_figure)
    save(figures.reward(pd.read_parquet(episodes), title), reward_figure)
    save(figures.choices(pd.read_parquet(choices), title), choices_figure)
    save(figures.losses(pd.read_parquet(losses), title), losses_figure)
