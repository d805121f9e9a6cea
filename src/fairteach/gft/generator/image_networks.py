"""The networks of Table 5 and the likelihood, for images. At `width` 64 they are the paper's.

Our addition to the decoder: a small U-Net that retouches the photograph itself.

The paper's decoder sees the image through a grid sixteen times coarser, so what it adds does not
line up with the lips or the hair. The editor sees the image too, and can only move, recolour,
sharpen or soften what is there, each by a smooth field.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.gft.generator.backbones import FeatureCritic
from fairteach.gft.generator.networks import Code, Networks, Weighted
from fairteach.gft.settings import ImageGeneratorSettings
from fairteach.training.device import Compute
from fairteach.training.pixels import to_bytes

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


SHRINK = 32  # five layers of stride 2


def down(inputs: int, outputs: int, *, normalise: bool) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 4, 2, 1, bias=not normalise)
    norm = nn.BatchNorm2d(outputs) if normalise else nn.Identity()
    return nn.Sequential(convolution, norm, nn.LeakyReLU(0.2, inplace=True))


def up(inputs: int, outputs: int) -> nn.Sequential:
    convolution = nn.ConvTranspose2d(inputs, outputs, 4, 2, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def with_group(maps: Tensor, a: Tensor) -> Tensor:
    """`maps`, and one constant channel for each group."""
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
    def __init__(self, width: int) -> None:
        super().__init__()
        channels = pairwise([3, width, 2 * width, 4 * width, 8 * width])
        self.conv1_to_4 = nn.Sequential(*(down(*pair, normalise=True) for pair in channels))
        self.conv5 = nn.Conv2d(8 * width, 16 * width, 4, 2, 1)
        self.log_variance = nn.Parameter(torch.full((16 * width,), -2.0))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        skip = self.conv1_to_4(x)
        return self.conv5(skip), skip


class Decoder(nn.Module):
    """The U-Net connection joins the output of the encoder's Conv4 to that of DeConv1."""

    def __init__(self, width: int, n_groups: int) -> None:
        super().__init__()
        self.deconv1 = up(16 * width + n_groups, 16 * width)
        channels = pairwise([24 * width + n_groups, 8 * width, 4 * width, 2 * width])
        self.deconv2_to_5 = nn.Sequential(
            *(up(*pair) for pair in channels), nn.ConvTranspose2d(2 * width, 3, 4, 2, 1), nn.Tanh()
        )

    def forward(self, u: Tensor, skip: Tensor, a: Tensor) -> Tensor:
        maps = self.deconv1(with_group(u, a))
        return self.deconv2_to_5(with_group(torch.cat([maps, skip.to(maps.dtype)], 1), a))


def discriminator(width: int, cells: int, outputs: int) -> nn.Sequential:
    """With no batch normalisation, since the gradient penalty is on single images."""
    channels = pairwise([3, width, 2 * width, 4 * width, 8 * width, 16 * width])
    layers = [down(*pair, normalise=False) for pair in channels]
    for layer in layers:
        nn.init.kaiming_normal_(layer.get_parameter("0.weight"), 0.2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16 * width * cells**2, outputs))


def latent_adversary(width: int, cells: int, n_groups: int) -> nn.Sequential:
    """Nine convolutions. The seventh spans the code, which is 4 by 4 for 128 pixels."""
    channels = pairwise([16 * width, *[8 * width] * 3, *[4 * width] * 3])
    hidden = [nn.Conv2d(*pair, 3, padding=1) for pair in channels]
    hidden += [nn.Conv2d(4 * width, 4 * width, cells), nn.Conv2d(4 * width, 2 * width, 1)]
    for layer in hidden:
        nn.init.kaiming_normal_(layer.weight, 0.2)
    layers = [part for layer in hidden for part in (layer, nn.LeakyReLU(0.2, inplace=True))]
    return nn.Sequential(*layers, nn.Conv2d(2 * width, n_groups, 1), nn.Flatten())


class ImageNetworks(Networks):
    encoder: Encoder
    settings: ImageGeneratorSettings

    def __init__(
        self, side: int, n_groups: int, settings: ImageGeneratorSettings, compute: Compute
    ) -> None:
        super().__init__()
        self.settings, self.additions, self.compute = settings, settings.additions, compute
        width, cells = settings.width, side // SHRINK
        self.encoder, self.decoder = Encoder(width), Decoder(width, n_groups)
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
        players = super().players()
        if self.settings.editor_width:
            players["generator"].append(self.editor)
        if self.settings.weights.use_backbone:
            players["feature_critic"] = [self.feature_critic]
        return players

    def encode(self, x: Tensor, a: Tensor) -> Code:
        with self.compute.autocast():
            mean, skip = self.encoder(x)
        return Code(mean.float(), self.encoder.log_variance[:, None, None].expand_as(mean), skip)

    def reconstruct_and_move(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, u: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The likelihood is Laplace's, averaged over the pixels."""
        assert code.skip is not None
        twice = torch.cat([u, u]), torch.cat([code.skip, code.skip]), torch.cat([a, target])
        own, new = self.compute.run(self.decoder, *twice).chunk(2)
        start, proposal = x if self.additions.add_difference else own, self.smooth(new - own)
        if self.settings.editor_width:
            with self.compute.autocast():
                fields = self.editor(start, proposal, target)
            fake = retouch(start, *fields)
        else:
            fake = start + proposal
        return (own - x).abs().mean() / self.settings.noise, fake.clamp(-1, 1)

    def run(self, network: nn.Module, x: Tensor) -> Tensor:
        return self.compute.run(network, x)

    def added_terms(
        self, x: Tensor, a: Tensor, target: Tensor, code: Code, fake: Tensor
    ) -> Weighted:
        return {"proximity": (self.settings.weights.proximity, (fake - x).abs().mean())}

    @torch.no_grad()
    def counterfactuals(self, x: Tensor, a: Tensor) -> Tensor:
        """Bytes, [image, step, ...]: each image moved 1 to K - 1 groups on from its own."""
        code = self.eval().encode(x, a)
        targets = [a.roll(step, 1) for step in range(1, a.shape[1])]
        moved = [self.reconstruct_and_move(x, a, target, code, code.mean)[1] for target in targets]
        return torch.stack(list(map(to_bytes, moved)), 1)
