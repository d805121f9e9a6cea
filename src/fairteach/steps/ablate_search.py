"""The tuned mix with only the group flipped, with real rows only, and for the other criteria."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

from fairteach.data.table import Table
from fairteach.metrics.classification import Notion
from fairteach.steps._predictions import write_predictions
from fairteach.steps._students import read_lesson
from fairteach.teaching.lesson import Lesson
from fairteach.teaching.logistic import scores_of
from fairteach.teaching.search import search
from fairteach.teaching.settings import Goal, SearchSettings


def main(
    known: Path,
    counterfactuals: Path,
    test: Path,
    gft_tuned: SearchSettings,
    goal: Goal,
    l2: float,
    sees_group: bool,
    seed: int,
    predictions: Path,
) -> None:
    rows, new = Table.read(known), Table.read(test)
    lesson, design = read_lesson([known], counterfactuals, sees_group=sees_group)
    flipped = Lesson.build(rows, [rows.features] * rows.n_groups, design)
    tasks = {"flip_only": (flipped, goal, True), "real_only": (lesson, goal, False)}
    for criterion in get_args(Notion):
        if criterion != goal.criterion:
            tasks[criterion] = lesson, replace(goal, criterion=criterion), True
    by_method = {}
    for name, (taught_on, aim, swap) in tasks.items():
        student = search(taught_on, aim, gft_tuned, l2=l2, seed=seed, swap=swap).student
        score = scores_of(student, design.matrix(new.features, new.group))
        by_method[name] = score > 0.5, score
    write_predictions(predictions, new, seed, by_method)
