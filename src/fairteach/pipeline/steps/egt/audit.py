"""Audit each method's samples against the test part."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

from fairteach.data.settings import Layout
from fairteach.egt.evaluation import in_own_group, shares_without_group, treatment
from fairteach.egt.settings import Experiment, ImageExperiment, TextExperiment
from fairteach.embeddings.embedder import Embedder
from fairteach.pipeline.data.egt_samples import group_column, images_of, read_part, require_enough

FITTED_IMAGES = 10_000


def main(
    samples: Path,
    losses: Path,
    train: list[Path],
    test: list[Path],
    experiment: Experiment,
    model: str,
    seed: int,
    audit: Path,
    models: dict[str, str],
    layout: Layout | None = None,
) -> None:
    known, real = (read_part(files, experiment) for files in (train, test))
    require_enough(real, list(known["group"].unique()), "test")
    own_group = group_column(layout) if layout else None
    features = _features(known, experiment, own_group, models)
    x, drawn, lines = features(real), pd.read_parquet(samples), []
    for method, own in drawn.groupby("method", sort=False):
        asked, free = own[own["group"].notna()], own[own["group"].isna()]
        found = treatment(x, real["group"], features(asked), asked["group"], seed)
        said = free[own_group] if own_group else features(free)
        found = found.join(shares_without_group(x, real["group"], known["group"], said, seed))
        if isinstance(experiment, TextExperiment):
            found["in_own_group"] = in_own_group(known, asked)
        lines.append(found.reset_index(names="group").assign(method=method))
    table = pd.concat(lines).merge(pd.read_parquet(losses), "left", ["method", "group"])
    table.assign(model=model, seed=seed, trained_on=len(known)).to_parquet(audit, index=False)


def _features(
    known: pd.DataFrame,
    experiment: Experiment,
    own_group: str | None,
    models: dict[str, str],
) -> Callable[[pd.DataFrame], Any]:
    """What samples are compared on. None of it took part in training."""
    if isinstance(experiment, TextExperiment):
        embedder = Embedder.open(models["embedder"], device="cpu")
        return lambda frame: embedder.texts(list(frame["text"]))
    if isinstance(experiment, ImageExperiment):

        def pixels(frame: pd.DataFrame) -> np.ndarray:
            return images_of(frame, experiment.side).reshape(len(frame), -1) / np.float32(255)

        fitted = pixels(known[:FITTED_IMAGES])
        axes = PCA(min(experiment.components, *fitted.shape), random_state=0).fit(fitted)
        return lambda frame: axes.transform(pixels(frame))
    columns = known.columns.drop(["group", own_group])
    return lambda frame: frame[columns].reset_index(drop=True)
