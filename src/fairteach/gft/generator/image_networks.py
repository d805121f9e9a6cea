"""The networks of Table 5 for images, and our editor. At `width` 64 the first are the paper's.

The paper's decoder sees the image through a grid sixteen times coarser, so what it adds does not
line up with the lips or the hair. The editor, a small U-Net, sees the image too, and can only move,
recolour, sharpen or soften what is there, each by a smooth field.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.gft.generator.backbones import FeatureCritic
from fairteach.gft.generator.training import Code, Networks, Weighted
from fairteach.gft.settings import ImageGeneratorSettings
from fairteach.training.device import Compute
from fairteach.training.tensors import to_bytes

SHRINK = 32  # five layers of stride 2
MAX_FLOW = 0.1  # the furthest that a pixel moves, where the image runs from -1 to 1
FIELDS = [3, 3, 1]  # offset and gain of each colour, and the gain of fine detail


def blur(images: Tensor) -> Tensor:
    """Apply a 3 by 3 binomial blur, with the edges repeated."""
    padded = F.pad(images, (1, 1, 1, 1), mode="replicate")
    return F.avg_pool2d(F.avg_pool2d(padded, 2, 1), 2, 1)


def enlarge(maps: Tensor, side: int) -> Tensor:
    """Resize `maps` to `side` by bilinear interpolation."""
    return F.interpolate(maps, side, mode="bilinear")


def warp(images: Tensor, flow: Tensor) -> Tensor:
    """Take each pixel from `flow` further on. `flow` is [image, (right, down), row, column].

    Only `flow` gets a gradient, and by the image's central differences. That is smoother than
    the interpolation's own, which also has no deterministic kernel on a GPU.
    """
    side = images.shape[2]
    with torch.no_grad():
        centres = (2 * torch.arange(side, device=images.device) + 1) / side - 1
        grid = torch.stack(torch.meshgrid(centres, centres, indexing="xy"), 2)
        grid = grid + flow.permute(0, 2, 3, 1)
        moved = F.grid_sample(images, grid, "bicubic", "border", align_corners=False)
        slope_down, slope_right = torch.gradient(moved, spacing=2 / side, dim=(2, 3))
    step = flow - flow.detach()  # zero, but it carries the gradient
    return moved + step[:, :1] * slope_right + step[:, 1:] * slope_down


class GroupConv(nn.Module):
    """A convolution whose channels are scaled and shifted by the new group."""

    def __init__(self, inputs: int, outputs: int, n_groups: int, *, halve: bool = False) -> None:
        super().__init__()
        size = 4 if halve else 3
        stride = 2 if halve else 1
        self.convolution = nn.Conv2d(inputs, outputs, size, stride, 1, bias=False)
        self.norm = nn.BatchNorm2d(outputs, affine=False)
        self.style = nn.Parameter(0.2 * torch.randn(n_groups, 2 * outputs))

    def forward(self, maps: Tensor, target: Tensor) -> Tensor:
        scale, shift = (target @ self.style)[:, :, None, None].chunk(2, 1)
        maps = self.norm(self.convolution(maps))
        return F.leaky_relu(torch.addcmul(shift, maps, 1 + scale), 0.2, inplace=True)


class GroupField(nn.Conv2d):
    """An output layer with its own outputs for each new group.

    They start at 0, which leaves the image as it is.
    """

    def __init__(self, inputs: int, outputs: int, n_groups: int) -> None:
        super().__init__(inputs, n_groups * outputs, 1, bias=False)
        nn.init.zeros_(self.weight)

    def for_group(self, maps: Tensor, target: Tensor) -> Tensor:
        """Return each image's outputs for its `target` group."""
        by_group = self(maps).unflatten(1, (target.shape[1], -1))
        return (by_group * target[:, :, None, None, None]).sum(1)


class Editor(nn.Module):
    """The U-Net that says how to retouch an image for its new group."""

    def __init__(self, side: int, width: int, n_groups: int) -> None:
        super().__init__()
        self.down1 = GroupConv(6, width, n_groups, halve=True)
        self.down2 = GroupConv(width, 2 * width, n_groups, halve=True)
        self.down3 = GroupConv(2 * width, 4 * width, n_groups, halve=True)
        self.position = nn.Parameter(0.3 * torch.randn(1, 2 * width, side // 4, side // 4))
        self.middle = GroupConv(4 * width, 4 * width, n_groups)
        self.up3 = GroupConv(4 * width, 2 * width, n_groups)
        self.up2 = GroupConv(2 * width, 2 * width, n_groups)
        self.narrow = nn.Conv2d(2 * width, width, 1)
        self.up1 = GroupConv(width, width, n_groups)
        self.flow = GroupField(2 * width, 2, n_groups)
        self.colour = GroupField(width, sum(FIELDS), n_groups)

    def forward(self, x: Tensor, proposal: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Return the flow, at an eighth of the side, and the other fields, at half of it.

        `proposal` is the change that the paper's decoder would make.
        """
        half = self.down1(torch.cat([x, proposal], 1), target)
        quarter = self.down2(half, target) + self.position
        eighth = self.down3(quarter, target)
        eighth = self.middle(eighth, target)
        eighth = self.up3(eighth, target)
        quarter = self.up2(quarter + enlarge(eighth, quarter.shape[2]), target)
        half = self.up1(half + enlarge(self.narrow(quarter), half.shape[2]), target)
        return self.flow.for_group(eighth, target), self.colour.for_group(half, target)


def retouch(x: Tensor, flow: Tensor, colour: Tensor) -> Tensor:
    """Apply the editor's fields to the images `x`."""
    side = x.shape[2]
    flow = flow.float()
    colour = colour.float()
    moved = warp(x, enlarge(MAX_FLOW * (flow / 2).tanh(), side))
    offset, gain, detail = enlarge(colour, side).split(FIELDS, 1)
    recoloured = moved + (offset + gain * moved) / 4
    fine_detail = moved - blur(moved.detach())
    return recoloured + detail * fine_detail


def down(inputs: int, outputs: int, *, normalise: bool) -> nn.Sequential:
    """Build a Conv layer of Table 5, which halves the side."""
    convolution = nn.Conv2d(inputs, outputs, 4, 2, 1, bias=not normalise)
    norm = nn.BatchNorm2d(outputs) if normalise else nn.Identity()
    return nn.Sequential(convolution, norm, nn.LeakyReLU(0.2, inplace=True))


def up(inputs: int, outputs: int) -> nn.Sequential:
    """Build a DeConv layer of Table 5, which doubles the side."""
    convolution = nn.ConvTranspose2d(inputs, outputs, 4, 2, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def with_group(maps: Tensor, a: Tensor) -> Tensor:
    """Append one constant channel for each group to `maps`."""
    planes = a.to(maps.dtype)[:, None, None].expand(-1, *maps.shape[2:], -1)
    return torch.cat([maps.permute(0, 2, 3, 1), planes], 3).permute(0, 3, 1, 2)


class Blur(nn.Module):
    """A binomial blur, which removes the chequerboard that deconvolutions draw."""

    kernel: Tensor

    def __init__(self) -> None:
        super().__init__()
        row = torch.tensor([1, 2, 1]) / 4
        self.register_buffer("kernel", row.outer(row).repeat(3, 1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return F.conv2d(images, self.kernel, padding=1, groups=3)


class Encoder(nn.Module):
    """The encoder of Table 5. The variance of q(U | X) is learnt, but the same for all images."""

    def __init__(self, width: int) -> None:
        super().__init__()
        channels = pairwise([3, width, 2 * width, 4 * width, 8 * width])
        self.conv1_to_4 = nn.Sequential(*(down(*pair, normalise=True) for pair in channels))
        self.conv5 = nn.Conv2d(8 * width, 16 * width, 4, 2, 1)
        self.log_variance = nn.Parameter(torch.full((16 * width,), -2.0))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean of q(U | X), and Conv4's maps for the U-Net connection."""
        skip = self.conv1_to_4(x)
        return self.conv5(skip), skip


class Decoder(nn.Module):
    """The decoder of Table 5. Its U-Net connection joins the encoder's Conv4 to DeConv1."""

    def __init__(self, width: int, n_groups: int) -> None:
        super().__init__()
        self.deconv1 = up(16 * width + n_groups, 16 * width)
        channels = pairwise([24 * width + n_groups, 8 * width, 4 * width, 2 * width])
        layers = [up(inputs, outputs) for inputs, outputs in channels]
        self.deconv2_to_5 = nn.Sequential(
            *layers, nn.ConvTranspose2d(2 * width, 3, 4, 2, 1), nn.Tanh()
        )

    def forward(self, u: Tensor, skip: Tensor, a: Tensor) -> Tensor:
        maps = self.deconv1(with_group(u, a))
        joined = torch.cat([maps, skip.to(maps.dtype)], 1)
        return self.deconv2_to_5(with_group(joined, a))


def discriminator(width: int, cells: int, outputs: int) -> nn.Sequential:
    """Build the critic of Table 5, for images that shrink to `cells` by `cells`.

    It has no batch normalisation, since the gradient penalty is on single images.
    """
    channels = pairwise([3, width, 2 * width, 4 * width, 8 * width, 16 * width])
    layers = [down(*pair, normalise=False) for pair in channels]
    for layer in layers:
        nn.init.kaiming_normal_(layer.get_parameter("0.weight"), 0.2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16 * width * cells**2, outputs))


def latent_adversary(width: int, cells: int, n_groups: int) -> nn.Sequential:
    """Build the adversary of Table 5, which has nine convolutions.

    The seventh spans the code, which is 4 by 4 for 128 pixels.
    """
    channels = [factor * width for factor in (16, 8, 8, 8, 4, 4, 4)]
    hidden = [nn.Conv2d(inputs, outputs, 3, padding=1) for inputs, outputs in pairwise(channels)]
    hidden.append(nn.Conv2d(4 * width, 4 * width, cells))
    hidden.append(nn.Conv2d(4 * width, 2 * width, 1))
    layers: list[nn.Module] = []
    for convolution in hidden:
        nn.init.kaiming_normal_(convolution.weight, 0.2)
        layers += [convolution, nn.LeakyReLU(0.2, inplace=True)]
    return nn.Sequential(*layers, nn.Conv2d(2 * width, n_groups, 1), nn.Flatten())


class ImageNetworks(Networks):
    """The networks of Figure 1 for images, with our editor and feature critic if they are on."""

    encoder: Encoder
    settings: ImageGeneratorSettings

    def __init__(
        self, side: int, n_groups: int, settings: ImageGeneratorSettings, compute: Compute
    ) -> None:
        super().__init__()
        self.settings = settings
        self.additions = settings.additions
        self.compute = compute
        width = settings.width
        cells = side // SHRINK
        self.encoder = Encoder(width)
        self.decoder = Decoder(width, n_groups)
        self.critic = discriminator(width, cells, 2 * n_groups)
        self.adversary = latent_adversary(width, cells, n_groups)
        self.smooth = Blur() if self.additions.smooth_difference else nn.Identity()
        if settings.editor_width:
            self.editor = Editor(side, settings.editor_width, n_groups)
        if settings.weights.use_backbone:
            self.feature_critic = FeatureCritic(side, n_groups)
        compute.place(self)
        compute.tune(self.encoder, self.decoder)  # a compiled critic has no second derivative

    def players(self) -> dict[str, list[nn.Module]]:
        """Return the paper's players, with the editor and the feature critic if they are on."""
        players = super().players()
        if self.settings.editor_width:
            players["generator"].append(self.editor)
        if self.settings.weights.use_backbone:
            players["feature_critic"] = [self.feature_critic]
        return players

    def encode(self, x: Tensor, a: Tensor) -> Code:
        """Return q(U | X). The encoder does not see the group."""
        with self.compute.autocast():
            mean, skip = self.encoder(x)
        log_variance = self.encoder.log_variance[:, None, None].expand_as(mean)
        return Code(mean.float(), log_variance, skip)

    def reconstruct_and_move(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, u: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return Laplace's -log p(x | u, a), averaged over the pixels, and the counterfactuals."""
        assert code.skip is not None
        # One pass decodes each image in its present group and in its new one.
        codes = torch.cat([u, u])
        skips = torch.cat([code.skip, code.skip])
        groups = torch.cat([a, target])
        before, after = self.compute.run(self.decoder, codes, skips, groups).chunk(2)

        start = x if self.additions.add_difference else before
        proposal = self.smooth(after - before)
        if self.settings.editor_width:
            with self.compute.autocast():
                flow, colour = self.editor(start, proposal, target)
            fake = retouch(start, flow, colour)
        else:
            fake = start + proposal
        loss = (before - x).abs().mean() / self.settings.noise
        return loss, fake.clamp(-1, 1)

    def run(self, network: nn.Module, x: Tensor) -> Tensor:
        """Run one of the networks in the chosen number format."""
        return self.compute.run(network, x)

    def added_terms(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, fake: Tensor
    ) -> Weighted:
        """Return the mean change to a pixel."""
        return {"proximity": (self.settings.weights.proximity, (fake - x).abs().mean())}

    @torch.no_grad()
    def counterfactuals(self, x: Tensor, a: Tensor) -> Tensor:
        """Compute Eq. 3 as bytes, [image, step, ...]: each image moved 1 to K - 1 groups on."""
        self.eval()
        code = self.encode(x, a)
        moved = []
        for step in range(1, a.shape[1]):
            _, fake = self.reconstruct_and_move(x, a, a.roll(step, 1), code, code.mean)
            moved.append(to_bytes(fake))
        return torch.stack(moved, 1)
