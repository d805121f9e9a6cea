"""The diffusion models learn distributions that are known."""

import numpy as np
import pytest
import torch

from fairteach.egt.diffusion import GaussianTable, ImageDiffusion, SoftmaxTable
from fairteach.training.device import CPU


def samples_after_training(model, x, groups, steps, count):
    """Return so many samples of each of the two groups."""
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.02 * (1 - step / steps)
        optimiser.zero_grad()
        model.losses(x, groups).mean().backward()
        optimiser.step()
    with torch.no_grad():
        return [model.sample(torch.full((count,), group)).numpy() for group in (0, 1)]


@pytest.mark.parametrize("model_class", [GaussianTable, SoftmaxTable])
def test_a_table_model_learns_each_groups_numbers_and_categories(model_class):
    torch.manual_seed(0)
    groups = torch.arange(400) % 2
    number = 2 * groups - 1 + 0.3 * torch.randn(400)
    category = (torch.arange(400) // 2 % 10 < 2 + 6 * groups).long()
    x = torch.column_stack([number, torch.eye(2)[category]])
    made = samples_after_training(model_class([1, 2], 2, 32, 20, CPU), x, groups, 300, 1000)
    for rows, mean, share in zip(made, [-1, 1], [0.2, 0.8], strict=True):
        assert rows[:, 0].mean() == pytest.approx(mean, abs=0.1)
        assert rows[:, 0].std() == pytest.approx(0.3, abs=0.07)
        assert rows[:, 1:].argmax(1).mean() == pytest.approx(share, abs=0.1)


def test_the_image_model_learns_which_half_of_each_groups_images_is_bright():
    torch.manual_seed(0)
    images = torch.full((2, 8, 8, 3), 60, dtype=torch.uint8)
    images[0, :4] = 200
    images[1, 4:] = 200
    groups = torch.arange(16) % 2
    model = ImageDiffusion(8, 2, 8, 8, CPU)
    made = samples_after_training(model, images[groups], groups, 200, 16)
    for samples, image in zip(made, images.numpy(), strict=True):
        distances = np.abs(samples.mean((2, 3)) - image.mean((1, 2)))  # of each row's brightness
        assert distances.mean() < 45  # any one grey would be 70 away
