"""The tuned mix with only the group flipped, with real rows only, and for the other criteria."""

from dataclasses import replace
from pathlib import Path
from typing import get_args

from fairteach.data.table import Table
from fairteach.metrics.classification import Notion
from fairteach.pipeline.steps._predictions import write_predictions
from fairteach.pipeline.steps._students import read_encoded_versions
from fairteach.teaching.mix.search import search
from fairteach.teaching.settings import Goal, SearchSettings
from fairteach.teaching.versions import Versions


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
    versions, encoder = read_encoded_versions([known], counterfactuals, sees_group=sees_group)
    flipped = Versions.build(rows, [rows.features] * rows.n_groups, encoder)
    tasks = {"flip_only": (flipped, goal, True), "real_only": (versions, goal, False)}
    for criterion in get_args(Notion):
        if criterion != goal.criterion:
            tasks[criterion] = versions, replace(goal, criterion=criterion), True
    by_method = {}
    for name, (taught_on, aim, swap) in tasks.items():
        student = search(taught_on, aim, gft_tuned, l2=l2, seed=seed, swap=swap).student
        score = student.scores(encoder.matrix(new.features, new.group))
        by_method[name] = score > 0.5, score
    write_predictions(predictions, new, seed, by_method)
