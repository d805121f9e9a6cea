"""Versions that torch can take batches from: a table's, or a set of images."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from fairteach.data.images.pixels import Pixels, to_floats
from fairteach.data.table import Table, cell_sizes
from fairteach.teaching.versions import Versions


class TensorVersions(ABC):
    def __init__(
        self, label: np.ndarray, group: np.ndarray, n_groups: int, device: torch.device
    ) -> None:
        self.label, self.group = (torch.tensor(v, device=device) for v in (label, group))
        self.n_groups, self.device = n_groups, device
        self.cell_sizes = cell_sizes(label, group, n_groups)

    def __len__(self) -> int:
        return len(self.label)

    @abstractmethod
    def show(self, rows: Tensor, version: Tensor) -> Tensor:
        """Each row as it would be in the group `version`."""


class TableVersions(TensorVersions):
    def __init__(self, versions: Versions) -> None:
        super().__init__(versions.label, versions.group, versions.n_groups, torch.device("cpu"))
        self.versions = torch.tensor(versions.features, dtype=torch.float32)

    def show(self, rows: Tensor, version: Tensor) -> Tensor:
        return self.versions[rows, version]


class ImageVersions(TensorVersions):
    def __init__(
        self, rows: Table, real: Pixels, moved: Pixels | None = None, *, mirror: bool = False
    ) -> None:
        """`moved` is [image, step, ...]: each image 1 to K - 1 groups on from its own.

        Without it, every version is the real image. `mirror` flips half of those shown.
        """
        super().__init__(rows.label, rows.group, rows.n_groups, real.bytes.device)
        self.real, self.moved, self.mirror = real, moved, mirror

    def show(self, rows: Tensor, version: Tensor) -> Tensor:
        pixels = self.real.bytes.index_select(0, rows)
        if self.moved is not None:
            step = (version - self.group[rows]) % self.n_groups
            position = rows * (self.n_groups - 1) + (step - 1).clamp_min(0)
            moved = self.moved.bytes.flatten(0, 1).index_select(0, position)
            pixels = torch.where((step == 0)[:, None, None, None], pixels, moved)
        if self.mirror:
            flipped = torch.rand(len(rows), 1, 1, 1, device=self.device) < 0.5
            pixels = torch.where(flipped, pixels.flip(2), pixels)
        return to_floats(pixels)
