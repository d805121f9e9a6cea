"""Teach the tuned mix with another generator, and measure that generator."""

from pathlib import Path

import pandas as pd

from fairteach.counterfactual.settings import AdversarySettings, FinetuneSettings, GeneratorSettings
from fairteach.counterfactual.tabular.quality import measure
from fairteach.data.table import Table
from fairteach.data.tabular.encoder import FeatureEncoder
from fairteach.pipeline.steps._generators import read_generator
from fairteach.pipeline.steps._predictions import write_predictions
from fairteach.teaching.mix.search import search
from fairteach.teaching.settings import Goal, SearchSettings
from fairteach.teaching.versions import Versions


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

    encoder = FeatureEncoder.fit(rows, sees_group=sees_group)
    versions = Versions.build(rows, model.versions(rows, seed), encoder)
    student = search(versions, goal, gft_tuned, l2=l2, seed=seed).student
    score = student.scores(encoder.matrix(new.features, new.group))
    write_predictions(predictions, new, seed, {change: (score > 0.5, score)})
