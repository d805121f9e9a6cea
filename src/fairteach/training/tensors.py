"""From stored NumPy arrays to tensors and back: images, and the state of networks and optimisers.

Images are stored as one array of bytes, which `data.images` decodes from their files. Networks and
optimisers are stored as flat, named arrays, so that nothing is pickled.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from fairteach.data.storage import Arrays
from fairteach.data.table import Table

CHUNK = 256  # images at a time, where nothing is trained

Parts = Mapping[str, nn.Module | Optimizer]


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


def to_arrays(parts: Parts) -> Arrays:
    """Return a copy of the state of each part, under keys of the form `part/tensor`."""
    arrays: Arrays = {}
    for name, part in parts.items():
        tensors = _moments(part) if isinstance(part, Optimizer) else part.state_dict()
        for key, tensor in tensors.items():
            # NumPy has no bf16. fp32 holds it exactly, and loading casts it back.
            storable = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
            arrays[f"{name}/{key}"] = storable.detach().cpu().numpy().copy()
    return arrays


def load_arrays(parts: Parts, arrays: Arrays) -> None:
    """Set each part to the state that `to_arrays` gave. Keys of other parts are ignored."""
    for name, part in parts.items():
        prefix = f"{name}/"
        tensors = {
            key.removeprefix(prefix): torch.tensor(array)
            for key, array in arrays.items()
            if key.startswith(prefix)
        }
        if isinstance(part, Optimizer):
            _load_moments(part, tensors)
        else:
            part.load_state_dict(tensors)


def _moments(optimiser: Optimizer) -> dict[str, Tensor]:
    """Return what the optimiser keeps for each parameter, under keys such as `0.exp_avg`."""
    tensors = {}
    for index, moments in optimiser.state_dict()["state"].items():
        for moment, tensor in moments.items():
            tensors[f"{index}.{moment}"] = tensor
    return tensors


def _load_moments(optimiser: Optimizer, tensors: dict[str, Tensor]) -> None:
    parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
    moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        index, moment = key.split(".")
        # Fused optimisers assume that a moment lies in memory as its parameter does.
        like = parameters[int(index)] if tensor.ndim else tensor
        moments[int(index)][moment] = torch.empty_like(like).copy_(tensor)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
