"""What each part of the method buys, on one table."""

from pathlib import Path

import pandas as pd

from fairteach.data.output import read_csv, write_csv
from fairteach.fit.settings import Goal
from fairteach.pipeline.evaluation.ablations import compare
from fairteach.pipeline.evaluation.scores import count_nearly_constant
from fairteach.pipeline.paper import ablations
from fairteach.pipeline.paper.about import About
from fairteach.report import text


def main(
    predictions: list[Path],
    quality: list[Path],
    plain: Path,
    plain_quality: Path,
    about: Path,
    goal: Goal,
    test_share: float,
    csv: Path,
    markdown: Path,
) -> None:
    ours = pd.read_parquet(plain).query("method in ('real', 'gft_tuned')")
    predicted = pd.concat([ours, *map(pd.read_parquet, predictions)])
    measures = pd.concat([read_csv(plain_quality), *map(pd.read_parquet, quality)])
    compared = compare(predicted, measures, ablations.CHANGES, goal, test_share)
    write_csv(compared, csv)
    table = ablations.table(compared, count_nearly_constant(predicted), About.read(about))
    text.write_markdown(table, markdown)
