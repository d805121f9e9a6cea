"""The files of labelled images and their versions, and of the networks that classify them."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from fairteach.data.images.pixels import Pixels
from fairteach.data.table import Table
from fairteach.teaching.students.architectures import ARCHITECTURES
from fairteach.teaching.students.network import Student
from fairteach.teaching.tensor_versions import ImageVersions
from fairteach.training.device import Compute, device_name
from fairteach.training.state import load_arrays, to_arrays
from fairteach.training.storage import read_model, write_model


def read_images(files: list[Path], compute: Compute) -> tuple[Table, Pixels]:
    """One part's labels and images."""
    return Table.read(files[0]), Pixels.read(files[1], compute.device)


def read_images_of(chosen: Path, files: list[Path], compute: Compute) -> Pixels:
    """Those of one part's images whose rows are in the table `chosen`, in its order."""
    rows, images = read_images(files, compute)
    positions = rows.features.index.get_indexer(Table.read(chosen).features.index)
    return Pixels(images.bytes[torch.tensor(positions, device=compute.device)])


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
