"""The tuned mix for each student and tolerance, and the untaught student."""

from pathlib import Path
from typing import Any

from fairteach.data.table import Table
from fairteach.fit.settings import Goal, parse_student
from fairteach.gft.mix.refitting import MixSearch, named_student
from fairteach.gft.settings import RefitSettings, SearchSettings
from fairteach.gft.stored import read_encoded_versions
from fairteach.metrics.classification import Criterion, Objective
from fairteach.pipeline.evaluation.predictions import Runs, write_runs


def main(
    known: Path,
    test: Path,
    students: list[str],
    tolerances: list[float],
    criterion: Criterion,
    objective: Objective,
    gft_tuned: SearchSettings,
    refits: RefitSettings,
    l2: float,
    seed: int,
    predictions: Path,
    counterfactuals: Path | None = None,
) -> None:
    """With no `counterfactuals`, only the untaught student."""
    new = Table.read(test)
    goal = Goal(criterion=criterion, max_gap=0, objective=objective)
    runs: Runs = []
    for student in students:
        base, sees_group = parse_student(student)
        versions, encoder = read_encoded_versions([known], counterfactuals, sees_group=sees_group)
        mix_search = MixSearch(
            named_student(base, l2, seed), versions, goal, gft_tuned, refits, l2, seed
        )
        fitted: dict[tuple[str, float | None], Any] = {("real", None): mix_search.untaught()}
        if counterfactuals:
            fitted |= {("gft_tuned", at): mix_search.teach(at).student for at in tolerances}
        facts = {"student": student, "random": False, "needs_group": sees_group}
        for (method, tolerance), one in fitted.items():
            score = one.scores(encoder.matrix(new.features, new.group))
            run = {"method": method, "tolerance": tolerance, "prediction": score > 0.5}
            runs.append({**run, "score": score, **facts})
    write_runs(predictions, new, seed, runs)
