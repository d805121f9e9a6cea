"""The diffusion models learn distributions that are known, and the experiment trains by method."""

import numpy as np
import pytest
import torch

from fairteach.egt.diffusion import GaussianTable, ImageDiffusion, SoftmaxTable
from fairteach.egt.experiment import Comparison, Conditional, Grouped, draw_pool
from fairteach.egt.settings import Training
from fairteach.training.device import CPU


def samples_after_training(model, x, groups, steps, count):
    """Return so many samples of each of the two groups."""
    optimiser = torch.optim.Adam(model.parameters(), fused=True)
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 0.02 * (1 - step / steps)
        optimiser.zero_grad()
        model.losses(x, groups).mean().backward()
        optimiser.step()
    return [model.draw(np.full(count, group), [0]) for group in (0, 1)]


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


class OneMean(Conditional):
    """It cannot tell the groups apart, so its sample shows whom a method serves."""

    noise_levels = 2

    def __init__(self):
        super().__init__()
        self.mean = torch.nn.Parameter(torch.zeros(2))

    def losses(self, x, groups):
        return (x - self.mean).square().mean(1)

    def losses_and_levels(self, x, groups):
        levels = torch.randint(2, groups.shape)
        return (x - self.mean).square()[torch.arange(len(x)), levels], levels

    def sample(self, groups):
        return self.mean.expand(len(groups), 2).clone()


def test_each_method_ends_where_its_objective_is_least():
    """The groups' means are 0 and 1. Each is too noisy to be helped in one of the two levels."""
    groups = np.repeat([0, 1], [160, 40])
    noise = np.resize([-1, 1], (2, 200)).T * np.eye(2)[groups] * 1.2
    data = Grouped.of((groups[:, None] + noise).astype(np.float32), groups, CPU.device)
    settings = Training(
        steps=20,
        continued_steps=60,
        batch_size=400,
        learning_rate=0.05,
        continued_rate=0.08,
        weight=0.25,
        checks=4,
        check_size=200,
        samples=1,
        samples_without_group=1,
    )
    model = OneMean()
    comparison = Comparison(model, data, data, settings, 0)
    results = comparison.run()

    expected = {"ordinary": [0.2, 0.2], "reweighted": [0.5, 0.5], "minmax_by_noise": [0, 1]}
    for method, mean in expected.items():
        np.testing.assert_allclose(results[f"samples/{method}"][0], mean, atol=0.1)
    np.testing.assert_allclose(results["samples/specialists"], [[0, 0], [1, 1]], atol=0.1)
    pool = draw_pool(model, results, "specialists", np.array([1, 2]), 0)
    np.testing.assert_array_equal(pool, results["samples/specialists"][[0, 1, 1]])
    methods = ["reweighted", "specialists", "reweighted_longer", "calibrated"]
    assert [comparison.steps(method) for method in methods] == [80, 140, 140, 200]
