"""Our second critic: small heads on the feature maps of a frozen, pretrained backbone.

A critic that starts from pixels spends a short run on learning to see. This one can tell a face
from a smudge after a few dozen steps, and keeps learning, so a trick does not work for long.

Frozen backbones for images, which come as [image, channel, row, column] from -1 to 1.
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

from fairteach.embeddings.weights import require_extra
from fairteach.errors import InputError

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
STAGE_CHANNELS = (64, 128, 256)


class Standardise(nn.Module):
    """To the scale that a model was trained on. `mean` and `std` are of pixels from 0 to 1."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: tuple[float, ...], std: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", 2 * torch.tensor(mean).view(-1, 1, 1) - 1)
        self.register_buffer("std", 2 * torch.tensor(std).view(-1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


class Transformer(nn.Module):
    """A vision transformer's class token, and the mean of its other tokens."""

    def __init__(self, folder: Path, side: int) -> None:
        super().__init__()
        require_extra()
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
        if lacking := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise InputError(f"The weights in {folder} lack {lacking[0]}, which the model needs.")
        self.side = side

    def forward(self, x: Tensor) -> Tensor:
        x = self.standardise(F.interpolate(x, self.side, mode="bicubic").clamp(-1, 1))
        tokens = self.model(pixel_values=x, interpolate_pos_encoding=True).last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)


class Stages(nn.ModuleList):
    """The maps after each stage: a quarter, an eighth and a sixteenth of the side."""

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self]


def embedder(folder: Path | None, side: int) -> nn.Module:
    """Gives [image, feature], of images resized to `side`. Without a folder it is untrained."""
    if folder:
        return _frozen(Transformer(folder, side))
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layers = nn.AdaptiveAvgPool2d(8), nn.Flatten(), nn.Linear(3 * 8 * 8, 256), nn.Tanh()
        return _frozen(nn.Sequential(*layers))


def resnet_stages(weights: Path | None) -> nn.Module:
    """The first three stages of a ResNet-18. Without weights: one untrained layer for each."""
    if weights is None:
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            shapes = zip((3, *STAGE_CHANNELS), STAGE_CHANNELS, (4, 2, 2), strict=False)
            layers = [nn.Conv2d(inputs, outputs, size, size) for inputs, outputs, size in shapes]
            return _frozen(Stages(nn.Sequential(layer, nn.LeakyReLU(0.2)) for layer in layers))

    from torchvision.models import resnet18  # takes seconds to import

    net = resnet18()
    try:
        net.load_state_dict(load_file(weights))
    except (RuntimeError, SafetensorError) as error:
        raise InputError(
            f"{weights} is not an ImageNet ResNet-18 with the layer names of timm or torchvision."
        ) from error
    return stages_of(net)


def stages_of(net: Any) -> nn.Module:
    """Of one of torchvision's ResNets, which is taken apart."""
    for block in list(net.eval().modules()):
        _fold_batch_norms(block)
    stem = Standardise(*IMAGENET), net.conv1, net.maxpool, nn.ReLU()  # pooling first is cheaper
    return _frozen(Stages([nn.Sequential(*stem, net.layer1), net.layer2, net.layer3]))


def _fold_batch_norms(block: nn.Module) -> None:
    """Each into the convolution before it, which spares a pass over the maps."""
    for (first, convolution), (second, norm) in pairwise(list(block.named_children())):
        if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            block.add_module(first, nn.utils.fuse_conv_bn_eval(convolution, norm))
            block.add_module(second, nn.Identity())


def _frozen(network: nn.Module) -> nn.Module:
    return network.eval().requires_grad_(False)


HIDDEN = 64
TEMPERATURE = 3  # so that an edit does not stop as soon as this one critic is convinced


class Verdict(NamedTuple):
    """Cross-entropies, averaged over the stages, had the images been..."""

    loss_as_real: Tensor
    """real ones of the given group and label, in every patch;"""
    loss_as_fake: Tensor
    """counterfactuals, in every patch;"""
    group_loss: Tensor
    """of the given group, as a whole;"""
    soft_group_loss: Tensor
    """and the same, at a higher temperature."""


def standardise(real: list[Tensor], made: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    """Each channel of both, by the real images' mean and spread. A quiet one is not blown up."""
    pairs = []
    for maps, others in zip(real, made, strict=True):
        centre = maps.float().mean((0, 2, 3), keepdim=True)
        centred = maps - centre
        spread = centred.square().mean((0, 2, 3), keepdim=True).sqrt()
        scale = 1 / (spread + 0.2 * spread.mean() + 1e-6)
        pairs.append((centred * scale, (others - centre) * scale))
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


class CriticHead(nn.Module):
    def __init__(self, channels: int, stride: int, cells: int, n_groups: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(channels, HIDDEN, stride, stride)
        self.position = nn.Parameter(0.3 * torch.randn(1, HIDDEN, cells, cells))
        self.hidden = nn.Conv2d(HIDDEN, HIDDEN, 3, padding=1)
        self.out = nn.Conv2d(HIDDEN, 3 * n_groups, 1)

    def forward(self, maps: Tensor, a: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        """Logits: [image, patch], that it is real for its group and label, and [image, group]."""
        maps = F.leaky_relu(self.mix(maps) + self.position, 0.2)
        logits = self.out(F.leaky_relu(self.hidden(maps), 0.2))
        plain, by_label, group = logits.flatten(2).chunk(3, 1)
        return ((plain + label[:, None, None] * by_label) * a[:, :, None]).sum(1), group.mean(2)


class FeatureCritic(nn.Module):
    def __init__(self, side: int, n_groups: int) -> None:
        super().__init__()
        shapes = zip(STAGE_CHANNELS, (2, 2, 1), (side // 8, side // 16, side // 16), strict=True)
        self.heads = nn.ModuleList(CriticHead(*shape, n_groups) for shape in shapes)

    def forward(self, stages: list[Tensor], a: Tensor, label: Tensor) -> Verdict:
        losses = []
        for head, maps in zip(self.heads, stages, strict=True):
            real, group = head(maps, a, label)
            losses += [F.softplus(-real).mean(), F.softplus(real).mean()]
            losses += [F.cross_entropy(group, a), F.cross_entropy(group / TEMPERATURE, a)]
        return Verdict(*torch.stack(losses).view(len(stages), -1).mean(0))
