"""The frontier's tables and figure, from its stored predictions. They need no generator."""

import json
from pathlib import Path

import pandas as pd

from fairteach.baselines.registry import METHODS, PLAIN
from fairteach.data.output import write_csv
from fairteach.data.table import Table
from fairteach.fit.settings import Goal
from fairteach.pipeline.evaluation.frontier import compare
from fairteach.pipeline.evaluation.predictions import read_runs
from fairteach.pipeline.evaluation.scores import constant_error, score_seeds
from fairteach.pipeline.paper import frontier
from fairteach.pipeline.paper.about import About
from fairteach.report import text
from fairteach.report.figures import save, styled


@styled
def main(
    mixes: list[Path],
    methods: list[Path],
    data: Path,
    train: list[Path],
    seeds: list[int],
    students: list[str],
    gaps: list[float],
    title: str,
    preset: str,
    goal: Goal,
    titles: dict[str, str],
    test_share: float,
    csv: Path,
    points_markdown: Path,
    verdicts_csv: Path,
    verdicts_markdown: Path,
    peers_csv: Path,
    peers_markdown: Path,
    figure: list[Path],
) -> None:
    """The noise floor is that of the first student, untaught."""
    untaught = [("method", "==", PLAIN), ("student", "==", students[0])]
    plain = pd.concat(pd.read_parquet(path, filters=untaught) for path in mixes)
    floor = score_seeds(plain, goal.criterion)[0]["noise_floor"].mean(skipna=False)
    training = {seed: Table.read(path).label for seed, path in zip(seeds, train, strict=True)}
    about = About(
        title,
        preset,
        goal.criterion,
        json.loads(data.read_text())["rows"],
        objective=goal.objective,
        titles=titles,
        seeds=len(seeds),
        constant=constant_error(plain, training, goal.objective, test_share),
    )
    runs = _in_order(read_runs([*mixes, *methods], goal.criterion, goal.objective), students)
    best, each = compare(runs, floor, test_share, gaps)
    write_csv(runs, csv)
    write_csv(best, verdicts_csv)
    write_csv(each, peers_csv)
    text.write_markdown(frontier.points_table(runs, about), points_markdown)
    text.write_markdown(frontier.verdict_table(best, about), verdicts_markdown)
    text.write_markdown(frontier.peers_table(each, about), peers_markdown)
    save(frontier.figure(runs, floor, about), figure)


def _in_order(runs: pd.DataFrame, students: list[str]) -> pd.DataFrame:
    """By student, and then as in the registry. A student that was not asked for is left out."""
    ranks = {name: rank for rank, name in enumerate([*students, *METHODS])}
    asked = runs[runs["student"].isin(students)]
    return asked.sort_values(["student", "method"], key=lambda names: names.map(ranks))
