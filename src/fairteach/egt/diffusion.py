"""Diffusion models for tables and images, in the notation of Karras et al. (2022), "EDM".

A sample x gets Gaussian noise with a standard deviation of sigma. A network F, which is also told
the group, estimates the clean sample as

    D(x; sigma) = c_skip x + c_out F(c_in x; c_noise),

where the four c depend on sigma so that the input and the target of F have unit variance.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.egt.experiment import Conditional
from fairteach.training.device import Compute
from fairteach.training.tensors import to_bytes, to_floats

SIGMA_MIN = 0.02
SIGMA_MAX = 40.0
RHO = 7  # sampling takes even steps in sigma ** (1 / RHO)
P_MEAN = -0.6  # of ln(sigma) in training
P_STD = 1.2
FREQUENCIES = 8  # of the waves that encode the level of noise
SMALLEST_SIDE = 4
NOISE_LEVELS = 4  # equally likely ranges of sigma, for min-max in each


class Condition(nn.Module):
    """Embeds the level of noise and the group in one vector."""

    def __init__(self, n_groups: int, width: int) -> None:
        super().__init__()
        self.noise = nn.Linear(2 * FREQUENCIES, width)
        self.group = nn.Embedding(n_groups + 1, width)
        nn.init.zeros_(self.group.weight)  # a rare group starts as the others are, not at random

    def forward(self, noise: Tensor, groups: Tensor) -> Tensor:
        angles = noise[:, None] * torch.arange(1, FREQUENCIES + 1, device=noise.device)
        return self.noise(torch.cat([angles.cos(), angles.sin()], 1)) + self.group(groups)


class Perceptron(nn.Module):
    """The network F for the rows of a table."""

    def __init__(self, columns: int, n_groups: int, width: int) -> None:
        super().__init__()
        self.condition = Condition(n_groups, width)
        self.first = nn.Linear(columns, width)
        self.last = nn.Linear(width, columns)
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(2))

    def forward(self, x: Tensor, noise: Tensor, groups: Tensor) -> Tensor:
        condition = self.condition(noise, groups)
        x = F.silu(self.first(x) + condition)
        for layer in self.hidden:
            x = x + F.silu(layer(x) + condition)
        return self.last(x)


class ResidualBlock(nn.Module):
    """Two convolutions that are told the condition, added to their input."""

    def __init__(self, channels: int, condition_width: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(4, channels)
        self.condition = nn.Linear(condition_width, channels)
        self.first = nn.Conv2d(channels, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)
        nn.init.zeros_(self.second.weight)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        inner = self.first(F.silu(self.norm(x))) + self.condition(condition)[..., None, None]
        return x + self.second(F.silu(inner))


class UNet(nn.Module):
    """The network F for images.

    It halves the side down to 4 pixels, and doubles the channels up to four times `width`.
    """

    def __init__(self, side: int, n_groups: int, width: int) -> None:
        super().__init__()
        condition_width = 4 * width
        channels = [width]
        while side > SMALLEST_SIDE and side % 2 == 0:
            side //= 2
            channels.append(min(2 * channels[-1], 4 * width))
        levels = list(pairwise(channels))
        self.condition = Condition(n_groups, condition_width)
        self.first = nn.Conv2d(3, width, 3, padding=1)
        self.last = nn.Conv2d(width, 3, 3, padding=1)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in levels)
        self.encoder = nn.ModuleList(ResidualBlock(coarse, condition_width) for _, coarse in levels)
        self.up = nn.ModuleList(
            nn.ConvTranspose2d(coarse, fine, 2, stride=2) for fine, coarse in reversed(levels)
        )
        self.decoder = nn.ModuleList(
            ResidualBlock(fine, condition_width) for fine, _ in reversed(levels)
        )
        nn.init.zeros_(self.last.weight)

    def forward(self, x: Tensor, noise: Tensor, groups: Tensor) -> Tensor:
        condition = F.silu(self.condition(noise, groups))
        x = self.first(x)
        skips = []
        for down, block in zip(self.down, self.encoder, strict=True):
            skips.append(x)
            x = block(down(x), condition)
        for up, block in zip(self.up, self.decoder, strict=True):
            x = block(up(x) + skips.pop(), condition)
        return self.last(x)


class Diffusion(Conditional):
    """The loss and the sampler of a diffusion model, for samples of one `shape`.

    A subclass supplies the `network`, and the standard deviation of the data, `sigma_data`.
    """

    network: nn.Module
    sigma_data: float
    noise_levels = NOISE_LEVELS

    def __init__(self, shape: tuple[int, ...], sampling_steps: int, compute: Compute) -> None:
        super().__init__()
        self.shape = shape
        self.compute = compute
        roots = torch.linspace(SIGMA_MAX ** (1 / RHO), SIGMA_MIN ** (1 / RHO), sampling_steps)
        self.sigmas = (roots**RHO).tolist()

    def losses(self, x: Tensor, groups: Tensor) -> Tensor:
        """Return each sample's denoising loss, at a random level of noise."""
        return self.losses_and_levels(x, groups)[0]

    def losses_and_levels(self, x: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
        """Return each sample's denoising loss, and the range of sigma at which it was taken."""
        normal = torch.randn(self._one_each(x), device=x.device)
        sigma = (P_MEAN + P_STD * normal).exp()
        levels = (torch.special.ndtr(normal.flatten()) * NOISE_LEVELS).long()
        return self.losses_at(x, sigma, groups), levels.clamp(max=NOISE_LEVELS - 1)

    def losses_at(self, x: Tensor, sigma: Tensor, groups: Tensor) -> Tensor:
        """Return each sample's denoising loss under noise of its own `sigma`."""
        noisy = x + sigma * torch.randn_like(x)
        output = self.output(noisy, sigma, groups)
        return self.squared_errors(x, noisy, sigma, output).flatten(1).mean(1)

    def output(self, noisy: Tensor, sigma: Tensor, groups: Tensor) -> Tensor:
        """Return the network's output, F(c_in x; c_noise)."""
        c_in = (sigma**2 + self.sigma_data**2).rsqrt()
        c_noise = sigma.log().flatten() / 4
        return self.compute.run(self.network, c_in * noisy, c_noise, groups)

    def estimate(self, noisy: Tensor, sigma: Tensor, output: Tensor) -> Tensor:
        """Return D(x; sigma), the expected clean sample."""
        return self._estimate_numbers(noisy, sigma, output)

    def squared_errors(self, x: Tensor, noisy: Tensor, sigma: Tensor, output: Tensor) -> Tensor:
        """Return the estimate's squared errors, weighted so that every sigma counts alike."""
        weight = 1 / sigma**2 + 1 / self.sigma_data**2
        return weight * (self._estimate_numbers(noisy, sigma, output) - x) ** 2

    def sample(self, groups: Tensor) -> Tensor:
        """Sample by DPM-Solver++(2M), of second order with one pass of the network a step."""

        def denoise(x: Tensor, level: float) -> Tensor:
            sigma = torch.full(self._one_each(x), level, device=x.device)
            return self.estimate(x, sigma, self.output(x, sigma, groups))

        x = SIGMA_MAX * torch.randn(len(groups), *self.shape, device=groups.device)
        earlier = x
        earlier_h = math.inf  # so the first step is of first order
        for sigma, lower in pairwise(self.sigmas):
            clean = denoise(x, sigma)
            h = math.log(sigma / lower)
            extrapolated = clean + h / (2 * earlier_h) * (clean - earlier)
            x = torch.lerp(extrapolated, x, lower / sigma)
            earlier = clean
            earlier_h = h
        return denoise(x, self.sigmas[-1])

    def _estimate_numbers(self, noisy: Tensor, sigma: Tensor, output: Tensor) -> Tensor:
        variance = sigma**2 + self.sigma_data**2
        c_skip = self.sigma_data**2 / variance
        c_out = sigma * self.sigma_data / variance.sqrt()
        return c_skip * noisy + c_out * output

    def _one_each(self, x: Tensor) -> list[int]:
        """Return the shape that has one number for each sample, and broadcasts over it."""
        return [len(x)] + [1] * len(self.shape)


class GaussianTable(Diffusion):
    """A model of rows of normal scores and one-hot blocks, which denoises all as numbers.

    `sizes` has the count of numeric columns, and then the size of each block.
    """

    sigma_data = 1.0
    chunk = 1024

    def __init__(
        self, sizes: list[int], n_groups: int, width: int, sampling_steps: int, compute: Compute
    ) -> None:
        super().__init__((sum(sizes),), sampling_steps, compute)
        self.sizes = sizes
        self.network = Perceptron(sum(sizes), n_groups, width)


class SoftmaxTable(GaussianTable):
    """A model of rows that estimates each category by its posterior.

    That is the network's prior times the exact likelihood. Under Gaussian noise, a category's
    log-likelihood is its noisy one-hot entry / sigma².
    """

    def losses_at(self, x: Tensor, sigma: Tensor, groups: Tensor) -> Tensor:
        """Return each row's squared error in the numbers, plus cross-entropy in the categories."""
        noisy = x + sigma * torch.randn_like(x)
        output = self.output(noisy, sigma, groups)
        n = self.sizes[0]  # the numeric columns
        numbers = self.squared_errors(x[:, :n], noisy[:, :n], sigma, output[:, :n])
        cross_entropy = -x[:, n:] * self._log_posterior(noisy, sigma, output)
        return (numbers.sum(1) + cross_entropy.sum(1)) / x.shape[1]

    def estimate(self, noisy: Tensor, sigma: Tensor, output: Tensor) -> Tensor:
        """Return the expected numbers, and the categories' probabilities."""
        numbers = self._estimate_numbers(noisy, sigma, output)[:, : self.sizes[0]]
        return torch.cat([numbers, self._log_posterior(noisy, sigma, output).exp()], 1)

    def _log_posterior(self, noisy: Tensor, sigma: Tensor, output: Tensor) -> Tensor:
        _, *blocks = (output + noisy / sigma**2).split(self.sizes, 1)
        return torch.cat([F.log_softmax(block, 1) for block in blocks], 1)


class ImageDiffusion(Diffusion):
    """A model of square images, which are bytes by [image, row, column, channel]."""

    sigma_data = 0.5
    chunk = 128

    def __init__(
        self, side: int, n_groups: int, width: int, sampling_steps: int, compute: Compute
    ) -> None:
        super().__init__((3, side, side), sampling_steps, compute)
        self.network = UNet(side, n_groups, width)

    def losses_at(self, x: Tensor, sigma: Tensor, groups: Tensor) -> Tensor:
        """Return each image's denoising loss under noise of its own `sigma`."""
        return super().losses_at(to_floats(x), sigma, groups)

    def sample(self, groups: Tensor) -> Tensor:
        """Draw one image for each of `groups`."""
        return to_bytes(super().sample(groups))
