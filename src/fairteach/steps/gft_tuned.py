"""Search for the best mix, and keep its student."""

import logging
from pathlib import Path

from fairteach.metrics.classification import gap
from fairteach.steps._students import read_lesson, write_students
from fairteach.teaching.search import search
from fairteach.teaching.settings import Goal, SearchSettings

log = logging.getLogger(__name__)


def main(
    known: list[Path],
    counterfactuals: Path,
    gft_tuned: SearchSettings,
    goal: Goal,
    l2: float,
    sees_group: bool,
    method: str,
    seed: int,
    model: Path,
) -> None:
    """The method `reweighing_tuned` is the same search with no counterfactuals."""
    lesson, design = read_lesson(known, counterfactuals, sees_group=sees_group)
    found = search(lesson, goal, gft_tuned, l2=l2, seed=seed, swap=method == "gft_tuned")
    if not (met := found.meets(goal)):
        reached = gap(found.counts, goal.criterion)
        log.warning("max_gap %g is not met: the best mix has a gap of %.3f", goal.max_gap, reached)
    write_students(model, {method: found.student}, design, {"mix": found.mix}, met=met)
