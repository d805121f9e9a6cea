"""The networks of Table 5 and the likelihood, for images. At `width` 64 they are the paper's."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.counterfactual.images.editor import Editor, retouch
from fairteach.counterfactual.images.feature_critic import FeatureCritic
from fairteach.counterfactual.networks import Code, Networks, Weighted
from fairteach.counterfactual.settings import ImageGeneratorSettings
from fairteach.data.images.pixels import to_bytes
from fairteach.training.device import Compute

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
