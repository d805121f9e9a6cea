"""Frozen backbones for images, which come as [image, channel, row, column] from -1 to 1."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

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
