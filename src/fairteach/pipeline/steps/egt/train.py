"""Train one model by every method, and sample each. This job is given no test row."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from fairteach.egt.diffusion import GaussianTable, ImageDiffusion, SoftmaxTable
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
from fairteach.embeddings.weights import locate
from fairteach.gft.generator.tables import RowTransform
from fairteach.pipeline.data.egt_samples import images_of, read_part, require_enough
from fairteach.training.checkpoints import Checkpointer
from fairteach.training.device import Compute, Hardware

PER_PROMPT = 25  # texts that the model as it comes writes after one choice of examples


@dataclass(frozen=True)
class Family:
    """A model, and the way from real samples to its tensors and back."""

    model: Conditional
    encode: Callable[[pd.DataFrame], np.ndarray]
    decode: Callable[[np.ndarray], pd.DataFrame]


def main(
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
    compute, parts = hardware.choose(), [read_part(f, experiment) for f in (train, validation)]
    groups = list(parts[0]["group"].value_counts().index)
    require_enough(parts[1], groups, "validation")
    torch.manual_seed(seed)
    if isinstance(experiment, TableExperiment):
        family = of_table(parts[0], experiment, model, len(groups), compute, seed)
    elif isinstance(experiment, ImageExperiment):
        family = of_images(experiment, len(groups), compute)
    else:
        family = of_texts(pd.concat(parts), load(models["model"], experiment, compute), groups)

    fitted, held_out = [
        Grouped.of(family.encode(part), pd.Index(groups).get_indexer(part["group"]), compute.device)
        for part in parts
    ]
    network = compute.place(family.model)
    results = Comparison(network, fitted, held_out, experiment.training, seed).run(checkpointer)

    drawn = {method: family.decode(results[f"samples/{method}"]) for method in METHODS}
    if isinstance(experiment, TextExperiment):
        pretrained = load(models["model"], experiment, compute)
        drawn[AS_IT_COMES] = as_it_comes(pretrained, parts[0], groups, experiment, seed)
    asked = np.array([*groups, None])[requests(len(groups), experiment.training)]
    frames = [frame.assign(method=method, group=asked) for method, frame in drawn.items()]
    pd.concat(frames).to_parquet(samples, index=False)
    by_method = [
        pd.DataFrame(
            {"method": method, "group": groups, "loss": results[f"losses/{method}"]}
        ).assign(
            reference=results["reference"],
            weight=results["weights"] if method == "calibrated" else np.nan,
        )
        for method in METHODS
    ]
    pd.concat(by_method).to_parquet(losses, index=False)


def of_table(
    train: pd.DataFrame,
    experiment: TableExperiment,
    denoiser: str,
    n_groups: int,
    compute: Compute,
    seed: int,
) -> Family:
    transform = RowTransform.fit(train.drop(columns="group"), ranks=True)
    sizes, rng = [len(transform.marginals), *transform.block_sizes], np.random.default_rng(seed)
    kind = {"gaussian": GaussianTable, "softmax": SoftmaxTable}[denoiser]
    return Family(
        kind(sizes, n_groups, experiment.width, experiment.sampling_steps, compute),
        lambda frame: transform.encode(frame, rng.random((sizes[0], len(frame)))).astype(
            np.float32
        ),
        lambda x: transform.decode(x, pd.RangeIndex(len(x))),
    )


def of_images(experiment: ImageExperiment, n_groups: int, compute: Compute) -> Family:
    side = experiment.side
    model = ImageDiffusion(side, n_groups, experiment.width, experiment.sampling_steps, compute)
    return Family(
        model,
        lambda frame: images_of(frame, side),
        lambda images: pd.DataFrame({"pixels": [image.tobytes() for image in images]}),
    )


def of_texts(known: pd.DataFrame, pretrained: Pretrained, groups: list[str]) -> Family:
    def encode(frame: pd.DataFrame) -> np.ndarray:
        return pretrained.encode(list(frame["text"]))

    model = LanguageModel(pretrained, encode(known), groups)
    return Family(model, encode, lambda ids: pd.DataFrame({"text": pretrained.decode(ids)}))


def load(source: str, experiment: TextExperiment, compute: Compute) -> Pretrained:
    return Pretrained.load(locate(source), experiment.model, experiment.max_tokens, compute)


def as_it_comes(
    model: Pretrained, train: pd.DataFrame, groups: list[str], experiment: TextExperiment, seed: int
) -> pd.DataFrame:
    """It is asked for a group by examples of that group, and for none by examples of any."""
    torch.manual_seed(seed)
    rng, texts = np.random.default_rng(seed), []
    pools = [*(train["text"][train["group"] == group] for group in groups), train["text"]]
    for pool, count in zip(
        pools, np.bincount(requests(len(groups), experiment.training)), strict=True
    ):
        for first in range(0, count, PER_PROMPT):
            examples = pool.iloc[rng.integers(len(pool), size=experiment.examples)]
            texts += model.next_lines(list(examples), min(PER_PROMPT, count - first))
    return pd.DataFrame({"text": texts})
