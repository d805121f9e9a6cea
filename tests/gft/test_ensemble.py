import numpy as np
import pytest
import torch
from helpers import drawn_images
from scipy.special import logit
from torch import nn

from fairteach.fit.students import logits
from fairteach.gft.ensemble import (
    cross_fitted_scores,
    folds_of,
    new_scores,
    read_student,
    scores,
    write_ensemble,
)
from fairteach.gft.students import NetworkStudent, new_network, predict, write_network
from fairteach.training.device import CPU
from fairteach.training.tensors import Pixels


def test_the_scores_are_the_marginals_of_the_cells(rng):
    cells = rng.dirichlet(np.ones(6), 50)
    by_group_and_label = cells.reshape(50, 3, 2)
    actual = scores(torch.tensor(np.log(cells) + 7)).numpy()
    assert actual[:, 0] == pytest.approx(logit(by_group_and_label[..., 1].sum(1)), abs=1e-5)
    assert actual[:, 1:] == pytest.approx(by_group_and_label.sum(2)[:, 1:], abs=1e-5)


class Telltale(nn.Module):
    """Its label's logit is its own number, times ten, plus the image's brightness."""

    def __init__(self, number):
        super().__init__()
        self.number = number

    def forward(self, x):
        positive = 10 * self.number + x.mean((1, 2, 3))
        return torch.column_stack([0 * positive, positive] * 2)


def test_each_training_image_is_scored_in_its_place_by_the_member_that_is_blind_to_it(rng):
    label, group = rng.integers(2, size=(2, 200))
    fold = folds_of(label, group, 3, seed=0)
    images = Pixels(torch.arange(200, dtype=torch.uint8).view(-1, 1, 1, 1).expand(-1, 2, 2, 3))
    actual = cross_fitted_scores([Telltale(n) for n in range(3)], images, fold, CPU)
    assert actual[:, 0] == pytest.approx(10 * fold + np.arange(200) / 127.5 - 1, abs=1e-4)


def test_a_stored_ensemble_gives_the_rule_on_its_scores(params, tmp_path):
    _, images, _ = drawn_images(40)
    members = [new_network("small_cnn", images, seed, outputs=4) for seed in range(3)]
    paths = [tmp_path / f"{number}.safetensors" for number in range(3)]
    for member, path in zip(members, paths, strict=True):
        student = NetworkStudent(member, params.images.student)
        write_network(path, student, "small_cnn", images.side)
    rule = np.array([2.0, -3.0, 0.5])
    write_ensemble(tmp_path / "direct.safetensors", paths, rule, method="direct")
    actual = predict(read_student(tmp_path / "direct.safetensors", CPU), images, CPU)
    assert actual[:, 0] == pytest.approx(logits(rule, new_scores(members, images, CPU)), abs=1e-4)
