"""Decoded images as tensors: the bytes that are stored, and the floats that networks take.

No image file is decoded here. `data.images` does that, once, into one NumPy array.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fairteach.data.table import Table

CHUNK = 256  # images at a time, where nothing is trained


def to_floats(pixels: Tensor) -> Tensor:
    """Turn [image, row, column, channel] bytes into [image, channel, row, column] from -1 to 1.

    In memory the result is channels-last already.
    """
    return pixels.permute(0, 3, 1, 2).float().div_(127.5).sub_(1)


def to_bytes(images: Tensor) -> Tensor:
    """Turn images from -1 to 1 back into bytes. This is the inverse of `to_floats`."""
    return ((images + 1) * 127.5).round().clamp(0, 255).byte().permute(0, 2, 3, 1)


def one_hot_groups(rows: Table, device: torch.device) -> Tensor:
    """Return the rows' groups as a one-hot [row, group] tensor on `device`."""
    return torch.eye(rows.n_groups)[torch.tensor(rows.group)].to(device)


@dataclass(frozen=True)
class Pixels:
    """Square images as bytes, [image, row, column, channel]. Indexing gives a batch of floats."""

    bytes: Tensor

    @classmethod
    def read(cls, path: Path, device: torch.device) -> Self:
        """Read a NumPy file of images.

        On a CPU the file stays mapped. A GPU gets all of it once, so no batch is sent later.
        """
        return cls(torch.from_numpy(np.load(path, mmap_mode="c")).to(device))

    def __len__(self) -> int:
        return len(self.bytes)

    def __getitem__(self, rows: Tensor) -> Tensor:
        return to_floats(self.bytes.index_select(0, rows))

    @property
    def side(self) -> int:
        """The width and height of an image, in pixels."""
        return self.bytes.shape[-2]

    def chunks(self) -> Iterator[Tensor]:
        """Yield the positions of all images, `CHUNK` at a time."""
        return iter(torch.arange(len(self), device=self.bytes.device).split(CHUNK))
