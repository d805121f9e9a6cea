"""Students that learn by SGD: their versions, their networks, their training and their files.

Each network that classifies images is a body, followed by a linear head over the body's features.
What it is shown comes from its `Steps`: `by_mix`, `as_guide`, or `engines.by_policy`. `frozen_rows`
turns images into rows of a body's features, so that a teacher can learn on the head alone.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.data.storage import Arrays, read_model, write_model
from fairteach.data.table import Table, cell_sizes, require_every_cell
from fairteach.errors import DivergedError
from fairteach.fit.students import Versions
from fairteach.gft.policy.estimators import pick
from fairteach.gft.settings import Architecture, NetworkSettings, SgdSettings
from fairteach.training.checkpoints import Checkpointer, no_checkpoints
from fairteach.training.device import CPU, Compute, device_name
from fairteach.training.tensors import CHUNK, Pixels, load_arrays, to_arrays, to_floats

FEATURES = 32  # that the body of `small_cnn` gives to its head

Steps = Callable[[Tensor, Tensor], object]
"""Teaches one step for each line of rows, given a uniform random number for each row."""


class TensorVersions(ABC):
    """Labelled rows from which torch takes batches, each row in any of its versions."""

    def __init__(
        self, label: np.ndarray, group: np.ndarray, n_groups: int, device: torch.device
    ) -> None:
        self.label = torch.tensor(label, device=device)
        self.group = torch.tensor(group, device=device)
        self.n_groups = n_groups
        self.device = device
        self.cell_sizes = cell_sizes(label, group, n_groups)

    def __len__(self) -> int:
        return len(self.label)

    @abstractmethod
    def show(self, rows: Tensor, version: Tensor) -> Tensor:
        """Return each of `rows` as it would be in its group in `version`."""


class TableVersions(TensorVersions):
    """The versions of a table's encoded rows, on the CPU."""

    def __init__(self, versions: Versions) -> None:
        super().__init__(versions.label, versions.group, versions.n_groups, torch.device("cpu"))
        self.versions = torch.tensor(versions.features, dtype=torch.float32)

    def show(self, rows: Tensor, version: Tensor) -> Tensor:
        """Return [row, feature], with each row in its `version`."""
        return self.versions[rows, version]


class ImageVersions(TensorVersions):
    """The versions of a set of images, on the device that holds the images.

    Parameters
    ----------
    rows : Table
        The images' labels and groups.
    real : Pixels
        The real images.
    moved : Pixels, optional
        The counterfactuals, [image, step, ...]: each image moved 1 to K - 1 groups on from its
        own. Without them, every version is the real image.
    mirror : bool
        Whether a random half of the images shown are mirrored.
    """

    def __init__(
        self, rows: Table, real: Pixels, moved: Pixels | None = None, *, mirror: bool = False
    ) -> None:
        super().__init__(rows.label, rows.group, rows.n_groups, real.bytes.device)
        self.real = real
        self.moved = moved
        self.mirror = mirror

    def show(self, rows: Tensor, version: Tensor) -> Tensor:
        """Return a batch of images from -1 to 1, each in its `version`."""
        pixels = self.real.bytes.index_select(0, rows)
        if self.moved is not None:
            step = (version - self.group[rows]) % self.n_groups
            position = rows * (self.n_groups - 1) + (step - 1).clamp_min(0)
            moved = self.moved.bytes.flatten(0, 1).index_select(0, position)
            is_real = step == 0
            pixels = torch.where(is_real[:, None, None, None], pixels, moved)
        if self.mirror:
            flipped = torch.rand(len(rows), 1, 1, 1, device=self.device) < 0.5
            pixels = torch.where(flipped, pixels.flip(2), pixels)
        return to_floats(pixels)


class WhitenedConv(nn.Conv2d):
    """A convolution that learns as if the patches that it sees were whitened.

    Most of a photograph's variance is in its brightness. Without this, a few epochs of SGD find
    little of the fine detail. The whitening is folded into the kernel, so it costs almost nothing.
    """

    whitening: Tensor

    def __init__(self, outputs: int, size: int, stride: int) -> None:
        super().__init__(3, outputs, size, stride, (size - stride) // 2, bias=False)
        self.register_buffer("whitening", torch.eye(3 * size**2))

    def fit(self, images: Tensor) -> None:
        """Estimate the whitening from the patches of `images`."""
        by_image = F.unfold(images, self.kernel_size, stride=self.stride)
        patches = by_image.mT.flatten(0, 1).double()
        variances, axes = torch.linalg.eigh(patches.T @ patches / len(patches))
        self.whitening.copy_(axes / (variances + 0.01).sqrt() @ axes.T)

    def forward(self, x: Tensor) -> Tensor:
        kernel = (self.weight.flatten(1) @ self.whitening).view(self.weight.shape)
        return F.conv2d(x, kernel, None, self.stride, self.padding)


def small_cnn(side: int, outputs: int) -> nn.Sequential:
    """Build three convolutions that shrink the image sixteenfold, and one hidden layer."""
    channels = [32, 48, 64]
    convolutions: list[nn.Module] = [WhitenedConv(channels[0], size=6, stride=4)]
    for before, after in pairwise(channels):
        convolutions.append(nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False))
    body = nn.Sequential()
    for convolution, width in zip(convolutions, channels, strict=True):
        body.extend([convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True)])
    hidden = nn.Linear(channels[-1] * (side // 16) ** 2, FEATURES, bias=False)
    body.extend([nn.Flatten(), hidden, nn.BatchNorm1d(FEATURES), nn.ReLU()])
    return nn.Sequential(body, nn.Linear(FEATURES, outputs))


def vgg16(side: int, outputs: int) -> nn.Sequential:
    """Build torchvision's VGG-16, with the batch normalisation that a rate of 0.1 calls for."""
    from torchvision.models import vgg16_bn  # takes seconds to import

    body = vgg16_bn(num_classes=outputs)
    head = body.classifier.pop(-1)
    return nn.Sequential(body, head)


ARCHITECTURES = {"small_cnn": small_cnn, "vgg16": vgg16}


def new_network(kind: Architecture, images: Pixels, seed: int, outputs: int = 1) -> nn.Sequential:
    """Build an untrained network for these training images."""
    torch.manual_seed(seed)
    network = ARCHITECTURES[kind](images.side, outputs)
    for module in network.modules():
        if isinstance(module, WhitenedConv):
            first_chunk = next(images.chunks())
            module.fit(images[first_chunk].cpu())
    return network


class NetworkStudent:
    """A network that learns by momentum SGD. Its first output is the logit of the label."""

    def __init__(self, network: nn.Module, settings: SgdSettings, compute: Compute = CPU) -> None:
        self.network = compute.place(network)
        self.settings = settings
        self.compute = compute
        decay = settings.weight_decay if isinstance(settings, NetworkSettings) else 0
        self.sgd = torch.optim.SGD(
            network.parameters(), momentum=settings.momentum, weight_decay=decay, fused=True
        )
        self.epoch = 0
        compute.tune(network)

    def epochs(self, checkpointer: Checkpointer = no_checkpoints) -> Iterator[int]:
        """Yield the epochs that remain, and raise a `DivergedError` after one that diverged."""
        for epoch in checkpointer(self.settings.epochs, self):
            self.epoch = epoch
            yield epoch
            if not all(weight.isfinite().all() for weight in self.network.parameters()):
                raise DivergedError

    def through(self, batches: Tensor, uniforms: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield this epoch's rows and uniforms step by step, and set each step's learning rate."""
        for step, draws in enumerate(zip(batches, uniforms, strict=True)):
            done = self.epoch + step / len(batches)
            self.sgd.param_groups[0]["lr"] = self.settings.rate(done, self.settings.epochs)
            yield draws

    def outputs(self, x: Tensor) -> Tensor:
        """Run the network in training mode."""
        return self.compute.run(self.network.train(), x)

    @torch.no_grad()
    def predict(self, x: Tensor) -> Tensor:
        """Run the network in evaluation mode, with no gradient."""
        return self.compute.run(self.network.eval(), x)

    def learn(self, x: Tensor, label: Tensor, weight: Tensor | None = None) -> None:
        """Take one step on the weighted cross-entropy of a batch: line 8 of Algorithm 1."""
        logit = self.outputs(x)[:, 0]
        self.descend(F.binary_cross_entropy_with_logits(logit, label.float(), weight))

    def descend(self, loss: Tensor) -> None:
        """Take one step of SGD on `loss`."""
        self.sgd.zero_grad()
        loss.backward()
        self.sgd.step()

    def state(self) -> Arrays:
        """Return the weights and the momentum, as arrays to store."""
        return to_arrays({"network": self.network, "sgd": self.sgd})

    def restore(self, state: Arrays) -> None:
        """Go on from what `state` returned."""
        load_arrays({"network": self.network, "sgd": self.sgd}, state)


def train_epochs(
    student: NetworkStudent,
    steps: Steps,
    rows: np.ndarray,
    seed: int,
    checkpointer: Checkpointer = no_checkpoints,
) -> None:
    """Train `student` on `rows` for all of its epochs.

    With the same seed, every method gets the same batches in the same order.
    """
    for epoch in student.epochs(checkpointer):
        batches, uniforms = shuffled(student, rows, seed, epoch)
        steps(batches, uniforms)


def train_in_stages(
    student: NetworkStudent, steps: Steps, n_rows: int, epochs: int, seed: int
) -> Iterator[float]:
    """Train for `epochs`, and yield how many are done at the start and after each stage.

    The number of stages is what the student's settings call its epochs.
    """
    draws = [shuffled(student, np.arange(n_rows), seed, epoch) for epoch in range(epochs)]
    stages = student.settings.epochs
    batches = torch.cat([rows for rows, _ in draws]).tensor_split(stages)
    uniforms = torch.cat([uniform for _, uniform in draws]).tensor_split(stages)
    yield 0.0
    for stage in student.epochs():
        steps(batches[stage], uniforms[stage])
        yield epochs * (stage + 1) / stages


def shuffled(
    student: NetworkStudent, rows: np.ndarray, seed: int, epoch: int
) -> tuple[Tensor, Tensor]:
    """Return one epoch's rows and a uniform number for each, both [step, slot].

    A last, short batch is left out. This also seeds torch for the epoch.
    """
    rng = np.random.default_rng([seed, epoch])
    torch.manual_seed(rng.integers(2**32))
    size = min(student.settings.batch_size, len(rows))
    n_steps = len(rows) // size
    batches = rng.permutation(rows)[: n_steps * size].reshape(n_steps, size)
    uniforms = rng.random(batches.shape, dtype=np.float32)
    device = student.compute.device
    return torch.tensor(batches, device=device), torch.tensor(uniforms, device=device)


def by_mix(student: NetworkStudent, versions: TensorVersions, mix: np.ndarray) -> Steps:
    """Return steps that show each row in one version, drawn by the mix, with its whole weight."""
    weights = torch.tensor(mix, dtype=torch.float32, device=versions.device)

    def steps(batches: Tensor, uniforms: Tensor) -> None:
        for rows, uniform in student.through(batches, uniforms):
            by_version = weights[versions.group[rows], versions.label[rows]]
            weight = by_version.sum(1)
            version = pick(by_version / weight[:, None], uniform)
            student.learn(versions.show(rows, version), versions.label[rows], weight)

    return steps


def as_guide(student: NetworkStudent, versions: TensorVersions, weights: np.ndarray) -> Steps:
    """Return steps that teach the label and the group from real images.

    The network's first output learns the label, and the others the group. `weights` are by
    [group, label].
    """
    by_cell = torch.tensor(weights, dtype=torch.float32, device=versions.device)

    def steps(batches: Tensor, uniforms: Tensor) -> None:
        for rows, _ in student.through(batches, uniforms):
            y = versions.label[rows]
            a = versions.group[rows]
            logits = student.outputs(versions.show(rows, a))
            label_loss = F.binary_cross_entropy_with_logits(
                logits[:, 0], y.float(), reduction="none"
            )
            group_loss = F.cross_entropy(logits[:, 1:], a, reduction="none")
            student.descend(((label_loss + group_loss) * by_cell[a, y]).mean())

    return steps


@torch.no_grad()
def predict(network: nn.Module, images: Pixels, compute: Compute) -> np.ndarray:
    """Return the network's [image, output] logits."""
    network.eval()
    outputs = [compute.run(network, images[rows]) for rows in images.chunks()]
    return torch.cat(outputs).cpu().numpy()


@torch.no_grad()
def predict_versions(
    network: nn.Module, versions: TensorVersions, rows: np.ndarray, compute: Compute
) -> np.ndarray:
    """Return the network's [version, row, output] for `rows` in every group."""
    network.eval()
    outputs = []
    for chunk in torch.tensor(rows, device=versions.device).split(CHUNK):
        by_version = []
        for group in range(versions.n_groups):
            images = versions.show(chunk, torch.full_like(chunk, group))
            by_version.append(compute.run(network, images))
        outputs.append(torch.stack(by_version))
    return torch.cat(outputs, 1).cpu().numpy()


def frozen_rows(
    body: nn.Module, table: Table, versions: ImageVersions, chosen: np.ndarray, compute: Compute
) -> tuple[Table, list[pd.DataFrame]]:
    """Return the `chosen` images as a table of features, and their versions in each group.

    A whole network soon learns to spot an edit, and then draws little from it about real images.
    Frozen features cannot, so each version gets a flag. Without it, a mix that is fair for the
    head leaves much of the network's gap.
    """
    rows = table.take(chosen)
    require_every_cell(rows, "held-out")
    features = predict_versions(body, versions, chosen, compute)

    def frame(version: np.ndarray) -> pd.DataFrame:
        flags = np.eye(rows.n_groups)[version]
        flags[version == rows.group] = 0  # a real image has no flag
        columns = np.hstack([features[version, np.arange(len(rows))], flags])
        return pd.DataFrame(columns, rows.features.index).rename(columns=str)

    frames = [frame(np.full(len(rows), group)) for group in range(rows.n_groups)]
    return replace(rows, features=frame(rows.group)), frames


def read_images(files: list[Path], compute: Compute) -> tuple[Table, Pixels]:
    """Read one part of a split from its two files: the table of labels, and the images."""
    return Table.read(files[0]), Pixels.read(files[1], compute.device)


def read_image_versions(
    files: list[Path], compute: Compute, *, mirror: bool = False
) -> ImageVersions:
    """Read one part's labels, its images and, if there is a third file, its counterfactuals."""
    rows, real = read_images(files, compute)
    moved = Pixels.read(files[2], compute.device) if len(files) > 2 else None
    return ImageVersions(rows, real, moved, mirror=mirror)


def write_network(
    path: Path, student: NetworkStudent, kind: str, side: int, **details: Any
) -> None:
    """Store a student's weights, with all that `read_network` needs to rebuild its network."""
    arrays = to_arrays({"network": student.network})
    shape = {"kind": kind, "side": side, "outputs": len(arrays["network/1.bias"])}
    write_model(path, arrays, network=shape, device=device_name(student.compute.device), **details)


def read_network(path: Path, compute: Compute) -> nn.Sequential:
    """Read a stored network, as a classifier that no longer learns."""
    arrays, details = read_model(path)
    shape = details["network"]
    network = ARCHITECTURES[shape["kind"]](shape["side"], shape["outputs"])
    load_arrays({"network": network}, arrays)
    return compute.place(network).eval().requires_grad_(False)
