"""What each part of the method buys, on one table."""

from pathlib import Path

import pandas as pd

from fairteach.evaluation.ablations import compare
from fairteach.evaluation.scores import count_nearly_constant
from fairteach.report import ablations, text
from fairteach.report.about import About
from fairteach.teaching.settings import Goal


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
    measures = pd.concat([text.read_csv(plain_quality), *map(pd.read_parquet, quality)])
    compared = compare(predicted, measures, ablations.CHANGES, goal, test_share)
    text.write_csv(compared, csv)
    table = ablations.table(compared, count_nearly_constant(predicted), About.read(about))
    text.write_markdown(table, markdown)
