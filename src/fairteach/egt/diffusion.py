"""Diffusion models for tables and images, in the notation of Karras et al. (2022), "EDM".

The denoisers' networks. Each takes a noisy sample, its level of noise, and a group.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.egt.experiment import Conditional
from fairteach.training.device import Compute
from fairteach.training.pixels import to_bytes, to_floats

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


SIGMA_MIN, SIGMA_MAX, RHO = 0.02, 40.0, 7
P_MEAN, P_STD = -0.6, 1.2  # of ln(sigma) in training


class Diffusion(Conditional):
    network: nn.Module
    sigma_data: float

    def __init__(self, shape: tuple[int, ...], sampling_steps: int, compute: Compute) -> None:
        super().__init__()
        self.shape, self.compute = shape, compute
        ends = SIGMA_MAX ** (1 / RHO), SIGMA_MIN ** (1 / RHO)
        self.sigmas = (torch.linspace(*ends, sampling_steps) ** RHO).tolist()

    def losses(self, x: Tensor, groups: Tensor) -> Tensor:
        noisy, sigma = self.add_noise(x)
        errors = self.squared_errors(x, noisy, sigma, self.output(noisy, sigma, groups))
        return errors.flatten(1).mean(1)

    def output(self, noisy: Tensor, sigma: Tensor, groups: Tensor) -> Tensor:
        c_in = (sigma**2 + self.sigma_data**2).rsqrt()
        return self.compute.run(self.network, c_in * noisy, sigma.log().flatten() / 4, groups)

    def estimate(self, noisy: Tensor, sigma: Tensor, output: Tensor) -> Tensor:
        """D(x; sigma): the expected clean sample."""
        variance = sigma**2 + self.sigma_data**2
        c_skip, c_out = self.sigma_data**2 / variance, sigma * self.sigma_data / variance.sqrt()
        return c_skip * noisy + c_out * output

    def add_noise(self, x: Tensor) -> tuple[Tensor, Tensor]:
        normal = torch.randn(len(x), *[1] * len(self.shape), device=x.device)
        sigma = (P_MEAN + P_STD * normal).exp()
        return x + sigma * torch.randn_like(x), sigma

    def squared_errors(self, x: Tensor, noisy: Tensor, sigma: Tensor, output: Tensor) -> Tensor:
        weight = 1 / sigma**2 + 1 / self.sigma_data**2
        return weight * (Diffusion.estimate(self, noisy, sigma, output) - x) ** 2

    def sample(self, groups: Tensor) -> Tensor:
        """By DPM-Solver++(2M), which is of second order with one pass of the network a step."""

        def denoise(x: Tensor, level: float) -> Tensor:
            sigma = torch.full((len(x), *[1] * len(self.shape)), level, device=x.device)
            return self.estimate(x, sigma, self.output(x, sigma, groups))

        x = SIGMA_MAX * torch.randn(len(groups), *self.shape, device=groups.device)
        earlier, earlier_h = x, math.inf
        for sigma, lower in pairwise(self.sigmas):
            clean, h = denoise(x, sigma), math.log(sigma / lower)
            x = torch.lerp(clean + h / (2 * earlier_h) * (clean - earlier), x, lower / sigma)
            earlier, earlier_h = clean, h
        return denoise(x, self.sigmas[-1])


class GaussianTable(Diffusion):
    """Rows of normal scores and then one-hot blocks, all denoised as if they were numbers."""

    sigma_data, chunk = 1.0, 1024

    def __init__(
        self, sizes: list[int], n_groups: int, width: int, sampling_steps: int, compute: Compute
    ) -> None:
        """`sizes` has the count of numeric columns, and then the size of each block."""
        super().__init__((sum(sizes),), sampling_steps, compute)
        self.sizes, self.network = sizes, Perceptron(sum(sizes), n_groups, width)


class SoftmaxTable(GaussianTable):
    """A category's estimate is its posterior: the network's prior times the exact likelihood.

    Under Gaussian noise, a category's log-likelihood is its noisy one-hot entry / sigma².
    """

    def losses(self, x: Tensor, groups: Tensor) -> Tensor:
        noisy, sigma = self.add_noise(x)
        output, n = self.output(noisy, sigma, groups), self.sizes[0]
        numbers = self.squared_errors(x[:, :n], noisy[:, :n], sigma, output[:, :n])
        cross_entropy = -x[:, n:] * self._log_posterior(noisy, sigma, output)
        return (numbers.sum(1) + cross_entropy.sum(1)) / x.shape[1]

    def estimate(self, noisy: Tensor, sigma: Tensor, output: Tensor) -> Tensor:
        numbers = super().estimate(noisy, sigma, output)[:, : self.sizes[0]]
        return torch.cat([numbers, self._log_posterior(noisy, sigma, output).exp()], 1)

    def _log_posterior(self, noisy: Tensor, sigma: Tensor, output: Tensor) -> Tensor:
        _, *blocks = (output + noisy / sigma**2).split(self.sizes, 1)
        return torch.cat([F.log_softmax(block, 1) for block in blocks], 1)


class ImageDiffusion(Diffusion):
    """Its samples are bytes, [image, row, column, channel]."""

    sigma_data, chunk = 0.5, 128

    def __init__(
        self, side: int, n_groups: int, width: int, sampling_steps: int, compute: Compute
    ) -> None:
        super().__init__((3, side, side), sampling_steps, compute)
        self.network = UNet(side, n_groups, width)

    def losses(self, x: Tensor, groups: Tensor) -> Tensor:
        return super().losses(to_floats(x), groups)

    def sample(self, groups: Tensor) -> Tensor:
        return to_bytes(super().sample(groups))
