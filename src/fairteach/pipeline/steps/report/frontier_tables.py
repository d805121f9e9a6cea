"""The frontier's tables and figure, from its stored predictions."""

from pathlib import Path

import pandas as pd

from fairteach.evaluation.frontier import OURS, compare, score_runs
from fairteach.report import frontier, text
from fairteach.report.about import About
from fairteach.report.figures import save, styled
from fairteach.teaching.settings import Goal


@styled
def main(
    predictions: list[Path],
    summary: Path,
    about: Path,
    goal: Goal,
    test_share: float,
    csv: Path,
    points_markdown: Path,
    verdicts_csv: Path,
    verdicts_markdown: Path,
    figure: list[Path],
) -> None:
    run, floor = About.read(about), text.read_csv(summary).set_index("method")["noise_floor"]
    runs = pd.concat(
        score_runs(rows, goal.criterion, goal.objective)
        for rows in map(pd.read_parquet, predictions)
        if len(rows)
    ).reset_index(drop=True)
    compared = compare(runs, floor[OURS], test_share)
    text.write_csv(runs, csv)
    text.write_csv(compared, verdicts_csv)
    text.write_markdown(frontier.points_table(runs, run), points_markdown)
    text.write_markdown(frontier.verdict_table(compared, run), verdicts_markdown)
    save(frontier.figure(runs, floor[OURS], run), figure)
