"""A counterfactual generator for tables: a transform of the rows, and the networks behind it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from fairteach.counterfactual.settings import AdversarySettings, FinetuneSettings, GeneratorSettings
from fairteach.counterfactual.tabular.networks import TabularNetworks
from fairteach.counterfactual.tabular.transform import RowTransform
from fairteach.counterfactual.training import Trainer
from fairteach.data.table import Table


@dataclass(frozen=True)
class Generator:
    transform: RowTransform
    networks: TabularNetworks

    @classmethod
    def untrained(cls, rows: Table, settings: GeneratorSettings, seed: int) -> Self:
        torch.manual_seed(seed)
        transform = RowTransform.fit(rows.features, ranks=settings.additions.rank_normalise)
        networks = TabularNetworks(
            len(transform.observed), transform.block_sizes, len(rows.groups), settings
        )
        return cls(transform, networks)

    def tensors(self, rows: Table, seed: int) -> tuple[Tensor, Tensor]:
        """Encoded rows and one-hot groups, on the networks' device."""
        device = next(self.networks.parameters()).device
        x = torch.tensor(self.transform.encode(rows.features, np.random.default_rng(seed)))
        a = F.one_hot(torch.tensor(rows.group), len(rows.groups)).float()
        return x.to(device), a.to(device)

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
        return self.networks.encode(*self.tensors(rows, seed)).mean.cpu().numpy()

    @torch.no_grad()
    def versions(self, rows: Table, seed: int) -> list[pd.DataFrame]:
        """The rows as they would be in each group. In its own group, a row is the real one."""
        torch.manual_seed(seed)
        x, a = self.tensors(rows, seed)
        u = self.networks.encode(x, a).mean
        own = self.networks.decode(u, a)
        versions = []
        for group, target in enumerate(torch.eye(len(rows.groups), device=x.device)):
            moved = self.networks.counterfactual(
                x, own, self.networks.decode(u, target.expand_as(a))
            )
            version = self.transform.decode(moved.cpu().numpy(), rows.features.index)
            version.loc[rows.group == group] = rows.features.loc[rows.group == group]
            versions.append(version)
        return versions
