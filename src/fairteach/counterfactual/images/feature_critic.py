"""Our second critic: small heads on the feature maps of a frozen, pretrained backbone.

A critic that starts from pixels spends a short run on learning to see. This one can tell a face
from a smudge after a few dozen steps, and keeps learning, so a trick does not work for long.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.embeddings.vision import STAGE_CHANNELS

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


class Head(nn.Module):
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
        self.heads = nn.ModuleList(Head(*shape, n_groups) for shape in shapes)

    def forward(self, stages: list[Tensor], a: Tensor, label: Tensor) -> Verdict:
        losses = []
        for head, maps in zip(self.heads, stages, strict=True):
            real, group = head(maps, a, label)
            losses += [F.softplus(-real).mean(), F.softplus(real).mean()]
            losses += [F.cross_entropy(group, a), F.cross_entropy(group / TEMPERATURE, a)]
        return Verdict(*torch.stack(losses).view(len(stages), -1).mean(0))
