"""The paper's generator for tables.

`RowTransform` turns rows into numbers and back into valid rows. `TabularNetworks` are the four
networks of Figure 1 on those numbers, and `NeuralGenerator` holds the two together.
"""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from pydantic import TypeAdapter
from scipy.special import ndtr, ndtri
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.data.table import Table, categories, numeric_columns, one_hot
from fairteach.flips.generators import (
    File,
    Marginal,
    RowNoise,
    damaged,
    group_codes,
    read_stored,
    write_stored,
)
from fairteach.gft.generator.training import Code, Networks, Trainer, Weighted, group_mmd
from fairteach.gft.settings import AdversarySettings, FinetuneSettings, GeneratorSettings
from fairteach.training.tensors import load_arrays, to_arrays

KNOTS = 200  # of each numeric column's stored distribution
TEMPERATURE = 0.5  # of the softmax that carries gradients through a sampled category


@dataclass(frozen=True)
class RowTransform:
    """Encodes rows as their numeric columns, then one block of one-hot columns per category."""

    columns: list[str]
    marginals: dict[str, Marginal]
    moments: dict[str, tuple[float, float]] | None
    """Means and standard deviations. Without them, numbers become normal scores."""
    categories: dict[str, list[str]]
    n_rows: int

    @classmethod
    def fit(cls, features: pd.DataFrame, *, ranks: bool) -> Self:
        """Learn the columns. With `ranks` numbers become normal scores, and else standardised."""
        marginals = {}
        moments = {}
        for name in numeric_columns(features):
            values = features[name].to_numpy(float)
            marginals[name] = Marginal.fit(values, KNOTS)
            moments[name] = (float(values.mean()), float(values.std()) or 1.0)
        return cls(
            columns=list(features.columns),
            marginals=marginals,
            moments=None if ranks else moments,
            categories=categories(features),
            n_rows=len(features),
        )

    @property
    def block_sizes(self) -> list[int]:
        """The number of categories of each categorical column."""
        return [len(known) for known in self.categories.values()]

    def encode(self, features: pd.DataFrame, uniforms: np.ndarray) -> np.ndarray:
        """Encode rows. `uniforms`, [numeric column, row], break the ties between ranks."""
        numbers = [
            self._encode_number(name, features[name].to_numpy(float), uniform)
            for name, uniform in zip(self.marginals, uniforms, strict=True)
        ]
        flags = [one_hot(features[name], known) for name, known in self.categories.items()]
        return np.column_stack([*numbers, *flags]).astype(float)

    def decode(self, x: np.ndarray, index: pd.Index) -> pd.DataFrame:
        """Return valid rows: known categories, and numbers in range, rounded as the data's are."""
        boundaries = np.cumsum([len(self.marginals), *self.block_sizes])[:-1]
        numbers, *blocks = np.split(x, boundaries, axis=1)
        columns = {
            name: self._decode_number(name, scores)
            for name, scores in zip(self.marginals, numbers.T, strict=True)
        }
        for (name, known), block in zip(self.categories.items(), blocks, strict=True):
            columns[name] = np.asarray(known)[block.argmax(axis=1)]
        return pd.DataFrame(columns, index=index)[self.columns]

    def _encode_number(self, name: str, values: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        if self.moments:
            mean, scale = self.moments[name]
            return (values - mean) / scale
        # Equal values are spread over the ranks that they share. A spike, such as the zeros of
        # `capital_gain`, can then grow or shrink smoothly.
        margin = 0.5 / self.n_rows
        ranks = self.marginals[name].rank(values, uniforms)
        return ndtri(ranks.clip(margin, 1 - margin))

    def _decode_number(self, name: str, scores: np.ndarray) -> np.ndarray:
        if self.moments:
            mean, scale = self.moments[name]
            return self.marginals[name].snap(scores * scale + mean)
        return self.marginals[name].quantile(ndtr(scores))


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    """Build a network with two hidden layers."""
    return nn.Sequential(
        nn.Linear(inputs, hidden),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Linear(hidden, hidden),
        nn.LeakyReLU(0.2, inplace=True),
        nn.Linear(hidden, outputs),
    )


class Blocks(nn.Module):
    """Sums and maxima within each categorical column's one-hot block, for all columns at once."""

    block: Tensor
    member: Tensor

    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        block = torch.tensor(np.repeat(np.arange(len(sizes)), sizes))  # of each one-hot column
        self.register_buffer("block", block, persistent=False)
        self.register_buffer("member", torch.eye(len(sizes))[block], persistent=False)

    def sum(self, values: Tensor) -> Tensor:
        """Return, in every place, the sum of that place's block."""
        return values @ self.member @ self.member.T

    def is_largest(self, shares: Tensor) -> Tensor:
        """Mark the largest of the non-negative `shares` in each block."""
        index = self.block.expand_as(shares)
        largest = torch.zeros_like(shares).scatter_reduce(1, index, shares, "amax")
        return shares == largest.gather(1, index)


class TabularNetworks(Networks):
    """The networks of Figure 1 for rows that a `RowTransform` has encoded."""

    settings: GeneratorSettings

    def __init__(
        self, n_numeric: int, block_sizes: list[int], n_groups: int, settings: GeneratorSettings
    ) -> None:
        super().__init__()
        self.settings = settings
        self.additions = settings.additions
        self.sizes = [n_numeric, sum(block_sizes)]  # the numbers, then the one-hot columns
        self.blocks = Blocks(block_sizes)
        width = sum(self.sizes)
        hidden = settings.hidden
        # A dimension of U that the decoder does not need is where the group leaks through.
        latent = max(n_numeric, 1) if settings.latent == "auto" else settings.latent
        self.encoder = mlp(width + n_groups, hidden, 2 * latent)
        self.decoder = mlp(latent + n_groups, hidden, width)
        self.critic = mlp(width, hidden, 2 * n_groups)
        self.adversary = mlp(latent, hidden, n_groups)

    def encode(self, x: Tensor, a: Tensor) -> Code:
        """Return q(U | X), or q(U | X, A) if the encoder sees the group."""
        seen = a if self.additions.encoder_sees_group else torch.zeros_like(a)
        mean, log_variance = self.encoder(torch.cat([x, seen], 1)).chunk(2, 1)
        return Code(mean, log_variance)

    def reconstruct_and_move(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, u: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Reconstruct from the sampled code `u`, and move from the code's mean."""
        decoded = self.decode(torch.cat([u, code.mean, code.mean]), torch.cat([a, a, target]))
        reconstructed, before, after = decoded.chunk(3)
        loss = self.reconstruction_loss(reconstructed, x).mean()
        return loss, self.counterfactual(x, before, after)

    def added_terms(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, fake: Tensor
    ) -> Weighted:
        """Return the discrepancy between the groups' codes, and the size of the change to a row."""
        return {
            "mmd": (self.settings.weights.mmd, group_mmd(code.mean, a)),
            "proximity": (self.settings.weights.proximity, (fake - x).abs().sum(1).mean()),
        }

    def decode(self, u: Tensor, a: Tensor) -> Tensor:
        """Return p(X | U, A): the numbers' means, then the categories' log-probabilities."""
        means, logits = self.decoder(torch.cat([u, a], 1)).split(self.sizes, 1)
        logits = logits.clamp(-30, 30)
        log_p = logits - self.blocks.sum(logits.exp()).log()
        return torch.cat([means, log_p], 1)

    def reconstruction_loss(self, decoded: Tensor, x: Tensor) -> Tensor:
        """Compute -log p(x | u, a) for each row, up to a constant: the first term of Eq. 5."""
        n = self.sizes[0]
        gaussian = (decoded[:, :n] - x[:, :n]).square().sum(1) / (2 * self.settings.noise**2)
        log_p = (decoded[:, n:] * x[:, n:]).sum(1)
        return gaussian - self.settings.weights.categorical * log_p

    def counterfactual(
        self, x: Tensor, before: Tensor, after: Tensor, uniforms: Tensor | None = None
    ) -> Tensor:
        """Compute Eq. 3: `x` in a new group.

        `before` and `after` are its code as decoded in its present group and in the new one.
        `uniforms` are the categories' noise. In training it is drawn afresh.
        """
        numbers, observed = x.split(self.sizes, 1)
        means_before, log_p_before = before.split(self.sizes, 1)
        means_after, log_p_after = after.split(self.sizes, 1)
        if self.additions.add_difference:
            new_numbers = numbers + means_after - means_before
        else:
            new_numbers = means_after
        if uniforms is None:
            uniforms = torch.rand_like(log_p_after)
        new_categories = self._move_categories(observed, log_p_before, log_p_after, uniforms)
        return torch.cat([new_numbers, new_categories], 1)

    def _move_categories(
        self, observed: Tensor, before: Tensor, after: Tensor, uniforms: Tensor
    ) -> Tensor:
        """Draw the new categories by Gumbel-max sampling, with a straight-through gradient."""
        waits = -uniforms.clamp_min(1e-12).log()
        if self.additions.keep_category_noise:
            # Picture a race of exponential clocks with rates p. The observed category rang first,
            # and the others some time later. Keeping that luck, rerun the race at the new rates.
            first = self.blocks.sum(waits * observed)
            waits = first * before.exp() + waits * (1 - observed)
        perturbed = after - waits.clamp_min(1e-12).log()
        odds = (perturbed / TEMPERATURE).clamp_min(-20).exp()
        soft = odds / self.blocks.sum(odds)
        hard = self.blocks.is_largest(soft.detach())
        return hard + (soft - soft.detach())


# The JSON part of a saved generator: its groups, its transform and its settings.
ABOUT = TypeAdapter(tuple[list[str], RowTransform, GeneratorSettings])


@dataclass(frozen=True)
class NeuralGenerator:
    """The paper's generator as a `TableGenerator`, which takes and gives ordinary rows."""

    groups: list[str]
    transform: RowTransform
    networks: TabularNetworks

    @classmethod
    def untrained(cls, rows: Table, settings: GeneratorSettings, seed: int) -> Self:
        """Fit the transform to `rows`, and build networks with random weights."""
        torch.default_generator.manual_seed(int(seed))  # the CPU's alone
        transform = RowTransform.fit(rows.features, ranks=settings.additions.rank_normalise)
        return cls._with_new_networks(list(rows.groups), transform, settings)

    @classmethod
    def _with_new_networks(
        cls, groups: list[str], transform: RowTransform, settings: GeneratorSettings
    ) -> Self:
        n_numeric = len(transform.marginals)
        networks = TabularNetworks(n_numeric, transform.block_sizes, len(groups), settings)
        return cls(groups, transform, networks)

    def tensors(self, rows: Table, seed: int) -> tuple[Tensor, Tensor]:
        """Return the encoded rows and one-hot groups to train on, on the networks' device."""
        device = next(self.networks.parameters()).device
        uniforms = np.random.default_rng(seed).random((len(self.transform.marginals), len(rows)))
        x, a = self._encoded(rows, uniforms)
        return x.float().to(device), a.float().to(device)

    def train(
        self, rows: Table, adversary: AdversarySettings, finetune: FinetuneSettings, seed: int
    ) -> None:
        """Run all three phases. The pipeline runs them as three rules, with the same result."""
        x, a = self.tensors(rows, seed)
        trainer = Trainer(self.networks, x, a, seed)
        trainer.pretrain()
        trainer.fit_adversary(adversary)
        trainer.finetune(finetune, adversary)

    @torch.no_grad()
    def codes(self, rows: Table, seed: int) -> np.ndarray:
        """Return the mean of q(U | X) for each row."""
        networks, x, a, _ = self._for_inference(rows, seed)
        return networks.encode(x, a).mean.numpy()

    @torch.no_grad()
    def versions(self, rows: Table, seed: int) -> list[pd.DataFrame]:
        """Return `rows` as they would be in each group. In its own group, a row is the real one."""
        networks, x, a, uniforms = self._for_inference(rows, seed)
        u = networks.encode(x, a).mean
        before = networks.decode(u, a)
        versions = []
        for group, target in enumerate(torch.eye(len(self.groups), dtype=x.dtype)):
            after = networks.decode(u, target.expand_as(a))
            moved = networks.counterfactual(x, before, after, uniforms)
            version = self.transform.decode(moved.numpy(), rows.features.index)
            in_group = a[:, group].bool().numpy()
            stays_real = np.tile(in_group[:, None], version.shape[1])
            versions.append(version.mask(stays_real, rows.features))
        return versions

    def save(self, path: File, **details: Any) -> None:
        """Store the generator in one file. `details` go into the file's JSON."""
        about = ABOUT.dump_python(
            (self.groups, self.transform, self.networks.settings), mode="json"
        )
        write_stored(path, "neural", about, to_arrays({"networks": self.networks}), **details)

    @classmethod
    def load(cls, path: File) -> Self:
        """Read a generator that `save` stored."""
        about, arrays = read_stored(path, "neural")
        try:
            generator = cls._with_new_networks(*ABOUT.validate_python(about))
            load_arrays({"networks": generator.networks}, arrays)
        except (ValueError, RuntimeError) as error:
            raise damaged(path) from error
        return generator

    def _encoded(self, rows: Table, uniforms: np.ndarray) -> tuple[Tensor, Tensor]:
        a = F.one_hot(torch.tensor(group_codes(rows, self.groups)), len(self.groups))
        return torch.tensor(self.transform.encode(rows.features, uniforms)), a.double()

    def _for_inference(
        self, rows: Table, seed: int
    ) -> tuple[TabularNetworks, Tensor, Tensor, Tensor]:
        """Return the networks in float64, x, a and the categories' noise, which is each row's own.

        A matrix product rounds a row by its place among the others. In float64 that is far too
        little to change a decoded value.
        """
        noise = RowNoise.of(rows, self.transform.columns, seed)
        n_numeric, n_flags = self.networks.sizes
        x, a = self._encoded(rows, noise.uniforms("ranks", n_numeric))
        networks = deepcopy(self.networks).cpu().double()
        return networks, x, a, torch.tensor(noise.uniforms("categories", n_flags).T)
