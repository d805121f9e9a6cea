"""The steps that train generators for equal treatment, select their samples, and audit them.

Each is a job of its own, so a change to the selector or to a judge trains and draws nothing again.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from fairteach.data.settings import Layout
from fairteach.data.storage import Arrays, read_model, write_model
from fairteach.egt.diffusion import GaussianTable, ImageDiffusion, SoftmaxTable
from fairteach.egt.evaluation import groups_by_letters, shares_without_group, treatment
from fairteach.egt.experiment import Comparison, Conditional, Grouped, draw_pool, requests
from fairteach.egt.judges import Wording, components
from fairteach.egt.language import LanguageModel, Pretrained
from fairteach.egt.settings import (
    AS_IT_COMES,
    SELECTED,
    SPECIALISTS,
    Experiment,
    Generator,
    ImageExperiment,
    ImageGenerator,
    TableGenerator,
    TextExperiment,
    TextGenerator,
)
from fairteach.embeddings.embedder import Embedder
from fairteach.embeddings.weights import locate
from fairteach.gft.generator.judge import load_embedder
from fairteach.gft.generator.tables import RowTransform
from fairteach.pipeline.data.egt_samples import group_column, images_of, read_part, require_enough
from fairteach.samples.selection import draws_per_sample, select_positions
from fairteach.training.checkpoints import Checkpointer
from fairteach.training.device import Compute, Hardware

TEXTS_PER_PROMPT = 25  # that the model as it comes writes after one choice of examples
MAX_SELECTOR_IMAGES = 2500  # real ones of each group
MAX_PCA_IMAGES = 10_000
TABLE_COMPONENTS = 32
PATCH = 14  # the side of a patch in DINOv2
PIXELS_PER_PATCH = 6  # An image is enlarged until a patch covers at most so many of its pixels.
Features = Callable[[pd.DataFrame], Any]


@dataclass(frozen=True)
class _Family:
    """A model, and the way from real samples to its tensors and back."""

    model: Conditional
    encode: Callable[[pd.DataFrame], np.ndarray]
    decode: Callable[[np.ndarray], pd.DataFrame]


def train_and_sample(
    train: list[Path],
    validation: list[Path],
    generator: Generator,
    model: str,
    hardware: Hardware,
    seed: int,
    checkpointer: Checkpointer,
    drawn: Path,
    losses: Path,
    weights: Path,
    models: dict[str, str],
) -> None:
    """Train one model by every method, and sample each. This job is given no test row."""
    compute = hardware.choose()
    training = read_part(train, generator)
    held_out = read_part(validation, generator)
    groups = _groups(training)
    require_enough(held_out, groups, "validation")
    family = _family(training, held_out, generator, model, models, compute, seed)

    def as_tensors(part: pd.DataFrame) -> Grouped:
        codes = pd.Index(groups).get_indexer(part["group"])
        return Grouped.of(family.encode(part), codes, compute.device)

    training_tensors = as_tensors(training)
    held_out_tensors = as_tensors(held_out)
    network = compute.place(family.model)
    comparison = Comparison(network, training_tensors, held_out_tensors, generator.training, seed)
    results = comparison.run(checkpointer)

    methods = [*comparison.methods, SPECIALISTS]
    samples = {method: family.decode(results[f"samples/{method}"]) for method in methods}
    if isinstance(generator, TextGenerator):
        untouched = _load_pretrained(models["model"], generator, compute)
        samples[AS_IT_COMES] = _prompted_texts(untouched, training, groups, generator, seed)
    asked_for = np.array([*groups, None])[requests(len(groups), generator.training)]
    frames = [
        frame.assign(method=method, group=asked_for[: len(frame)])
        for method, frame in samples.items()
    ]
    pd.concat(frames).to_parquet(drawn, index=False)
    steps = {method: comparison.steps(method) for method in methods}
    _losses_table(results, groups, steps).to_parquet(losses, index=False)
    stored = {key: array for key, array in results.items() if key.startswith("models/")}
    write_model(weights, stored, groups=groups)


def _groups(training: pd.DataFrame) -> list[str]:
    """List the groups in the order of their numbers, the largest first."""
    return list(training["group"].value_counts().index)


def _losses_table(results: Arrays, groups: list[str], steps: dict[str, int]) -> pd.DataFrame:
    frames = []
    for method in steps:
        columns = {
            "method": method,
            "group": groups,
            "loss": results[f"losses/{method}"],
            "reference": results["reference"],
            "weight": results["weights"] if method == "calibrated" else np.nan,
            "steps": steps[method],
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames)


def _family(
    training: pd.DataFrame,
    held_out: pd.DataFrame,
    generator: Generator,
    model: str,
    models: dict[str, str],
    compute: Compute,
    seed: int,
) -> _Family:
    """Build the model, with the weights from which training starts."""
    groups = _groups(training)
    torch.manual_seed(seed)
    if isinstance(generator, TableGenerator):
        return _table_family(training, generator, model, len(groups), compute, seed)
    if isinstance(generator, ImageGenerator):
        return _image_family(generator, len(groups), compute)
    pretrained = _load_pretrained(models["model"], generator, compute)
    return _text_family(pd.concat([training, held_out]), pretrained, groups)


def _table_family(
    training: pd.DataFrame,
    generator: TableGenerator,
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
    model = model_class(sizes, n_groups, generator.width, generator.sampling_steps, compute)
    return _Family(model, encode, decode)


def _image_family(generator: ImageGenerator, n_groups: int, compute: Compute) -> _Family:
    def encode(frame: pd.DataFrame) -> np.ndarray:
        return images_of(frame, generator.side)

    def decode(images: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"pixels": [image.tobytes() for image in images]})

    model = ImageDiffusion(
        generator.side, n_groups, generator.width, generator.sampling_steps, compute
    )
    return _Family(model, encode, decode)


def _text_family(known: pd.DataFrame, pretrained: Pretrained, groups: list[str]) -> _Family:
    def encode(frame: pd.DataFrame) -> np.ndarray:
        return pretrained.encode(list(frame["text"]))

    def decode(tokens: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({"text": pretrained.decode(tokens)})

    return _Family(LanguageModel(pretrained, encode(known), groups), encode, decode)


def _load_pretrained(source: str, generator: TextGenerator, compute: Compute) -> Pretrained:
    return Pretrained.load(locate(source), generator.model, generator.max_tokens, compute)


def _prompted_texts(
    model: Pretrained,
    training: pd.DataFrame,
    groups: list[str],
    generator: TextGenerator,
    seed: int,
) -> pd.DataFrame:
    """Ask a model for a group by examples of that group, and for none by examples of any."""
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    pools = [training["text"][training["group"] == group] for group in groups]
    pools.append(training["text"])
    counts = np.bincount(requests(len(groups), generator.training))
    texts = []
    for pool, count in zip(pools, counts, strict=True):
        for first in range(0, count, TEXTS_PER_PROMPT):
            examples = pool.iloc[rng.integers(len(pool), size=generator.examples)]
            texts += model.next_lines(list(examples), min(TEXTS_PER_PROMPT, count - first))
    return pd.DataFrame({"text": texts})


def draw_pools(
    weights: Path,
    train: list[Path],
    validation: list[Path],
    generator: Generator,
    model: str,
    draws: float,
    hardware: Hardware,
    seed: int,
    pools: Path,
    models: dict[str, str],
) -> None:
    """Draw the samples from which each method of selection will choose."""
    compute = hardware.choose()
    training = read_part(train, generator)
    held_out = read_part(validation, generator)
    family = _family(training, held_out, generator, model, models, compute, seed)
    network = compute.place(family.model)
    stored, _ = read_model(weights)

    sizes = training["group"].value_counts()
    counts = np.ceil(generator.training.samples * draws_per_sample(sizes, draws)).astype(int)
    frames = []
    for method, trained in SELECTED.items():
        pool = family.decode(draw_pool(network, stored, trained, counts, seed))
        frames.append(pool.assign(method=method, group=sizes.index.repeat(counts)))
    pd.concat(frames).to_parquet(pools, index=False)


def select_from_pools(
    pools: Path,
    drawn: Path,
    train: list[Path],
    generator: Generator,
    seed: int,
    samples: Path,
    layout: Layout | None = None,
) -> None:
    """Select from each pool, and add the result to the other methods' samples.

    The selectors learn from the training part alone.
    """
    training = read_part(train, generator)
    if isinstance(generator, ImageGenerator):
        training = _at_most(training, MAX_SELECTOR_IMAGES, seed)
    real = _contents(training, generator, layout)
    n_kept = generator.training.samples * training["group"].nunique()
    frames = [pd.read_parquet(drawn)]
    for _, pool in pd.read_parquet(pools).groupby("method", sort=False):
        positions = select_positions(
            real,
            _contents(pool, generator, layout),
            real_groups=training["group"].to_numpy(),
            generated_groups=pool["group"].to_numpy(),
            n=n_kept,
            shares="equal",
            random_state=seed,
        )
        frames.append(pool.iloc[positions])
    pd.concat(frames).to_parquet(samples, index=False)


def _at_most(part: pd.DataFrame, count: int, seed: int) -> pd.DataFrame:
    """Draw at most so many samples of each group."""
    return part.sample(frac=1, random_state=seed).groupby("group").head(count)


def _contents(frame: pd.DataFrame, generator: Generator, layout: Layout | None) -> Any:
    """Return what samples are made of: texts, pixels, or a table's columns without the group."""
    if isinstance(generator, TextGenerator):
        return list(frame["text"])
    if isinstance(generator, ImageGenerator):
        return images_of(frame, generator.side).reshape(len(frame), -1) / np.float32(255)
    assert layout is not None
    columns = frame.columns.difference(["method", "group", group_column(layout)], sort=False)
    return frame[columns].reset_index(drop=True)


def audit_methods(
    samples: Path,
    losses: Path,
    train: list[Path],
    test: list[Path],
    experiment: Experiment,
    model: str,
    draws: float,
    hardware: Hardware,
    seed: int,
    audit: Path,
    models: dict[str, str],
    layout: Layout | None = None,
    backbone: Path | None = None,
) -> None:
    """Audit each method's samples against the test part, by both judges."""
    training = read_part(train, experiment)
    real = read_part(test, experiment)
    require_enough(real, _groups(training), "test")
    real = _at_most(real, 2 * experiment.training.samples, seed)  # a floor needs two halves
    compute = Compute.choose("cpu", hardware.precision)
    independent, related = _judges(training, experiment, models, layout, backbone, compute)
    drawn = pd.read_parquet(samples)
    asked = drawn[drawn["group"].notna()]

    table = treatment(independent(real), real["group"], independent(asked), asked, seed)
    real_features = related(real)
    second = treatment(real_features, real["group"], related(asked), asked, seed)
    table = table.join(second[["js", "js_floor", "recall"]].add_prefix("related_"))
    if isinstance(experiment, TextExperiment):
        drawn["looks_like"] = groups_by_letters(training, drawn["text"])
        is_own = drawn["looks_like"] == drawn["group"]
        table["in_own_group"] = is_own.groupby([drawn["method"], drawn["group"]]).mean()

    # A row names its group, and a text's letters show it. That of an image needs an oracle.
    column = group_column(layout) if layout else "looks_like"
    shares = {}
    for method, for_any in drawn[drawn["group"].isna()].groupby("method"):
        evidence = related(for_any) if "pixels" in for_any else for_any[column]
        shares[method] = shares_without_group(real_features, real["group"], evidence, seed)
    table = table.join(pd.concat(shares, names=["method", "group"])).reset_index()
    table = _with_costs(table, pd.read_parquet(losses), training["group"], draws)
    table.assign(model=model, seed=seed, trained_on=len(training)).to_parquet(audit, index=False)


def _with_costs(
    table: pd.DataFrame, losses: pd.DataFrame, groups: pd.Series, draws: float
) -> pd.DataFrame:
    """Add each group's real share and loss, the training steps, and the draws for one sample."""
    shares = groups.value_counts(normalize=True)
    draws_by_group = pd.Series(draws_per_sample(shares, draws), shares.index)
    steps = losses.groupby("method")["steps"].first()
    table = table.merge(losses.drop(columns="steps"), "left", ["method", "group"])
    return table.assign(
        real_share=table["group"].map(shares),
        steps=table["method"].replace(SELECTED).map(steps).fillna(0).astype(int),
        draws=table["group"].map(draws_by_group).where(table["method"].isin(SELECTED), 1.0),
    )


def _judges(
    training: pd.DataFrame,
    experiment: Experiment,
    models: dict[str, str],
    layout: Layout | None,
    backbone: Path | None,
    compute: Compute,
) -> tuple[Features, Features]:
    """Make the features of the independent judge, and of the one that is related to the selector.

    Neither took any part in training.
    """

    def contents(frame: pd.DataFrame) -> Any:
        return _contents(frame, experiment, layout)

    if isinstance(experiment, TextExperiment):
        embedder = Embedder.open(models["embedder"], device="cpu")
        wording = Wording(contents(training))
        return (
            lambda frame: embedder.texts(contents(frame)),
            lambda frame: wording.features(contents(frame)),
        )
    if isinstance(experiment, ImageExperiment):
        side = PATCH * math.ceil(experiment.side / PIXELS_PER_PATCH)
        embed = load_embedder(backbone, side, compute)
        of_pixels = components(contents(training[:MAX_PCA_IMAGES]), experiment.components)
        return (
            lambda frame: embed(torch.from_numpy(images_of(frame, experiment.side))),
            lambda frame: of_pixels(contents(frame)),
        )
    of_rows = components(contents(training), TABLE_COMPONENTS)
    return lambda frame: of_rows(contents(frame)), contents
