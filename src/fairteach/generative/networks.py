"""The denoisers' networks. Each takes a noisy sample, its level of noise, and a group."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FREQUENCIES = 8
SMALLEST_SIDE = 4


class Condition(nn.Module):
    def __init__(self, n_groups: int, width: int) -> None:
        super().__init__()
        self.noise = nn.Linear(2 * FREQUENCIES, width)
        self.group = nn.Embedding(n_groups + 1, width)
        nn.init.zeros_(self.group.weight)  # a rare group starts as the others are, not at random

    def forward(self, noise: Tensor, groups: Tensor) -> Tensor:
        angles = noise[:, None] * torch.arange(1, FREQUENCIES + 1, device=noise.device)
        return self.noise(torch.cat([angles.cos(), angles.sin()], 1)) + self.group(groups)


class Perceptron(nn.Module):
    def __init__(self, columns: int, n_groups: int, width: int) -> None:
        super().__init__()
        self.condition = Condition(n_groups, width)
        self.first, self.last = nn.Linear(columns, width), nn.Linear(width, columns)
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(2))

    def forward(self, x: Tensor, noise: Tensor, groups: Tensor) -> Tensor:
        condition = self.condition(noise, groups)
        x = F.silu(self.first(x) + condition)
        for layer in self.hidden:
            x = x + F.silu(layer(x) + condition)
        return self.last(x)


class Block(nn.Module):
    def __init__(self, channels: int, conditions: int) -> None:
        super().__init__()
        self.norm, self.condition = nn.GroupNorm(4, channels), nn.Linear(conditions, channels)
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        nn.init.zeros_(self.second.weight)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        inner = self.first(F.silu(self.norm(x))) + self.condition(condition)[..., None, None]
        return x + self.second(F.silu(inner))


class UNet(nn.Module):
    """It halves the side down to 4 pixels, and doubles the channels up to four times `width`."""

    def __init__(self, side: int, n_groups: int, width: int) -> None:
        super().__init__()
        channels, conditions = [width], 4 * width
        while side > SMALLEST_SIDE and side % 2 == 0:
            side, channels = side // 2, [*channels, min(2 * channels[-1], 4 * width)]
        levels = list(pairwise(channels))
        self.condition = Condition(n_groups, conditions)
        self.first, self.last = nn.Conv2d(3, width, 3, padding=1), nn.Conv2d(width, 3, 3, padding=1)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in levels)
        self.encoder = nn.ModuleList(Block(coarse, conditions) for _, coarse in levels)
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(c, fine, 2, stride=2) for fine, c in levels[::-1]
        )
        self.decoder = nn.ModuleList(Block(fine, conditions) for fine, _ in levels[::-1])
        nn.init.zeros_(self.last.weight)

    def forward(self, x: Tensor, noise: Tensor, groups: Tensor) -> Tensor:
        condition, x, skips = F.silu(self.condition(noise, groups)), self.first(x), []
        for down, block in zip(self.down, self.encoder, strict=True):
            skips.append(x)
            x = block(down(x), condition)
        for up, block in zip(self.up, self.decoder, strict=True):
            x = block(up(x) + skips.pop(), condition)
        return self.last(x)
