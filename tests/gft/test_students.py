from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import Interrupt, drawn_images
from torch.nn import functional as F

from fairteach.baselines.registry import METHODS
from fairteach.data.table import Table
from fairteach.errors import InputError
from fairteach.fit.settings import Goal
from fairteach.gft.policy.teacher import NetworkTeacher
from fairteach.gft.students import (
    ImageVersions,
    NetworkStudent,
    WhitenedConv,
    by_mix,
    new_network,
    predict,
    train_epochs,
)
from fairteach.metrics.criteria import confusion, error_rate, gap
from fairteach.training.checkpoints import no_checkpoints
from fairteach.training.device import CPU
from fairteach.training.tensors import Pixels, to_floats


def taught(params, method, n_images=2000, checkpointer=no_checkpoints, compute=CPU):
    versions = ImageVersions(*drawn_images(n_images), mirror=True)
    student = NetworkStudent(
        new_network("small_cnn", versions.real, 0), params.images.student, compute
    )
    steps = by_mix(student, versions, METHODS[method].mix(versions.cell_sizes))
    train_epochs(student, steps, np.arange(n_images), 0, checkpointer)
    return student


@pytest.mark.parametrize(("method", "bf16"), [("random", False), ("reweighing", True)])
@pytest.mark.slow
def test_true_counterfactuals_and_weights_both_close_the_gap(params, method, bf16):
    rows, images, _ = drawn_images(3000, seed=1)
    compute = replace(CPU, bf16=bf16)

    def counts(student):
        return confusion(rows.label, predict(student.network, images, CPU)[:, 0] > 0, rows.group, 2)

    plain = counts(taught(params, "real"))
    fair = counts(taught(params, method, compute=compute))
    assert gap(fair, "summed_odds") < 0.15
    assert gap(plain, "summed_odds") > 0.35
    assert error_rate(fair) < 0.19  # the bar alone allows 0.159


def test_an_interrupted_student_ends_the_same(params):
    interrupt = Interrupt(after=2)
    taught(params, "balanced", 200, interrupt)
    resumed = taught(params, "balanced", 200, interrupt)
    whole = taught(params, "balanced", 200)
    np.testing.assert_equal(resumed.state(), whole.state())


def test_a_diverged_student_is_an_error_and_not_a_fair_one(params):
    images = params.images.model_copy(
        update={"student": replace(params.images.student, learning_rate=1e30)}
    )
    with pytest.raises(InputError, match="diverged"):
        taught(params.model_copy(update={"images": images}), "real", 200)


def test_with_three_groups_each_version_is_the_one_asked_for(rng):
    group = rng.integers(3, size=12)
    shade = torch.tensor(10 * np.arange(12)[:, None] + (group[:, None] + np.arange(3)) % 3)
    pixels = shade.byte()[..., None, None, None].expand(12, 3, 2, 2, 3).contiguous()
    rows = Table(None, group % 2, group, ("a", "b", "c"))
    versions = ImageVersions(rows, Pixels(pixels[:, 0]), Pixels(pixels[:, 1:]))
    asked = torch.tensor(rng.integers(12, size=40))
    version = torch.tensor(rng.integers(3, size=40))
    expected = (10 * asked + version).byte()[:, None, None, None].expand(40, 2, 2, 3)
    assert torch.equal(versions.show(asked, version), to_floats(expected))


def test_the_whitened_kernel_is_a_plain_one_on_whitened_patches():
    x = drawn_images(50)[1][torch.arange(50)]
    layer = WhitenedConv(4, 6, 4)
    layer.fit(x)
    patches = layer.whitening @ F.unfold(x, 6, padding=1, stride=4)
    expected = layer.weight.flatten(1) @ patches
    torch.testing.assert_close(CPU.place(layer)(x).flatten(2), expected, atol=1e-4, rtol=0)
    inner = (layer.whitening @ F.unfold(x, 6, stride=4)).mT.flatten(0, 1)
    assert torch.linalg.eigvalsh(inner.T @ inner / len(inner)).max() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("estimator", ["paired", "reinforce"])
def test_the_teacher_of_whole_networks_learns_and_resumes(params, estimator):
    def teacher():
        settings = replace(params.images.gft, episodes=3, estimator=estimator)
        goal = Goal(criterion="summed_odds", max_gap=0.1)
        student = replace(params.images.student, epochs=2)
        versions = ImageVersions(*drawn_images(256))
        validation = drawn_images(200, seed=1)[:2]
        return NetworkTeacher(versions, validation, settings, student, goal, CPU, seed=0)

    whole = teacher()
    resumed = teacher()
    interrupt = Interrupt(after=1)
    whole.learn()
    teacher().learn(interrupt)
    resumed.learn(interrupt)
    np.testing.assert_equal(resumed.state(), whole.state())
    assert (whole.history["choices"].sum((1, 2, 3)) == 2 * 256).all()
    assert not torch.equal(whole.policy[0].weight, teacher().policy[0].weight)
