"""The neural generator for tables: a transform of the rows, and the networks behind it.

The four networks of Figure 1 and the likelihood, for tables.

The neural generator's view of a table, and the way back to valid rows.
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
from fairteach.gft.generator.networks import Code, Networks, Weighted, group_mmd
from fairteach.gft.generator.training import Trainer
from fairteach.gft.settings import AdversarySettings, FinetuneSettings, GeneratorSettings
from fairteach.training.state import load_arrays, to_arrays

KNOTS = 200


@dataclass(frozen=True)
class RowTransform:
    """Numeric columns first, then one block of one-hot columns per categorical column."""

    columns: list[str]
    marginals: dict[str, Marginal]
    moments: dict[str, tuple[float, float]] | None
    """Means and standard deviations. Without them, numbers become normal scores."""
    categories: dict[str, list[str]]
    n_rows: int

    @classmethod
    def fit(cls, features: pd.DataFrame, *, ranks: bool) -> Self:
        numbers = {name: features[name].to_numpy(float) for name in numeric_columns(features)}
        marginals = {name: Marginal.fit(values, KNOTS) for name, values in numbers.items()}
        moments = {name: (float(x.mean()), float(x.std()) or 1.0) for name, x in numbers.items()}
        kept = None if ranks else moments
        return cls(list(features.columns), marginals, kept, categories(features), len(features))

    @property
    def block_sizes(self) -> list[int]:
        return [len(known) for known in self.categories.values()]

    def encode(self, features: pd.DataFrame, uniforms: np.ndarray) -> np.ndarray:
        """`uniforms` are [numeric column, row]."""
        numbers = [
            self._encode_number(name, features[name].to_numpy(float), own)
            for name, own in zip(self.marginals, uniforms, strict=True)
        ]
        flags = [one_hot(features[name], known) for name, known in self.categories.items()]
        return np.column_stack([*numbers, *flags]).astype(float)

    def decode(self, x: np.ndarray, index: pd.Index) -> pd.DataFrame:
        """Known categories, and numbers in the observed range, rounded as the data's are."""
        numbers, *blocks, _ = np.split(
            x, np.cumsum([len(self.marginals), *self.block_sizes]), axis=1
        )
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
        return ndtri(self.marginals[name].rank(values, uniforms).clip(margin, 1 - margin))

    def _decode_number(self, name: str, scores: np.ndarray) -> np.ndarray:
        if self.moments:
            mean, scale = self.moments[name]
            return self.marginals[name].snap(scores * scale + mean)
        return self.marginals[name].quantile(ndtr(scores))


TEMPERATURE = 0.5  # of the softmax that carries gradients through a sampled category


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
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
        block = torch.tensor([n for n, size in enumerate(sizes) for _ in range(size)]).long()
        self.register_buffer("block", block, persistent=False)
        self.register_buffer("member", torch.eye(len(sizes))[block], persistent=False)

    def sum(self, values: Tensor) -> Tensor:
        return values @ self.member @ self.member.T

    def is_largest(self, shares: Tensor) -> Tensor:
        index = self.block.expand_as(shares)
        largest = torch.zeros_like(shares).scatter_reduce(1, index, shares, "amax")
        return shares == largest.gather(1, index)


class TabularNetworks(Networks):
    """`x` are encoded rows: see `RowTransform`."""

    settings: GeneratorSettings

    def __init__(
        self, n_numeric: int, block_sizes: list[int], n_groups: int, settings: GeneratorSettings
    ) -> None:
        super().__init__()
        self.settings, self.additions = settings, settings.additions
        self.sizes, self.blocks = [n_numeric, sum(block_sizes)], Blocks(block_sizes)
        width, hidden = sum(self.sizes), settings.hidden
        # A dimension of U that the decoder does not need is where the group leaks through.
        latent = max(n_numeric, 1) if settings.latent == "auto" else settings.latent
        self.encoder = mlp(width + n_groups, hidden, 2 * latent)
        self.decoder = mlp(latent + n_groups, hidden, width)
        self.critic = mlp(width, hidden, 2 * n_groups)
        self.adversary = mlp(latent, hidden, n_groups)

    def encode(self, x: Tensor, a: Tensor) -> Code:
        seen = a if self.additions.encoder_sees_group else torch.zeros_like(a)
        return Code(*self.encoder(torch.cat([x, seen], 1)).chunk(2, 1))

    def reconstruct_and_move(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, u: Tensor
    ) -> tuple[Tensor, Tensor]:
        decoded = self.decode(torch.cat([u, code.mean, code.mean]), torch.cat([a, a, target]))
        reconstructed, own, new = decoded.chunk(3)
        return self.reconstruction_loss(reconstructed, x).mean(), self.counterfactual(x, own, new)

    def added_terms(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, fake: Tensor
    ) -> Weighted:
        return {
            "mmd": (self.settings.weights.mmd, group_mmd(code.mean, a)),
            "proximity": (self.settings.weights.proximity, (fake - x).abs().sum(1).mean()),
        }

    def decode(self, u: Tensor, a: Tensor) -> Tensor:
        """p(X | U, A): the numbers' means, then the categories' log-probabilities."""
        means, logits = self.decoder(torch.cat([u, a], 1)).split(self.sizes, 1)
        logits = logits.clamp(-30, 30)
        return torch.cat([means, logits - self.blocks.sum(logits.exp()).log()], 1)

    def reconstruction_loss(self, decoded: Tensor, x: Tensor) -> Tensor:
        """-log p(x | u, a) of each row, up to a constant."""
        n = self.sizes[0]
        numbers = (decoded[:, :n] - x[:, :n]).square().sum(1) / (2 * self.settings.noise**2)
        return numbers - self.settings.weights.categorical * (decoded[:, n:] * x[:, n:]).sum(1)

    def counterfactual(
        self, x: Tensor, own: Tensor, new: Tensor, uniforms: Tensor | None = None
    ) -> Tensor:
        """Eq. 3: `x` in a new group, given its code as decoded in its `own` and the `new` one.

        `uniforms` are the categories' noise. In training it is drawn afresh.
        """
        rows, before, after = (t.split(self.sizes, 1) for t in (x, own, new))
        numbers = rows[0] + after[0] - before[0] if self.additions.add_difference else after[0]
        uniforms = torch.rand_like(after[1]) if uniforms is None else uniforms
        return torch.cat(
            [numbers, self._move_categories(rows[1], before[1], after[1], uniforms)], 1
        )

    def _move_categories(
        self, observed: Tensor, before: Tensor, after: Tensor, uniforms: Tensor
    ) -> Tensor:
        """Gumbel-max sampling, with a straight-through gradient."""
        waits = -uniforms.clamp_min(1e-12).log()
        if self.additions.keep_category_noise:
            # Picture a race of exponential clocks with rates p. The observed category rang first,
            # and the others some time later. Keeping that luck, rerun the race at the new rates.
            first = self.blocks.sum(waits * observed)
            waits = first * before.exp() + waits * (1 - observed)
        odds = ((after - waits.clamp_min(1e-12).log()) / TEMPERATURE).clamp_min(-20).exp()
        soft = odds / self.blocks.sum(odds)
        return self.blocks.is_largest(soft.detach()) + (soft - soft.detach())


ABOUT = TypeAdapter(tuple[list[str], RowTransform, GeneratorSettings])


@dataclass(frozen=True)
class NeuralGenerator:
    """A `TableGenerator`."""

    groups: list[str]
    transform: RowTransform
    networks: TabularNetworks

    @classmethod
    def untrained(cls, rows: Table, settings: GeneratorSettings, seed: int) -> Self:
        torch.manual_seed(seed)
        transform = RowTransform.fit(rows.features, ranks=settings.additions.rank_normalise)
        return cls._of(list(rows.groups), transform, settings)

    @classmethod
    def _of(cls, groups: list[str], transform: RowTransform, settings: GeneratorSettings) -> Self:
        sizes = len(transform.marginals), transform.block_sizes, len(groups)
        return cls(groups, transform, TabularNetworks(*sizes, settings))

    def tensors(self, rows: Table, seed: int) -> tuple[Tensor, Tensor]:
        """Encoded rows and one-hot groups to train on, on the networks' device."""
        device = next(self.networks.parameters()).device
        uniforms = np.random.default_rng(seed).random((len(self.transform.marginals), len(rows)))
        x, a = self._encoded(rows, uniforms)
        return x.float().to(device), a.float().to(device)

    def train(
        self, rows: Table, adversary: AdversarySettings, finetune: FinetuneSettings, seed: int
    ) -> None:
        """All three phases. The pipeline runs them as three rules, to the same end."""
        trainer = Trainer(self.networks, *self.tensors(rows, seed), seed)
        trainer.pretrain()
        trainer.fit_adversary(adversary)
        trainer.finetune(finetune, adversary)

    @torch.no_grad()
    def codes(self, rows: Table, seed: int) -> np.ndarray:
        """The mean of q(U | X) for each row."""
        networks, x, a, _ = self._row_by_row(rows, seed)
        return networks.encode(x, a).mean.numpy()

    @torch.no_grad()
    def versions(self, rows: Table, seed: int) -> list[pd.DataFrame]:
        networks, x, a, uniforms = self._row_by_row(rows, seed)
        u = networks.encode(x, a).mean
        own = networks.decode(u, a)
        versions = []
        for group, target in enumerate(torch.eye(len(self.groups), dtype=x.dtype)):
            new = networks.decode(u, target.expand_as(a))
            moved = networks.counterfactual(x, own, new, uniforms)
            version = self.transform.decode(moved.numpy(), rows.features.index)
            stays = a[:, group].bool().numpy()
            versions.append(version.mask(np.tile(stays[:, None], version.shape[1]), rows.features))
        return versions

    def save(self, path: File, **details: Any) -> None:
        about = ABOUT.dump_python(
            (self.groups, self.transform, self.networks.settings), mode="json"
        )
        write_stored(path, "neural", about, to_arrays({"networks": self.networks}), **details)

    @classmethod
    def load(cls, path: File) -> Self:
        about, arrays = read_stored(path, "neural")
        try:
            generator = cls._of(*ABOUT.validate_python(about))
            load_arrays({"networks": generator.networks}, arrays)
        except (ValueError, RuntimeError) as error:
            raise damaged(path) from error
        return generator

    def _encoded(self, rows: Table, uniforms: np.ndarray) -> tuple[Tensor, Tensor]:
        a = F.one_hot(torch.tensor(group_codes(rows, self.groups)), len(self.groups))
        return torch.tensor(self.transform.encode(rows.features, uniforms)), a.double()

    def _row_by_row(self, rows: Table, seed: int) -> tuple[TabularNetworks, Tensor, Tensor, Tensor]:
        """The networks, x, a and the categories' noise.

        A matrix product rounds a row by its place among the others. In float64 that is far too
        little to change a decoded value.
        """
        noise = RowNoise.of(rows.features[self.transform.columns], rows.group_names, seed)
        n_numeric, n_flags = self.networks.sizes
        x, a = self._encoded(rows, noise.uniforms("ranks", n_numeric))
        networks = deepcopy(self.networks).cpu().double()
        return networks, x, a, torch.tensor(noise.uniforms("categories", n_flags).T)
