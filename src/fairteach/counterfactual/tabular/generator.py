"""The neural generator for tables: a transform of the rows, and the networks behind it."""

from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from pydantic import TypeAdapter
from torch import Tensor
from torch.nn import functional as F

from fairteach.counterfactual.settings import AdversarySettings, FinetuneSettings, GeneratorSettings
from fairteach.counterfactual.tabular.interface import (
    File,
    damaged,
    group_codes,
    read_stored,
    write_stored,
)
from fairteach.counterfactual.tabular.networks import TabularNetworks
from fairteach.counterfactual.tabular.noise import RowNoise
from fairteach.counterfactual.tabular.transform import RowTransform
from fairteach.counterfactual.training import Trainer
from fairteach.data.table import Table
from fairteach.training.state import load_arrays, to_arrays

ABOUT = TypeAdapter(tuple[list[str], RowTransform, GeneratorSettings])


@dataclass(frozen=True)
class Generator:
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
