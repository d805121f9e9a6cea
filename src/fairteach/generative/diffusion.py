"""Diffusion models for tables and images, in the notation of Karras et al. (2022), "EDM"."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from fairteach.data.images.pixels import to_bytes, to_floats
from fairteach.generative.experiment import Conditional
from fairteach.generative.networks import Perceptron, UNet
from fairteach.training.device import Compute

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
