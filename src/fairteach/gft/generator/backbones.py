"""Frozen, pretrained backbones for images, and our second critic, which sits on one of them.

Images come as [image, channel, row, column] from -1 to 1.

A critic that starts from pixels spends a short run on learning to see. `FeatureCritic` is small
heads on a backbone's maps. It can tell a face from a smudge after a few dozen steps, and it keeps
learning, so a trick does not work for long.
"""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.errors import InputError, require

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # each colour's mean and spread
STAGE_CHANNELS = (64, 128, 256)
HIDDEN = 64  # channels in a head of the critic
TEMPERATURE = 3  # so that an edit does not stop as soon as this one critic is convinced


class Standardise(nn.Module):
    """Scales images as a model's were in training. `mean` and `std` are of pixels from 0 to 1."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", 2 * torch.tensor(mean).view(-1, 1, 1) - 1)
        self.register_buffer("std", 2 * torch.tensor(std).view(-1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


class Transformer(nn.Module):
    """Gives a vision transformer's class token, followed by the mean of its other tokens."""

    def __init__(self, folder: Path, side: int) -> None:
        super().__init__()
        require("pretrained", "A pretrained model")
        from transformers import AutoModel
        from transformers.utils import logging

        logging.disable_progress_bar()
        try:
            scale = json.loads((folder / "preprocessor_config.json").read_bytes())
            self.standardise = Standardise(scale["image_mean"], scale["image_std"])
            self.model, report = AutoModel.from_pretrained(
                folder,
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                local_files_only=True,
                output_loading_info=True,
            )
        except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
            raise InputError(f"{folder} holds no image model that can be read: {error}") from error
        if not hasattr(self.model.config, "patch_size"):
            raise InputError(f"The model in {folder} is not a vision transformer, such as DINOv2.")
        missing = sorted(key for key in report["missing_keys"] if "pooler" not in key)
        if missing:
            raise InputError(f"The weights in {folder} lack {missing[0]}, which the model needs.")
        self.side = side

    def forward(self, x: Tensor) -> Tensor:
        resized = F.interpolate(x, self.side, mode="bicubic").clamp(-1, 1)
        x = self.standardise(resized)
        tokens = self.model(pixel_values=x, interpolate_pos_encoding=True).last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)


class Stages(nn.ModuleList):
    """Gives the maps after each stage: at a quarter, an eighth and a sixteenth of the side."""

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = []
        for stage in self:
            x = stage(x)
            maps.append(x)
        return maps


def embedder(folder: Path | None, side: int) -> nn.Module:
    """Load the model in `folder`, which turns images resized to `side` into [image, feature].

    Without a folder it is a small untrained one, which is always the same.
    """
    if folder:
        return _frozen(Transformer(folder, side))
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layers = nn.AdaptiveAvgPool2d(8), nn.Flatten(), nn.Linear(3 * 8 * 8, 256), nn.Tanh()
        return _frozen(nn.Sequential(*layers))


def resnet_stages(weights: Path | None) -> nn.Module:
    """Load the first three stages of a ResNet-18, or untrained stand-ins without `weights`."""
    if weights is None:
        return _untrained_stages()

    from torchvision.models import resnet18  # takes seconds to import

    net = resnet18()
    try:
        net.load_state_dict(load_file(weights))
    except (RuntimeError, SafetensorError) as error:
        raise InputError(
            f"{weights} is not an ImageNet ResNet-18 with the layer names of timm or torchvision."
        ) from error
    return stages_of(net)


def _untrained_stages() -> nn.Module:
    """Build one random layer for each stage: always the same, and with no draw from the caller."""
    channels = pairwise([3, *STAGE_CHANNELS])
    stages = Stages()
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        for (inputs, outputs), stride in zip(channels, (4, 2, 2), strict=True):
            convolution = nn.Conv2d(inputs, outputs, stride, stride)
            stages.append(nn.Sequential(convolution, nn.LeakyReLU(0.2)))
    return _frozen(stages)


def stages_of(net: Any) -> nn.Module:
    """Take one of torchvision's ResNets apart, and return its first three stages, frozen."""
    for block in list(net.eval().modules()):
        _fold_batch_norms(block)
    stem = Standardise(*IMAGENET), net.conv1, net.maxpool, nn.ReLU()  # pooling first is cheaper
    return _frozen(Stages([nn.Sequential(*stem, net.layer1), net.layer2, net.layer3]))


def _fold_batch_norms(block: nn.Module) -> None:
    """Fold each batch normalisation into the convolution before it, which spares a pass."""
    for (first, convolution), (second, norm) in pairwise(list(block.named_children())):
        if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            block.add_module(first, nn.utils.fuse_conv_bn_eval(convolution, norm))
            block.add_module(second, nn.Identity())


def _frozen(network: nn.Module) -> nn.Module:
    return network.eval().requires_grad_(False)


class CriticLosses(NamedTuple):
    """The feature critic's cross-entropies on a batch, each averaged over the stages."""

    loss_as_real: Tensor
    """Its loss if every patch is of a real image of the given group and label."""
    loss_as_fake: Tensor
    """Its loss if every patch is of a counterfactual."""
    group_loss: Tensor
    """Its loss if each image as a whole is of the given group."""
    soft_group_loss: Tensor
    """The same, at a higher temperature."""


def standardise(real: list[Tensor], fake: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """Standardise each channel of both lists of maps, by the real images' mean and spread."""
    scaled_real = []
    scaled_fake = []
    for real_maps, fake_maps in zip(real, fake, strict=True):
        centre = real_maps.float().mean((0, 2, 3), keepdim=True)
        centred = real_maps - centre
        spread = centred.square().mean((0, 2, 3), keepdim=True).sqrt()
        scale = 1 / (spread + 0.2 * spread.mean() + 1e-6)  # a quiet channel is not blown up
        scaled_real.append(centred * scale)
        scaled_fake.append((fake_maps - centre) * scale)
    return scaled_real, scaled_fake


class CriticHead(nn.Module):
    """The part of the feature critic that looks at one stage's maps."""

    def __init__(self, channels: int, stride: int, cells: int, n_groups: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(channels, HIDDEN, stride, stride)
        self.position = nn.Parameter(0.3 * torch.randn(1, HIDDEN, cells, cells))
        self.hidden = nn.Conv2d(HIDDEN, HIDDEN, 3, padding=1)
        self.out = nn.Conv2d(HIDDEN, 3 * n_groups, 1)

    def forward(self, maps: Tensor, a: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        """Return two logits: [image, patch] of being real, and [image, group] of each group.

        Real means real for the image's group `a` and its `label`.
        """
        maps = F.leaky_relu(self.mix(maps) + self.position, 0.2)
        logits = self.out(F.leaky_relu(self.hidden(maps), 0.2))
        plain, by_label, group = logits.flatten(2).chunk(3, 1)
        real_in_group = plain + label[:, None, None] * by_label
        real = (real_in_group * a[:, :, None]).sum(1)
        return real, group.mean(2)


class FeatureCritic(nn.Module):
    """A critic with one head on each stage of a frozen backbone."""

    def __init__(self, side: int, n_groups: int) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            [
                CriticHead(STAGE_CHANNELS[0], stride=2, cells=side // 8, n_groups=n_groups),
                CriticHead(STAGE_CHANNELS[1], stride=2, cells=side // 16, n_groups=n_groups),
                CriticHead(STAGE_CHANNELS[2], stride=1, cells=side // 16, n_groups=n_groups),
            ]
        )

    def forward(self, stages: list[Tensor], a: Tensor, label: Tensor) -> CriticLosses:
        """Return the losses on the maps of images that are said to have these groups and labels."""
        losses: list[Tensor] = []
        for head, maps in zip(self.heads, stages, strict=True):
            real, group = head(maps, a, label)
            losses += CriticLosses(
                loss_as_real=F.softplus(-real).mean(),
                loss_as_fake=F.softplus(real).mean(),
                group_loss=F.cross_entropy(group, a),
                soft_group_loss=F.cross_entropy(group / TEMPERATURE, a),
            )
        by_stage = torch.stack(losses).view(len(stages), -1)
        return CriticLosses(*by_stage.mean(0))
