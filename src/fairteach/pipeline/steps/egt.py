"""The steps that train diffusion and language models for equal treatment, and audit them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.decomposition import PCA

from fairteach.data.settings import Layout
from fairteach.egt.diffusion import GaussianTable, ImageDiffusion, SoftmaxTable
from fairteach.egt.evaluation import in_own_group, shares_without_group, treatment
from fairteach.egt.experiment import Comparison, Conditional, Grouped, requests
from fairteach.egt.language import LanguageModel, Pretrained
from fairteach.egt.settings import (
    AS_IT_COMES,
    METHODS,
    Experiment,
    ImageExperiment,
    TableExperiment,
    TextExperiment,
)
from fairteach.embeddings.embedder import Embedder
from fairteach.embeddings.weights import locate
from fairteach.gft.generator.tables import RowTransform
from fairteach.pipeline.data.egt_samples import group_column, images_of, read_part, require_enough
from fairteach.training.checkpoints import Checkpointer
from fairteach.training.device import Compute, Hardware

TEXTS_PER_PROMPT = 25  # that the model as it comes writes after one choice of examples
MAX_PCA_IMAGES = 10_000


@dataclass(frozen=True)
class _Family:
    """A model, and the way from real samples to its tensors and back."""

    model: Conditional
    encode: Callable[[pd.DataFrame], np.ndarray]
    decode: Callable[[np.ndarray], pd.DataFrame]


def train_and_sample(
    train: list[Path],
    validation: list[Path],
    experiment: Experiment,
    model: str,
    hardware: Hardware,
    seed: int,
    checkpointer: Checkpointer,
    samples: Path,
    losses: Path,
    models: dict[str, str],
) -> None:
    """Train one model by every method, and sample each. This job is given no test row."""
    compute = hardware.choose()
    training = read_part(train, experiment)
    held_out = read_part(validation, experiment)
    groups = list(training["group"].value_counts().index)
    require_enough(held_out, groups, "validation")
    torch.manual_seed(seed)
    if isinstance(experiment, TableExperiment):
        family = _table_family(training, experiment, model, len(groups), compute, seed)
    elif isinstance(experiment, ImageExperiment):
        family = _image_family(experiment, len(groups), compute)
    else:
        pretrained = _load_pretrained(models["model"], experiment, compute)
        family = _text_family(pd.concat([training, held_out]), pretrained, groups)

    def as_tensors(part: pd.DataFrame) -> Grouped:
        codes = pd.Index(groups).get_indexer(part["group"])
        return Grouped.of(family.encode(part), codes, compute.device)

    training_tensors = as_tensors(training)
    held_out_tensors = as_tensors(held_out)
    network = compute.place(family.model)
    comparison = Comparison(network, training_tensors, held_out_tensors, experiment.training, seed)
    results = comparison.run(checkpointer)

    drawn = {method: family.decode(results[f"samples/{method}"]) for method in METHODS}
    if isinstance(experiment, TextExperiment):
        untouched = _load_pretrained(models["model"], experiment, compute)
        drawn[AS_IT_COMES] = _prompted_texts(untouched, training, groups, experiment, seed)
    asked_for = np.array([*groups, None])[requests(len(groups), experiment.training)]
    frames = [frame.assign(method=method, group=asked_for) for method, frame in drawn.items()]
    pd.concat(frames).to_parquet(samples, index=False)
    _losses_table(results, groups).to_parquet(losses, index=False)


def _losses_table(results: dict[str, np.ndarray], groups: list[str]) -> pd.DataFrame:
    frames = []
    for method in METHODS:
        columns = {
            "method": method,
            "group": groups,
            "loss": results[f"losses/{method}"],
            "reference": results["reference"],
            "weight": results["weights"] if method == "calibrated" else np.nan,
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames)


def _table_family(
    training: pd.DataFrame,
    experiment: TableExperiment,
    denoiser: str,
    n_groups: int,
    compute: Compute,
    seed: int,
) -> _Family:
    transform = RowTransform.fit(training.drop(columns="group"), ranks=True)
    n_numeric = len(transform.marginals)
    rng = np.random.default_rng(seed)

    def encode(frame: pd.DataFrame) -> np.ndarray:
        return transform.encode(frame, rng.random((n_numeric, len(frame)))).astype(np.float32)

    def decode(x: np.ndarray) -> pd.DataFrame:
        return transform.decode(x, pd.RangeIndex(len(x)))

    model_class = {"gaussian": GaussianTable, "softmax": SoftmaxTable}[denoiser]
    sizes = [n_numeric, *transform.block_sizes]
    model = model_class(sizes, n_groups, experiment.width, experiment.sampling_steps, compute)
    return _Family(model, encode, decode)


def _image_family(experiment: ImageExperiment, n_groups: int, compute: Compute) -> _Family:
    def encode(frame: pd.DataFrame) -> np.ndarray:
        return images_of(frame, experiment.side)

    def decode(images: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"pixels": [image.tobytes() for image in images]})

    model = ImageDiffusion(
        experiment.side, n_groups, experiment.width, experiment.sampling_steps, compute
    )
    return _Family(model, encode, decode)


def _text_family(known: pd.DataFrame, pretrained: Pretrained, groups: list[str]) -> _Family:
    def encode(frame: pd.DataFrame) -> np.ndarray:
        return pretrained.encode(list(frame["text"]))

    def decode(tokens: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"text": pretrained.decode(tokens)})

    return _Family(LanguageModel(pretrained, encode(known), groups), encode, decode)


def _load_pretrained(source: str, experiment: TextExperiment, compute: Compute) -> Pretrained:
    return Pretrained.load(locate(source), experiment.model, experiment.max_tokens, compute)


def _prompted_texts(
    model: Pretrained,
    training: pd.DataFrame,
    groups: list[str],
    experiment: TextExperiment,
    seed: int,
) -> pd.DataFrame:
    """Ask a model for a group by examples of that group, and for none by examples of any."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    pools = [training["text"][training["group"] == group] for group in groups]
    pools.append(training["text"])
    counts = np.bincount(requests(len(groups), experiment.training))
    texts = []
    for pool, count in zip(pools, counts, strict=True):
        for first in range(0, count, TEXTS_PER_PROMPT):
            examples = pool.iloc[rng.integers(len(pool), size=experiment.examples)]
            texts += model.next_lines(list(examples), min(TEXTS_PER_PROMPT, count - first))
    return pd.DataFrame({"text": texts})


def audit_methods(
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
    """Audit each method's samples against the test part."""
    training = read_part(train, experiment)
    real = read_part(test, experiment)
    require_enough(real, list(training["group"].unique()), "test")
    column_of_group = group_column(layout) if layout else None
    features = _feature_map(training, experiment, column_of_group, models)
    real_features = features(real)

    lines = []
    for method, drawn in pd.read_parquet(samples).groupby("method", sort=False):
        for_a_group = drawn[drawn["group"].notna()]
        for_any = drawn[drawn["group"].isna()]
        by_group = treatment(
            real_features, real["group"], features(for_a_group), for_a_group["group"], seed
        )
        # A generated row names its group. That of an image or a text has to be inferred.
        evidence = for_any[column_of_group] if column_of_group else features(for_any)
        shares = shares_without_group(
            real_features, real["group"], training["group"], evidence, seed
        )
        by_group = by_group.join(shares)
        if isinstance(experiment, TextExperiment):
            by_group["in_own_group"] = in_own_group(training, for_a_group)
        lines.append(by_group.reset_index(names="group").assign(method=method))
    table = pd.concat(lines).merge(pd.read_parquet(losses), "left", ["method", "group"])
    table.assign(model=model, seed=seed, trained_on=len(training)).to_parquet(audit, index=False)


def _feature_map(
    training: pd.DataFrame,
    experiment: Experiment,
    column_of_group: str | None,
    models: dict[str, str],
) -> Callable[[pd.DataFrame], Any]:
    """Make the function that gives what samples are compared on. It took no part in training."""
    if isinstance(experiment, TextExperiment):
        embedder = Embedder.open(models["embedder"], device="cpu")
        return lambda frame: embedder.texts(list(frame["text"]))
    if isinstance(experiment, ImageExperiment):

        def pixels(frame: pd.DataFrame) -> np.ndarray:
            return images_of(frame, experiment.side).reshape(len(frame), -1) / np.float32(255)

        fitted = pixels(training[:MAX_PCA_IMAGES])
        axes = PCA(min(experiment.components, *fitted.shape), random_state=0).fit(fitted)
        return lambda frame: axes.transform(pixels(frame))
    columns = training.columns.drop(["group", column_of_group])
    return lambda frame: frame[columns].reset_index(drop=True)
