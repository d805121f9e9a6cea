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
    sees_group: bool,
    method: str,
    seed: int,
    model: Path,
) -> None:
    """The method `reweighing_tuned` is the same search with no counterfactuals."""
    lesson, design = read_lesson(train, validation, counterfactuals, sees_group=sees_group)
    found = search(
        lesson,
        gft_tuned,
        criterion=criterion,
        max_gap=max_gap,
        l2=l2,
        seed=seed,
        swap=method == "gft_tuned",
    )
    if found.gap > max_gap:
        log.warning(
            "max_gap %g is not met: the best mix found has a gap of %.3f", max_gap, found.gap
        )
    extras = {"mix": found.mix}
    write_students(model, {method: found.student}, design, extras, met=found.gap <= max_gap)
