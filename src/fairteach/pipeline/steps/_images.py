"""What the steps on images share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from fairteach.counterfactual.images.networks import ImageNetworks
from fairteach.counterfactual.settings import ImageGeneratorSettings
from fairteach.data.images.pixels import Pixels
from fairteach.data.table import Table
from fairteach.teaching.students.architectures import ARCHITECTURES
from fairteach.teaching.students.network import Student
from fairteach.teaching.tensor_versions import ImageVersions
from fairteach.training.device import Compute, device_name
from fairteach.training.state import load_arrays, to_arrays
from fairteach.training.storage import read_model, write_model


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: str
    compile: bool

    def choose(self) -> Compute:
        return Compute.choose(self.device, self.precision, self.compile)


def read_images(files: list[Path], compute: Compute) -> tuple[Table, Pixels]:
    """One part's labels and images."""
    return Table.read(files[0]), Pixels.read(files[1], compute.device)


def read_image_versions(
    files: list[Path], compute: Compute, *, mirror: bool = False
) -> ImageVersions:
    """One part's labels, images and, if there is a third file, counterfactuals."""
    moved = [Pixels.read(path, compute.device) for path in files[2:]]
    return ImageVersions(*read_images(files, compute), *moved, mirror=mirror)


def write_network(path: Path, student: Student, kind: str, side: int, **details: Any) -> None:
    arrays = to_arrays({"network": student.network})
    shape = {"kind": kind, "side": side, "outputs": len(arrays["network/1.bias"])}
    write_model(path, arrays, network=shape, device=device_name(student.compute.device), **details)


def read_network(path: Path, compute: Compute) -> nn.Sequential:
    """A classifier that no longer learns."""
    arrays, details = read_model(path)
    shape = details["network"]
    network = ARCHITECTURES[shape["kind"]](shape["side"], shape["outputs"])
    load_arrays({"network": network}, arrays)
    return compute.place(network).eval().requires_grad_(False)


def read_image_generator(
    path: Path, settings: ImageGeneratorSettings, side: int, n_groups: int, compute: Compute
) -> ImageNetworks:
    networks = ImageNetworks(side, n_groups, settings, compute)
    load_arrays({"networks": networks}, read_model(path)[0])
    return networks


def one_hot_groups(rows: Table, compute: Compute) -> torch.Tensor:
    return torch.eye(rows.n_groups)[torch.tensor(rows.group)].to(compute.device)
