"""Figures 2, 3 and 6, and the verdicts on what §5.3 says of the teacher."""

from pathlib import Path

import pandas as pd

from fairteach.data.output import write_csv
from fairteach.pipeline.evaluation.claims import judge_dynamics
from fairteach.pipeline.paper import figures as image_figures
from fairteach.pipeline.paper import tables
from fairteach.pipeline.paper.about import About
from fairteach.report import text
from fairteach.report.figures import save, styled


@styled
def main(
    shares: list[Path],
    progress: list[Path],
    episodes: Path,
    choices: Path,
    about: Path,
    bias_figure: list[Path],
    debias_figure: list[Path],
    real_figure: list[Path],
    debias_csv: Path,
    claims_csv: Path,
    claims_markdown: Path,
) -> None:
    run, counts = About.read(about), pd.read_parquet(choices)
    title = run.label
    curves = pd.concat(map(pd.read_parquet, progress))
    save(image_figures.bias(pd.concat(map(pd.read_parquet, shares)), title), bias_figure)
    save(image_figures.debias(curves, title), debias_figure)
    save(image_figures.real_share(counts, title), real_figure)
    write_csv(curves, debias_csv)
    claims = judge_dynamics(pd.read_parquet(episodes), counts, run.criterion)
    write_csv(claims, claims_csv)
    text.write_markdown(tables.dynamics_table(claims, run), claims_markdown)
