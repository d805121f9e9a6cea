"""Teach the tuned mix with another generator, and measure that generator."""

from pathlib import Path

import pandas as pd

from fairteach.counterfactual.quality import measure
from fairteach.counterfactual.settings import AdversarySettings, FinetuneSettings, GeneratorSettings
from fairteach.data.design import Design
from fairteach.data.table import Table
from fairteach.steps._generators import read_generator
from fairteach.steps._predictions import write_predictions
from fairteach.teaching.lesson import Lesson
from fairteach.teaching.logistic import scores_of
from fairteach.teaching.search import search
from fairteach.teaching.settings import Goal, SearchSettings


def main(
    known: Path,
    test: Path,
    weights: list[Path],
    generator: GeneratorSettings,
    adversary: AdversarySettings,
    finetune: FinetuneSettings,
    gft_tuned: SearchSettings,
    goal: Goal,
    l2: float,
    sees_group: bool,
    change: str,
    seed: int,
    predictions: Path,
    quality: Path,
) -> None:
    """With no `weights`, the generator is trained here."""
    rows, new = Table.read(known), Table.read(test)
    model = read_generator(rows, generator, seed, weights[0] if weights else None)
    if not weights:
        model.train(rows, adversary, finetune, seed)
    measures = measure(new, model.versions(new, seed), pd.DataFrame(model.codes(new, seed)), seed)
    measures.assign(generator=change, seed=seed).to_parquet(quality)

    design = Design.fit(rows, sees_group=sees_group)
    lesson = Lesson.build(rows, model.versions(rows, seed), design)
    student = search(lesson, goal, gft_tuned, l2=l2, seed=seed).student
    score = scores_of(student, design.matrix(new.features, new.group))
    write_predictions(predictions, new, seed, {change: (score > 0.5, score)})
