"""Search for the best mix, and keep its student."""

import logging
from pathlib import Path

from fairteach.metrics.classification import Criterion
from fairteach.steps._students import read_lesson, write_students
from fairteach.teaching.search import search
from fairteach.teaching.settings import SearchSettings

log = logging.getLogger(__name__)


def main(
    train: Path,
    validation: Path,
    counterfactuals: Path,
    gft_tuned: SearchSettings,
    criterion: Criterion,
    max_gap: float,
    l2: float,
    seed: int,
    model: Path,
) -> None:
    lesson, design = read_lesson(train, validation, counterfactuals)
    found = search(lesson, gft_tuned, criterion=criterion, max_gap=max_gap, l2=l2, seed=seed)
    if found.gap > max_gap:
        log.warning(
            "max_gap %g is not met: the best mix found has a gap of %.3f", max_gap, found.gap
        )
    extras = {"mix": found.mix}
    write_students(model, {"gft_tuned": found.student}, design, extras, gap=found.gap)
