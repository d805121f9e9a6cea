"""Search for the best mix, and keep its student."""

import logging
from pathlib import Path

from fairteach.metrics.classification import gap
from fairteach.pipeline.steps._students import read_encoded_versions, write_students
from fairteach.teaching.mix.search import search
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
    versions, encoder = read_encoded_versions(known, counterfactuals, sees_group=sees_group)
    found = search(versions, goal, gft_tuned, l2=l2, seed=seed, swap=method == "gft_tuned")
    if not (met := found.meets(goal)):
        reached = gap(found.counts, goal.criterion)
        log.warning("max_gap %g is not met: the best mix has a gap of %.3f", goal.max_gap, reached)
    write_students(model, {method: found.student.parameters}, encoder, {"mix": found.mix}, met=met)
