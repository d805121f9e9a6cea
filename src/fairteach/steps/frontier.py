"""The tuned mix for each student and tolerance, and the untaught student."""

from pathlib import Path
from typing import Any

from fairteach.data.table import Table
from fairteach.steps._predictions import Runs, write_runs
from fairteach.steps._students import read_lesson
from fairteach.teaching.classifiers import parse_student
from fairteach.teaching.logistic import scores_of
from fairteach.teaching.settings import Goal, RefitSettings, SearchSettings
from fairteach.teaching.tutor import Tutor, named_student


def main(
    known: Path,
    counterfactuals: Path,
    test: Path,
    students: list[str],
    tolerances: list[float],
    goal: Goal,
    gft_tuned: SearchSettings,
    refits: RefitSettings,
    l2: float,
    seed: int,
    predictions: Path,
) -> None:
    new = Table.read(test)
    runs: Runs = []
    for student in students:
        base, sees_group = parse_student(student)
        lesson, design = read_lesson([known], counterfactuals, sees_group=sees_group)
        tutor = Tutor(named_student(base, l2, seed), lesson, goal, gft_tuned, refits, l2, seed)
        fitted: dict[tuple[str, float | None], Any] = {("real", None): tutor.untaught()}
        fitted |= {("gft_tuned", limit): tutor.teach(limit).student for limit in tolerances}
        facts = {"student": student, "random": False, "needs_group": sees_group}
        for (method, tolerance), one in fitted.items():
            score = scores_of(one, design.matrix(new.features, new.group))
            run = {"method": method, "tolerance": tolerance, "prediction": score > 0.5}
            runs.append({**run, "score": score, **facts})
    write_runs(predictions, new, seed, runs)
