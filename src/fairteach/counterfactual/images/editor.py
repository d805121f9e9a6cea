"""Our addition to the decoder: a small U-Net that retouches the photograph itself.

The paper's decoder sees the image through a grid sixteen times coarser, so what it adds does not
line up with the lips or the hair. The editor sees the image too, and can only move, recolour,
sharpen or soften what is there, each by a smooth field.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

REACH = 0.1  # the furthest that a pixel moves, where the image runs from -1 to 1
FIELDS = [3, 3, 1]  # offset and gain of each colour, and the gain of fine detail


def blur(images: Tensor) -> Tensor:
    """A 3 by 3 binomial blur."""
    padded = F.pad(images, (1, 1, 1, 1), mode="replicate")
    return F.avg_pool2d(F.avg_pool2d(padded, 2, 1), 2, 1)


def enlarge(maps: Tensor, side: int) -> Tensor:
    return F.interpolate(maps, side, mode="bilinear")


def warp(images: Tensor, flow: Tensor) -> Tensor:
    """Each pixel taken from `flow` further on: [image, (right, down), row, column].

    Only `flow` gets a gradient, and by the image's central differences. That is smoother than
    the interpolation's own, which also has no deterministic kernel on a GPU.
    """
    side = images.shape[2]
    with torch.no_grad():
        centres = (2 * torch.arange(side, device=images.device) + 1) / side - 1
        grid = torch.stack(torch.meshgrid(centres, centres, indexing="xy"), 2)
        grid = grid + flow.permute(0, 2, 3, 1)
        moved = F.grid_sample(images, grid, "bicubic", "border", align_corners=False)
        down, right = torch.gradient(moved, spacing=2 / side, dim=(2, 3))
    step = flow - flow.detach()
    return moved + step[:, :1] * right + step[:, 1:] * down


class Layer(nn.Module):
    """A convolution whose channels are scaled and shifted by the new group."""

    def __init__(self, inputs: int, outputs: int, n_groups: int, *, halve: bool = False) -> None:
        super().__init__()
        size, stride = (4, 2) if halve else (3, 1)
        self.convolution = nn.Conv2d(inputs, outputs, size, stride, 1, bias=False)
        self.norm = nn.BatchNorm2d(outputs, affine=False)
        self.style = nn.Parameter(0.2 * torch.randn(n_groups, 2 * outputs))

    def forward(self, maps: Tensor, target: Tensor) -> Tensor:
        scale, shift = (target @ self.style)[:, :, None, None].chunk(2, 1)
        maps = self.norm(self.convolution(maps))
        return F.leaky_relu(torch.addcmul(shift, maps, 1 + scale), 0.2, inplace=True)


class Field(nn.Conv2d):
    """Each new group has its own outputs. They start at 0, which leaves the image as it is."""

    def __init__(self, inputs: int, outputs: int, n_groups: int) -> None:
        super().__init__(inputs, n_groups * outputs, 1, bias=False)
        nn.init.zeros_(self.weight)

    def of(self, maps: Tensor, target: Tensor) -> Tensor:
        by_group = self(maps).unflatten(1, (target.shape[1], -1))
        return (by_group * target[:, :, None, None, None]).sum(1)


class Editor(nn.Module):
    def __init__(self, side: int, width: int, n_groups: int) -> None:
        super().__init__()
        self.down1 = Layer(6, width, n_groups, halve=True)
        self.down2 = Layer(width, 2 * width, n_groups, halve=True)
        self.down3 = Layer(2 * width, 4 * width, n_groups, halve=True)
        self.position = nn.Parameter(0.3 * torch.randn(1, 2 * width, side // 4, side // 4))
        self.middle = Layer(4 * width, 4 * width, n_groups)
        self.up3 = Layer(4 * width, 2 * width, n_groups)
        self.up2 = Layer(2 * width, 2 * width, n_groups)
        self.narrow = nn.Conv2d(2 * width, width, 1)
        self.up1 = Layer(width, width, n_groups)
        self.flow = Field(2 * width, 2, n_groups)
        self.colour = Field(width, sum(FIELDS), n_groups)

    def forward(self, x: Tensor, proposal: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """The flow, at an eighth of the side, and the other fields, at half of it.

        `proposal` is the change that the paper's decoder would make.
        """
        half = self.down1(torch.cat([x, proposal], 1), target)
        quarter = self.down2(half, target) + self.position
        eighth = self.up3(self.middle(self.down3(quarter, target), target), target)
        quarter = self.up2(quarter + enlarge(eighth, quarter.shape[2]), target)
        half = self.up1(half + enlarge(self.narrow(quarter), half.shape[2]), target)
        return self.flow.of(eighth, target), self.colour.of(half, target)


def retouch(x: Tensor, flow: Tensor, colour: Tensor) -> Tensor:
    """`x` with the editor's fields applied."""
    side, flow, colour = x.shape[2], flow.float(), colour.float()
    moved = warp(x, enlarge(REACH * (flow / 2).tanh(), side))
    offset, gain, detail = enlarge(colour, side).split(FIELDS, 1)
    return moved + (offset + gain * moved) / 4 + detail * (moved - blur(moved.detach()))
